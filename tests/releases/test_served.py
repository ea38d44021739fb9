"""Releases and rollbacks on a real API server, with pods and CRDs that change at different times."""

import json

import pytest

from releases.pairs import GROUP, ORDINARY, Pair
from releases.stores import Live, app_of
from support.kube import CRDS
from support.world import crdhook


@pytest.mark.long
def test_ordinary_releases_and_their_rollback(empty_cluster, tmp_path):
    first, second = (app_of(tmp_path, release, ORDINARY) for release in (1, 2))
    stores = [Live(empty_cluster, pair) for pair in ORDINARY]
    empty_cluster.install(first)
    for store in stores:
        store.fill()
    audit = crdhook("audit", f"--app={second}", f"--kubeconfig={empty_cluster.kubeconfig}")
    assert audit.exit_code == 0, audit.output
    assert "the next write moves spec.priority of v2 out of the stash" in audit.output

    for when, app in [("released", second), ("rolled back", first)]:
        if app is first:  # a version leaves the CRD before it leaves the pods
            patch = [{"op": "remove", "path": "/spec/versions/2"}]
            empty_cluster.request("PATCH", f"{CRDS}/hubs.{GROUP}", patch, patch="json")
        empty_cluster.install(app, upgrade=True)
        for store in stores:
            store.assert_as_written(when)
            for version in (store.pair.storage, store.pair.writer):
                store.touch(version)
                store.assert_as_written(f"{when}, and written as {version}")
        if app is second:
            assert stores[0].read("v1")["spec"]["priority"] == 7
            assert stores[5].read("v3")["spec"]["secret"] == "s"


@pytest.fixture(scope="module")
def old_pods(api_server, tmp_path_factory):
    """The CRD, unlike the pods, has `extra` in v2 and `shared` in both versions, at the top and in list items."""
    pairs = [Pair(f"Ahead{storage}", [("spec", "nothing")], "v2", storage) for storage in ("v1", "v2")]
    with api_server.installed(app_of(tmp_path_factory.mktemp("ahead"), 1, pairs)) as server:
        for name in server.crds:
            patch = [
                {"op": "add", "path": f"{fields}{below}/{field}", "value": {"type": "string"}}
                for index, field in [(1, "extra"), (0, "shared"), (1, "shared")]
                for fields in [f"/spec/versions/{index}/schema/openAPIV3Schema/properties/spec/properties"]
                for below in ("", "/named/items/properties")
            ]
            api_server.request("PATCH", f"{CRDS}/{name}", patch, patch="json")
        api_server.settle(*server.crds)
        yield {pair.storage: Live(api_server, pair) for pair in pairs}


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_old_pods_keep_the_fields_of_a_newer_crd(old_pods, storage):
    v1, v2 = (old_pods[storage].api(version) for version in ("v1", "v2"))
    new = {"extra": "e", "shared": "s"}
    v2.create({"size": 1, "named": [{"name": "a"}, {"name": "b"} | new]} | new)
    v1.patch({"spec": {"size": 2}})
    v1.put(v1.get())
    v1.apply("old", {"box": {"size": 1}})
    visible = {"size": 3, "shared": "s", "named": [{"name": "b", "shared": "s"}]}
    v1.cluster.kubectl("replace", "-f-", stdin=v1.manifest(visible))
    assert (v1.spec(), v2.spec()) == (visible, {"size": 3, "named": [{"name": "b"} | new]} | new)

    v2.patch({"spec": {"extra": "f"}})
    v1.patch({"spec": {"shared": None}})
    assert v2.spec() == {"size": 3, "extra": "f", "named": [{"name": "b"} | new]}
    v2.patch({"spec": {"extra": None, "named": [{"name": "b"}]}})
    v1.patch({"spec": {"size": 4}})
    assert v1.spec() == v2.spec() == {"size": 4, "named": [{"name": "b"}]}
    assert GROUP not in json.dumps(v1.get()["metadata"].get("annotations"))

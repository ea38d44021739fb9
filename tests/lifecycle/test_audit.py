"""`crdhook audit` on a real API server."""

import json
from contextlib import contextmanager

import pytest
import yaml

from crdhook.cluster.client import ApiClient
from crdhook.lifecycle.audit import SideBySide
from support import wait_for
from support.foreign import foreign_webhook
from support.world import CRD, GROUP, NAME, etcd, findings


def edited(world, old, new):
    text = world.app().read_text()
    assert old in text
    (path := world.folder / f"edited_{abs(hash(new))}.py").write_text(text.replace(old, new))
    return path


@pytest.mark.long
def test_it_reports_what_the_next_release_would_trip_over(world):
    world.apply("v1alpha1", "plain", {"workerCount": 1})
    world.apply("v1alpha1", "large", {"workerCount": 50}, namespace="kube-public")
    world.apply("v1alpha1", "legacy", {"legacy": "x"})
    world.apply("v1beta1", "urgent", {"priority": 900}, manager="modern")
    world.apply("v1alpha1", "ipv6", {"address": "fe80:1"})
    before = world.revision()

    report = world.report("audit", "--chunk-size=2", app=world.app())
    assert report["counts"] == {"objects": 5, "unconvertible": 0, "pruned": 0, "invalid": 0, "stashed": 2}
    said = {(each["level"], each["subject"]): each["message"] for each in report["findings"]}
    assert said.pop(("warning", "deployer")).startswith("wrote 4 objects as v1alpha1, last at 2")
    assert said == {
        ("info", "default/legacy"): "as v1beta1, it stashes spec.legacy of v1alpha1",
        ("info", "default/urgent"): "as v1alpha1, it stashes spec.priority of v1beta1",
    }

    stricter = world.app(most_workers=10)
    assert findings(world.report("audit", app=stricter, code=1)) == [("check", "kube-public/large")]
    assert world.report("audit", "jobs", "-n", "default", app=stricter)["counts"]["objects"] == 4
    for old, new, expected in [
        ("le=1000", "le=100", {("schema", "default/urgent")}),
        (
            "host=host,",
            'host=host[: 1 // (host != "fe80")],',
            {("convert", "default/ipv6"), ("differs", "default/ipv6")},
        ),
        ("legacy", "ancient", {("pruned", "default/legacy")}),
    ]:
        assert set(findings(world.report("audit", app=edited(world, old, new), code=1))) == expected
    assert world.revision() == before


def messages(report, check):
    return [(each["subject"], each["message"]) for each in report["findings"] if each["check"] == check]


@pytest.mark.long
def test_a_release_that_reads_an_object_differently_is_an_error_until_allowed(world):
    world.apply("v1alpha1", "slow", {"timeout": "2m", "ports": [{"id": "a"}]})
    world.apply("v1alpha1", "other", {"image": "a"}, namespace="kube-public")
    app = edited(world, "up=duration_to_seconds", "up=lambda text: duration_to_seconds(text) * 1000")

    report = world.report("audit", "--chunk-size=1", app=app, code=1)
    said = "spec.limits.seconds in v1beta1 is 120 today, and would be 120000"
    assert (messages(report, "differs"), report["counts"]["differing"]) == ([("default/slow", said)], 1)
    assert "--allow spec.limits.seconds" in world.run("audit", app=app).stdout
    assert yaml.safe_load(world.run("audit", "-oyaml", app=app).stdout)["resources"] == [report]

    assert world.run("audit", "--allow=spec.ports[*]", app=app).exit_code == 1
    assert messages(world.report("audit", "--allow=spec.image", "--allow=spec.limits", app=app), "allowed") == [
        ("default/slow", said)
    ]
    assert world.run("audit", "--allow=spec..x", app=app).exit_code == 2


def test_a_value_that_does_not_go_up_is_reported_after_the_storage_switch_too(world):
    metadata = {"name": "odd", "namespace": "default", "uid": "u"}
    obj = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "Job", "metadata": metadata, "spec": {"timeout": "soon"}}
    etcd(world.cluster, "put", key=f"/registry/{GROUP}/jobs/default/odd".encode(), value=json.dumps(obj).encode())
    for storage in ("v1alpha1", "v1beta1"):
        world.release(storage=storage)
        report = world.report("audit", code=1)
        assert (findings(report), report["counts"]["unconvertible"]) == ([("convert", "default/odd")], 1)
    world.report("migrate", "Job")
    assert findings(world.report("audit", code=1)) == [("convert", "default/odd")]


def convert_up(request):
    """As a typed webhook does: it copies the fields that it knows, and fails on what it cannot parse."""
    [obj] = request["objects"]
    if obj["spec"]["workerCount"] == 13:
        return {"result": {"status": "Failure", "message": "unlucky"}}
    converted = obj | {
        "apiVersion": request["desiredAPIVersion"],
        "spec": {"workerReplicas": obj["spec"]["workerCount"]},
    }
    return {"result": {"status": "Success"}, "convertedObjects": [converted]}


@contextmanager
def served_by_another_webhook(world):
    ours = world.request("GET", CRD).body["spec"]["conversion"]
    with foreign_webhook(convert_up) as client:
        world.request("PATCH", CRD, {"spec": {"conversion": {"webhook": {"clientConfig": client}}}})
        try:
            wait_for(lambda: "login" not in world.get("b")["spec"], "the other webhook to take over")
            yield
        finally:
            world.request("PATCH", CRD, {"spec": {"conversion": ours}})
            world.cluster.settle(NAME)


@pytest.mark.long
def test_it_compares_with_a_webhook_that_is_not_crdhook(world):
    for name, spec in {
        "a": {"workerCount": 13},
        "b": {"workerCount": 2, "user": "me"},
        "c": {"workerCount": 3},
    }.items():
        world.apply("v1alpha1", name, spec)
    with served_by_another_webhook(world):
        report = world.report("audit", code=1)
    assert messages(report, "differs") == [("default/b", 'spec.login in v1beta1 is absent today, and would be "me"')]
    assert [subject for subject, _ in messages(report, "read")] == ["default/a", "v1beta1"]
    assert report["counts"]["objects"] == 3


def test_objects_that_change_between_the_lists_are_compared_at_one_revision(world):
    class Busy(ApiClient):
        def objects(self, crd, version, namespace=None):
            if version == "v1beta1":
                world.apply("v1alpha1", "changed", {"workerCount": 2})
                world.apply("v1alpha1", "created", {"workerCount": 3})
                world.request("DELETE", world.path("v1alpha1", "deleted"))
            return super().objects(crd, version, namespace)

    for name in ("changed", "deleted"):
        world.apply("v1alpha1", name, {"workerCount": 1})
    api = Busy(str(world.cluster.kubeconfig))
    seen = SideBySide(api, api.crd(NAME), ["v1alpha1", "v1beta1"], pytest.fail).objects(None)
    assert [[[*obj["spec"].values()] for obj in views.values()] for views in seen] == [[[2], [2]], [[3], [3]]]

"""No way of writing through a real API server loses or revives a field, whichever version is stored."""

import json

import pytest

from support import APPS
from support.kube import CRDS, MUTATING, VALIDATING, Api

SPEC = {
    "replicas": 2,
    "priority": 70,
    "tier": "gold",
    "timeoutSeconds": 90,
    "pools": [{"name": "a", "weight": 1}, {"name": "b", "weight": 2, "spot": True}],
    "steps": [{"run": "x", "retries": 3}, {"run": "y", "retries": 4}],
}
VISIBLE = {
    "size": 2,
    "timeout": "1m30s",
    "pools": [{"name": "a"}, {"name": "b"}],
    "steps": [{"run": "x"}, {"run": "y"}],
}
STATUS = {"phase": "Up", "epoch": 5}


@pytest.fixture
def cluster_app():
    return APPS / "fleets.py"


@pytest.fixture
def stored(new):
    new.create(SPEC)
    new.patch({"status": STATUS}, "/status")


def export(api):
    obj = api.get()
    obj["metadata"] = {key: obj["metadata"][key] for key in ("name", "annotations") if key in obj["metadata"]}
    return obj


def resized(api):
    return api.manifest(VISIBLE | {"size": 3})


WRITES = {
    "merge patch": lambda api: api.patch({"spec": {"size": 3}}),
    "JSON patch": lambda api: api.patch([{"op": "replace", "path": "/spec/size", "value": 3}]),
    "PUT": lambda api: api.put(api.get() | {"spec": VISIBLE | {"size": 3}}),
    "kubectl replace": lambda api: api.cluster.kubectl("replace", "-f-", stdin=resized(api)),
    "client-side apply": lambda api: api.cluster.kubectl("apply", "-f-", stdin=resized(api)),
    "server-side apply": lambda api: api.apply("old", VISIBLE | {"size": 3}, "--force-conflicts"),
    "scale": lambda api: api.cluster.kubectl("scale", api.resource, "demo", "--replicas=3"),
    "junk in the stash": lambda api: api.patch(
        {"metadata": {"annotations": {api.stash_key: "{"}}, "spec": {"size": 3}}
    ),
    "stash deleted": lambda api: api.patch({"metadata": {"annotations": None}, "spec": {"size": 3}}),
}


@pytest.mark.parametrize("write", WRITES)
def test_an_old_clients_write_changes_only_what_it_meant(stored, old, new, write):
    assert old.spec() == VISIBLE
    WRITES[write](old)
    assert (new.spec(), new.get()["status"]) == (SPEC | {"replicas": 3}, STATUS)


def test_each_side_keeps_what_the_other_lacks(stored, old, new):
    old.patch({"spec": {"legacy": "kept", "timeout": "90s"}})
    new.cluster.kubectl("replace", "-f-", stdin=new.manifest(SPEC | {"tier": "tin"}))
    assert old.spec() == VISIBLE | {"legacy": "kept", "timeout": "90s"}
    assert new.spec() == SPEC | {"tier": "tin"}
    new.patch({"spec": {"timeoutSeconds": 5}})
    new.patch({"spec": {"timeoutSeconds": 90}})
    assert old.spec()["timeout"] == "1m30s"


def test_status_writes(stored, old, new):
    old.put(old.get() | {"status": {"phase": "Down"}}, "/status")
    assert new.get()["status"] == {"phase": "Down", "epoch": 5}
    new.patch({"status": {"epoch": None}}, "/status")
    old.patch({"spec": {"size": 3}})
    assert (new.spec(), new.get()["status"]) == (SPEC | {"replicas": 3}, {"phase": "Down"})


def test_hidden_data_follows_its_item_and_goes_with_it(stored, old, new):
    old.patch({"spec": {"pools": [{"name": "c"}, {"name": "b", "zone": "z"}], "steps": [{"run": "y"}]}})
    old.patch({"spec": {"pools": [{"name": "b"}, {"name": "a"}], "steps": [{"run": "x"}, {"run": "y"}]}})
    assert new.spec()["pools"] == [{"name": "b", "weight": 2, "spot": True}, {"name": "a"}]
    assert new.spec()["steps"] == [{"run": "x"}, {"run": "y", "retries": 4}]


def test_an_edit_that_leaves_an_item_in_doubt_is_refused(stored, old, new):
    refused = old.patch({"spec": {"steps": [{"run": "p"}, {"run": "q"}]}}, check=False)
    assert refused.status == 422
    assert "spec.steps[*].retries (in v2): 2 hidden values would be lost" in refused.body["message"]
    assert new.spec() == SPEC


@pytest.mark.parametrize("command", [["apply"], ["replace"], ["apply", "--server-side", "--force-conflicts"]])
def test_a_stale_export_reverts_and_revives_nothing(stored, old, new, command):
    stale = export(old)
    new.patch({"spec": {"priority": 9, "tier": None}})
    old.cluster.kubectl(*command, "-f-", stdin=stale)
    wanted = {key: value for key, value in SPEC.items() if key != "tier"} | {"priority": 9}
    assert new.spec() == wanted
    assert old.stash_key not in json.dumps(list(new.owners().values()))
    new.apply("other", {"tier": "tin"})
    assert new.spec() == wanted | {"tier": "tin"}


def test_a_backup_in_the_old_version_restores_spec_but_forges_no_status(stored, old, new):
    backup = export(old)
    old.cluster.kubectl("delete", old.resource, "demo")
    old.cluster.kubectl("create", "-f-", stdin=backup)
    assert new.spec() == SPEC
    old.patch({"status": {"phase": "Up"}}, "/status")
    assert new.get()["status"] == {"phase": "Up"}


def test_a_forged_stash_is_checked_on_create(old, new):
    def forged(value):
        records = [{"version": "v2", "entries": [{"path": ["spec", "priority"], "value": value}]}]
        return {"annotations": {old.stash_key: json.dumps({"v": 1, "records": records})}}

    refused = old.create({"size": 1}, metadata=forged(101), check=False)
    assert (refused.status, refused.body["details"]["causes"][0]["field"]) == (422, "spec.priority (in v2)")
    old.create({"size": 1}, metadata=forged("high"))
    assert (new.spec(), old.stash()) == ({"replicas": 1}, None)
    refused = new.create({"replicas": 1}, "own", metadata=forged(5), check=False)
    assert "spec.priority: a hidden value would be lost" in refused.body["message"]


def test_apply_removes_one_of_two_hidden_fields(old, new):
    old.apply("old", {"size": 1, "pools": [{"name": "a", "zone": "z"}]})
    pools = [{"name": "a", "weight": 1, "spot": True}, {"name": "b", "weight": 2, "spot": True}]
    new.apply("new", {"priority": 1, "tier": "gold", "pools": pools})
    new.apply("new", {"priority": 1, "pools": [{"name": "a", "spot": True}, {"name": "b", "weight": 2}]})
    pools = [{"name": "a", "zone": "z", "spot": True}, {"name": "b", "weight": 2}]
    assert new.spec() == {"replicas": 1, "priority": 1, "pools": pools}
    new.apply("new", {"priority": 1})
    assert new.spec() == {"replicas": 1, "priority": 1, "pools": [{"name": "a", "zone": "z"}]}
    new.apply("new", {})
    assert new.spec() == {"replicas": 1, "pools": [{"name": "a", "zone": "z"}]}


def test_apply_leaves_what_another_manager_shares(old, new):
    old.apply("old", {"size": 1})
    new.apply("one", {"replicas": 1, "priority": 1, "tier": "gold"})
    new.apply("two", {"tier": "gold"})
    new.apply("one", {"priority": 1})
    assert new.spec() == {"replicas": 1, "priority": 1, "tier": "gold"}


def test_apply_removes_a_hidden_status_field(old, new):
    old.apply("old", {"size": 1})
    old.apply("old", None, "--subresource=status", status={"phase": "Up"})
    new.apply("new", None, "--subresource=status", status={"epoch": 1, "shard": 2})
    new.apply("new", None, "--subresource=status", status={"epoch": 1})
    assert new.get()["status"] == {"phase": "Up", "epoch": 1}


def test_a_manager_that_changes_version_lets_go_of_what_it_left_behind(old, new):
    new.apply("one", {"replicas": 1, "priority": 1})
    new.apply("two", {"tier": "gold"})
    old.apply("one", {"size": 1, "legacy": "x"})
    assert new.spec() == {"replicas": 1, "tier": "gold"}
    new.apply("one", {"replicas": 1})
    assert old.spec() == {"size": 1}


def test_clearing_managed_fields_removes_nothing(old, new):
    old.apply("old", {"size": 1})
    new.apply("test", {"priority": 1, "tier": "gold"})
    new.patch({"metadata": {"managedFields": [{}]}})
    assert new.spec() == {"replicas": 1, "priority": 1, "tier": "gold"}


def test_a_write_that_changes_nothing_writes_nothing(stored, old, new):
    old.patch({"spec": {"legacy": "x", "timeout": "90s"}})
    old.apply("old", {"size": 2})
    new.apply("new", {"tier": "gold"})
    before = new.get()["metadata"]["resourceVersion"]
    for api in (old, new):
        api.patch({})
        api.put(api.get())
        api.put(api.get(), "/status")
    old.apply("old", {"size": 2})
    new.apply("new", {"tier": "gold"})
    assert new.get()["metadata"]["resourceVersion"] == before


def test_forget_drops_one_versions_entries(stored, old, new):
    forget = {"metadata": {"annotations": {old.stash_key.replace("stash", "forget"): "v2"}}}
    old.patch(forget)
    assert "priority" not in new.spec()
    assert "epoch" in new.get()["status"]
    old.patch(forget, "/status")
    assert "epoch" not in new.get()["status"]


def test_a_value_that_cannot_go_up_is_refused(stored, old):
    error = old.kubectl_patch({"spec": {"timeout": "soon"}}, check=False).stderr
    assert "spec.timeout: cannot be converted to v2: must be a duration" in error


def test_a_value_that_cannot_go_down_is_legal(old, new):
    new.create({"timeoutSeconds": 2**62})
    old.patch({"spec": {"size": 1}})
    assert (old.spec(), new.spec()) == ({"size": 1}, {"replicas": 1, "timeoutSeconds": 2**62})


def test_a_write_that_leaves_no_room_for_the_stash_is_refused(new):
    refused = new.create({"tier": "gold"}, metadata={"annotations": {"big": "x" * 262_100}}, check=False)
    assert refused.status == 422
    assert "no room for its stash in v1" in refused.body["message"]


@pytest.mark.long
def test_a_value_outlives_a_tightened_bound(stored, cluster, old, new):
    crd, bound = f"{old.plural}.example.com", "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties"
    tighten = [{"op": "replace", "path": f"{bound}/priority/maximum", "value": 10}]
    cluster.request("PATCH", f"{CRDS}/{crd}", tighten, patch="json")
    cluster.settle(crd)
    assert new.create({"priority": 11}, "other", check=False).status == 422
    old.patch({"spec": {"size": 3}})
    assert new.spec() == SPEC | {"replicas": 3}


@pytest.mark.long
def test_an_object_stored_with_no_room_fails_loudly_and_can_be_repaired(cluster):
    old, new = (Api(cluster, f"example.com/{version}", "NewFleet") for version in ("v1", "v2"))
    paths = [f"{collection}/newfleets.example.com" for collection in (MUTATING, VALIDATING)]
    configurations = [cluster.request("GET", path).body for path in paths]
    for path in paths:
        cluster.request("DELETE", path)
    cluster.settle()
    new.create({"tier": "gold"}, metadata={"annotations": {"big": "x" * 262_100}})
    for collection, configuration in zip((MUTATING, VALIDATING), configurations, strict=True):
        cluster.request("POST", collection, configuration | {"metadata": {"name": "newfleets.example.com"}})
    cluster.settle()

    error = cluster.kubectl("get", old.resource, "demo", check=False).stderr
    assert "NewFleet default/demo has no room for its stash in v1" in error
    assert "kubectl edit newfleets.v2.example.com demo" in error
    new.patch({"metadata": {"labels": {"still": "writable"}}})
    cluster.kubectl("annotate", new.resource, "demo", "big-")
    old.patch({"spec": {"size": 1}})
    assert new.spec() == {"replicas": 1, "tier": "gold"}

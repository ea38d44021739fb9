"""Each way in which a client could once tell a converted CRD from its twin, and those in which it still can."""

import json

import pytest

from support import APPS
from support.apps.rigs import GROUP
from support.kube import Api, warnings_of


@pytest.fixture
def cluster_app():
    return APPS / "rigs.py"


@pytest.fixture(params=["v1", pytest.param("v2", marks=pytest.mark.long), "v3"])
def rig(request, cluster):
    """The three versions, with each as storage in turn."""
    return [Api(cluster, f"{GROUP}/{version}", f"Rig{request.param}") for version in ("v1", "v2", "v3")]


def apply(api, manager, spec=None, check=True, **more):
    path = f"{api.path}/demo{'/status' if 'status' in more else ''}"
    query = {"fieldManager": manager}
    return api.cluster.request("PATCH", path, api.manifest(spec, **more), patch="apply", query=query, check=check)


def test_an_apply_may_leave_only_hidden_fields_in_a_parent(rig):
    v1, v2, _ = rig
    v1.create({"size": 1})
    apply(v2, "controller", status={"phase": "Running", "epoch": 2})
    apply(v2, "controller", status={"epoch": 3})
    apply(v2, "deployer", {"tls": {"secret": "s", "issuer": "i"}})
    apply(v2, "deployer", {"tls": {"issuer": "j"}})
    assert (v2.get()["status"], v2.spec()["tls"]) == ({"epoch": 3}, {"issuer": "j"})


def test_an_apply_may_take_the_last_visible_field_from_beside_hidden_ones(rig):
    v1, v2, _ = rig
    apply(v1, "old", {"size": 1, "tls": {"secret": "s"}})
    v2.patch({"spec": {"tls": {"issuer": "i"}}})
    apply(v1, "old", {"size": 1})
    assert v2.spec()["tls"] == {"issuer": "i"}


def test_an_apply_of_nothing_removes_an_entry_that_another_version_keeps_in_an_atomic_list(rig):
    _, v2, v3 = rig
    v2.create({"replicas": 1})
    apply(v3, "one", {"routes": {"a": "x"}})
    apply(v3, "two", {"routes": {"b": "y"}})
    apply(v3, "two")
    assert v3.spec()["routes"] == {"a": "x"}


def test_an_apply_of_hidden_fields_alone_can_be_repeated(rig):
    v1, _, v3 = rig
    v3.create(None, metadata={"labels": {"a": "b"}})
    for _ in range(2):
        assert apply(v1, "old", {"legacy": "x"}).body["spec"]["legacy"] == "x"


def test_an_applied_field_is_there_in_whatever_order_the_versions_are_visited(rig):
    v1, v2, v3 = rig
    apply(v1, "deployer", {"size": 1})
    apply(v2, "prober", status={"ready": True})
    for epoch in range(12):
        assert apply(v3, "trainer", status={"epoch": epoch}).body["status"] == {"ready": True, "epoch": epoch}


ORDERS = 12
"""Applies enough to meet both orders in which the API server may visit two other versions."""


def test_a_hidden_field_beside_an_empty_list_is_applied_every_time(rig):
    v1, v2, v3 = rig
    apply(v2, "deployer", {"image": "x"})
    apply(v3, "counter", status={"replicas": 2})
    for attempt in range(ORDERS):
        status = {"message": str(attempt), "workers": []}
        assert apply(v1, "old", status=status).body["status"] == status | {"replicas": 2}


@pytest.mark.parametrize("applier", [1, 2], ids=["v2", "v3"])
def test_an_empty_list_leaves_another_managers_hidden_field_every_time(rig, applier):
    v1, _, v3 = rig
    v1.create({"size": 1})
    apply(v3, "counter", status={"epoch": 2})
    for _ in range(ORDERS // 2):
        apply(rig[applier], "controller", status={"phase": "x"})
        assert apply(rig[applier], "controller", status={"workers": []}).body["status"] == {"epoch": 2, "workers": []}


def test_a_parent_with_an_empty_list_can_still_be_removed(rig):
    v1, v2, v3 = rig
    v3.create({})
    for writer, status in (v1, {"epoch": 2}), (v2, {"message": "m"}):
        (v3 if writer is v1 else v1).patch({"status": status | {"workers": []}}, "/status")
        writer.patch({"status": None}, "/status")
        assert ["status" in api.get() for api in rig] == [False] * 3


@pytest.mark.parametrize("annotations", [{}, None])
def test_an_empty_map_of_annotations_is_no_claim_on_the_stash(rig, annotations):
    v1, v2, _ = rig
    apply(v1, "old", {"size": 1}, metadata={"annotations": annotations})
    assert apply(v2, "new", {"priority": 1}, check=False).status == 200


def test_a_replace_takes_no_hidden_field_from_its_manager(rig):
    v1, v2, _ = rig
    v1.create({"size": 1})
    apply(v2, "new", {"priority": 1, "pools": [{"name": "a", "weight": 1}]})
    apply(v2, "controller", status={"phase": "Up"})
    v1.cluster.kubectl("replace", "-f-", stdin=v1.manifest({"size": 2, "pools": [{"name": "a"}]}))
    assert apply(v2, "rival", {"priority": 2}, check=False).status == 409
    assert apply(v2, "rival", status={"phase": "Down"}, check=False).status == 409
    apply(v2, "new", {"pools": [{"name": "a"}]})
    assert v2.spec() == {"replicas": 2, "retries": 3, "pools": [{"name": "a", "surge": 1}]}


def test_a_part_of_a_string_goes_with_its_managers_last_field(rig):
    v1, v2, _ = rig
    v1.create({"size": 1})
    apply(v2, "one", {"host": "db"})
    apply(v2, "two", {"port": 80})
    apply(v2, "one", {})
    assert v1.spec()["address"] == ":80"


TASKS = [{"name": "a", "secret": "x"}, {"name": "b", "secret": "y"}]


def test_hidden_data_follows_named_items_through_any_edit(rig):
    v1, v2, _ = rig
    v2.create({"tasks": TASKS})
    edited = [{"name": "c"}, {"name": "b", "command": "2"}, {"name": "a", "command": "1"}]
    assert warnings_of(v1.kubectl_patch({"spec": {"tasks": edited}})) == []
    assert [task.get("secret") for task in v2.spec()["tasks"]] == [None, "y", "x"]
    renamed = {"spec": {"tasks": [{"name": "z"}, edited[2]]}}
    assert "spec.tasks[1].secret (in v2): a hidden value would be lost" in v1.kubectl_patch(renamed, check=False).stderr
    assert warnings_of(v1.kubectl_patch({"spec": {"tasks": [edited[2]]}})) == []
    assert warnings_of(v1.kubectl_patch(renamed)) == []
    assert [task.get("secret") for task in v2.spec()["tasks"]] == [None, "x"]


def test_a_removal_is_no_loss_and_an_edit_in_doubt_is_refused(rig, cluster_server):
    def counted():
        lost = cluster_server.metric("crdhook_warnings_total", check="stash-dropped")
        return lost, cluster_server.metric("crdhook_stash_events_total", event="replaced")

    v1, v2, _ = rig
    v2.create({"hooks": [{"url": "a", "token": "x"}, {"url": "b", "token": "y"}]})
    dropped, replaced = counted()
    assert warnings_of(v1.kubectl_patch({"spec": {"hooks": [{"url": "a"}]}})) == []
    assert counted()[0] == dropped
    assert counted()[1] > replaced

    refused = v1.kubectl_patch({"spec": {"hooks": [{"url": "z"}]}}, check=False)
    assert "spec.hooks[0].token (in v2): a hidden value would be lost: its list item" in refused.stderr
    assert v2.spec()["hooks"] == [{"url": "a", "token": "x"}]
    assert counted()[0] == dropped
    assert not [entry for entry in cluster_server.logs() if entry["message"] == "a write dropped hidden data"]


def test_status_writes_in_turn_keep_and_drop_what_one_write_would(rig):
    v1, _, v3 = rig
    v3.create({})
    conditions = [{"type": "A", "status": "0", "reason": "x"}, {"type": "B", "status": "0", "reason": "y"}]
    v3.patch({"status": {"conditions": conditions, "workers": [{"name": "w", "node": "n"}]}}, "/status")
    for first, second in ("10", "11"):
        v1.patch(
            {"status": {"conditions": [{"type": "A", "status": first}, {"type": "B", "status": second}]}}, "/status"
        )
    v1.patch({"status": {"workers": []}}, "/status")
    v1.patch({"status": {"workers": [{"name": "w"}]}}, "/status")
    wanted = {"conditions": [each | {"status": "1"} for each in conditions], "workers": [{"name": "w"}]}
    assert v3.get()["status"] == wanted

    v1.patch({"metadata": {"labels": {"a": "b"}}})
    assert v3.get()["status"] == wanted
    assert "crdhook-stash" not in v1.owners()


def exported(v1, v3):
    v3.create({"priority": 1})
    v3.patch({"status": {"phase": "Up", "epoch": 5, "shard": 2}}, "/status")
    backup = v1.get()
    backup["metadata"] = {key: backup["metadata"][key] for key in ("name", "annotations")}
    v1.cluster.request("DELETE", f"{v1.path}/demo")
    return backup


def test_an_export_is_restored_whole_by_a_create_and_a_write_to_status(rig):
    v1, _, v3 = rig
    backup = exported(v1, v3)
    told = warnings_of(v1.cluster.kubectl("create", "-f-", stdin=backup))
    assert sorted(warning.partition(":")[0] for warning in told) == ["status.epoch (in v2)", "status.shard (in v3)"]
    assert "status" not in v3.get()
    v1.cluster.kubectl("replace", "--subresource=status", "-f-", stdin=backup)
    assert (v3.spec()["priority"], v3.get()["status"]) == (1, {"phase": "Up", "epoch": 5, "shard": 2})


def test_a_create_forges_no_status_for_a_later_writer_to_bring_in(rig):
    v1, _, v3 = rig
    backup = exported(v1, v3)
    created = v1.cluster.request("POST", v1.path, backup).body
    v1.put(created | {"status": {"state": "New"}}, "/status")
    assert v3.get()["status"] == {"phase": "New"}
    v1.cluster.kubectl("replace", "--subresource=status", "-f-", stdin=backup)
    assert v3.get()["status"] == {"phase": "Up"}


def test_a_status_note_from_a_client_is_not_taken(cluster):
    v1, v3 = (Api(cluster, f"{GROUP}/{version}", "Rigv1") for version in ("v1", "v3"))
    v3.create({})
    v3.patch({"status": {"epoch": 1, "workers": [{"name": "w", "node": "n"}]}}, "/status")
    obj = v1.patch({"status": {"workers": []}}, "/status").body
    forged = json.loads(json.dumps(obj).replace(r"\"epoch\"],\"value\":1", r"\"epoch\"],\"value\":9"))
    forged["metadata"]["annotations"] = obj["metadata"]["annotations"]
    assert forged != obj
    v1.put(forged)
    assert v3.get()["status"] == {"epoch": 1, "workers": []}


class TestLimits:
    """Where Kubernetes makes the difference. docs/conversion.md lists these."""

    def test_a_stale_export_conflicts_before_any_webhook_is_asked(self, rig):
        v1, v2, _ = rig
        apply(v2, "new", {"priority": 1})
        stale = v1.get()["metadata"]["annotations"]
        apply(v2, "new", {"priority": 2})
        assert apply(v1, "old", {}, metadata={"annotations": stale}, check=False).status == 409

    def test_a_default_of_another_version_is_missing_from_a_converted_read(self, cluster):
        v1, v3 = (Api(cluster, f"{GROUP}/{version}", "Rigv1") for version in ("v1", "v3"))
        v1.create({})
        assert "tier" not in v3.spec()
        written = v3.put(v3.get()).body
        assert (written["spec"]["tier"], written["metadata"]["generation"]) == ("tin", 2)

    def test_one_version_alone_gets_null_where_apply_empties_a_parent(self, cluster):
        v3 = Api(cluster, f"{GROUP}/v3", "Rigv3")
        v3.create({"tls": {}})
        apply(v3, "one", {"tls": {"secret": "s"}})
        assert 'must be of type object: "null"' in apply(v3, "one", {}, check=False).body["message"]

    def test_emptying_a_parent_that_another_version_sees_as_empty_takes_force(self, cluster):
        v1, v3 = (Api(cluster, f"{GROUP}/{version}", "Rigv2") for version in ("v1", "v3"))
        v1.create({"tls": {}})
        apply(v3, "one", {"tls": {"issuer": "i"}})
        refusal = apply(v3, "one", {}, check=False)
        assert (refusal.status, refusal.body["details"]["causes"][0]["field"]) == (409, ".spec.tls")
        query = {"fieldManager": "one", "force": "true"}
        cluster.request("PATCH", f"{v3.path}/demo", v3.manifest({}), patch="apply", query=query)
        assert not v3.spec().get("tls")

    def test_an_empty_list_does_not_take_away_a_field_that_the_applier_cannot_see(self, cluster):
        v2, v3 = (Api(cluster, f"{GROUP}/{version}", "Rigv3") for version in ("v2", "v3"))
        apply(v2, "deployer", {"replicas": 1})
        apply(v2, "controller", status={"phase": "x"})
        apply(v3, "counter", status={"shard": 2})
        for _ in range(ORDERS):
            response = apply(v2, "controller", status={"workers": []}, check=False)
            assert "status.shard (in v3): belongs to the field manager counter" in response.body["message"]
        apply(v2, "controller", status={})
        assert v3.get()["status"] == {"shard": 2}

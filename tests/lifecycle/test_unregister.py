"""`crdhook unregister` on a real API server, beside a replica that repairs whatever it may."""

import pytest

from support import wait_for
from support.kube import DETACHED, FIELD_MANAGER, MUTATING, VALIDATING
from support.world import CRD, NAME, findings

CORE = "/api/v1/namespaces/default"


@pytest.mark.long
def test_it_refuses_until_the_old_version_is_retired_and_then_leaves_nothing_behind(world):
    cluster = world.cluster
    assert findings(world.report("unregister", "--dry-run"), "warning") == [("served", "v1beta1")]
    world.apply("v1alpha1", "job", {"workerCount": 2, "legacy": "x"})
    world.release(storage="v1beta1")
    before = world.revision()
    reasons = [("served", "v1alpha1"), ("stored", "v1alpha1"), ("stash", "v1alpha1"), ("manager", "deployer")]
    assert findings(world.report("unregister", code=1)) == reasons
    assert world.revision() == before

    world.release(alpha="unserved")
    world.report("retire", "Job", "v1alpha1", "--yes", "--drop-data")
    before = world.revision()
    world.report("unregister", "--dry-run")
    assert world.revision() == before
    assert world.request("GET", f"{MUTATING}/{NAME}").status == 200

    [ours] = world.request("GET", f"{VALIDATING}/{NAME}").body["webhooks"]
    theirs = ours | {"name": "theirs.example.com", "objectSelector": {"matchLabels": {"never": "set"}}}
    world.request("PATCH", f"{VALIDATING}/{NAME}", {"webhooks": [ours, theirs]})
    spec = {"type": "ExternalName", "externalName": "localhost"}
    world.request("POST", f"{CORE}/services", {"metadata": {"name": "leaving"}, "spec": spec})
    try:
        with cluster.serve(world.current, f"--service=default/leaving:{world.server.port}") as replica:
            for path in (CRD, f"{MUTATING}/{NAME}", f"{VALIDATING}/{NAME}"):
                wait_for(lambda: "'leaving'" in str(world.request("GET", path).body), "the replica")  # noqa: B023
            steps = [check for check, _ in findings(world.report("unregister"), "ok")]
            assert steps == ["mark", "admission", "admission", "conversion", "ownership"]
            for number in range(2):  # the second pass starts after the first has ended
                passes = replica.metric("crdhook_wiring_reconciles_total")
                world.request("PATCH", CRD, {"metadata": {"labels": {"poke": str(number)}}})
                wait_for(lambda: replica.metric("crdhook_wiring_reconciles_total") > passes, "a pass")  # noqa: B023
    finally:
        for path in ("services/leaving", "secrets/leaving-tls"):
            world.request("DELETE", f"{CORE}/{path}", check=False)

    world.server.stop()
    crd = world.request("GET", CRD).body
    assert (crd["spec"]["conversion"], crd["metadata"]["annotations"][DETACHED]) == ({"strategy": "None"}, "true")
    assert FIELD_MANAGER not in {entry["manager"] for entry in crd["metadata"]["managedFields"]}
    assert world.request("GET", f"{MUTATING}/{NAME}", check=False).status == 404
    assert [hook["name"] for hook in world.request("GET", f"{VALIDATING}/{NAME}").body["webhooks"]] == [theirs["name"]]
    cluster.settle(NAME)
    assert world.apply("v1beta1", "job", {"workerReplicas": 3}).body["spec"] == {"workerReplicas": 3}
    assert [check for check, _ in findings(world.report("unregister"), "ok")] == ["mark", "ownership"]

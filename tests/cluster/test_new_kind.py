"""Releases that add and remove a kind whose CRD is in use, with old and new replicas behind one Service."""

import json

import pytest

from crdhook.install.webhooks import Address, Policy, configuration
from support.kube import CLUSTER_ROLES, CRDS, VALIDATING, Api
from support.rig import APP, is_ready, kinds, logged

NEXT = "tests.support.apps.next_release"
LAMPS = "lamps.example.com"
CONFIGURATION = f"{VALIDATING}/{LAMPS}"


@pytest.fixture
def lamps(rig):
    rig.install()
    rig.apply(kinds(NEXT)[0].crd.manifest)
    rig.cluster.settle(LAMPS)
    rig.cluster.kubectl("apply", "-f-", stdin={"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "lamps"}})
    return Api(rig.cluster, "example.com/v1", "Lamp")


def statuses(rig, lamps, watts):
    """Of a few creates, each on a new connection to the Service."""
    rig.cluster.settle()
    found = set()
    for _ in range(4):
        rig.balancer.hang_up()
        lamp = lamps.manifest({"watts": watts})
        found.add(rig.cluster.request("POST", lamps.path, lamp, query={"dryRun": "All"}, check=False).status)
    return found


def stop(rig, replica, pod):
    rig.balancer.replicas.remove(replica)
    replica.stop()
    rig.delete_pod(pod)


@pytest.mark.long
def test_a_kind_with_a_look_up_comes_and_goes_with_no_failed_write(rig, lamps):
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles/{rig.service.cluster_role}"
    running = f"{CLUSTER_ROLES}/{rig.service.cluster_role}.running"
    pods = {1: rig.pod(1)}
    first = rig.start(pod=pods[1])
    rig.await_wired()

    rig.apply(*rig.server(NEXT))
    pods[2] = rig.pod(2)
    second = rig.start(app=NEXT, pod=pods[2])
    rig.until(lambda: logged(second, "until the rollout ends"), "the new replica to wait")
    assert statuses(rig, lamps, 200) == {201}
    stop(rig, first, pods[1])
    rig.until(lambda: rig.get(CONFIGURATION), "the configuration")
    assert (statuses(rig, lamps, 60), statuses(rig, lamps, 200)) == ({201}, {422})

    # The apply takes the kind's permissions away, as Helm would, long before a pod of that release starts.
    rig.apply(*rig.server())
    rig.cluster.request("DELETE", role)
    pods[3] = rig.pod(3)
    assert (statuses(rig, lamps, 60), statuses(rig, lamps, 200)) == ({201}, {422})
    restarted = rig.start(pod=(late := rig.pod(1)), ready=False)
    rig.until(lambda: "is of another release" in restarted.probe("/readyz")[1], "a pod of the first release to wait")
    assert rig.get(CONFIGURATION)
    stop(rig, restarted, late)

    third = rig.start(pod=pods[3])
    assert rig.get(CONFIGURATION) is None
    passes = second.metric("crdhook_wiring_reconciles_total")
    rig.until(lambda: second.metric("crdhook_wiring_reconciles_total") > passes + 1, "the old replica to leave it so")
    assert is_ready(second)
    assert statuses(rig, lamps, 200) == {201}
    assert rig.get(CONFIGURATION) is None

    stop(rig, second, pods[2])
    rig.until(lambda: LAMPS not in json.dumps(rig.get(running)["rules"]), "the kind's permissions to go")
    assert rig.get(f"{role}.running") is None
    assert third.metric("crdhook_wiring_errors_total") == 0


@pytest.mark.long
def test_doctor_finds_what_calls_the_service_for_a_kind_that_the_app_lacks(rig, lamps):
    def stale(*flags):
        done = rig.cluster.crdhook("doctor", f"--app={APP}", "-ojson", *flags, check=False)
        findings = [each for report in json.loads(done.stdout)["resources"] for each in report["findings"]]
        return [each["subject"] for each in findings if each["check"] == "stale"]

    other = configuration(kinds(NEXT)[0], VALIDATING, Address(rig.service), Policy())
    other["webhooks"][0]["clientConfig"]["service"]["name"] = "other"
    rig.apply(other)
    conversion = rig.get(f"{CRDS}/trainjobs.ml.example.com")["spec"]["conversion"]
    rig.patch(f"{CRDS}/{LAMPS}", {"spec": {"conversion": conversion}})
    assert stale() == [f"customresourcedefinition/{LAMPS}"]
    assert f"validatingwebhookconfiguration/{LAMPS}" in stale(f"--service={rig.service.namespace}/other")

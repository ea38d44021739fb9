"""Every call on a fresh connection, through the changes that an installed webhook goes through."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.rig import APP, CRD, NAME, VALIDATOR, Traffic, is_ready, job, jobs, kinds, logged

THIRD = "tests.support.apps.third_version"


def leaves(replica):
    return [entry["serial"] for entry in logged(replica, "serving a new certificate")]


@pytest.mark.long
def test_leaf_renewal_and_a_full_ca_rotation(rig):
    rig.install()
    with ThreadPoolExecutor() as pool:
        rig.kubeconfig()
        replicas = list(pool.map(lambda _: rig.start("--cert-lifetime=7s", "--ca-lifetime=21s"), range(2)))
    rig.await_wired()
    [first_ca] = rig.trusted()
    generation = rig.get(CRD)["metadata"]["generation"]
    with Traffic(rig) as traffic:
        rig.until(lambda: all(len(leaves(replica)) > 1 for replica in replicas), "a renewed leaf")
        assert rig.get(CRD)["metadata"]["generation"] == generation
        rig.until(lambda: len(rig.trusted()) == 2, "both CAs to be trusted")
        rig.until(lambda: first_ca not in rig.trusted() and rig.is_wired(), "the first CA to be dropped")
    assert rig.get(CRD)["metadata"]["generation"] == generation + 2  # one write to add a CA, one to drop the other
    assert next(rig.balancer.turns) >= traffic.rounds
    assert all(replica.process.poll() is None for replica in replicas)


@pytest.mark.long
def test_a_deleted_secret_is_restored_and_its_ca_replaced(rig):
    rig.install()
    replica = rig.start("--cert-lifetime=7s")
    rig.await_wired()
    [first_ca] = rig.trusted()
    with Traffic(rig):
        rig.cluster.request("DELETE", rig.secret_path)
        rig.until(lambda: first_ca in rig.trusted(), "the Secret to be restored")
        rig.until(lambda: first_ca not in rig.trusted() and rig.is_wired(), "the first CA to be dropped")
    assert logged(replica, "gone or corrupt")


@pytest.mark.long
def test_adopting_a_crd_with_live_objects(rig):
    rig.apply(kinds()[0].crd.manifest)  # as a chart has it: strategy None
    rig.cluster.settle(NAME)
    with Traffic(rig, ["v1beta1"]) as traffic:
        rig.apply(*rig.server(without="Service"))
        replica = rig.start()
        rig.until(lambda: logged(replica, "waiting for the Service"), "the replica to wait")
        assert rig.get(CRD)["spec"]["conversion"] == {"strategy": "None"}
        assert rig.get(VALIDATOR) is None
        rig.apply(rig.external_name())
        rig.await_wired()
        traffic.versions = ["v1alpha1", "v1beta1"]
        traffic.flow()
    assert rig.cluster.request("POST", jobs("v1beta1"), job("bad", psReplicas=9), check=False).status == 422


@pytest.mark.long
def test_adding_a_third_version_and_rolling_it_back(rig):
    def replace(old, app):
        new = rig.start("--shutdown-delay=0", app=app)
        old.process.send_signal(signal.SIGTERM)
        assert old.process.wait(60) == 0
        return new

    def drift(replica):
        return replica.metric("crdhook_schema_drift", resource=NAME)

    rig.install()
    old = rig.start("--shutdown-delay=0")
    rig.await_wired()
    with Traffic(rig) as traffic:
        new = replace(old, THIRD)
        assert drift(new) == 1
        assert logged(new, "v1 is in the app but not in the CRD")
        rig.apply(*rig.crds(THIRD), *rig.server(THIRD))
        rig.cluster.settle(NAME)
        traffic.flow()
        # The traffic hangs up on every connection, and may cut this call too.
        assert rig.until(lambda: rig.get(jobs("v1", "busy")), "a read in v1")["spec"]["workers"] == 5
        rig.until(lambda: drift(new) == 0, "the drift to clear")

        early = rig.start(ready=False)  # pods rolled back before the CRD: they must take no traffic
        rig.until(lambda: "has v1, but this app only has" in early.probe("/readyz")[1], "a reason")
        traffic.flow()
        assert not is_ready(early)

        rig.apply(*rig.crds(APP), *rig.server(APP))
        rig.until(lambda: is_ready(early), "the old app to be Ready")
        new.process.send_signal(signal.SIGTERM)
        assert new.process.wait(60) == 0

"""A release that adds a kind whose CRD is in use, with old and new replicas behind one Service."""

import json
import signal

import pytest

from crdhook.cluster.reconcile.rollout import is_rolling_out
from crdhook.install.names import CRDS, VALIDATING
from support.kube import Api
from support.rig import APP, kinds, logged

NEXT = "tests.support.apps.next_release"
LAMPS = "lamps.example.com"
CONFIGURATION = f"{VALIDATING}/{LAMPS}"


@pytest.fixture
def lamps(rig):
    rig.install()
    rig.apply(kinds(NEXT)[0].definition.crd)
    rig.cluster.settle(LAMPS)
    return Api(rig.cluster, "example.com/v1", "Lamp")


def statuses(rig, lamps, watts, count=12):
    """Of that many creates, each on a new connection to the Service."""
    found = []
    for _ in range(count):
        rig.balancer.hang_up()
        lamp = lamps.manifest({"watts": watts})
        found.append(rig.cluster.request("POST", lamps.path, lamp, query={"dryRun": "All"}, check=False).status)
    return found


def stop(replica):
    replica.process.send_signal(signal.SIGTERM)
    assert replica.process.wait(60) == 0


def stale(rig, *flags):
    done = rig.cluster.crdhook("doctor", f"--app={APP}", "-ojson", *flags, check=False)
    findings = [each for report in json.loads(done.stdout)["resources"] for each in report["findings"]]
    return done.returncode, {each["subject"]: each["fix"] for each in findings if each["check"] == "stale"}


def test_no_write_is_refused_through_a_rollout_and_a_rollback(rig, lamps):
    old = rig.start("--shutdown-delay=0")
    rig.await_wired()
    rig.apply(*rig.server(NEXT, without="WebhookConfiguration"))
    new = rig.start("--shutdown-delay=0", app=NEXT)
    rig.until(lambda: rig.get(CONFIGURATION), "the new replica to create the configuration")
    rig.cluster.settle()
    assert statuses(rig, lamps, 60) == [201] * 12
    assert set(statuses(rig, lamps, 200)) == {201, 422}  # each replica judges as its own release does

    rig.balancer.replicas.remove(old)
    assert statuses(rig, lamps, 200) == [422] * 12

    rig.balancer.replicas[:] = [old]
    rig.apply(*rig.server())  # which prunes nothing, and takes the permission to touch the configuration
    stop(new)
    before = old.metric("crdhook_warnings_total", check="unknown-kind")
    assert statuses(rig, lamps, 60) == [201] * 12
    created = rig.cluster.kubectl("create", "-f-", stdin=lamps.manifest({"watts": 200}))
    assert "Warning: Lamp default/demo was not checked" in created.stderr
    assert old.metric("crdhook_warnings_total", check="unknown-kind") == before + 13
    assert logged(old, "admitted unchecked")[-1]["level"] == "warning"

    code, found = stale(rig)
    assert (code, list(found)) == (1, [f"validatingwebhookconfiguration/{LAMPS}"])
    rig.cluster.kubectl(*found.popitem()[1].partition(";")[0].split()[1:])
    assert stale(rig) == (0, {})


def test_running_replicas_answer_for_the_configurations_of_a_release_whose_pods_never_start(rig, lamps):
    old = rig.start()
    rig.await_wired()
    rig.apply(*rig.server(NEXT))
    rig.until(lambda: "caBundle" in rig.get(CONFIGURATION)["webhooks"][0]["clientConfig"], "a caBundle")
    rig.cluster.settle()
    assert statuses(rig, lamps, 60) == [201] * 12
    assert logged(old, f"this app lacks the kinds of validatingwebhookconfiguration/{LAMPS}")
    assert old.metric("crdhook_wiring_errors_total") == 0


def test_a_replica_can_be_told_to_refuse_what_it_cannot_check(rig, lamps):
    rig.start("--check-mode=unknown-kind=deny")
    rig.apply(*rig.server(NEXT))
    rig.until(lambda: "caBundle" in rig.get(CONFIGURATION)["webhooks"][0]["clientConfig"], "a caBundle")
    rig.cluster.settle()
    assert statuses(rig, lamps, 60, 1) == [422]


def test_a_new_kind_is_wired_only_when_no_old_pod_is_left_but_repairs_do_not_wait(rig, lamps):
    rig.list_pods("crdhook-new-b", unready=["crdhook-old-a"])
    rig.apply(*rig.server(NEXT, without="WebhookConfiguration"))
    new = rig.start(app=NEXT)
    rig.until(lambda: logged(new, "waiting for the rollout to end"), "the replica to wait")
    rig.cluster.request("DELETE", f"{VALIDATING}/trainjobs.ml.example.com")
    rig.await_wired()
    assert rig.get(CONFIGURATION) is None
    rig.list_pods("crdhook-new-b", "crdhook-new-c", terminating=["crdhook-old-a"])
    rig.until(lambda: rig.get(CONFIGURATION), "the configuration")


@pytest.mark.parametrize(
    ("host", "listed", "expected"),
    [
        ("hooks-b-1", ["hooks-b-1", "hooks-b-2"], False),
        ("hooks-b-1", ["hooks-b-1", "hooks-a-2"], True),
        ("hooks-b-1", ["hooks-a-1", "hooks-a-2"], True),
        ("ip-10-0-0-1", ["hooks-b-1", "hooks-b-2"], False),
        ("node", ["hooks-0", "hooks-1"], False),
        ("hooks-b-1", [], False),
    ],
)
def test_a_rollout_shows_in_the_names_of_the_pods(monkeypatch, host, listed, expected):
    monkeypatch.setenv("HOSTNAME", host)
    assert is_rolling_out(listed) == expected


def test_doctor_finds_a_crd_that_still_has_the_service_convert_it_and_ignores_other_services(rig, lamps):
    [configuration] = [obj for obj in rig.server(NEXT) if obj["metadata"]["name"] == LAMPS]
    configuration["webhooks"][0]["clientConfig"]["service"]["name"] = "other"
    rig.apply(configuration)
    conversion = rig.get(f"{CRDS}/trainjobs.ml.example.com")["spec"]["conversion"]
    rig.patch(f"{CRDS}/{LAMPS}", {"spec": {"conversion": conversion}})
    assert list(stale(rig)[1]) == [f"customresourcedefinition/{LAMPS}"]
    assert f"validatingwebhookconfiguration/{LAMPS}" in stale(rig, f"--service={rig.service.namespace}/other")[1]

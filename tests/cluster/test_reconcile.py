"""`serve --service` on a real API server, under the shipped RBAC."""

import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from crdhook.certs import rotation
from crdhook.certs.rotation import write
from support.calls import convert
from support.kube import CLUSTER_ROLES, DETACHED
from support.rig import CRD, MUTATOR, NAME, VALIDATOR, is_ready, job, jobs, kinds, logged

WIPE = [{"op": "remove", "path": "/spec/conversion/webhook/clientConfig/caBundle"}]
RESET = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}


def converts(rig):
    rig.balancer.hang_up()
    created = rig.cluster.request("POST", jobs("v1alpha1"), job("demo", "v1alpha1"), query={"dryRun": "All"}).body
    return created["spec"]["workerCount"] == 5 and created["apiVersion"].endswith("v1alpha1")


def after_a_pass(rig, replica):
    """Cause two passes, so that one of them has run from start to end."""
    for _ in range(2):
        count = replica.metric("crdhook_wiring_reconciles_total")
        rig.patch(f"{rig.service.collection('services')}/crdhook", {"metadata": {"labels": {"poke": str(count)}}})
        rig.until(lambda count=count: replica.metric("crdhook_wiring_reconciles_total") > count, "a pass")


@pytest.mark.long
def test_three_replicas_race_to_one_ca(rig):
    rig.apply(*rig.server(without=("Binding",)), *rig.crds())
    rig.kubeconfig()
    with ThreadPoolExecutor() as pool:
        replicas = list(pool.map(lambda _: rig.start(ready=False), range(3)))
    rig.until(lambda: all("missing permission" in r.probe("/readyz")[1] for r in replicas), "a reason")
    # Held until RBAC is in and their retries are due, so that all three go for the Secret together.
    for replica in replicas:
        replica.process.send_signal(signal.SIGSTOP)
    rig.install()
    for replica in replicas:
        replica.process.send_signal(signal.SIGCONT)
    rig.until(lambda: any(map(is_ready, replicas)), "a Ready replica")
    assert rig.bundles()[0] == rig.secret("ca.crt")
    rig.until(lambda: all(map(is_ready, replicas)), "three Ready replicas")
    rig.await_wired()
    assert len(rig.trusted()) == 1
    assert len({entry["serial"] for r in replicas for entry in logged(r, "serving a new certificate")}) == 1
    assert sum(len(logged(replica, "updated the Secret")) for replica in replicas) == 1
    assert sum(replica.metric("crdhook_wiring_repairs_total") for replica in replicas) == 3
    assert all(converts(rig) for _ in replicas)

    rig.cluster.request("POST", jobs("v1beta1"), job("scaled", psReplicas=3))
    scale = rig.cluster.request("PATCH", jobs("v1beta1", "scaled/scale"), {"spec": {"replicas": 2}}, check=False)
    assert scale.status == 422
    assert "must not exceed" in json.dumps(scale.body)  # the shipped RBAC lets /scale read its object


@pytest.mark.long
def test_edits_are_repaired_and_reapplying_changes_nothing(rig):
    rig.install()
    replica = rig.start("--timeout=3")
    rig.await_wired()
    before = rig.get(CRD)["spec"], rig.get(MUTATOR)["webhooks"]
    assert before[1][0]["timeoutSeconds"] == 3
    for path, change, how in [
        (CRD, WIPE, "json"),
        (CRD, RESET, "merge"),
        (CRD, [{"op": "replace", "path": "/spec/conversion/webhook/clientConfig/service/path", "value": "/x"}], "json"),
        (MUTATOR, [{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}], "json"),
        (MUTATOR, [{"op": "remove", "path": "/webhooks/0/rules/0"}], "json"),
        (MUTATOR, [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}], "json"),
        (
            MUTATOR,
            [{"op": "replace", "path": "/webhooks/0/clientConfig", "value": {"url": "https://localhost:1"}}],
            "json",
        ),
    ]:
        rig.patch(path, change, how)
        rig.until(lambda: (rig.get(CRD)["spec"], rig.get(MUTATOR)["webhooks"]) == before, f"a repair of {change}")
    rig.install()
    assert converts(rig)

    def versions():
        return [rig.get(path)["metadata"]["resourceVersion"] for path in (CRD, VALIDATOR, MUTATOR, rig.secret_path)]

    settled = versions()
    rig.apply(*rig.server(), *rig.crds())
    after_a_pass(rig, replica)
    assert versions() == settled
    assert replica.metric("crdhook_schema_drift") == replica.metric("crdhook_wiring_errors_total") == 0
    assert not logged(replica, "cannot watch")
    assert replica.metric("crdhook_ready") == 1

    priority = "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/priority/maximum"
    rig.patch(CRD, [{"op": "replace", "path": priority, "value": 5}], "json")
    rig.until(lambda: logged(replica, "v1beta1.spec.priority differs"), "a report of drift")
    unknown = {"name": "v9", "served": False, "storage": False, "schema": {"openAPIV3Schema": {"type": "object"}}}
    rig.patch(CRD, [{"op": "add", "path": "/spec/versions/-", "value": unknown}], "json")
    rig.until(lambda: logged(replica, "v9 is in the CRD but not in the app"), "a report of drift")
    assert is_ready(replica)
    assert replica.metric("crdhook_schema_drift") == 1


@pytest.mark.long
def test_a_fight_is_reported_and_a_detached_crd_is_left_alone(rig):
    rig.install()
    replica = rig.start()
    rig.await_wired()

    def fight():
        rig.cluster.request("PATCH", CRD, WIPE, patch="json", check=False)
        return logged(replica, "another writer")

    [report, *_] = rig.until(fight, "a report of the fight")
    assert report["object"] == f"customresourcedefinition/{NAME}"
    assert replica.metric("crdhook_wiring_conflicts_total", object=report["object"]) >= 1
    assert replica.metric("crdhook_wiring_repairs_total", object=report["object"]) <= 6
    rig.await_wired()  # it backs off, but does not give up

    rig.patch(CRD, {"metadata": {"annotations": {DETACHED: "true"}}, **RESET})
    rig.cluster.request("DELETE", VALIDATOR)
    after_a_pass(rig, replica)
    assert rig.get(CRD)["spec"]["conversion"] == {"strategy": "None"}
    assert rig.get(VALIDATOR) is None


@pytest.mark.long
def test_nothing_is_pointed_at_the_service_until_it_has_endpoints(rig):
    service = rig.service.object("v1", "Service", "crdhook", spec={"clusterIP": "None"})
    rig.apply(*rig.server(without="Service"), service, kinds()[0].crd.manifest)
    rig.list_pods(unready=["crdhook-a-1"], terminating=["crdhook-a-2"])
    replica = rig.start()
    rig.until(lambda: logged(replica, "which is unready"), "the replica to wait")
    after_a_pass(rig, replica)
    assert rig.get(CRD)["spec"]["conversion"] == {"strategy": "None"}
    assert rig.get(VALIDATOR) is None
    rig.list_pods("crdhook-a-1")
    rig.until(rig.is_wired, "the switch")
    assert not logged(replica, "cannot watch")

    made = rig.get(VALIDATOR)["metadata"]
    assert made["annotations"]["admissions.enforcer/disabled"] == "true"
    [owner] = made["ownerReferences"]  # so that it goes with the install
    assert owner["uid"] == rig.get(f"{CLUSTER_ROLES}/{rig.service.cluster_role}")["metadata"]["uid"]
    rig.cluster.request("DELETE", VALIDATOR)
    rig.until(rig.is_wired, "the configuration to be made again")


@pytest.mark.long
@pytest.mark.parametrize(("change", "account"), [("namePrefix", "my-crdhook"), ("nameSuffix", "crdhook-my")])
def test_an_install_that_kustomize_has_renamed_says_so(rig, change, account):
    (folder := rig.folder / "overlay").mkdir()
    (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, rig.server() + rig.crds())))
    kustomization = {"resources": ["all.yaml"], change: account.replace("crdhook", "")}
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    rig.cluster.kubectl("apply", "-k", str(folder))
    rig.kubeconfig(account)
    replica = rig.start(ready=False)
    rig.until(lambda: logged(replica, "namePrefix or nameSuffix"), "a reason")
    status, reason = replica.probe("/readyz")
    assert status == 503
    assert f"`crdhook manifests --name {account}`" in reason
    assert replica.metric("crdhook_ready") == 0


def test_not_ready_until_the_ca_is_in_every_bundle(rig):
    server = rig.server()
    role = next(obj for obj in server if obj["kind"] == "ClusterRole")
    role["rules"][1]["verbs"].remove("patch")
    rig.apply(*server, *rig.crds())
    replica = rig.start(ready=False)
    rig.until(lambda: "cannot patch" in replica.probe("/readyz")[1], "a reason")
    assert rig.bundles() == [b""] * 3
    assert replica.metric("crdhook_wiring_errors_total") >= 1
    rig.install()
    rig.until(lambda: is_ready(replica), "readiness")
    assert rig.bundles()[0] == rig.secret("ca.crt")


@pytest.mark.long
def test_an_expired_or_corrupt_secret_heals_and_a_newer_one_is_only_used(rig):
    def ring_made(ago):
        then, lifetimes = datetime.now(UTC) - ago, rotation.Lifetimes()
        return rotation.advance(rotation.start(then, lifetimes), [rig.service.host], then, lifetimes, published=True)

    def encoded(text):
        return base64.b64encode(text.encode()).decode()

    rig.install()
    expired = {"metadata": {"name": "crdhook-tls"}, "data": write(ring_made(timedelta(days=4000)))}
    rig.cluster.request("POST", rig.service.collection("secrets"), expired)
    replica = rig.start()
    rig.await_wired()
    assert converts(rig)

    for key in ("tls.key", "state.json", "ca.crt"):
        rig.patch(rig.secret_path, {"data": {key: encoded("junk")}})
        rig.until(lambda key=key: rig.secret(key) != b"junk", f"{key} to heal")
    rig.await_wired()
    assert converts(rig)

    ring = ring_made(timedelta(days=29))  # due for renewal
    data = write(ring) | {"state.json": encoded('{"version": 2}')}
    written = rig.patch(rig.secret_path, {"data": data})["metadata"]["resourceVersion"]
    serial = f"{ring.leaf.certificate.serial_number:x}"
    rig.until(lambda: logged(replica, "serving a new")[-1]["serial"] == serial, "the Secret's leaf")
    rig.await_wired()
    assert converts(rig)
    assert rig.get(rig.secret_path)["metadata"]["resourceVersion"] == written


@pytest.mark.long
def test_with_a_cert_dir_the_bundle_is_its_ca_unless_someone_else_has_put_that_in(rig, tmp_path):
    rig.apply(*rig.server(without=("Issuer", "Certificate"), certManager={"enabled": True}), *rig.crds())
    replica = rig.start(f"--cert-dir={tmp_path}", ready=False)
    after_a_pass(rig, replica)
    assert replica.probe("/readyz") == (503, f"cannot read {tmp_path / 'tls.crt'}: No such file or directory\n")
    ca = trustme.CA()
    leaf = ca.issue_cert(rig.service.host)
    ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    leaf.private_key_pem.write_to_path(tmp_path / "tls.key")
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
    rig.until(lambda: rig.bundles() == [ca.cert_pem.bytes()] * 3, "the CA to be in every caBundle")
    rig.cluster.settle(NAME)
    assert converts(rig)
    assert rig.get(rig.secret_path) is None

    both = trustme.CA().cert_pem.bytes() + ca.cert_pem.bytes()
    injected = {"caBundle": base64.b64encode(both).decode(), "service": {"path": "/wrong"}}
    rig.patch(CRD, {"spec": {"conversion": {"webhook": {"clientConfig": injected}}}})
    rig.until(lambda: '"/convert"' in json.dumps(rig.get(CRD)["spec"]["conversion"]), "the path's repair")
    assert rig.bundles()[0] == both


@pytest.mark.long
def test_it_serves_while_the_api_server_is_away_and_repairs_afterwards(rig):
    rig.install()
    replica = rig.start()
    ca_file = rig.folder / "ca.crt"
    ca_file.write_bytes(rig.secret("ca.crt"))
    rig.cluster._control.stop("kube-apiserver")
    try:
        rig.until(lambda: logged(replica, "cannot reach the cluster"), "the outage to be noticed")
        assert is_ready(replica)
        assert convert(replica, ca_file, rig.service.host)["spec"]["workerCount"] == 5
    finally:
        rig.cluster._start_api_server()
    for _ in range(2):  # the first repair may come from a retry; the second needs a live watch
        rig.patch(CRD, WIPE, "json")
        rig.until(rig.is_wired, "a repair")

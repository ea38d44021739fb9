"""Checks and mutators for a CRD that another webhook converts, and registration by URL of kinds with no CRD of ours."""

import json

import pytest

from support.kube import MUTATING, VALIDATING
from support.rig import APP, CRD, NAME, job, jobs, logged

BYSTANDER = "tests.support.apps.bystander"
OWN = f"{NAME}.crdhook"


def create(cluster, version, **spec):
    return cluster.request("POST", jobs(version), job("demo", version, **spec), query={"dryRun": "All"}, check=False)


@pytest.mark.long
def test_each_check_gets_its_version_and_the_crd_is_never_touched(rig):
    cluster = rig.cluster
    cluster.install(APP)
    crd = rig.get(CRD)
    rig.apply(*rig.server(BYSTANDER), *rig.crds(BYSTANDER))
    replica = rig.start(app=BYSTANDER)
    rig.until(lambda: rig.get(f"{VALIDATING}/{OWN}") and rig.get(f"{MUTATING}/{OWN}"), "the configurations")
    cluster.settle()

    assert "spec.workerCount: must be at most 8" in create(cluster, "v1alpha1", workerCount=9).body["message"]
    assert "spec.workerCount (in v1alpha1): must be" in create(cluster, "v1beta1", workerReplicas=9).body["message"]
    assert "spec.priority: must be at most 5" in create(cluster, "v1beta1", priority=6).body["message"]
    assert cluster.request("POST", jobs("v1alpha1"), job("a", "v1alpha1")).body["metadata"]["labels"]["workers"] == "5"
    scaled = cluster.request("PATCH", jobs("v1beta1", "a/scale"), {"spec": {"replicas": 7}}, check=False)
    assert "must not be 7" in scaled.body["message"]

    assert "has no /scale, so scaling through v1beta1" in cluster.crdhook("doctor", f"--app={BYSTANDER}").stdout
    cluster.crdhook("doctor", f"--app={APP}")
    assert replica.metric("crdhook_schema_drift") == replica.metric("crdhook_wiring_errors_total") == 0
    cluster.crdhook("unregister", f"--app={BYSTANDER}")
    cluster.settle()
    assert create(cluster, "v1beta1", priority=6).status == 201
    assert rig.get(CRD) == crd

    rig.patch(CRD, [{"op": "replace", "path": "/spec/versions/0/served", "value": False}], "json")
    cluster.settle(NAME)
    rig.until(lambda: logged(replica, "v1alpha1 has checks or mutators but is not served"), "a report of drift")
    assert "never run" in cluster.crdhook("doctor", f"--app={BYSTANDER}", check=False).stdout


@pytest.mark.long
def test_register_and_unregister_by_url(empty_cluster, tmp_path):
    cluster, app = empty_cluster, tmp_path / "app.py"
    app.write_text(f"from {BYSTANDER} import jobs\nfrom tests.support.apps.natives import pods\n")
    (tmp_path / "ca.crt").write_bytes(cluster.serve(app).ca_file.read_bytes())

    def register(url):
        done = cluster.crdhook("register", f"--app={app}", f"--url={url}", f"--ca-file={tmp_path / 'ca.crt'}")
        return [line.split()[-1] for line in done.stdout.splitlines()], done.stderr

    def left_out():
        [webhook] = cluster.request("GET", f"{MUTATING}/pods.crdhook").body["webhooks"]
        return webhook["namespaceSelector"]["matchExpressions"][0]["values"]

    outcomes, notes = register("https://127.0.0.1:1")
    assert outcomes == ["created"] * 4
    assert "--namespace-selector" in notes
    assert left_out() == ["crdhook-system", "kube-system"]
    assert register("https://127.0.0.1:1")[0] == ["unchanged"] * 4
    assert cluster.request("GET", CRD, check=False).status == 404
    assert register("https://hooks.team.svc:8443")[0] == ["configured"] * 4  # never called: nothing is written
    assert left_out() == ["team", "kube-system"]

    cluster.crdhook("unregister", f"--app={app}")
    assert json.loads(cluster.kubectl("get", "validatingwebhookconfigurations", "-ojson").stdout)["items"] == []
    assert cluster.request("GET", MUTATING).body["items"] == []

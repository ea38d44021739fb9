"""The built image and the shipped manifests, with a real kubelet and kube-proxy."""

import json
import os
import shutil

import pytest

from crdhook.cluster.client import ApiError
from support import wait_for
from support.pods import PATIENCE, Namespace, client, eventually
from support.rig import CRD, MUTATOR, NAME, ROOT, VALIDATOR, job

here = Namespace("crdhook-pod-test")
kubectl, jobs, pods, await_two_ready_pods = here.kubectl, here.jobs, here.pods, here.await_two_ready_pods


@pytest.fixture(scope="module")
def overlay(tmp_path_factory):
    here.require_unused()
    folder = tmp_path_factory.mktemp("overlay")
    shutil.copytree(ROOT / "manifests", folder / "base")
    image = [
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": os.environ["CRDHOOK_POD_IMAGE"]}
    ]
    patches = [{"target": {"kind": "Deployment"}, "patch": json.dumps(image)}]
    (folder / "kustomization.yaml").write_text(
        json.dumps({"resources": ["base"], "namespace": here.name, "patches": patches})
    )
    try:
        kubectl("apply", "-k", str(folder))
        here.wait()
        eventually(lambda: client.create(jobs("v1alpha1"), job("first", "v1alpha1"), {"dryRun": "All"}))
        yield str(folder)
    finally:
        kubectl("delete", "crd", NAME, "--ignore-not-found", "--timeout=60s")  # first, while its webhook still runs
        kubectl("delete", "-k", str(folder), "--ignore-not-found", "--wait=false")


def test_one_apply_converts_and_validates(overlay):
    client.create(jobs("v1alpha1"), job("demo", "v1alpha1"))
    assert kubectl("get", "trainjobs.v1beta1.ml.example.com", "demo", "-ojsonpath={.spec.workerReplicas}") == "5"
    client.patch(jobs("v1beta1", "demo"), {"spec": {"psReplicas": 3}})
    with pytest.raises(ApiError, match="must not exceed"):
        client.patch(jobs("v1beta1", "demo/scale"), {"spec": {"replicas": 2}})
    before = [client.get(path)["metadata"]["generation"] for path in (CRD, VALIDATOR, MUTATOR)]
    kubectl("apply", "-k", overlay)
    assert [client.get(path)["metadata"]["generation"] for path in (CRD, VALIDATOR, MUTATOR)] == before
    for pod in pods():
        assert [line for line in kubectl("logs", pod).splitlines() if json.loads(line)["level"] != "info"] == []


def test_no_call_fails_through_a_rolling_restart_and_a_pod_deletion(overlay):
    with here.callers() as calls:
        old = pods()
        kubectl("rollout", "restart", "deployment/crdhook")
        await_two_ready_pods(other_than=old)
        kubectl("delete", "pod", victim := min(pods()), "--wait=false")
        await_two_ready_pods(other_than={victim})
        wait_for(lambda: len(calls) >= 1000, "1,000 calls", PATIENCE)


def test_a_cold_start_with_objects_stored_in_the_old_version(overlay):
    def store_as(version):
        flags = [v["name"] == version for v in client.get(CRD)["spec"]["versions"]]
        edits = [{"op": "replace", "path": f"/spec/versions/{i}/storage", "value": on} for i, on in enumerate(flags)]
        client.patch(CRD, edits, "json")

    kubectl("annotate", "crd", NAME, "crdhook/detached=true")  # or the replicas would undo all this
    store_as("v1alpha1")
    wait_for(lambda: "v1alpha1" in client.get(CRD)["status"]["storedVersions"], "the storage version to change")
    for n in range(20):
        client.create(jobs("v1alpha1"), job(f"old-{n}", "v1alpha1"))
    store_as("v1beta1")

    # As after a restore from a backup: objects, but no pod, no Secret and no caBundle.
    kubectl("scale", "deployment/crdhook", "--replicas=0")
    wait_for(lambda: not pods(), "the pods to go", PATIENCE)
    kubectl("annotate", "crd", NAME, "crdhook/detached-")
    kubectl("delete", "secret/crdhook-tls")
    client.patch(CRD, {"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": None}}}}})
    for path in (VALIDATOR, MUTATOR):
        client.patch(path, [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}], "json")
    with pytest.raises(ApiError, match="conversion webhook"):
        client.get(jobs("v1beta1", "old-19"))

    kubectl("apply", "-k", overlay)
    await_two_ready_pods()
    listed = eventually(lambda: client.get(jobs("v1beta1")))["items"]
    assert [item["spec"]["workerReplicas"] for item in listed if item["metadata"]["name"].startswith("old-")] == [
        5
    ] * 20

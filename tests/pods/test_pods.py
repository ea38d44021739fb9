"""The built image and the shipped manifests, with a real kubelet and kube-proxy."""

import itertools
import json
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import pytest

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.errors import CrdhookError
from crdhook.testing.apiserver.control_plane import wait_for
from support.rig import CRD, MUTATOR, NAME, ROOT, VALIDATOR, job

KUBECONFIG = os.environ.get("CRDHOOK_POD_KUBECONFIG")
NAMESPACE = "crdhook-pod-test"
PATIENCE = 180
client = ApiClient(KUBECONFIG)


def kubectl(*args):
    done = subprocess.run(
        ["kubectl", f"--kubeconfig={KUBECONFIG}", "-n", NAMESPACE, *args], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def jobs(version, name=""):
    return f"/apis/ml.example.com/{version}/namespaces/{NAMESPACE}/trainjobs/{name}".rstrip("/")


def pods():
    return client.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]


def names():
    return {pod["metadata"]["name"] for pod in pods()}


def await_two_ready_pods(other_than=frozenset()):
    def ready():
        found = pods()
        statuses = [status for pod in found for status in pod["status"].get("containerStatuses", ())]
        assert [status for status in statuses if status["restartCount"]] == []
        gone = not other_than & {pod["metadata"]["name"] for pod in found}
        return gone and len(found) == 2 and [status["ready"] for status in statuses] == [True, True]

    try:
        wait_for(ready, "two Ready pods", PATIENCE)
    except BaseException:
        print(kubectl("describe", "pods"), kubectl("logs", "--ignore-errors", "-l", "app.kubernetes.io/name=crdhook"))
        raise
    print("Seconds from a container's start to Ready:", *map(seconds_to_ready, pods()))


def seconds_to_ready(pod):
    started = pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    [ready] = [each["lastTransitionTime"] for each in pod["status"]["conditions"] if each["type"] == "Ready"]
    return (datetime.fromisoformat(ready) - datetime.fromisoformat(started)).seconds


def eventually(call):
    """For the first call after a start: routing to a Ready pod takes kube-proxy a moment."""

    def attempt():
        with suppress(ApiError):
            return call()

    return wait_for(attempt, "the webhook to answer", PATIENCE)


@pytest.fixture(scope="module")
def overlay(tmp_path_factory):
    if client.find(CRD) or client.find(f"/api/v1/namespaces/{NAMESPACE}"):
        pytest.exit(f"this cluster has {NAME} or the namespace {NAMESPACE} already, and these tests would delete it", 1)
    folder = tmp_path_factory.mktemp("overlay")
    shutil.copytree(ROOT / "manifests", folder / "base")
    image = [
        {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": os.environ["CRDHOOK_POD_IMAGE"]}
    ]
    patches = [{"target": {"kind": "Deployment"}, "patch": json.dumps(image)}]
    (folder / "kustomization.yaml").write_text(
        json.dumps({"resources": ["base"], "namespace": NAMESPACE, "patches": patches})
    )
    try:
        kubectl("apply", "-k", str(folder))
        await_two_ready_pods()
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
    for pod in names():
        assert [line for line in kubectl("logs", pod).splitlines() if json.loads(line)["level"] != "info"] == []


def test_no_call_fails_through_a_rolling_restart_and_a_pod_deletion(overlay):
    done, calls, failures = threading.Event(), [], []

    def call(name):
        client.create(jobs("v1beta1"), job(name, priority=7))
        for turn in itertools.takewhile(lambda _: not done.wait(0.05), itertools.count()):
            try:
                client.patch(jobs("v1alpha1", name), {"spec": {"workerCount": turn + 1}})
                spec = client.get(jobs("v1beta1", name))["spec"]
                assert (spec["workerReplicas"], spec["priority"]) == (turn + 1, 7)
                assert client.get(jobs("v1alpha1", name))["spec"]["workerCount"] == turn + 1
            except CrdhookError as error:
                failures.append(str(error))
            calls.extend(["PATCH", "GET"])  # those that needed the webhook

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call, f"busy-{n}") for n in range(4)]
        try:
            wait_for(lambda: len(calls) >= 50, "the first calls", PATIENCE)
            old = names()
            kubectl("rollout", "restart", "deployment/crdhook")
            await_two_ready_pods(other_than=old)
            kubectl("delete", "pod", victim := min(names()), "--wait=false")
            await_two_ready_pods(other_than={victim})
            wait_for(lambda: len(calls) >= 1000, "1,000 calls", PATIENCE)
        finally:
            done.set()
        for caller in callers:
            caller.result()
    print(f"{len(calls)} calls, {len(failures)} failed")
    assert failures == []


def test_a_cold_start_with_objects_stored_in_the_old_version(overlay):
    def store_as(version):
        flags = [v["name"] == version for v in client.get(CRD)["spec"]["versions"]]
        edits = [{"op": "replace", "path": f"/spec/versions/{i}/storage", "value": on} for i, on in enumerate(flags)]
        client.patch(CRD, edits, "json")

    store_as("v1alpha1")
    wait_for(lambda: "v1alpha1" in client.get(CRD)["status"]["storedVersions"], "the storage version to change")
    for n in range(20):
        client.create(jobs("v1alpha1"), job(f"old-{n}", "v1alpha1"))
    store_as("v1beta1")

    # As after a restore from a backup: objects, but no pod, no Secret and no caBundle.
    kubectl("scale", "deployment/crdhook", "--replicas=0")
    wait_for(lambda: not pods(), "the pods to go", PATIENCE)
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

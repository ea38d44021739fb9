"""A webhook for every Pod, its own among them, and a release that adds a kind: with real pods."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from crdhook.app.loading import load_app
from crdhook.cluster.client import ApiError
from crdhook.install.names import Service
from crdhook.schema.objectmeta import parse_selector
from support import wait_for
from support.kube import CRDS, VALIDATING
from support.pods import PATIENCE, Namespace, client
from support.rig import SERVER, installed

NAMESPACE, TENANT = "crdhook-pod-test-own", "crdhook-pod-test-tenant"
LAMPS = "lamps.pod-test.example.com"
DRY_RUN = {"dryRun": "All"}
kubectl = Namespace(NAMESPACE).kubectl

FIRST = """
from crdhook import Builtin, Problem

pods = Builtin("v1", "Pod", name="pods.pod-test.example.com")

@pods.mutate("v1")
def mark(pod):
    pod["metadata"].setdefault("annotations", {})["seen"] = "true"
"""
SECOND = f"""{FIRST}
from pydantic import BaseModel
from crdhook import Resource

class Lamp(BaseModel):
    spec: dict[str, int]

lamps = Resource("pod-test.example.com", "Lamp", {{"v1": Lamp}}, "v1")

@lamps.check("v1")
def dim(lamp):
    if lamp.spec["watts"] > 100:
        yield Problem("spec.watts", "must be at most 100")
"""


def release(folder, name, source):
    """The manifests for an app that comes from a ConfigMap, moved to another namespace by kustomize."""
    (folder := folder / name).mkdir()
    (folder / "app.py").write_text(source)
    # Only the test's namespaces, since the cluster may be someone's own. The server's is among them.
    selector = parse_selector(f"kubernetes.io/metadata.name in ({NAMESPACE},{TENANT})")
    values = {"image": os.environ["CRDHOOK_POD_IMAGE"], "namespaceSelector": selector}
    kinds, service = load_app(folder / "app.py").kinds, Service("crdhook-system", "other-kinds")
    objects = installed(kinds, service, *SERVER, app="/extra/app.py", **values)
    [pod] = [obj["spec"]["template"]["spec"] for obj in objects if obj["kind"] == "Deployment"]
    pod["volumes"] = [{"name": "app", "configMap": {"name": name}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "app", "mountPath": "/extra/app.py", "subPath": "app.py"}]
    objects.insert(1, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"app.py": source}})
    (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    kustomization = {"resources": ["all.yaml"], "namespace": NAMESPACE, "sortOptions": {"order": "fifo"}}
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization))
    return str(folder)


def own_pods():
    return {pod["metadata"]["name"]: pod for pod in client.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]}


def await_rollout():
    try:
        kubectl("rollout", "status", "deployment/other-kinds", f"--timeout={PATIENCE}s")
    except AssertionError:
        print(kubectl("describe", "pods,replicasets"), kubectl("logs", "--ignore-errors", "deployment/other-kinds"))
        raise


def create_tenant_pod():
    """The annotations that it would get, or the refusal."""
    pod = {"metadata": {"generateName": "web-"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    try:
        return client.create(f"/api/v1/namespaces/{TENANT}/pods", pod, DRY_RUN)["metadata"].get("annotations")
    except ApiError as error:
        return str(error)


def create_lamp(watts):
    """The refusal, if any."""
    lamp = {
        "apiVersion": "pod-test.example.com/v1",
        "kind": "Lamp",
        "metadata": {"name": "a"},
        "spec": {"watts": watts},
    }
    try:
        client.create(f"/apis/pod-test.example.com/v1/namespaces/{TENANT}/lamps", lamp, DRY_RUN)
    except ApiError as error:
        return str(error)
    return None


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    if any(client.find(f"/api/v1/namespaces/{name}") for name in (NAMESPACE, TENANT)):
        pytest.exit(
            f"this cluster has the namespace {NAMESPACE} or {TENANT} already, and these tests would delete it", 1
        )
    folder = tmp_path_factory.mktemp("releases")
    first, second = release(folder, "first", FIRST), release(folder, "second", SECOND)
    try:
        client.create("/api/v1/namespaces", {"metadata": {"name": TENANT}})
        client.create(CRDS, load_app(f"{second}/app.py").converted[0].crd.manifest)
        kubectl("apply", "-k", first)
        await_rollout()
        wait_for(lambda: create_tenant_pod() == {"seen": "true"}, "the mutator to answer", PATIENCE)
        yield first, second
    finally:
        kubectl("delete", "-k", second, "--ignore-not-found", "--wait=false")
        kubectl("delete", f"crd/{LAMPS}", f"namespace/{TENANT}", "--ignore-not-found", "--wait=false")


def test_its_own_pods_come_back_after_all_were_deleted(releases):
    before = own_pods()
    kubectl("scale", "deployment/other-kinds", "--replicas=0")
    kubectl("delete", "pods", "--all", "--grace-period=1")
    assert own_pods() == {}
    assert "failed calling webhook" in create_tenant_pod()

    kubectl("scale", "deployment/other-kinds", "--replicas=2")
    await_rollout()
    wait_for(lambda: create_tenant_pod() == {"seen": "true"}, "the mutator to answer again", PATIENCE)
    after = own_pods()
    assert len(after) == 2
    assert not after.keys() & before.keys()
    assert not any("seen" in pod["metadata"].get("annotations", {}) for pod in after.values())


@contextmanager
def writing():
    """Valid creates, one after another. Yields a list that gets the time and the refusal, or None, of each."""
    done, results = threading.Event(), []

    def write():
        while not done.wait(0.02):
            results.append((time.monotonic(), create_lamp(60)))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            wait_for(lambda: results, "the first write")
            yield results
        finally:
            done.set()
        writer.result()
    refused = [at for at, refusal in results if refusal]
    print(
        f"{len(results)} writes, {len(refused)} refused", f"within {refused[-1] - refused[0]:.2f} s" if refused else ""
    )


def test_no_write_is_refused_while_a_kind_is_added_and_rolled_back(releases):
    first, second = releases
    old = own_pods().keys()
    with writing() as results:
        kubectl("apply", "-k", second)
        wait_for(lambda: client.find(f"{VALIDATING}/{LAMPS}"), "the replicas to create the configuration", PATIENCE)
        # A pod's object outlives its process by a moment.
        left = {pod["status"]["phase"] for name, pod in own_pods().items() if name in old}
        assert left <= {"Succeeded"}
        wait_for(lambda: create_lamp(200), "the check to be in effect")
        assert all("at most 100" in create_lamp(200) for _ in range(12))

        kubectl("apply", "-k", first)
        await_rollout()
        wait_for(lambda: create_lamp(200) is None, "the old release to answer", PATIENCE)
    assert [refusal for _, refusal in results if refusal] == []
    assert client.find(f"{VALIDATING}/{LAMPS}") is None

"""One apply for each release, on the API server alone: the test plays the Deployment's controller and the kubelet."""

import base64
import json
import os
import runpy
import signal
from functools import cache
from unittest import mock

import pytest

from crdhook.app.loading import App
from crdhook.cluster.client import ApiClient
from crdhook.cluster.rollout import apps_collection
from support import wait_for
from support.kube import CRDS, VALIDATING
from support.rig import installed, is_ready
from support.torches import APP, GROUP, Install
from support.world import crdhook, etcd

REVISION = "deployment.kubernetes.io/revision"
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


@cache
def kinds_of(release):
    with mock.patch.dict(os.environ, TORCHES=release):
        scope = runpy.run_path(str(APP))
    return App(scope[name] for name in ("torches", "fuses") if name in scope).kinds


class Deployment(Install):
    """Its pods are processes. `apply` makes a whole rollout; `ask_for`, `start` and `end` are its parts."""

    def __init__(self, rig):
        super().__init__(ApiClient(str(rig.cluster.kubeconfig)), rig.cluster.kubeconfig, rig.service.namespace)
        self.rig, self.templates, self.pods, self.revision = rig, {}, {}, 0
        self.deployment = f"{apps_collection(rig.service, 'deployments')}/crdhook"
        self.serve_flags = ["--manage-crds", "--settle=0", "--shutdown-delay=0"]

    def apply(self, release):
        self.ask_for(release)
        self.finish(self.start(release))

    def ask_for(self, release):
        service = self.rig.service
        for obj in installed(kinds_of(release), service, "namespace", "server", replicas=1):
            obj = self.rig.external_name() if obj["kind"] == "Service" else obj
            group = "api" if obj["apiVersion"] == "v1" else "apis"
            where = f"/namespaces/{service.namespace}" if "namespace" in obj["metadata"] else ""
            path = f"/{group}/{obj['apiVersion']}{where}/{obj['kind'].lower()}s/{obj['metadata']['name']}"
            self.client.patch(path, obj, "apply", {"fieldManager": "kubectl"})
        self.revision += 1
        deployment = self.client.get(self.deployment)
        name = self.templates[release]["metadata"]["name"] if release in self.templates else f"set-{self.revision}"
        spec = {key: deployment["spec"][key] for key in ("selector", "template")}
        replica_set = dependent(deployment, "apps/v1", "ReplicaSet", name, spec)
        replica_set["metadata"]["annotations"] = {REVISION: str(self.revision)}
        path = f"{apps_collection(service, 'replicasets')}/{name}"
        self.templates[release] = self.client.patch(path, replica_set, "apply", {"fieldManager": "controller"})
        self._set_available(0)

    def start(self, release):
        """Its name says nothing of its template."""
        template = self.templates[release]
        spec = template["spec"]["template"]["spec"] | {"nodeName": "node"}
        pod = dependent(template, "v1", "Pod", f"pod-{len(self.rig.balancer.replicas)}", spec)
        pod = self.client.create(self.rig.service.collection("pods"), pod)
        with mock.patch.dict(os.environ, TORCHES=release, POD_UID=pod["metadata"]["uid"]):
            replica = self.rig.start(*self.serve_flags, app=APP, ready=False)
        self.pods[replica] = f"{self.rig.service.collection('pods')}/{pod['metadata']['name']}"
        return replica

    def await_ready(self, replica):
        self.rig.until(lambda: is_ready(replica), "the replica to be Ready")
        self.client.patch(f"{self.pods[replica]}/status", READY)
        return replica

    def finish(self, replica):
        self.await_ready(replica)
        for other in self.pods.keys() - {replica}:
            self.end(other)
        self._set_available(1)

    def end(self, replica, how=signal.SIGTERM):
        path = self.pods.pop(replica)
        self.client.delete(path)
        replica.process.send_signal(how)
        replica.process.wait(60)
        self.client.delete(path, {"gracePeriodSeconds": 0})

    def _set_available(self, number):
        generation = self.client.get(self.deployment)["metadata"]["generation"]
        counts = dict.fromkeys(["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], number)
        self.client.patch(f"{self.deployment}/status", {"status": {"observedGeneration": generation, **counts}})

    def versions(self):
        return [each["name"] for each in self.client.get(self.torches.crd_path)["spec"]["versions"]]

    def fields(self, version):
        [entry] = [
            each for each in self.client.get(self.torches.crd_path)["spec"]["versions"] if each["name"] == version
        ]
        return entry["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys()


def dependent(owner, api_version, kind, name, spec):
    reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    metadata = {"name": name, "labels": owner["spec"]["template"]["metadata"]["labels"], "ownerReferences": [reference]}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


@pytest.fixture
def deployment(rig):
    return Deployment(rig)


def stored_as(cluster):
    prefix = f"/registry/{GROUP}/torches".encode()
    found = etcd(cluster, "range", key=prefix + b"/", range_end=prefix + b"0")["kvs"]
    return {json.loads(base64.b64decode(each["value"]))["apiVersion"].split("/")[1] for each in found}


@pytest.mark.long
def test_a_version_comes_and_another_goes_and_both_are_rolled_back(deployment, rig):
    second = "v1 v2* +color +check +fuses"
    deployment.release("v1*")
    [old] = deployment.pods

    with deployment.writers("v1*"):
        deployment.ask_for(second)
        new = deployment.await_ready(deployment.start(second))
        assert "color" in deployment.fields("v1")  # before the pod that converts to it took a call
        deployment.client.delete(deployment.pods[old])
        assert "pod/pod-0: is of another release" in deployment.wait(code=1, timeout="1s")
        assert (deployment.versions(), deployment.client.find(deployment.fuses.crd_path)) == (["v1"], None)
        assert new.metric("crdhook_release_pending") == 1
        deployment.finish(new)
        assert deployment.wait() == ""
    assert stored_as(rig.cluster) == {"v2"}
    assert new.metric("crdhook_release_pending") == 0
    deployment.verify(second)

    helms = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "team"}
    deployment.torches.apply("v1", "v1-1", {}, "helm", annotations=helms)
    said = deployment.release("v2*")
    assert "the Helm release team/shop wrote objects as v1" in said
    assert "the app lacks spec.color, but objects have values there" in said
    assert (
        "Normal torches.releases.example.com: its versions are now v1 (not served), v2 (storage)" in deployment.events()
    )
    assert deployment.client.get(deployment.fuses.crd_path)["spec"]["conversion"] == {"strategy": "None"}

    assert deployment.release(second) == ""  # with v1's own field, and the colors


@pytest.mark.long
def test_a_release_that_cannot_be_reached_leaves_the_old_pods_serving(deployment):
    first, skipping = "v1* +check", "v3* +color"
    deployment.release(first)
    [old], before = deployment.pods, deployment.client.get(deployment.torches.crd_path)
    with deployment.writers(first):
        deployment.ask_for(skipping)
        new = deployment.start(skipping)
        said = deployment.wait(code=1)
        assert "the cluster has only v1, which the release lacks" in said
        assert "First release an app that has v1 beside v3" in said
        assert (is_ready(new), new.metric("crdhook_release_blocked")) == (False, 1)
        assert any(event.startswith("Warning") and "has only v1" in event for event in deployment.events())
        with mock.patch.dict(os.environ, TORCHES=first):
            doctor = deployment.rig.cluster.crdhook("doctor", f"--app={APP}", check=False)
        assert doctor.returncode == 1 and "has only v1" in doctor.stdout
        deployment.ask_for(first)
        deployment.finish(old)
        deployment.wait()
    assert deployment.client.get(deployment.torches.crd_path) == before
    deployment.verify(first)


@pytest.mark.long
def test_a_refused_object_and_a_killed_leader_only_delay_the_removal_of_a_version(deployment, rig):
    deployment.release("v1* v2")
    [old] = deployment.pods
    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]}
    webhook = {"name": "frozen.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule]}
    webhook["clientConfig"] = {"service": {"namespace": "default", "name": "absent"}}
    webhook["matchConditions"] = [{"name": "frozen", "expression": "request.name == 'v1-3' && object.frozen"}]
    deployment.client.create(VALIDATING, {"metadata": {"name": "frozen"}, "webhooks": [webhook]})
    rig.cluster.settle()

    deployment.ask_for("v2*")
    new = deployment.start("v2*")
    assert f"1 object cannot be rewritten, such as {deployment.namespace}/v1-3" in deployment.wait(code=1)
    assert (deployment.versions(), stored_as(rig.cluster), is_ready(new)) == (["v1", "v2"], {"v1", "v2"}, False)

    # The pod that starts last is of the old release, and must not bring that back.
    deployment.await_ready(deployment.start("v1* v2"))
    deployment.end(old, signal.SIGKILL)
    deployment.client.delete(f"{VALIDATING}/frozen")
    deployment.finish(new)
    deployment.wait()
    assert stored_as(rig.cluster) == {"v2"}
    deployment.verify("v2*")

    # The manager goes on in v2, where it can remove what it had applied in v1.
    assert deployment.torches.apply("v2", "v1-1", {"note": "only"})["spec"] == {"note": "only"}

    def retire(*flags):
        with mock.patch.dict(os.environ, TORCHES="v2*"):
            return rig.cluster.crdhook("retire", "Torch", "v1", f"--app={APP}", "-y", "--settle=0", *flags, check=False)

    refused = retire()
    assert refused.returncode == 1 and 'spec.legacy = "old 3"' in refused.stdout
    assert "Nothing is left of v1" in retire("--drop-data").stdout
    assert not deployment.client.get(deployment.torches.path("v2", "v1-3"))["metadata"].get("annotations")


@pytest.mark.long
def test_the_first_install_over_objects_and_a_rollback_to_pods_that_write_no_card(deployment, rig):
    deployment.client.create(CRDS, kinds_of("v1*")[0].crd.manifest)
    rig.cluster.settle(f"torches.{GROUP}")
    deployment.ask_for("v1*")
    deployment.verify("v1*")
    template = deployment.templates["v1*"]
    spec = {"nodeName": "node", "containers": [{"name": "crdhook", "image": "crdhook:0.2.0"}]}

    def start_legacy_pod():
        pods = rig.service.collection("pods")
        deployment.client.create(
            pods, dependent(template, "v1", "Pod", "legacy", spec | {"serviceAccountName": "crdhook"})
        )
        deployment.client.patch(f"{pods}/legacy/status", READY)
        return f"{pods}/legacy"

    legacy = start_legacy_pod()
    with deployment.writers("v1*"):
        deployment.ask_for("v1 v2*")
        deployment.finish(deployment.start("v1 v2*"))
        assert "pod/legacy" in deployment.wait(code=1, timeout="1s")
        assert deployment.versions() == ["v1"]
        deployment.client.delete(legacy, {"gracePeriodSeconds": 0})
        deployment.wait()
    deployment.verify("v1 v2*")

    with deployment.writers("v1*"):
        deployment.ask_for("v1*")
        wait_for(lambda: deployment.versions() == ["v1"], "v2 to be cleared for pods that lack it")
    assert stored_as(rig.cluster) == {"v1"}
    deployment.verify("v1*")


def test_wait_says_when_there_is_no_install(api_server):
    result = crdhook("wait", "-n", "default", f"--kubeconfig={api_server.kubeconfig}")
    assert result.exit_code == 1 and "check the name, -n and --context" in result.stdout

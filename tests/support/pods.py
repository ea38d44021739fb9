"""A namespace of the cluster with real pods, and TrainJob's callers there."""

import itertools
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime

import pytest

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient, ApiError
from support import wait_for
from support.rig import CRD, NAME, job
from support.world import crdhook

KUBECONFIG = os.environ.get("CRDHOOK_POD_KUBECONFIG")
PATIENCE = 180
client = ApiClient(KUBECONFIG)


def eventually(call):
    """For the first call after a start: routing to a Ready pod takes kube-proxy a moment."""

    def attempt():
        with suppress(ApiError):
            return call()

    return wait_for(attempt, "the webhook to answer", PATIENCE)


def seconds_to_ready(pod):
    started = pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    [ready] = [each["lastTransitionTime"] for each in pod["status"]["conditions"] if each["type"] == "Ready"]
    return (datetime.fromisoformat(ready) - datetime.fromisoformat(started)).seconds


class Namespace:
    def __init__(self, name):
        self.name = name

    def require_unused(self):
        if client.find(CRD) or client.find(f"/api/v1/namespaces/{self.name}"):
            pytest.exit(f"this cluster has {NAME} or the namespace {self.name}, and these tests would delete it", 1)

    def kubectl(self, *args):
        command = ["kubectl", f"--kubeconfig={KUBECONFIG}", "-n", self.name, *args]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait(self, name="crdhook"):
        done = crdhook("wait", name, "-n", self.name, f"--kubeconfig={KUBECONFIG}", f"--timeout={PATIENCE}s")
        assert done.exit_code == 0, done.output

    def jobs(self, version, name=""):
        return f"/apis/ml.example.com/{version}/namespaces/{self.name}/trainjobs/{name}".rstrip("/")

    def pods(self, name="crdhook"):
        """Of one install, by their names."""
        query = {"labelSelector": f"app.kubernetes.io/name={name}"}
        found = client.get(f"/api/v1/namespaces/{self.name}/pods", query)["items"]
        return {pod["metadata"]["name"]: pod for pod in found}

    def await_two_ready_pods(self, name="crdhook", other_than=()):
        def ready():
            found = self.pods(name)
            statuses = [status for pod in found.values() for status in pod["status"].get("containerStatuses", ())]
            assert [status for status in statuses if status["restartCount"]] == []
            gone = not found.keys() & other_than
            return gone and len(found) == 2 and [status["ready"] for status in statuses] == [True, True]

        try:
            wait_for(ready, "two Ready pods", PATIENCE)
        except BaseException:
            print(self.kubectl("describe", "pods"))
            print(self.kubectl("logs", "--ignore-errors", "-l", f"app.kubernetes.io/name={name}"))
            raise
        print("Seconds from a container's start to Ready:", *map(seconds_to_ready, self.pods(name).values()))

    @contextmanager
    def callers(self, pause=0.05):
        """Four clients that write and read through both versions. Yields their calls; asserts that none failed."""
        done, calls, failures = threading.Event(), [], []

        def call():
            metadata = {"metadata": {"generateName": "busy-"}}
            name = client.create(self.jobs("v1beta1"), job("", priority=7) | metadata)["metadata"]["name"]
            for turn in itertools.takewhile(lambda _: not done.wait(pause), itertools.count()):
                workers = turn % 50 + 1
                try:
                    client.patch(self.jobs("v1alpha1", name), {"spec": {"workerCount": workers}})
                    spec = client.get(self.jobs("v1beta1", name))["spec"]
                    assert (spec["workerReplicas"], spec["priority"]) == (workers, 7)
                    assert client.get(self.jobs("v1alpha1", name))["spec"]["workerCount"] == workers
                except CrdhookError as error:
                    failures.append(str(error))
                calls.extend(["PATCH", "GET"])  # those that needed the webhook

        with ThreadPoolExecutor(4) as pool:
            running = [pool.submit(call) for _ in range(4)]
            try:
                wait_for(lambda: len(calls) >= 50, "the first calls", PATIENCE)
                yield calls
            finally:
                done.set()
            for caller in running:
                caller.result()
        print(f"{len(calls)} calls, {len(failures)} failed")
        assert failures == []

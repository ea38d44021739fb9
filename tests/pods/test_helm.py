"""The life of two Helm releases in one namespace, with real pods. The tests run in order."""

import json
import os
from contextlib import chdir

import pytest

from crdhook.cluster.client import ApiError
from support import wait_for
from support.kube import CRDS, ROUTES
from support.pods import KUBECONFIG, PATIENCE, Namespace, client, eventually
from support.rig import APP, CRD, MUTATOR, NAME, VALIDATOR, job
from support.tools import tool
from support.world import crdhook

here = Namespace("crdhook-pod-test-chart")
LAMPS = "lamps.helm-test.example.com"
LAMP_PATH = f"/apis/helm-test.example.com/v1/namespaces/{here.name}/lamps"
LAMP_APP = """
from pydantic import BaseModel
from crdhook import Problem, Resource

class Lamp(BaseModel):
    spec: dict[str, int]

lamps = Resource("helm-test.example.com", "Lamp", {"v1": Lamp}, "v1")

@lamps.check("v1")
def dim(lamp):
    if lamp.spec["watts"] > 100:
        yield Problem("spec.watts", "must be at most 100")
"""
LAMP_VALUES = {
    "replicas": 1,
    "podSecurityContext": {"runAsUser": 1000680000},  # as OpenShift assigns, with no entry in /etc/passwd
    "networkPolicy": {"enabled": True},
    "volumes": [{"name": "app", "configMap": {"name": "lamps"}}],
    "volumeMounts": [{"name": "app", "mountPath": "/app/lamps.py", "subPath": "lamps.py"}],
}


def helm(*args, **options):
    return tool("helm", f"--kubeconfig={KUBECONFIG}", "-n", here.name, *args, **options)


def create_lamp(watts):
    lamp = {"apiVersion": "helm-test.example.com/v1", "kind": "Lamp", "metadata": {"name": f"w{watts}"}}
    return client.create(LAMP_PATH, lamp | {"spec": {"watts": watts}})


def calling(service):
    """The names of the CRDs and configurations that call this Service."""
    return [
        obj["metadata"]["name"]
        for collection in (CRDS, *ROUTES)
        for obj in client.get(collection)["items"]
        if f'"namespace": "{here.name}", "name": "{service}"' in json.dumps([obj.get("webhooks"), obj.get("spec")])
    ]


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    here.require_unused()
    folder, image = tmp_path_factory.mktemp("helm"), f"--image={os.environ['CRDHOOK_POD_IMAGE']}"
    (folder / "lamps.py").write_text(LAMP_APP)
    with chdir(folder):
        assert crdhook("chart", "jobs", f"--app={APP}", image).exit_code == 0
        assert crdhook("chart", "lamps", "--app=lamps.py", "--name=lamps", image).exit_code == 0
    try:
        assert "crdhook unregister" in helm("install", "crdhook", folder / "jobs", "--create-namespace").stdout
        here.kubectl("create", "configmap", "lamps", f"--from-file={folder / 'lamps.py'}")
        helm("install", "lamps", folder / "lamps", "-f-", "--wait", input=json.dumps(LAMP_VALUES))
        here.wait()
        here.wait("lamps")
        eventually(lambda: client.create(here.jobs("v1alpha1"), job("first", "v1alpha1")))
        eventually(lambda: create_lamp(60))
        yield folder / "jobs"
    finally:
        here.kubectl("delete", "crd", NAME, LAMPS, "--ignore-not-found", "--timeout=60s")
        helm("uninstall", "crdhook", "lamps", "--no-hooks", "--ignore-not-found", check=False)
        here.kubectl("delete", "namespace", here.name, "--ignore-not-found", "--wait=false")


def test_no_call_fails_through_an_upgrade_a_rollback_and_the_other_releases_uninstall(chart):
    def bundles():
        hooks = [client.get(path)["webhooks"][0] for path in (VALIDATOR, MUTATOR)]
        hooks.append(client.get(CRD)["spec"]["conversion"]["webhook"])
        return [hook["clientConfig"]["caBundle"] for hook in hooks]

    with pytest.raises(ApiError, match="at most 100"):
        create_lamp(200)
    before, generation = bundles(), client.get(CRD)["metadata"]["generation"]
    with here.callers():
        for command, timeout in [(["upgrade", chart, "--set=timeoutSeconds=20"], 20), (["rollback", "1"], 10)]:
            old = here.pods()
            helm(command[0], "crdhook", *command[1:])
            here.await_two_ready_pods(other_than=old)
            here.wait()
            assert client.get(VALIDATOR)["webhooks"][0]["timeoutSeconds"] == timeout
            assert bundles() == before
        assert calling("lamps") == [LAMPS]
        helm("uninstall", "lamps")
        wait_for(lambda: not here.pods("lamps") and not calling("lamps"), "its pods and its webhook to go", PATIENCE)
    assert client.get(CRD)["metadata"]["generation"] == generation
    assert client.get(f"{LAMP_PATH}/w60")["spec"] == {"watts": 60}
    create_lamp(200)


def test_an_uninstall_stops_and_says_what_to_run_first(chart):
    refused = helm("uninstall", "crdhook", check=False)
    assert refused.returncode == 1
    assert "first run `crdhook unregister`" in refused.stdout + refused.stderr
    assert client.get(here.jobs("v1alpha1", "first"))["spec"]["workerCount"] == 5
    helm("rollback", "crdhook", "1")  # the way to stay after all
    helm("upgrade", "crdhook", chart)

    client.delete(here.jobs("v1beta1"))
    unregistered = crdhook("unregister", f"--app={APP}", f"--kubeconfig={KUBECONFIG}")
    assert unregistered.exit_code == 0, unregistered.output
    helm("uninstall", "crdhook")
    assert calling("crdhook") == []
    assert client.get(CRD)["spec"]["conversion"] == {"strategy": "None"}

"""TrainJob behind a real API server, driven by kubectl."""

import json
import os
import subprocess

import pytest

from support.kube import Api

IMAGE = "registry.example.com/train:1.0"
WORKERS = {"v1alpha1": "workerCount", "v1beta1": "workerReplicas"}


@pytest.fixture
def alpha(cluster):
    return Api(cluster, "ml.example.com/v1alpha1", "TrainJob")


@pytest.fixture
def beta(cluster):
    return Api(cluster, "ml.example.com/v1beta1", "TrainJob")


def apply(api, check=True, **spec):
    return api.cluster.kubectl("apply", "-f-", stdin=api.manifest({"image": IMAGE, **spec}), check=check)


def read(api):
    return json.loads(api.cluster.kubectl("get", api.resource, "demo", "-ojson").stdout)


def test_written_as_alpha_reads_as_beta(alpha, beta):
    done = apply(alpha, workerCount=5)
    assert "deprecated" in done.stderr
    assert "v1beta1" in done.stderr
    assert read(beta)["spec"] == {"image": IMAGE, "workerReplicas": 5}
    assert beta.stash() is None
    assert "unchanged" in apply(alpha, workerCount=5).stdout


def test_written_as_beta_reads_as_alpha(alpha, beta):
    apply(beta, workerReplicas=5)
    assert read(alpha)["spec"] == {"image": IMAGE, "workerCount": 5}
    assert alpha.stash() is None


@pytest.mark.parametrize("spelling", [["workerReplicas"], ["workerCount"], ["workerCount", "workerReplicas"]])
def test_alpha_keeps_its_spelling_through_a_scale(cluster, alpha, spelling):
    apply(alpha, **dict.fromkeys(spelling, 2))
    cluster.kubectl("scale", "tj", "demo", "--replicas=7")
    assert alpha.spec() == {"image": IMAGE, **dict.fromkeys(spelling, 7)}
    apply(alpha, **dict.fromkeys(spelling, 2))
    assert alpha.spec() == {"image": IMAGE, **dict.fromkeys(spelling, 2)}


@pytest.mark.parametrize("version", WORKERS)
def test_list_watch_patch_status_and_delete(cluster, beta, version):
    api, workers = Api(cluster, f"ml.example.com/{version}", "TrainJob"), WORKERS[version]
    beta.create({"image": IMAGE, "workerReplicas": 2, "priority": 7})
    beta.patch({"status": {"epoch": 2**63 - 1}}, "/status")
    header, row = cluster.kubectl("get", api.resource).stdout.splitlines()
    assert (header.split(), row.split()[:2]) == (["NAME", "WORKERS", "PHASE", "AGE"], ["demo", "2"])

    command = [cluster.kubectl("version", "--client").args[0], "get", api.resource, "--watch", "--request-timeout=60s"]
    command.append(f"-ojsonpath={{.spec.{workers}}} {{.status.phase}}{{'\\n'}}")
    environment = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig), "HOME": str(cluster.kubeconfig.parent)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline().split() == ["2"]
            api.kubectl_patch({"spec": {workers: 3}})
            assert watch.stdout.readline().split() == ["3"]
            api.kubectl_patch({"status": {"phase": "Running"}}, "--subresource=status")
            assert watch.stdout.readline().split() == ["3", "Running"]
        finally:
            watch.kill()

    stored = beta.get()
    assert stored["spec"] == {"image": IMAGE, "workerReplicas": 3, "priority": 7}
    assert stored["status"] == {"phase": "Running", "epoch": 2**63 - 1}
    cluster.kubectl("delete", api.resource, "demo")
    assert cluster.request("GET", beta.path).body["items"] == []


def test_two_managers_in_two_versions(alpha, beta):
    alpha.apply("old", {"image": IMAGE, "workerCount": 2, "psReplicas": 1})
    beta.apply("new", {"priority": 7, "elastic": {"minReplicas": 1, "maxReplicas": 4}})
    alpha.apply("old", {"image": IMAGE, "workerCount": 3})
    beta.apply("new", {"priority": 7})

    assert beta.spec() == {"image": IMAGE, "workerReplicas": 3, "priority": 7}
    assert {name: (entry["apiVersion"], entry["fieldsV1"]) for name, entry in beta.owners().items()} == {
        "old": (alpha.api_version, {"f:spec": {"f:image": {}, "f:workerCount": {}}}),
        "new": (beta.api_version, {"f:spec": {"f:priority": {}}}),
    }
    assert "conflict" in beta.apply("new", {"priority": 7, "workerReplicas": 9}, check=False).stderr


@pytest.mark.parametrize(
    ("version", "spec", "line"),
    [
        ("v1alpha1", {}, "spec.workerCount: is required"),
        ("v1alpha1", {"workerCount": 2, "workerReplicas": 3}, "spec.workerCount: must agree"),
        ("v1alpha1", {"workerCount": 2, "psReplicas": 3}, "spec.psReplicas: must not exceed"),
        ("v1beta1", {"workerReplicas": 2, "psReplicas": 3}, "spec.psReplicas: must not exceed"),
        (
            "v1beta1",
            {"workerReplicas": 9, "elastic": {"minReplicas": 1, "maxReplicas": 4}},
            "spec.workerReplicas: must be within the elastic range, 1 to 4",
        ),
    ],
)
def test_a_denial_names_the_field(cluster, version, spec, line):
    done = apply(Api(cluster, f"ml.example.com/{version}", "TrainJob"), check=False, **spec)
    assert done.returncode == 1
    assert f'The TrainJob "demo" is invalid: {line}' in done.stderr


def test_all_problems_come_at_once_in_the_callers_version(alpha, beta):
    apply(beta, workerReplicas=3, psReplicas=3, elastic={"minReplicas": 3, "maxReplicas": 4})
    error = alpha.kubectl_patch({"spec": {"workerCount": 2}}, check=False).stderr
    assert "* spec.psReplicas: must not exceed" in error
    assert "* spec.workerCount: must be within" in error


def test_the_image_is_fixed_only_while_running(alpha, beta):
    apply(beta, workerReplicas=1)
    alpha.kubectl_patch({"spec": {"image": "a/b:2"}})
    beta.patch({"status": {"phase": "Running"}}, "/status")
    for api in (alpha, beta):
        assert "spec.image: cannot change" in api.kubectl_patch({"spec": {"image": "a/b:3"}}, check=False).stderr
    assert beta.spec()["image"] == "a/b:2"


def test_latest_is_a_warning(beta):
    assert "Warning: spec.image: the tag latest" in apply(beta, workerReplicas=1, image="a/b:latest").stderr
    assert beta.spec()["image"] == "a/b:latest"


def test_scale_obeys_the_checks(cluster, beta):
    apply(beta, workerReplicas=3, psReplicas=2)
    assert "spec.psReplicas: must not exceed" in cluster.kubectl("scale", "tj/demo", "--replicas=1", check=False).stderr
    cluster.kubectl("scale", "tj/demo", "--replicas=2")
    assert beta.spec()["workerReplicas"] == 2

"""The chart against `crdhook manifests`: the same values give the same objects, and the same refusals."""

import json
import os

import pytest
import yaml

from crdhook.files.documents import read_documents
from crdhook.files.scalars import dump
from crdhook.files.sources import Source
from crdhook.install.names import Service
from support import ROOT
from support.rig import kinds
from support.tools import tool
from support.world import crdhook

AWKWARD = '{{ fail "x" }} <no value> a: b # c\n---\n"d" \\ é 😀 {{{\n'
MIXED = f"""
from pydantic import BaseModel, Field
from crdhook import Builtin, Resource
from conversions.trainjob import trainjob

class Lamp(BaseModel):
    spec: dict[str, str] = Field({{"{{{{ x }}}}": "no", "y": "<no value>"}}, description={AWKWARD!r})

lamps = Resource("example.com", "Lamp", {{"v1": Lamp}}, "v1")
pods = Builtin("v1", "Pod", object_selector="inject=true")
roles = Builtin("rbac.authorization.k8s.io/v1", "ClusterRole")

@pods.check("v1")
@roles.check("v1")
def always(obj): ...
"""
TERM = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"a": "b"}}}
NODES = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]}]}
SECRET = {"secretKeyRef": {"name": "s", "key": "k"}}
EXPRESSIONS = [
    {"key": "env", "operator": "NotIn", "values": ["dev", ""]},
    {"key": "example.com/tier", "operator": "In", "values": ["1"]},
    {"key": "legacy", "operator": "DoesNotExist"},
    {"key": "owner", "operator": "Exists"},
]
VALUES = {
    "defaults": {},
    "pods": {
        "image": {"repository": "example.com:5000/hooks", "tag": "1.10", "digest": "sha256:ab", "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "no"}],
        "replicas": 3,
        "resources": {"requests": {"cpu": 0.5}, "limits": {"memory": 2000000000, "cpu": "2"}},
        "nodeSelector": {"on": "true"},
        "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": NODES}},
        "priorityClassName": "system-cluster-critical",
        "podLabels": {"team": "010", "app.kubernetes.io/name": "ignored"},
        "podAnnotations": {"example.com/note": AWKWARD},
        "env": [
            {"name": "A", "value": AWKWARD},
            {"name": "B", "valueFrom": SECRET},
        ],
        "podSecurityContext": {"runAsUser": 1000680000},
        "securityContext": {"readOnlyRootFilesystem": False},
    },
    "admission": {
        "checkModes": {"storage-schema": "deny", "deprecated": False, "convertible": "off"},
        "failurePolicy": "Ignore",
        "timeoutSeconds": 3,
        "namespaceSelector": {"matchLabels": {"team": "ml", "a": ""}, "matchExpressions": EXPRESSIONS},
    },
    "everything on": {
        "fullnameOverride": "no",
        "namespace": {"name": "123"},
        "monitoring": {"enabled": True, "labels": {"release": "prometheus"}},
        "commonLabels": {"release": "mine", "team": "no", "app.kubernetes.io/name": "ignored"},
        "podLabels": {"team": "pods"},
        "certManager": {"enabled": True},
        "volumes": [{"name": "tmp", "emptyDir": {}}],
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "networkPolicy": {"enabled": True, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "egress": []},
    },
    "parts": {
        "image": "example.com/hooks:2",
        "replicaCount": 0,
        "namespace": {"create": False},
        "crds": {"create": False},
        "userRoles": {"enabled": False},
        "flowControl": {"enabled": False},
        "monitoring": {"alerts": {"enabled": True}},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [TERM]}},
        "topologySpreadConstraints": [TERM | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    },
    "nulls": dict.fromkeys(["replicas", "podLabels", "env", "affinity", "monitoring", "checkModes", "securityContext"])
    | {"resources": {"limits": None}, "podSecurityContext": {"seccompProfile": None}, "image": {"tag": None}},
}


@pytest.fixture(scope="module", params=["conversions", "mixed"])
def chart(request, tmp_path_factory):
    """The app's flag, and its chart."""
    folder, app = tmp_path_factory.mktemp("chart"), ROOT / "conversions"
    if request.param == "mixed":
        (app := folder / "app.py").write_text(MIXED)
    assert crdhook("chart", folder / "chart", f"--app={app}").exit_code == 0
    return f"--app={app}", folder / "chart"


def helm(*args, **options):
    return tool("helm", *args, env=os.environ | {"KUBECONFIG": os.devnull}, **options)


def by_identity(text):
    objects = [document.root.value for document in read_documents(Source("output", text))]
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}


def rendered(folder, values, *flags):
    return helm("template", "crdhook", folder, "-n", "crdhook-system", "-f-", *flags, input=dump(values)).stdout


def printed(app, values, *flags):
    result = crdhook("manifests", app, "--values=-", *flags, stdin=json.dumps(values))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("name", VALUES)
def test_helm_renders_what_manifests_prints(chart, name):
    app, folder = chart
    assert by_identity(rendered(folder, VALUES[name], "--no-hooks")) == by_identity(printed(app, VALUES[name]))


@pytest.mark.long
@pytest.mark.parametrize("name", ["pods", "admission", "parts", "nulls"])
def test_the_api_server_takes_the_objects(chart, api_server, name):
    text = rendered(chart[1], VALUES[name] | {"namespace": {"name": "default", "create": False}, "monitoring": {}})
    assert "job.batch/crdhook-uninstall" in api_server.kubectl("apply", "--dry-run=server", "-f-", stdin=text).stdout


def test_common_labels_are_on_every_object_and_in_no_selector(chart):
    objects = by_identity(rendered(chart[1], VALUES["everything on"]))
    labelled = [obj for obj in objects.values() if obj["kind"] != "CustomResourceDefinition"]
    assert {obj["metadata"]["labels"]["team"] for obj in labelled} == {"no"}
    assert objects["PodMonitor", "no"]["metadata"]["labels"]["release"] == "prometheus"
    spec = objects["Deployment", "no"]["spec"]
    assert spec["selector"]["matchLabels"] == {"app.kubernetes.io/name": "no"}
    assert spec["template"]["metadata"]["labels"] == {"app.kubernetes.io/name": "no", "release": "mine", "team": "pods"}


def test_values_reach_their_places(chart):
    objects = by_identity(printed(chart[0], VALUES["pods"] | VALUES["admission"]))
    template = objects["Deployment", "crdhook"]["spec"]["template"]
    [container] = template["spec"]["containers"]
    assert template["metadata"]["labels"] == {"app.kubernetes.io/name": "crdhook", "team": "010"}
    assert template["metadata"]["annotations"] == {"example.com/note": AWKWARD}
    assert template["spec"]["securityContext"]["runAsUser"] == 1000680000
    for name in ("imagePullSecrets", "nodeSelector", "tolerations", "priorityClassName"):
        assert template["spec"][name] == VALUES["pods"][name]
    assert template["spec"]["affinity"].keys() == {"nodeAffinity", "podAntiAffinity"}
    assert container["image"] == "example.com:5000/hooks:1.10@sha256:ab"
    assert container["resources"]["requests"] == {"cpu": 0.5, "memory": "128Mi"}
    assert container["env"][2:] == VALUES["pods"]["env"]
    assert container["args"][3:] == [
        "--manage-crds",
        "--failure-policy=Ignore",
        "--timeout=3",
        "--namespace-selector=a=,team=ml,env notin (dev,),example.com/tier in (1),!legacy,owner",
        "--check-mode=convertible=off",
        "--check-mode=deprecated=off",
        "--check-mode=storage-schema=deny",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("replica: 3", "1: replica is not a known value; did you mean replicas?"),
        ("replica:", "1: replica is not a known value"),
        ("resources:\n  limit: {}", "2: resources.limit is not a known value; did you mean limits?"),
        ("tolerations:\n- efect: NoSchedule", "2: tolerations[0].efect is not a known value; did you mean effect?"),
        ("monitoring: {pod: true}", "1: monitoring.pod is not a known value; use one of: enabled, podMonitor"),
        ("image: {repo: a}", "1: image.repo is not a known value"),
        ("image: {tag: 1.10}", "1: image.tag must be of type string, not number 1.1; put it in quotes"),
        ("image: {repository: 'a:1'}", "1: image.repository must be an image's name with no tag"),
        ("podLabels: {a: yes}", "1: podLabels.a must be of type string, not boolean true; put it in quotes"),
        ("resources: {limits: {memory: lots}}", "1: resources.limits.memory must match"),
        ("timeoutSeconds: 31", "1: timeoutSeconds must be"),
        ("failurePolicy:", "1: failurePolicy is required"),
        ("checkModes: {deprecatd: warn}", "1: checkModes.deprecatd cannot be set: the app has no check"),
        ("checkModes: {nesting: off}", "1: checkModes.nesting cannot be set: nesting is built in"),
    ],
)
def test_both_refuse_a_wrong_value_by_name(chart, tmp_path, text, message):
    app, folder = chart
    (path := tmp_path / "values.yaml").write_text(text)
    result = crdhook("manifests", app, f"--values={path}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"{path}:{message}" in result.stderr
    refused = helm("template", folder, "-f", path, check=False)
    assert refused.returncode == 1
    assert message.split()[1].rpartition(".")[2] in refused.stderr


def test_later_files_win_and_flags_win_over_all(chart, tmp_path):
    (first := tmp_path / "a.yaml").write_text("replicas: 3\ntimeoutSeconds: 5\nimage: {pullPolicy: Never, tag: a}")
    (second := tmp_path / "b.yaml").write_text("replicas: 4\nfullnameOverride: b\nfailurePolicy: Ignore")
    (empty := tmp_path / "c.yaml").write_text("# nothing yet\n")
    flags = ["-f", first, "-f", second, "-f", empty, "--name=c", "--timeout=10", "--image=d"]
    deployment = by_identity(crdhook("manifests", chart[0], *flags).stdout)["Deployment", "c"]["spec"]
    [container] = deployment["template"]["spec"]["containers"]
    assert (deployment["replicas"], container["image"], container["imagePullPolicy"]) == (4, "d", "Never")
    assert container["args"][3:] == ["--manage-crds", "--failure-policy=Ignore"]


def test_the_chart_lints_and_names_objects_after_the_release(chart):
    helm("lint", "--strict", chart[1])
    objects = by_identity(helm("template", "ml", chart[1], "-n", "team", "--set=replicas=5,timeoutSeconds=10").stdout)
    assert objects["Deployment", "ml-crdhook"]["spec"]["replicas"] == 5
    del objects["Job", "ml-crdhook-uninstall"]
    assert objects == by_identity(printed(chart[0], {"replicas": 5}, "-n", "team", "--name=ml-crdhook"))
    assert "set fullnameOverride" in helm("template", "1.a", chart[1], check=False).stderr


def test_it_takes_defaults_and_overwrites_only_its_own_chart(tmp_path):
    app, folder = f"--app={ROOT / 'conversions'}", tmp_path / "chart"
    for tag in ("1", "2"):
        flags = [f"--image=a/b:{tag}", f"--version=1.0.{tag}", "-f-"]
        assert crdhook("chart", folder, app, *flags, stdin=json.dumps(VALUES["pods"])).exit_code == 0
    assert yaml.safe_load((folder / "Chart.yaml").read_text())["version"] == "1.0.2"
    assert by_identity(rendered(folder, {}, "--no-hooks")) == by_identity(printed(app, VALUES["pods"], "--image=a/b:2"))
    assert crdhook("manifests", app, "-f", folder / "values.yaml").exit_code == 0
    (folder / "Chart.yaml").write_text("name: mine\n")
    assert "is not from `crdhook chart`" in crdhook("chart", folder, app).stderr
    assert (folder / "Chart.yaml").read_text() == "name: mine\n"


def test_the_guard_of_an_uninstall_passes_once_nothing_calls_the_service(rig):
    def check(service):
        flags = [f"--app={ROOT / 'conversions'}", f"--kubeconfig={rig.kubeconfig()}"]
        return crdhook("unregister", f"--check={service}", *flags)

    rig.install()
    refused = check(rig.service)
    assert refused.exit_code == 1
    assert "first run `crdhook unregister`" in refused.output
    assert check(Service("elsewhere", "crdhook")).exit_code == 0
    rig.cluster.remove(kinds()[0].crd.name)
    assert check(rig.service).exit_code == 0

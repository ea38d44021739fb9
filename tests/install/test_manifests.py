import json
import os
import re

import pytest
import yaml
from click.testing import CliRunner

import crdhook.server.process  # noqa: F401  (registers every metric)
from crdhook.metrics import REGISTRY
from scripts.manifests import generated
from support import main
from support.rig import APP, CRD, NAME, ROOT, kinds


def printed(*flags, stdin=None):
    result = CliRunner().invoke(main, ["manifests", f"--app={APP}", *flags], input=stdin)
    assert result.exit_code == 0, result.output
    return result.stdout


def by_kind(text):
    return {obj["kind"]: obj for obj in yaml.safe_load_all(text)}


def container(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]


def test_the_shipped_manifests_are_fresh():
    for path, text in generated().items():
        assert path.read_text() == text, "run: make manifests"


def test_the_whole_is_its_parts_with_the_namespace_first():
    whole = list(yaml.safe_load_all(printed()))
    namespace, *server = yaml.safe_load_all(printed("--only=server"))
    [crd] = yaml.safe_load_all(printed("--only=crds"))
    assert whole == json.loads(printed("-ojson"))["items"]
    assert namespace["kind"] == "Namespace"
    assert "caBundle" not in printed()
    assert crd["spec"]["conversion"]["strategy"] == "Webhook"
    assert crd["metadata"]["annotations"] == {
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "helm.sh/resource-policy": "keep",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    }
    assert namespace["metadata"]["annotations"] == crd["metadata"]["annotations"]
    assert "runAsUser" not in printed()  # OpenShift assigns one
    own = [obj for obj in server if not obj["metadata"]["name"].endswith((".view", ".edit"))]
    unlimited = [rule for obj in own for rule in obj.get("rules", ()) if "resourceNames" not in rule]
    assert unlimited == [
        {"apiGroups": ["ml.example.com"], "resources": ["trainjobs"], "verbs": ["get"]},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
        {"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["list", "watch"]},
    ]


def test_flags_reach_every_object(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = printed("-n", "no", "--name=hook", "--image=a/b:1", "--timeout=3", "--app=./conversions/trainjob.py")
    objects = by_kind(text)
    assert "crdhook-system" not in text
    assert objects["Namespace"]["metadata"]["name"] == "no"
    assert objects["Namespace"]["metadata"]["labels"] == {"pod-security.kubernetes.io/warn": "restricted"}
    assert container(objects)["image"] == "a/b:1"
    assert container(objects)["args"][2:] == [
        "--service=$(POD_NAMESPACE)/hook",
        "--app=conversions/trainjob.py",
        "--manage-crds",
        "--timeout=3",
    ]


@pytest.mark.parametrize("flag", ["--namespace=A", "--name=1a", "--image=", "--timeout=31"])
def test_wrong_flags(flag):
    assert CliRunner().invoke(main, ["manifests", flag]).exit_code == 2


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side"])
def test_they_apply_without_a_warning_and_reapply_without_a_change(empty_cluster, how):
    kubectl, folder = empty_cluster.kubectl, str(ROOT / "manifests")
    kubectl("apply", how, "--warnings-as-errors", "-k", folder)  # Pod Security would warn about the Deployment
    assert kubectl("diff", how, "-k", folder, check=False).stdout == ""
    if how.endswith("false"):
        changed = [line for line in kubectl("apply", "-k", folder).stdout.splitlines() if "unchanged" not in line]
        assert [line for line in changed if not line.startswith("poddisruptionbudget")] == []  # kubectl always says so
    template = by_kind(printed())["Deployment"]["spec"]["template"]
    pod = {"metadata": {"name": "restricted"}, "spec": template["spec"]}
    pods = "/api/v1/namespaces/crdhook-system/pods"
    assert empty_cluster.request("POST", pods, pod, query={"dryRun": "All"}).status == 201
    del pod["spec"]["securityContext"]
    assert empty_cluster.request("POST", pods, pod, query={"dryRun": "All"}, check=False).status == 403
    kubectl("delete", "--wait=false", "-l", "app.kubernetes.io/component", "-k", folder)


def test_the_patch_wires_a_crd_that_a_chart_owns(rig):
    rig.apply(kinds()[0].crd.manifest)
    rig.cluster.kubectl("patch", "crd", NAME, "--type=merge", "-p", printed("--only=patch"))
    assert rig.get(CRD)["spec"]["conversion"] == yaml.safe_load(printed("--only=crds"))["spec"]["conversion"]


def test_an_overlay_moves_the_flow_schema_with_the_account(api_server, tmp_path):
    overlay = {"resources": [os.path.relpath(ROOT / "manifests", tmp_path)], "namespace": "elsewhere"}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    objects = by_kind(api_server.kubectl("kustomize", str(tmp_path)).stdout)
    [subject] = objects["FlowSchema"]["spec"]["rules"][0]["subjects"]
    assert subject["serviceAccount"] == {"name": "crdhook", "namespace": "elsewhere"}


def test_the_cert_manager_overlay(api_server):
    text = api_server.kubectl("kustomize", str(ROOT / "certs")).stdout
    objects = by_kind(text)
    [serving] = [o for o in yaml.safe_load_all(text) if o["kind"] == "Certificate" and "dnsNames" in o["spec"]]
    assert serving["spec"]["dnsNames"] == ["{name}.{namespace}.svc".format(**objects["Service"]["metadata"])]
    [volume] = objects["Deployment"]["spec"]["template"]["spec"]["volumes"]
    assert volume["secret"]["secretName"] == serving["spec"]["secretName"]
    assert f"--cert-dir={container(objects)['volumeMounts'][0]['mountPath']}" in container(objects)["args"]
    assert "secrets" not in str(objects["Role"]["rules"])

    def contents(text):
        return {
            (obj["kind"], obj["metadata"]["name"]): obj | {"metadata": obj["metadata"].get("annotations")}
            for obj in yaml.safe_load_all(text)
        }

    assert contents(text) == contents(printed("--values=-", stdin="certManager: {enabled: true}"))


def test_alerts_and_docs_name_the_metrics_that_exist():
    def named(path):
        names = re.findall(r"\b(?:crdhook|crd)_[a-z_]+", (ROOT / path).read_text())
        return {re.sub("_(total|bucket|count)$", "", name) for name in names}

    exported = {family.name for family in REGISTRY.collect() if family.name.startswith("crd")}
    exported = {name for name in exported if not name.endswith("_created")}
    assert named("manifests/monitoring/alerts.yaml") <= exported
    assert named("manifests/monitoring/dashboard.yaml") <= exported
    assert named("docs/operations.md") == exported

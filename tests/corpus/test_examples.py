"""Upstream's own examples, and the cases that make each API worth having here."""

import json

import pytest

from corpus.upstream import APPS, read, resource
from crdhook.testing import Client, assert_allowed, assert_converts, assert_denied
from crdhook.transforms import duration_to_seconds


def made(api, version, **content):
    crd = api.crd()["spec"]
    return {
        "apiVersion": f"{crd['group']}/{version}",
        "kind": crd["names"]["kind"],
        "metadata": {"name": "a"},
    } | content


def without_go_artefacts(obj):
    obj["metadata"].pop("creationTimestamp", None)
    if obj.get("status") == {}:
        del obj["status"]
    if "duration" in obj["spec"]:
        obj["spec"]["duration"] = duration_to_seconds(obj["spec"]["duration"])
    return obj


def test_cert_manager_matches_its_own_converter_on_all_13_pairs(corpus):
    folder = corpus / "cert-manager/convert"
    inputs = {path.stem.removesuffix("_v1alpha2"): path for path in (folder / "input").iterdir()}
    outputs = sorted((folder / "output").iterdir())
    assert len(outputs) == 13
    for output in outputs:
        name, _, version = output.stem.rpartition("_")
        converted = [resource(obj["kind"]).convert(obj, version) for obj in read(inputs[name])]
        assert [*map(without_go_artefacts, converted)] == [*map(without_go_artefacts, read(output))], output.name


def test_a_certificate_crosses_three_steps():
    api = resource("Certificate")
    old = {"organization": ["o"], "keyAlgorithm": "ecdsa", "keyEncoding": "pkcs8", "keySize": 256, "uriSANs": ["u"]}
    key = {"algorithm": "ECDSA", "encoding": "PKCS8", "size": 256}
    new = {"subject": {"organizations": ["o"]}, "privateKey": key, "uris": ["u"]}
    assert api.convert(made(api, "v1alpha2", spec=old), "v1") == made(api, "v1", spec=new)
    assert api.convert(made(api, "v1", spec=new), "v1alpha2") == made(api, "v1alpha2", spec=old)


def test_cronjob_samples_are_each_other(corpus):
    (v1,), (v2,) = (read(corpus / f"kubebuilder-cronjob/examples/{name}/cronjob.yaml") for name in ("v1", "v2"))
    assert resource("CronJob").convert(v1, "v2") == v2
    assert resource("CronJob").convert(v2, "v1") == v1


def test_a_schedule_that_does_not_parse_is_kept_when_stored_and_refused_when_new(corpus):
    api, (job,) = resource("CronJob"), read(corpus / "kubebuilder-cronjob/examples/v1/cronjob.yaml")
    job["spec"]["schedule"] = "@hourly"
    converted = api.convert(job, "v2")
    assert "schedule" not in converted["spec"]
    converted["spec"]["suspend"] = True
    edited = api.convert(converted, "v1")
    assert edited["spec"] == job["spec"] | {"suspend": True}
    assert_denied(Client(api).create(job), "spec.schedule", "five fields")
    assert_allowed(Client(api).update(edited, old=job))
    converted["spec"]["schedule"] = {"minute": "0"}
    assert api.convert(converted, "v1")["spec"]["schedule"] == "0 * * * *"


def test_alertmanager_matches_its_own_converter(corpus):
    api, folder = resource("AlertmanagerConfig"), corpus / "prometheus-operator/convert"
    alpha, beta = (
        made(api, one, spec=json.loads((folder / f"happy_path_{one}_{other}.spec.json").read_text()))
        for one, other in (("v1alpha1", "v1beta1"), ("v1beta1", "v1alpha1"))
    )
    assert_converts(api, alpha, beta)
    assert_converts(api, beta, alpha)


def test_every_other_alertmanager_example_comes_back(corpus):
    api, folder = resource("AlertmanagerConfig"), corpus / "prometheus-operator"
    examples = read(folder / "examples/v1alpha1/alertmanager-config-example.yaml")
    for path in (folder / "admission").iterdir():
        examples.append(made(api, path.name.split("_")[-1].split(".")[0], spec=json.loads(path.read_text())))
    assert len(examples) == 9
    for obj in examples:
        other = "v1beta1" if obj["apiVersion"].endswith("v1alpha1") else "v1alpha1"
        assert api.convert(api.convert(obj, other), obj["apiVersion"]) == obj


def test_regex_merges_into_match_type_at_any_depth_and_yields_to_an_edit():
    def config(version, *matchers):
        return made(api, version, spec={"route": {"routes": [{"routes": [{"matchers": list(matchers)}]}]}})

    api = resource("AlertmanagerConfig")
    alpha = config("v1alpha1", {"name": "a", "regex": True}, {"name": "b", "regex": True})
    assert_converts(api, alpha, config("v1beta1", {"name": "a", "matchType": "=~"}, {"name": "b", "matchType": "=~"}))
    flat = made(api, "v1alpha1", spec={"route": alpha["spec"]["route"]["routes"][0]["routes"][0]})
    beta = api.convert(flat, "v1beta1")
    beta["spec"]["route"]["matchers"][0]["matchType"] = "!="
    first, second = api.convert(beta, "v1alpha1")["spec"]["route"]["matchers"]
    assert (first["matchType"], second) == ("!=", {"name": "b", "regex": True})


def test_a_nested_removal_follows_its_receiver():
    def receiver(name, **extra):
        return {"name": name, "slackConfigs": [{"apiURL": {"name": "slack", "key": name, **extra}}]}

    api = resource("AlertmanagerConfig")
    alpha = made(api, "v1alpha1", spec={"receivers": [receiver("a", optional=True), receiver("b", optional=False)]})
    beta = api.convert(alpha, "v1beta1")
    assert beta["spec"]["receivers"] == [receiver("a"), receiver("b")]
    beta["spec"]["receivers"] = [receiver("b"), receiver("c")]
    assert api.convert(beta, "v1alpha1")["spec"]["receivers"] == [receiver("b", optional=False), receiver("c")]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("mhc-md", "MachineHealthCheck"),
        ("mhc-kcp", "MachineHealthCheck"),
        ("md-ipv6", "KubeadmConfigTemplate"),
        ("simple-cluster", "KubeadmConfigTemplate"),
    ],
)
def test_cluster_api_examples_of_two_releases_are_each_other(corpus, name, kind):
    (old,), (new,) = (read(corpus / f"cluster-api/examples/{v}/{name}.yaml", kind) for v in ("v1beta1", "v1beta2"))
    assert resource(kind).convert(old, "v1beta2") == new
    assert resource(kind).convert(new, "v1beta1") == old


@pytest.mark.parametrize("name", ["md", "simple-cluster"])
def test_machine_deployments_of_two_releases_are_each_other(corpus, name):
    api = resource("MachineDeployment")
    paths = (corpus / f"cluster-api/examples/{version}/{name}.yaml" for version in ("v1beta1", "v1beta2"))
    (old,), (new,) = (read(path, "MachineDeployment") for path in paths)
    new["spec"]["template"]["spec"]["version"] = old["spec"]["template"]["spec"]["version"]  # of Kubernetes
    assert api.convert(old, "v1beta2") == new
    assert api.convert(new, "v1beta1") == old


@pytest.mark.parametrize("kind", ["MachineDeployment", "MachineHealthCheck"])
def test_the_cluster_api_apps_have_no_draft_left(kind, run):
    assert ": ok" in run("check", kind, "--app", APPS / "cluster_api.py", "--count", 10).stdout


def test_a_remediation_template_is_in_the_namespace_of_its_health_check():
    api, template = resource("MachineHealthCheck"), {"apiVersion": "a.io/v1", "kind": "Reboot", "name": "soft"}
    metadata = {"name": "a", "namespace": "team"}
    old = made(api, "v1beta1", metadata=metadata, spec={"remediationTemplate": template | {"namespace": "team"}})
    new = made(api, "v1beta2", metadata=metadata, spec={"remediation": {"templateRef": template}})
    assert (api.convert(old, "v1beta2"), api.convert(new, "v1beta1")) == (new, old)


def test_what_cluster_api_keeps_in_its_annotation_is_read_across_three_steps(corpus):
    api = resource("MachineDeployment")
    (hub,) = read(corpus / "cluster-api/examples/v1beta2/simple-cluster.yaml", "MachineDeployment")
    hub["spec"] |= {"deletion": {"order": "Oldest"}, "rollout": {"after": "2026-01-01T00:00:00Z"}}
    old = api.convert(hub, "v1alpha3")
    old["metadata"]["annotations"] = {"cluster.x-k8s.io/conversion-data": json.dumps({"spec": hub["spec"]})}
    old["spec"]["replicas"] = hub["spec"]["replicas"] = 5
    assert api.convert(old, "v1beta2") == hub


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_the_cluster_api_example_that_upstream_rewrote_comes_back_from_every_version(corpus, version):
    api = resource("KubeadmConfigTemplate")
    (obj,) = read(corpus / f"cluster-api/examples/{version}/md.yaml", "KubeadmConfigTemplate")
    for other in ("v1alpha3", "v1alpha4", "v1beta1", "v1beta2"):
        assert api.convert(api.convert(obj, other), version) == obj


def test_a_duration_keeps_its_spelling_until_it_is_edited():
    api = resource("MachineHealthCheck")
    new = api.convert(made(api, "v1alpha3", spec={"nodeStartupTimeout": "10m"}), "v1beta2")
    assert new["spec"] == {"checks": {"nodeStartupTimeoutSeconds": 600}}
    assert api.convert(new, "v1alpha3")["spec"] == {"nodeStartupTimeout": "10m"}
    new["spec"]["checks"]["nodeStartupTimeoutSeconds"] = 90
    assert api.convert(new, "v1alpha3")["spec"] == {"nodeStartupTimeout": "1m30s"}


def test_repeated_and_unsorted_flags_outlive_an_edit_of_the_map():
    def flags(obj):
        return obj["spec"]["template"]["spec"]["clusterConfiguration"]["apiServer"]["extraArgs"]

    api = resource("KubeadmConfigTemplate")
    given = [{"name": name, "value": value} for name, value in ("z1", "a1", "a2")]
    spec = {"template": {"spec": {"clusterConfiguration": {"apiServer": {"extraArgs": given}}}}}
    old = api.convert(made(api, "v1beta2", spec=spec), "v1beta1")
    assert flags(old) == {"z": "1", "a": "2"}
    flags(old)["z"] = "9"
    assert flags(api.convert(old, "v1beta2")) == [{"name": "z", "value": "9"}, *given[1:]]

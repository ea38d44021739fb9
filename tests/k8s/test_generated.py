"""The models are what the script makes of the real API server's OpenAPI, and give the CRD that controller-gen does."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import Field, create_model

from crdhook import Resource, Version, k8s
from crdhook.testing import load
from support import ROOT
from support.apps.zoo import install

SCRIPT = runpy.run_path(ROOT / "scripts/k8s_models.py")
CRONJOBS = Path(os.environ.get("CRDHOOK_CORPUS", "absent"), "kubebuilder-cronjob/crd/cronjobs.yaml")
PROMISED = """Affinity Container EnvVar JobSpec LabelSelector LocalObjectReference ObjectReference
    PersistentVolumeClaimSpec PodSpec PodTemplateSpec ResourceRequirements SecretKeySelector SecretReference Toleration
    TypedLocalObjectReference TypedObjectReference Volume"""


def schema_of(model):
    crd = Resource("example.com", "Root", {"v1": create_model("Root", spec=(model, ...))}, "v1").crd()
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def nodes_of(node, path=""):
    yield path.removeprefix("."), node
    for name, child in node.get("properties", {}).items():
        yield from nodes_of(child, f"{path}.{name}")
    for keyword, step in (("items", "[*]"), ("additionalProperties", ".*")):
        if isinstance(node.get(keyword), dict):
            yield from nodes_of(node[keyword], path + step)


@pytest.fixture(scope="module")
def source(api_server):
    source = SCRIPT["Source"].read(api_server)
    if f"Kubernetes {source.release} " not in k8s.__doc__:
        pytest.skip(f"the models are not those of Kubernetes {source.release}")
    return source


def test_the_package_is_what_the_script_writes(source):
    written = {path.name: path.read_text(encoding="utf-8") for path in SCRIPT["PACKAGE"].glob("*.*")}
    assert written == SCRIPT["render"](source), "run scripts/k8s_models.py"


def test_every_model_has_the_fields_of_its_type_and_no_description(source):
    types = {name.rpartition(".")[2]: schema for name, schema in source.schemas.items()}
    assert set(PROMISED.split()) <= set(k8s.__all__)
    for name in k8s.__all__:
        schema = schema_of(getattr(k8s, name))
        assert schema["properties"].keys() == types[name]["properties"].keys()
        assert sorted(schema.get("required", [])) == sorted(types[name].get("required", []))
        assert not any("description" in node for _, node in nodes_of(schema))


@pytest.mark.long
def test_a_version_can_have_the_descriptions_for_kubectl_explain(source, api_server):
    sidecar = create_model("Sidecar", __base__=k8s.Container, image=(str, Field(description="Our own words.")))
    spec = create_model("Spec", template=(k8s.PodTemplateSpec, ...), sidecars=(dict[str, sidecar] | None, None))
    root = create_model("Root", spec=(spec, ...))
    pool = Resource("example.com", "Described", {"v1": Version(root, k8s_descriptions=True)}, "v1")
    schema = pool.crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    described = {path: node.get("description") for path, node in nodes_of(schema)}
    container = source.schemas["io.k8s.api.core.v1.Container"]["properties"]
    assert described["spec.template.spec.containers[*].image"] == container["image"]["description"]
    assert described["spec.sidecars.*.args"] == container["args"]["description"]
    assert described["spec.sidecars.*.image"] == "Our own words."
    assert install(api_server, pool.crd()) == ""
    api_server.remove("describeds.example.com")


@pytest.mark.long
def test_the_api_server_accepts_every_model_with_no_warning(api_server):
    outermost = ("JobTemplateSpec", "ObjectReference", "SecretReference")
    spec = create_model("Spec", **{name.lower(): (getattr(k8s, name), ...) for name in outermost})
    everything = Resource("example.com", "Everything", {"v1": create_model("Root", spec=(spec, ...))}, "v1")
    assert install(api_server, everything.crd()) == ""
    api_server.remove("everythings.example.com")


@pytest.mark.parametrize(
    ("path", "keyword", "value"),
    [
        ("containers[*].ports", "x-kubernetes-list-map-keys", ["containerPort", "protocol"]),
        ("containers[*].ports[*].protocol", "default", "TCP"),
        ("containers[*].ports[*].containerPort", "default", None),
        ("containers[*].ports[*].containerPort", "format", "int32"),
        ("containers[*].resources", "default", None),
        ("containers[*].livenessProbe.httpGet.port", "x-kubernetes-int-or-string", True),
        ("containers[*].envFrom[*].secretRef", "x-kubernetes-map-type", "atomic"),
        ("imagePullSecrets[*].name", "default", ""),
        ("nodeSelector", "x-kubernetes-map-type", "atomic"),
        ("restartPolicy", "enum", None),
        ("volumes[*].azureDisk.kind", "default", None),
    ],
)
@pytest.mark.long
def test_a_pod_has_what_controller_gen_gives_it(path, keyword, value):
    assert keywords(schema_of(k8s.PodSpec))[path].get(keyword) == value


def keywords(schema):
    """What each node says of itself, by its path."""
    found = {}
    for path, node in nodes_of(schema):
        own = {key: node[key] for key in node.keys() - {"description", "properties", "items", "additionalProperties"}}
        found[path] = own | {"required": sorted(node.get("required", []))}
    return found


@pytest.mark.skipif(not CRONJOBS.exists(), reason="needs CRDHOOK_CORPUS")
def test_a_job_template_is_what_controller_gen_makes_of_it():
    root = load(CRONJOBS)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    theirs = keywords(root["properties"]["spec"]["properties"]["jobTemplate"])
    ours = keywords(schema_of(k8s.JobTemplateSpec))
    assert len(ours) > 1000
    # That CRD is from a later Kubernetes, and was made without generateEmbeddedObjectMeta.
    assert all("schedulingGroup" in path or "userAnnotations" in path for path in theirs.keys() - ours.keys())
    assert all("metadata." in path for path in ours.keys() - theirs.keys())
    differing = [path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path]]
    assert differing == ["spec.podFailurePolicy.rules[*].onPodConditions[*]"]  # status is optional there


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("import crdhook, crdhook.fields", ""),
        ("import crdhook.k8s", ""),
        ("from crdhook.k8s import LabelSelector", "meta"),
        ("from crdhook.k8s import PodTemplateSpec", "core meta"),
    ],
)
def test_modules_are_imported_on_demand(code, loaded):
    report = "import sys; print(*sorted(n.split('.')[2] for n in sys.modules if n.startswith('crdhook.k8s.')))"
    assert subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"], text=True).strip() == loaded


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="cannot import name 'PodTemplate'"):
        from crdhook.k8s import PodTemplate  # noqa: F401

"""`audit` runs the checks on stored objects, as an update of their metadata would."""

import json

import pytest

from support.cel import INTEGER, STRING, crd_of, struct
from support.kube import CRDS, Api
from support.world import World, crdhook

APP = """
from pathlib import Path
from crdhook import Builtin, Problem, Resource

probe = Resource.from_crd(Path(__file__).with_name("crd.json"))

@probe.check("v1", looks_up=["v1/ConfigMap"])
def config_exists(obj, cluster):
    if cluster.get("v1", "ConfigMap", obj["spec"]["config"], "default") is None:
        yield Problem("spec.config", "names no ConfigMap")

@probe.check("v1", ratchet=["spec.size"])
def small(obj):
    if obj["spec"].get("size", 0) > 10:
        yield Problem("spec.size", "must be at most 10")

maps = Builtin("v1", "ConfigMap", object_selector="audited")

@maps.check("v1")
def filled(obj):
    if not obj.get("data"):
        yield Problem("data", "must not be empty")
"""
MAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture(scope="module")
def audit(api_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    crd = crd_of(struct(spec=struct(config=STRING, size=INTEGER)))
    (folder / "crd.json").write_text(json.dumps(crd))
    (folder / "audited.py").write_text(APP)
    api_server.request("POST", CRDS, crd)
    api_server.settle("probes.example.com")
    for name, labels in {"site": {}, "hollow": {"audited": "true"}}.items():
        api_server.request("POST", MAPS, {"metadata": {"name": name, "labels": labels}})
    probes = Api(api_server, "example.com/v1", "Probe")
    probes.create({"config": "site"}, "fine")
    probes.create({"config": "site", "size": 50}, "large")
    probes.create({"config": "gone"}, "orphan")

    def run(*arguments, kubeconfig=api_server.kubeconfig):
        result = crdhook("audit", *arguments, f"--app={folder / 'audited.py'}", f"--kubeconfig={kubeconfig}", "-ojson")
        [report] = json.loads(result.stdout)["resources"]
        return result.exit_code, {each.pop("subject"): each for each in report["findings"]}

    yield run
    api_server.remove("probes.example.com")
    for name in ("site", "hollow"):
        api_server.request("DELETE", f"{MAPS}/{name}")


def test_it_lists_the_objects_that_would_be_refused_a_label(audit):
    code, found = audit("probes")
    assert code == 1
    assert {name: (each["level"], each["message"]) for name, each in found.items()} == {
        "default/orphan": ("error", "spec.config: names no ConfigMap (config_exists)"),
        "default/large": ("warning", "spec.size: must be at most 10 (small)"),
    }
    assert "only metadata would be refused" in found["default/orphan"]["fix"]
    assert "config_exists ratchet=" in found["default/orphan"]["fix"]


def test_it_does_so_for_a_built_in_kind(audit):
    code, found = audit("configmaps")
    assert (code, list(found)) == (1, ["default/hollow"])
    assert "filled ratchet=" in found["default/hollow"]["fix"]


def test_a_look_up_that_the_user_may_not_make_passes_only_by_name(audit, api_server, tmp_path):
    rules = ("example.com", ["probes"], ["list"]), ("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"])
    kubeconfig = World(api_server, tmp_path).account("no-maps", *rules)
    code, found = audit("probes", kubeconfig=kubeconfig)
    assert (code, found["default/fine"]["check"]) == (1, "unjudged")
    assert "missing permission" in found["default/fine"]["message"]
    assert audit("probes", "--skip=config_exists", kubeconfig=kubeconfig)[0] == 0

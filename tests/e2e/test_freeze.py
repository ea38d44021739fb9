"""A change freeze on a real API server: what it stops, and what must get past it."""

import json

import pytest

from support import APPS
from support.kube import CRDS, Api
from support.world import crdhook

GROUP = "frozen.example.com"
KINDS = ("Plain", "Tracked")
VOLUMES = [{"name": "a", "size": 1}, {"name": "b", "size": 2}]


@pytest.fixture(scope="module")
def apps(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("freeze"), (APPS / "frozen.py").read_text()
    for name, frozen in (("before", False), ("frozen", True)):
        (folder / f"{name}.py").write_text(f"{source}\nplain, tracked = stage(frozen={frozen})\n")
    return folder / "before.py", folder / "frozen.py"


@pytest.fixture(scope="module")
def frozen(api_server, apps):
    """Objects stored as v1, and then a release that stores v2 and freezes them."""
    with api_server.installed(apps[0]):
        for kind in KINDS:
            api = Api(api_server, f"{GROUP}/v1", kind)
            api.create({"size": 1, "legacy": "x", "volumes": VOLUMES})
            api.create({"size": 1}, "held", metadata={"finalizers": ["example.com/a", "example.com/b"]})
        with api_server.install(apps[1], upgrade=True):
            yield api_server


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_it_stops_every_change_but_none(frozen, kind, version):
    api = Api(frozen, f"{GROUP}/{version}", kind)
    hidden = {"v1": {"legacy": "y"}, "v2": {"tier": "gold"}}[version]
    for patch in ({"spec": hidden}, {"metadata": {"labels": {"a": "b"}}}, {"metadata": {"finalizers": ["a.io/b"]}}):
        assert "spec: is frozen" in api.patch(patch, check=False).body["message"]
    dry_run = {"dryRun": "All"}
    frozen.request("PATCH", f"{api.path}/demo", {}, query=dry_run)
    frozen.request("PUT", f"{api.path}/demo", api.get(), query=dry_run)
    frozen.request("PATCH", f"{api.path}/held", {"metadata": {"finalizers": ["example.com/a"]}}, query=dry_run)


def test_immutable_items_are_matched_by_key(frozen):
    api = Api(frozen, f"{GROUP}/v1", "Plain")
    refusal = api.patch({"spec": {"volumes": [VOLUMES[1], {"name": "a", "size": 2}]}}, check=False).body
    fields = [cause["field"] for cause in refusal["details"]["causes"] if cause["message"] == "is immutable"]
    assert fields == ["spec.volumes[1].size"]


@pytest.mark.parametrize("kind", KINDS)
def test_audit_and_migrate_work_but_no_data_can_be_dropped(frozen, apps, kind):
    api, name = Api(frozen, f"{GROUP}/v2", kind), f"{kind.lower()}s.{GROUP}"

    def run(*arguments, code=0):
        result = crdhook(*arguments, f"--app={apps[1]}", f"--kubeconfig={frozen.kubeconfig}", "-ojson")
        assert result.exit_code == code, result.output
        return json.loads(result.stdout)["resources"][0]

    assert "spec: is frozen (freeze)" in [finding["message"] for finding in run("audit", kind, code=1)["findings"]]
    run("migrate", kind, "--settle=0", "--qps=0")
    assert frozen.request("GET", f"{CRDS}/{name}").body["status"]["storedVersions"] == ["v2"]
    assert "legacy" in api.stash()
    report = run("retire", kind, "v1", "--drop-data", "--yes", "--settle=0", "--qps=0", code=1)
    assert any("spec: is frozen" in finding["message"] for finding in report["findings"])
    assert "legacy" in api.stash()
    assert api.spec() == {"replicas": 1, "tier": "standard", "volumes": VOLUMES}

"""`crdhook init --from-crd`: what it reads, and what it drafts."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from support import main
from support.app_files import resources_of
from support.shapes import crd, enum, keyed, preserving
from support.sketch import thing


def named(kind, group="example.com"):
    definition = crd(v1={"size": int})
    definition["metadata"]["name"] = f"{kind.lower()}s.{group}"
    definition["spec"] |= {"group": group, "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
    return definition


OLD_API = named("Pump") | {"apiVersion": "apiextensions.k8s.io/v1beta1"}
CHART = f"""---
# Source: chart/templates/off.yaml
---
# Source: chart/templates/account.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {{name: operator}}
---
# Source: chart/crds/lamp.yaml
{yaml.safe_dump(named("Lamp"))}
---

---
{yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [named("Fan"), {"kind": "ConfigMap"}]})}
---
# Source: chart/charts/base/crds/lamp.yaml
{yaml.safe_dump(named("Lamp"))}
"""


@pytest.fixture
def init(tmp_path):
    def init(stream, *args):
        arguments = ["init", str(tmp_path / "p"), "--from-crd", "-", *args]
        return CliRunner().invoke(main, arguments, input=stream, catch_exceptions=False)

    return init


def adopted(tmp_path):
    return {each.crd()["metadata"]["name"]: each.crd() for each in resources_of(tmp_path / "p/conversions")}


def test_a_chart_gives_a_module_for_each_kind(init, run, tmp_path):
    assert init(CHART).exit_code == 0
    assert adopted(tmp_path) == {"fans.example.com": named("Fan"), "lamps.example.com": named("Lamp")}
    assert (tmp_path / "p/conversions/lamp.crd.yaml").read_text().startswith("# Source: chart/crds/lamp.yaml\n")
    assert run("check", "--app", tmp_path / "p/conversions").exit_code == 0


@pytest.mark.parametrize("name", ["Fan", "fans", "fans.example.com"])
def test_a_kind_is_picked_whatever_the_other_crds_are_like(init, tmp_path, name):
    assert init(f"{CHART}---\n{json.dumps(OLD_API)}", "--kind", name).exit_code == 0
    assert list(adopted(tmp_path)) == ["fans.example.com"]


def test_two_groups_may_have_one_kind(init, tmp_path):
    assert init(yaml.safe_dump_all([named("Lamp"), named("Lamp", "gateway.networking.k8s.io")])).exit_code == 0
    assert list(adopted(tmp_path)) == ["lamps.example.com", "lamps.gateway.networking.k8s.io"]


def test_a_pipe_and_a_folder_are_read_together(run, tmp_path):
    (tmp_path / "crds").mkdir()
    (tmp_path / "crds/fan.json").write_text(json.dumps(named("Fan")), encoding="utf-16")
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as pipe:
        json.dump(named("Lamp"), pipe)
        pipe.close()
        run("init", tmp_path / "p", "--from-crd", f"/dev/fd/{reader}", "--from-crd", tmp_path / "crds")
    assert adopted(tmp_path) == {"fans.example.com": named("Fan"), "lamps.example.com": named("Lamp")}


@pytest.mark.parametrize(
    ("crds", "args", "message"),
    [
        ([], [], "<stdin>: holds no object of kind CustomResourceDefinition"),
        ([named("Lamp")], ["--kind", "Lump"], "no CRD of the kind 'Lump'; name one of: lamps.example.com"),
        ([named("Lamp"), named("Lamp", "a.b")], ["--kind", "Lamp"], "name one of: lamps.example.com, lamps.a.b"),
        ([named("Lamp"), named("Lamp") | {"status": {}}], [], "lamps.example.com is also at <stdin>:1, and the two"),
        ([named("Lamp"), OLD_API], [], "export the CRD again with `kubectl get crd pumps.example.com -o yaml`"),
        ([named("../Lamp")], [], "'../lamp' in kind must be"),
        ([named("Lamp", "../a")], [], "spec.group: must be a lower-case domain name"),
    ],
)
def test_a_mistake_in_a_bundle_writes_nothing(init, tmp_path, crds, args, message):
    done = init(yaml.safe_dump_all(crds), *args)
    assert (done.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert message in done.stderr


def rules(tmp_path):
    """The draft's rules, with each todo cut off after its path."""
    lines = [line.strip() for line in (tmp_path / "p/conversions/thing.py").read_text().splitlines()]
    calls = [line for line in lines if line.endswith("),")]
    return [call.partition(",")[0] + ")" if call.startswith("todo") else call[:-1] for call in calls]


@pytest.mark.long
def test_each_guess_has_a_todo_that_fails_the_generated_test(init, tmp_path):
    definition = crd(
        v1={"replicas": int, "env": [{"name": str, "value": str}], "mode": enum("Fast"), "ttlSeconds": int},
        v1alpha1={"replicaCount": int, "env": {str: str}, "mode": enum("fast"), "ttl": str},
        v1beta1={"replicaCount": int, "env": {str: str}, "mode": enum("fast"), "ttl": str, "zone": [str]},
    )
    assert "thing.py has 6 todos" in init(json.dumps(definition)).stderr
    assert rules(tmp_path) == [
        'added("spec.zone")',
        'map_to_list("spec.env", key="name", value="value")',
        'todo("spec.env")',
        'rename("spec.replicaCount", "spec.replicas")',
        'todo("spec.replicas")',
        'todo("spec.ttl")',
        'todo("spec.zone")',
        'todo("spec.ttlSeconds")',
        'values("spec.mode", {"fast": "Fast"})',
        'todo("spec.mode")',
    ]
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "p", capture_output=True, text=True)
    assert "1 failed" in done.stdout
    assert "spec.ttl is still a todo between v1beta1 and v1: v1 lacks it. Likely transform(" in done.stdout


@pytest.mark.parametrize(
    ("older", "newer", "path"),
    [
        ([str], [{"name": str}], "spec.x[*]"),
        ({str: str}, {str: int}, "spec.x.*"),
        (keyed({"port": int}, "port"), keyed({"port": str}, "port"), "spec.x[*].port"),
        (enum("Always", "Never"), enum("Always", "Off"), "spec.x"),
        ({str: int}, preserving({"a": str}), "spec.x.a"),
        (preserving({"a": int}), preserving({"a": str}), "spec.x.a"),
    ],
)
def test_a_draft_fails_for_its_todo_and_breaks_no_law(init, run, tmp_path, older, newer, path):
    init(json.dumps(crd(v1={"x": older}, v2={"x": newer})))
    assert rules(tmp_path) == [f'todo("{path}")']
    done = run("check", "--app", tmp_path / "p/conversions", "--count", 100)
    assert done.exit_code == 1
    assert "is still a todo" in done.stdout and "things.example.com: 1 error" in done.stdout


def test_deleting_the_todo_confirms_a_rename(init, run, tmp_path):
    init(json.dumps(crd(v1={"replicaCount": int}, v2={"replicas": int})))
    module = tmp_path / "p/conversions/thing.py"
    confirmed = module.with_name("confirmed.py")
    confirmed.write_text("".join(line for line in module.read_text().splitlines(True) if "todo(" not in line))
    for app, status, spec in ((module, 1, {}), (confirmed, 0, {"replicas": 3})):
        assert run("check", "--app", app, "--count", 20).exit_code == status
        assert resources_of(app)[0].convert(thing("v1", {"replicaCount": 3}), "v2")["spec"] == spec


def test_a_typeless_field_carries_over(init, run, tmp_path):
    init(json.dumps(crd(v1=preserving(), v2={"watts": int})))
    assert rules(tmp_path) == []
    [resource] = resources_of(tmp_path / "p/conversions")
    assert resource.convert(thing("v1", {"watts": 5, "hue": "red"}), "v2")["spec"] == {"watts": 5}
    assert run("check", "--app", tmp_path / "p/conversions", "--count", 100).exit_code == 0

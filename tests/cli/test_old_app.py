"""`crdhook diff --old-app`: two checkouts of one project, and the files given with them."""

import json
import os
import subprocess
import sys

import pytest

from support.shapes import crd
from support.sketch import thing
from support.world import crdhook, findings

CRD = crd(v1={"size": int}, v2={"replicas": int})
LOAD = """
from pathlib import Path
from crdhook import *
thing = Resource.from_crd(Path(__file__).parent / "crd.json")
"""


def checkout(folder, **modules):
    folder.mkdir(parents=True)
    (folder / "crd.json").write_text(json.dumps(CRD))
    for name, code in modules.items():
        (folder / f"{name}.py").write_text(code)
    return folder


def diff(folder, *args):
    """In a process of its own, which has the new project on its import path, as an editable install gives."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, "-m", "crdhook", "diff", *args]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def step(up):
    return f"{LOAD}thing.step('v1', 'v2', transform('spec.size', up={up}, down=int, to='spec.replicas'))\n"


@pytest.mark.parametrize(
    ("app", "code"),
    [
        ("conversions", "from conversions.limits import MOST\n" + step("lambda n: min(n, MOST)")),
        ("conversions", step("lambda n: min(n, __import__('conversions.rules.limits').rules.limits.MOST)")),
        ("conversions/things.py", "from limits import MOST\n" + step("lambda n: min(n, MOST)")),
    ],
    ids=["package", "imported by a rule", "sibling"],
)
def test_each_app_has_its_own_modules(tmp_path, app, code):
    for release, most in (("old", 4), ("new", 3)):
        folder = checkout(tmp_path / release / "conversions", __init__="", things=code, limits=f"MOST = {most}")
        checkout(folder / "rules", limits=f"MOST = {most}")
    done = diff(tmp_path / "new", "--app", app, "--old-app", f"../old/{app}")
    assert done.returncode == 1, done.stderr
    assert "v2 spec.replicas  was 4 and is now 3, for v1" in done.stdout


def test_an_old_app_that_imports_the_new_is_refused(tmp_path):
    for name in ("conversions", "backup"):
        checkout(tmp_path / name, __init__="", things="import conversions.limits\n" + step("int"), limits="")
    done = diff(tmp_path, "--old-app", "backup")
    assert done.returncode == 1
    assert "the old app backup imports conversions from the new one" in done.stderr


def test_both_apps_may_set_up_a_library(tmp_path):
    code = f"import prometheus_client\nRUNS = prometheus_client.Counter('runs', 'Runs.')\n{step('int')}"
    for release in ("old", "new"):
        checkout(tmp_path / release / "conversions", __init__="", things=code)
    done = diff(tmp_path / "new", "--old-app", "../old/conversions")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("up", "fault"),
    [
        ("lambda n: len(b'x' * (700 << 20))", "MiB of memory"),
        ("lambda n: __import__('os')._exit(0)", "ended its process"),
    ],
)
def test_the_old_app_has_the_limits_of_the_new(tmp_path, up, fault):
    checkout(tmp_path / "apps", old=step(up), new=step("int"))
    done = diff(tmp_path / "apps", "--old-app", "old.py", "--app", "new.py")
    assert done.returncode == 1 and "the old app was stopped" in done.stderr
    assert "Error: rule transform('spec.size')" in done.stderr and fault in done.stderr


@pytest.fixture
def compare(tmp_path):
    def compare(old, new, *args, stdin=None):
        folder = checkout(tmp_path / "apps", old=old, new=new)
        return crdhook("diff", "--old-app", folder / "old.py", "--app", folder / "new.py", *args, stdin=stdin)

    return compare


def test_the_same_rules_break_nothing(compare):
    done = compare(step("int"), f"{LOAD}thing.step('v1', 'v2', rename('spec.size', 'spec.replicas'))")
    assert done.exit_code == 0
    assert done.stdout.startswith("things.example.com\nNo breaking changes. Both apps converted ")


def test_a_given_object_finds_what_no_generated_one_does(compare):
    given = [thing("v1", {"size": 4711}), thing("v9", {}), {"kind": "Service"}, {"apiVersion": 1, "kind": []}]
    stream = "\n".join(map(json.dumps, given))
    done = compare(step("int"), step("lambda n: 0 if n == 4711 else n"), "-", stdin=stream)
    assert 'was 4711 and is now 0, for v1 {"spec": {"size": 4711}}' in done.stdout
    assert done.stderr.startswith("note: <stdin>:2: apiVersion: 'v9' is not in both apps, so the object is skipped\n")


def test_a_given_crd_stands_in_for_the_old_apps(compare):
    live = crd(v1={"size": int, "zone": str}, v2={"replicas": int})
    done = compare(step("int"), step("int"), "-", "-o", "json", stdin=json.dumps(live))
    assert findings(json.loads(done.stdout)["resources"][0]) == [("field-removed", "v1 spec.zone")]


def test_files_with_nothing_to_compare_are_an_error(compare):
    done = compare(step("int"), step("int"), "-", stdin="kind: Service")
    assert done.exit_code == 1 and "no object or CRD that both apps have is in <stdin>" in done.stderr


def test_a_kind_that_leaves_the_app_is_breaking(compare):
    done = compare(f"from support.shapes import *\n{step('int')}from conversions.trainjob import *", step("int"))
    assert done.exit_code == 1 and "kind-removed  TrainJob" in done.stdout

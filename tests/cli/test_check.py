import json
import re

import pytest
import yaml

from support import ROOT
from support.apps.broken import FAULTS
from support.shapes import crd


@pytest.fixture
def check(run, tmp_path):
    def check(expression, *args):
        imports = "from crdhook import *\nfrom support.apps import broken\n"
        imports += "from support.shapes import *\nfrom support.apps.declared import *\n"
        (tmp_path / "app.py").write_text(f"{imports}made = {expression}\n")
        return run("check", "--app", tmp_path / "app.py", "--count", 150, *args)

    return check


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_converter_is_caught_and_shrunk(check, name):
    done = check(f"broken.{name}()", "--seed", 7)
    assert done.exit_code == 1
    error = next(block for block in done.stdout.split("\n\n") if FAULTS[name][0] in block)
    for expected in (*FAULTS[name], "again with: --seed 7 --count 150"):
        assert expected in error
    obj = re.search(r"object:\n((?:    .*\n)+)", error)[1]
    assert yaml.safe_load(obj)["kind"] == "Thing"
    assert obj.count("\n") <= 7


def test_the_seed_decides_the_output(check):
    first, again, other = (check("transforms()", "--count", 40, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other.replace("seed 2", "seed 1")


def test_trainjob_passes_with_notes(run):
    done = run("check", "--app", ROOT / "conversions", "--count", 200, "trainjob")
    assert done.exit_code == 0
    assert "need the stash\n  spec.workerCount in v1alpha1\n  spec.workerReplicas in v1alpha1\n" in done.stdout
    assert "  spec.elastic in v1beta1\n  spec.priority in v1beta1\n  status.epoch in v1beta1\n" in done.stdout
    assert "a stale export that holds it can conflict" in done.stdout
    assert "trainjobs.ml.example.com: ok (2 versions, 202 objects" in done.stdout


SPLIT = 'step({"a": str}, {"a": {"b": str}}, transform("spec.a", lambda a: {"b": a}, lambda a: a.get("b")))'
PARTIAL = (
    'step(Raw({"a": int, "n": int}, required=["n"]), {"b": int, "n": int}, '
    'function(lambda o: "spec" in o and o["spec"]["n"], lambda o: 0, covers=["spec.a", "spec.b"]))'
)


@pytest.mark.parametrize(
    ("expression", "heading", "case"),
    [
        ("declined_out_of_a_parent()", "a rule declines", "spec.box.ttl in v1: must be a duration"),
        ('step({"a": enum("x")}, {"a": enum("x", "y")})', "other version rejects", "spec.a in v1: must be one of"),
        ('step({"a": int}, Raw({"a": int}, required=["a"]))', "Required in only one version", "spec.a in v2"),
        ('step({"a": int}, {"a": Raw(int, default=1)})', "A default in only one version", "spec.a in v2"),
        (SPLIT, "no separate owners", "spec.a in v1"),
        (PARTIAL, "raise on a partial object", "spec.a in v1: KeyError"),
        ('step(*[{"a": Raw(str, pattern="^a$", minLength=2)}] * 2)', "could not be generated", "found no value for a"),
    ],
)
def test_a_limit_is_a_note(check, expression, heading, case):
    done = check(expression)
    assert done.exit_code == 0, done.output
    assert case in next(block for block in done.stdout.split("\n\n") if heading in block)


def test_a_sample_reaches_what_generated_objects_do_not(check, tmp_path):
    app = 'step({"a": str}, {"a": int}, transform("spec.a", lambda a: 1 // (a != "odd one"), str))'
    assert check(app).exit_code == 0
    (tmp_path / "samples").mkdir()
    sample = tmp_path / "samples" / "odd.yaml"
    sample.write_text("{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {a: odd one, typo: 1}}")
    assert "ZeroDivisionError" in check(app).stdout
    sample.write_text("a: [")
    assert "odd.yaml" in check(app).stderr


def test_text_from_an_error_cannot_drive_the_terminal(check):
    done = check('step({"a": str}, {"a": int}, transform("spec.a", lambda a: getattr(a, "\\x1b[2J"), str))')
    assert "\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"type": "object", "x-kubernetes-embedded-resource": True}, "v1: spec is an embedded resource with no fields"),
        ({"type": "object", "x-kubernetes-preserve-unknown-fields": False}, "unknown-fields: false; leave it out"),
    ],
)
def test_a_schema_that_the_api_server_refuses_is_an_error(check, spec, error):
    done = check(f"resource(v1=Raw(**{spec}))")
    assert done.exit_code == 1
    assert error in done.stdout


def test_a_column_that_names_no_field_is_an_error(run, tmp_path):
    definition = crd(v1={"size": int})
    column = {"name": "Size", "type": "integer", "jsonPath": ".spec.sise"}
    definition["spec"]["versions"][0]["additionalPrinterColumns"] = [column]
    (tmp_path / "crd.json").write_text(json.dumps(definition))
    (tmp_path / "app.py").write_text(f"import crdhook\nr = crdhook.Resource.from_crd({str(tmp_path / 'crd.json')!r})")
    done = run("check", "--app", tmp_path / "app.py")
    assert done.exit_code == 1
    assert "v1: the column Size names .spec.sise, which is not in the schema; did you mean 'size'?" in done.stdout

import json
from pathlib import Path

import pytest
import yaml

JOB = """\
apiVersion: ml.example.com/v1beta1
kind: TrainJob
metadata:
  name: a
spec:
  workerReplicas: 2
  image: r.example.com/a:1
"""
MYSQL = """\
apiVersion: example.com/v1
kind: MysqlCluster
metadata:
  name: a
spec:
  replicas: 1
  version: "8.0"
  storageSize: 100Gi
"""


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (JOB + "  psReplicas: 3\n", "8: spec.psReplicas: must not exceed the number of workers"),
        (JOB + "  priority: 1001\n", "8: spec.priority: must be at most 1000, not 1001"),
        (JOB + "  elastic:\n    minReplicas: 1\n", "8: spec.elastic.maxReplicas: is required"),
        (JOB + "  env:\n  - name: a\n  - name: a\n", '10: spec.env[1]: repeats an earlier item: {"name": "a"}'),
        (JOB + "  psReplica: 1\n", '8: spec.psReplica: unknown field; did you mean "psReplicas"?'),
        (JOB + "  ps_replicas: 1\n", '8: spec.ps_replicas: unknown field; did you mean "psReplicas"?'),
        (JOB + "  priority: {a: 1}\n", "8: spec.priority: must be of type integer, not object"),
        (JOB + "  zzz: 1\n", "8: spec.zzz: unknown field"),
        (JOB + "priority: 1\n", '8: priority: unknown field; did you mean "spec.priority"? Check its indentation'),
        (JOB + "labels: {}\n", '8: labels: unknown field; did you mean "metadata.labels"? Check its indentation'),
        (
            JOB + "  workerCount: 2\n",
            '8: spec.workerCount: unknown field; did you mean "spec.workerReplicas"? '
            "workerCount is its name in v1alpha1",
        ),
        (
            JOB.replace("v1beta1", "v1alpha1") + "  priority: 1\n",
            "8: spec.priority: unknown field; v1beta1 has it, but v1alpha1 does not",
        ),
        (JOB.replace("name: a", "name: a\n  lables: {}"), '5: metadata.lables: unknown field; did you mean "labels"?'),
        (
            JOB.replace("name: a", "name: a\n  labels: {tier: 010}"),
            '5: metadata.labels.tier: must be of type string, not integer 8; quote it: "010"',
        ),
        (
            JOB + "  env: [{name: a, value: no}]\n",
            '8: spec.env[0].value: must be of type string, not boolean false; quote it: "no"',
        ),
        (JOB + '  priority: "1"\n', '8: spec.priority: must be of type integer, not string "1"; remove the quotes'),
        (
            JOB + '  priority: "{{ .Values.p }}"\n',
            '8: spec.priority: must be of type integer, not string "{{ .Values.p }}"; render the template first',
        ),
        (JOB.replace(" 2", ""), "6: spec.workerReplicas: is required; it has no value here"),
        (JOB + '  "\\e[2J\\n": 1\n', '8: spec["\\u001b[2J\\n"]: unknown field'),
    ],
)
def test_an_error_has_the_file_line_field_and_object(crdhook, text, line):
    Path("job.yaml").write_text(text)
    result = crdhook("validate", "job.yaml")
    assert (result.exit_code, result.stdout) == (1, f"job.yaml:{line} (TrainJob a)\n")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (JOB.replace("TrainJob", "Trainjob"), '2: kind: must be "TrainJob", not "Trainjob"'),
        (JOB.replace("TrainJob", "TrainJob."), '2: kind: must be "TrainJob", not "TrainJob."'),
        (JOB.replace("kind", "Kind"), '2: Kind: unknown field; did you mean "kind"?'),
        (JOB.replace("ml.example.com/", ""), '1: apiVersion: must be "ml.example.com/v1beta1", not "v1beta1"'),
        (JOB.replace("/v1beta1", ""), '1: apiVersion: must be "ml.example.com/v1beta1", not "ml.example.com"'),
        (JOB.partition("\n")[2], "1: apiVersion: is required, as a string"),
        ("- a\n", "1: this is not a Kubernetes object; separate objects with ---, or use a List"),
    ],
)
def test_a_slip_in_the_envelope_does_not_pass_for_another_kind(crdhook, text, line):
    result = crdhook("validate", "-", stdin=text)
    assert (result.exit_code, result.stdout) == (1, f"<stdin>:{line}\n")


@pytest.mark.parametrize("slip", [("TrainJob", "TrianJob"), ("ml.example.com", "ml.exmaple.com")])
def test_a_near_miss_may_be_another_kind_so_it_is_a_warning(crdhook, slip):
    result = crdhook("validate", "-", stdin=JOB.replace(*slip))
    assert result.exit_code == 0
    assert f'is not in this app, so it is skipped; did you mean "{slip[0]}' in result.stderr


def test_every_file_document_and_item_is_reported(crdhook):
    item = "- " + (JOB + "  priority: -1\n").replace("\n", "\n  ")
    Path("a.yaml").write_text(f"{JOB}---\napiVersion: v1\nkind: Pod\n---\napiVersion: v1\nkind: List\nitems:\n{item}")
    Path("b.yaml").write_text("\ta: 1")
    Path("c.json").write_text('{"apiVersion": "ml.example.com/v1beta1",\n"kind": "TrainJob",\n"metadata": 1}')
    result = crdhook("validate", ".")
    places = [line.split(": ")[0] for line in result.stdout.splitlines()]
    assert places == ["a.yaml:22", "b.yaml:1", "c.json:1", "c.json:3"]
    assert result.stderr == "1 valid, 2 invalid, 1 of other kinds skipped, 1 unreadable\n"


def test_warnings_do_not_fail(crdhook):
    result = crdhook("validate", "-", stdin=JOB.replace("v1beta1", "v1alpha1").replace(":1", ":latest"))
    assert (result.exit_code, result.stdout) == (0, "")
    assert "<stdin>:1: warning: apiVersion: ml.example.com/v1alpha1 TrainJob is deprecated" in result.stderr
    assert "<stdin>:7: warning: spec.image: " in result.stderr


def test_an_unquoted_version(crdhook):
    result = crdhook("validate", "-", app="examples/mysqlcluster", stdin=MYSQL.replace('"', ""))
    assert '<stdin>:7: spec.version: must be of type string, not integer 8; quote it: "8.0"' in result.stdout


def test_old_makes_an_update_in_any_version(crdhook):
    Path("old.yaml").write_text(MYSQL.replace("v1", "v2").replace("storageSize: 100Gi", "storage: {size: 1Ti}"))
    shrunk = crdhook("validate", "-", "--old=old.yaml", app="examples/mysqlcluster", stdin=MYSQL)
    assert shrunk.stdout == "<stdin>:8: spec.storageSize: must not shrink below 1Ti (MysqlCluster a)\n"
    another = crdhook("validate", "-", "--old=old.yaml", app="examples/mysqlcluster", stdin=MYSQL.replace(": a", ": b"))
    assert (another.exit_code, "no object in --old has" in another.stderr) == (0, True)


def test_old_violations_are_excused_and_the_old_status_counts(crdhook):
    broken = JOB + "  psReplicas: 5\n  priority: 2000\n"
    Path("old.yaml").write_text(broken + "status: {phase: Running}\n")
    assert crdhook("validate", "-", "--old=old.yaml", stdin=broken + "  env: []\n").exit_code == 0
    changed = crdhook("validate", "-", "--old=old.yaml", stdin=broken.replace(":1", ":2"))
    assert "7: spec.image: cannot change while the job is Running" in changed.stdout


APP = """
from typing import Annotated
from pydantic import BaseModel, Field
from crdhook import Problem, Resource, Version, immutable
from crdhook.fields import Cel

class Spec(BaseModel):
    size: int = Field(4, le=10)
    double: int = Field(le=10)
    name: Annotated[str, Cel("self != 'a'")] | None = None

class Root(BaseModel):
    spec: Spec

thing = Resource("example.com", "Thing", {"v0": Version(Root, served=False), "v1": Root}, "v1")
thing.step("v0", "v1")

@thing.mutate("v1")
def double(obj):
    obj.spec.double = obj.spec.size * 2

@thing.check("v1", on=["UPDATE"])
def fixed(obj, old):
    yield from immutable(obj, old, "spec.double")
"""


def test_defaults_mutators_and_the_schema_run_in_the_api_servers_order(crdhook, tmp_path):
    (app := tmp_path / "things.py").write_text(APP)
    thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec: {}\n"
    Path("old.yaml").write_text(thing)
    assert crdhook("validate", "-", "--old=old.yaml", app=app, stdin=thing).stderr == "1 valid, 0 invalid, 1 update\n"
    too_big = crdhook("validate", "-", app=app, stdin=thing.replace("{}", "{size: 6}"))
    assert "spec.double: must be at most 10, not 12, after the mutators ran" in too_big.stdout
    with_rule = crdhook("validate", "-", app=app, stdin=thing.replace("{}", "{name: a}"))
    assert "failed rule: " in with_rule.stdout
    assert "v0 is not served" in crdhook("validate", "-", app=app, stdin=thing.replace("v1", "v0")).stdout


@pytest.mark.parametrize(("version", "names"), [("v1beta1", ["few_workers"]), ("v1alpha1", ["label_size", "modest"])])
def test_hooks_that_need_a_cluster_to_convert_pass_only_by_name(crdhook, version, names):
    job = JOB if version == "v1beta1" else JOB.replace("v1beta1", version).replace("workerReplicas", "workerCount")

    def validate(*skipped):
        flags = [f"--skip={name}" for name in skipped]
        return crdhook("validate", "-", *flags, app="tests/support/apps/bystander.py", stdin=job)

    assert [line.split()[-1] for line in validate().stdout.splitlines()] == names
    assert [validate(*names[1:]).exit_code, validate(*names).exit_code] == [1, 0]


FREEZE = """
@thing.check("v1", looks_up=["v1/Namespace"])
def thawed(obj, cluster):
    namespace = cluster.get("v1", "Namespace", "default")
    if namespace and "frozen" in namespace["metadata"]["labels"]:
        yield Problem("", "is in a frozen namespace")
"""


def test_a_check_that_was_shown_nothing_has_not_passed(crdhook, tmp_path):
    (app := tmp_path / "frozen_things.py").write_text(APP + FREEZE)
    thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec: {}\n"
    Path("nothing.yaml").write_text("")
    Path("frozen.yaml").write_text("apiVersion: v1\nkind: Namespace\nmetadata: {name: default, labels: {frozen: a}}\n")
    blind = crdhook("validate", "-", app=app, stdin=thing)
    assert (blind.exit_code, "check thawed looks up v1/Namespace, and no input is one" in blind.stdout) == (1, True)
    assert "frozen namespace" in crdhook("validate", "-", "frozen.yaml", app=app, stdin=thing).stdout
    for flag in ("--with=nothing.yaml", "--skip=thawed"):
        assert crdhook("validate", "-", flag, app=app, stdin=thing).exit_code == 0


def test_json_is_the_report_of_the_other_commands(crdhook):
    Path("a.yaml").write_text(f"{JOB}---\n{JOB}  priority: -1\n---\napiVersion: v1\nkind: Pod\n")
    Path("b.yaml").write_text("a: 1\na: 2\n")
    result = crdhook("validate", ".", "-ojson")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["format"], report["ok"], result.stderr) == (1, 1, False, "")
    jobs, files = report["resources"]
    assert jobs == {
        "name": "trainjobs.ml.example.com",
        "ok": False,
        "summary": "1 valid, 1 invalid",
        "counts": {"valid": 1, "invalid": 1, "unjudged": 0},
        "findings": [
            {
                "level": "error",
                "check": "object",
                "subject": "a.yaml:16",
                "message": "spec.priority: must be at least 0, not -1 (TrainJob a)",
                "fix": "",
            }
        ],
    }
    assert (files["counts"]["other"], [each["subject"] for each in files["findings"]]) == (1, ["b.yaml:2"])
    assert yaml.safe_load(crdhook("validate", ".", "-oyaml").stdout) == report
    assert json.loads(crdhook("validate", "-", "-ojson", stdin=JOB).stdout)["ok"]

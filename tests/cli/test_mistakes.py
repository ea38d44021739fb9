"""The mistakes that `check` and `diff` find in checks, mutators and versions, and accepting what they find."""

import json
from textwrap import dedent

import pytest

from crdhook import DefinitionError
from crdhook.testing import assert_laws
from support.app_files import resources_of

PRELUDE = """
import time
from typing import Annotated, Literal
from crdhook import *
from crdhook.fields import *

class Backup(Model):
    keep_days: int | None = None

class Old(Model):
    size_gb: int
    instances: int = 1
    tier: Literal["dev", "prod"] = "dev"
    backup: Backup | None = None
    env: dict[str, str] | None = None
    args: list[str] | None = None

class New(Model):
    size: Quantity
    members: int = 1
    tier: Literal["Dev", "Prod"] = "Dev"
    backup: Backup | None = None
    env: dict[str, str] | None = None
    args: list[str] | None = None

class Status(Model):
    ready: int | None = None

class V1(Model):
    metadata: ObjectMeta
    spec: Old
    status: Status | None = None

class V2(Model):
    metadata: ObjectMeta
    spec: New
    status: Status | None = None

SIZE = number_to_quantity("spec.sizeGb", to="spec.size", unit="Gi")
MEMBERS = rename("spec.instances", "spec.members")
TIER = values("spec.tier", {"dev": "Dev", "prod": "Prod"})
SCALES = [Scale(f"spec.{name}", "status.ready") for name in ("instances", "members")]

def database(*rules, v1={}, v2={}):
    made = Resource("example.com", "Db", {"v1": Version(V1, **v1), "v2": Version(V2, **v2)}, storage="v2")
    made.step("v1", "v2", *(rules or (SIZE, MEMBERS, TIER)))
    return made
"""


@pytest.fixture
def app(tmp_path):
    def app(code, name="app.py"):
        made = "" if "db = " in code else "db = database()\n"
        (tmp_path / name).write_text(PRELUDE + made + dedent(code))
        return tmp_path / name

    return app


def found(done):
    """The errors and warnings of a run with `-o json`, by level and name."""
    report = json.loads(done.stdout)
    assert report["format"] == 1 and done.exit_code == (not report["ok"])
    findings = [each for resource in report["resources"] for each in resource["findings"] if each["level"] != "info"]
    return {
        f"{each['level']} {each['check']}:{each['subject']}": f"{each['message']}\n{each['fix']}" for each in findings
    }


@pytest.fixture
def check(run, app):
    return lambda code, *args: found(run("check", "--app", app(code), "--count", 200, "-o", "json", *args))


HOOKS = """
@db.check("v2")
def absent(d):
    if d.spec.backup.keep_days == 0:
        yield Problem("spec.backup.keepDays", "is 0")

@db.check("v2")
def rare(d):
    if d.spec.members == 7919 and len(d.spec.args) > 1:
        yield Problem("spec.args", "are too many")

@db.check("v2")
def no_old(d, old):
    if d.spec.members < old.spec.members:
        yield Problem("spec.members", "cannot shrink")

@db.check("v2", looks_up=["v1/ConfigMap"])
def not_found(d, cluster):
    if cluster.get("v1", "ConfigMap", "limits", "default")["data"]:
        yield Problem("", "is limited")

@db.check("v2")
def never_reached(d):
    if d.metadata.name == "a" * 60:
        yield Problem("spec.backup.keep_days", "is wrong")

@db.check("v2")
def other_version(d):
    for name in ["instances"]:
        yield Problem(f"spec.{name}", "is wrong")

@db.check("v2")
def text(d):
    return "is wrong"

@db.check("v2")
def sorts(d):
    (d.spec.args or []).sort()

@db.check("v2", ratchet=["spec.tier"])
def reads_more(d):
    if d.spec.tier == "Dev" and d.spec.members > 1:
        yield Problem("spec.tier", "allows one member")

@db.check("v1", on="UPDATE")
def only_grows(d, old):
    if d.spec.size_gb < old.spec.size_gb:
        yield Problem("spec.sizeGb", "cannot shrink")

@db.check("v1")
def sound(d):
    for key in d.spec.env or {}:
        yield Problem(f"spec.env.{key}", "is reserved")
    for index, _ in enumerate(d.spec.args or []):
        yield Problem(f"spec.args[{index}]", "is reserved")
"""


def test_each_mistake_in_a_check_is_named_with_its_fix(check):
    findings = check(HOOKS)
    expected = {
        "error hook-raised:absent": ["d.spec.backup.keep_days == 0", "an optional field may be absent"],
        "error hook-raised:rare": ["members: 7919"],
        "error hook-raised:no_old": ["old is None on CREATE"],
        "error hook-raised:not_found": ["a look-up may find nothing"],
        "error problem-path:never_reached": ["did you mean spec.backup.keepDays?"],
        "error problem-path:other_version": ["v2 has no spec.instances"],
        "error hook-raised:text": ["a check yields Problem(path, message), not str"],
        "error check-edits:sorts": ["work on a copy"],
        "warning ratchet:reads_more": ["spec.members"],
        "warning rounded:only_grows": ["compares spec.sizeGb, which v1 rounds", "write the check against v2"],
    }
    assert findings.keys() == expected.keys()
    for name, texts in expected.items():
        assert all(text in findings[name] for text in texts), findings[name]
    assert findings["error hook-raised:absent"].count("\n") < 14


@pytest.mark.parametrize(
    ("body", "name", "text"),
    [
        ("d.spec.args = [*(d.spec.args or []), '-v']", "not-idempotent", "when the API server calls it again"),
        ("d.spec.tier = 'prod'", "mutator-invalid", 'spec.tier must be one of "Dev", "Prod"'),
        ("return d.model_copy()", "hook-raised", "edits the object in place"),
        ("d.spec.backup.keep_days = 7", "hook-raised", "an optional field may be absent"),
    ],
)
def test_a_mistake_in_a_mutator(check, body, name, text):
    [(finding, message)] = check(f"@db.mutate('v2')\ndef edit(d): {body}", "--count", 60).items()
    assert finding == f"error {name}:edit"
    assert text in message


def test_a_check_may_rely_on_the_mutators_of_any_version(check):
    code = """
    @db.mutate("v1")
    def fill(d):
        d.spec.backup = d.spec.backup or Backup()

    @db.check("v2")
    def relies(d):
        if d.spec.backup.keep_days == 0:
            yield Problem("spec.backup.keepDays", "is 0")
    """
    assert check(code) == {}


@pytest.mark.parametrize(
    ("arguments", "name", "text"),
    [
        (
            "SIZE, MEMBERS",
            "error enum-renamed:spec.tier in v1",
            "values('spec.tier', {'dev': 'Dev', 'prod': 'Prod'})",
        ),
        ("SIZE, MEMBERS, values('spec.tier', {'dev': 'Dev'})", "error enum-renamed:spec.tier in v1", "'prod': 'Prod'"),
        (
            "SIZE, TIER, removed('spec.instances'), added('spec.members'), v1={'scale': SCALES[0]}, "
            "v2={'scale': SCALES[1]}",
            "error scale-paths:spec.instances in v1",
            "rename('spec.instances', 'spec.members')",
        ),
        ("v1={'scale': SCALES[0]}", "warning subresource-missing:scale in v2", "`kubectl scale`"),
        ("v1={'columns': [Column('Tier', '.spec.tier')]}", "warning column-missing:Tier in v2", "`kubectl get`"),
    ],
)
def test_a_mistake_between_versions(check, arguments, name, text):
    [(finding, message)] = check(f"db = database({arguments})", "--count", 20).items()
    assert finding == name
    assert text in message


def test_the_loader_joins_the_scale_paths_whatever_their_names(app):
    with pytest.raises(DefinitionError, match=r"/scale writes; write rename\('spec.instances', 'spec.members'\)") as e:
        resources_of(app("db = database(SIZE, TIER, v1={'scale': SCALES[0]}, v2={'scale': SCALES[1]})"))
    assert "removed(" not in str(e.value)


def test_a_finished_app_prints_only_its_summary(run, app):
    code = "db = database(SIZE, MEMBERS)\n@db.check('v2')\ndef calls_out(d): raise OSError\n"
    first = run("check", "--app", app(code), "--count", 60)
    advice = [line.partition("resource")[2] for line in first.stdout.splitlines() if "if it is meant" in line]
    assert first.exit_code == 1 and '.accept("hook-raised:calls_out")' in advice
    finished = app(code + "".join(f"db{line}\n" for line in advice), "finished.py")
    done = run("check", "--app", finished, "--count", 60)
    assert (done.exit_code, done.output.count("\n")) == (0, 1)
    assert done.stdout.startswith("dbs.example.com: ok (")
    assert_laws(resources_of(finished)[0], count=20)
    with pytest.raises(AssertionError, match="check calls_out raised OSError"):
        assert_laws(resources_of(app(code))[0], count=20)


def test_an_error_is_accepted_only_by_its_whole_name(check):
    code = "db = database(SIZE, MEMBERS)"
    assert check(code, "--count", 5, "--accept", "enum-renamed")
    assert not check(code, "--count", 5, "--accept", "enum-renamed:spec.tier in v1")


def test_a_built_in_kind_is_held_to_its_paths_and_its_samples(run, app, tmp_path):
    code = """
    db = Builtin("v1", "Pod")

    @db.check("v1")
    def limited(pod):
        if not pod["spec"]["containers"][0]["resources"]:
            yield Problem("spec.container", "needs limits")
    """
    assert list(found(run("check", "--app", app(code), "--count", 50, "-ojson"))) == ["error problem-path:limited"]
    (tmp_path / "samples").mkdir()
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}]}}"
    (tmp_path / "samples/pod.yaml").write_text(pod)
    assert "error hook-raised:limited" in found(run("check", "--app", app(code), "--count", 5, "-ojson"))


def test_diff_reports_the_checks_and_mutators_that_are_gone(run, app):
    old = """
    db.immutable("v1", "spec.instances", "spec.tier")
    pods = Builtin("v1", "Pod")
    @pods.check("v1")
    def on_pods(pod): ...
    @db.check("v1")
    def gone(d): ...
    @db.check("v1")
    def moved(d): ...
    @db.check("v1")
    def weaker(d): ...
    @db.mutate("v1")
    def fill(d): ...
    """
    new = """
    db.immutable("v2", "spec.members")
    db.accept("mutator-removed:fill")
    @db.check("v2")
    def moved(d): ...
    @db.check("v2", on="CREATE")
    def weaker(d): ...
    """
    arguments = "diff", "--old-app", app(old, "old.py"), "--app", app(new), "-ojson"
    assert list(found(run(*arguments, "--accept", "check-removed:on_pods"))) == [
        "error check-removed:immutable spec.tier",
        "error check-removed:gone",
        "warning check-weakened:weaker",
    ]
    assert "error check-removed:on_pods" in found(run(*arguments))

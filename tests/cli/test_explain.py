import json
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner

from crdhook.app.resource import kind_of
from crdhook.check.generate import Generator
from crdhook.conversion.explain import account_of
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import overlap
from support import main
from support.app_files import resources_of
from support.apps.small_apis import APIS
from support.shapes import thing

APP = """\
from crdhook import added, function, removed, rename, transform
from crdhook.transforms import duration_to_seconds, seconds_to_duration
from support.shapes import keyed, resource

def join(obj):
    spec = obj.get("spec", {})
    if "host" in spec:
        spec["url"] = "https://" + spec["host"]
def split(obj):
    spec = obj.get("spec", {})
    if "url" in spec:
        spec["host"] = spec["url"].removeprefix("https://")

made = resource(
    v1={"tasks": keyed({"name": str, "old": str}, "name"), "waits": [str], "host": str},
    v2={"jobs": keyed({"name": str}, "name"), "waits": [int], "host": str},
    v3={"jobs": keyed({"name": str, "new": str}, "name"), "waits": [int], "url": str},
)
made.step("v1", "v2",
    rename("spec.tasks", "spec.jobs"),
    removed("spec.jobs[*].old"),
    transform("spec.waits[*]", duration_to_seconds, seconds_to_duration),
)
made.step("v2", "v3",
    function(join, split, covers=["spec.host", "spec.url"], reads=[]),
    added("spec.jobs[*].new"),
)
"""


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(APP)

    def explain(given, *flags):
        text = given if isinstance(given, str) else json.dumps(given)
        return CliRunner().invoke(main, ["explain", "-", "--app=app.py", *flags], input=text, catch_exceptions=False)

    return explain


@pytest.fixture
def made(explain):
    return resources_of("app.py")[0]


def summary(fields):
    return [(each["action"], each["path"], each.get("newPath"), each.get("rule", {}).get("line")) for each in fields]


def test_each_field_has_its_rule_through_a_chain(explain):
    obj = thing("v1", tasks=[{"name": "a"}, {"name": "b", "old": "x"}], waits=["soon", "1m0s"], host="db")
    [found] = json.loads(explain(obj, "--to=v3", "-ojson").stdout)["objects"]
    first, second = found["steps"]
    assert summary(first["fields"]) == [
        ("renamed", "spec.tasks", "spec.jobs", 20),
        ("declined", "spec.waits[0]", None, 22),
        ("changed", "spec.waits[1]", "spec.waits[0]", 22),
        ("hidden", "spec.tasks[1].old", None, 21),
        ("hidden", "spec.waits[0]", None, 22),
    ]
    assert first["fields"][2] == {
        "action": "changed",
        "version": "v1",
        "path": "spec.waits[1]",
        "newPath": "spec.waits[0]",
        "before": "1m0s",
        "after": 60,
        "rule": {"text": "transform('spec.waits[*]')", "file": "app.py", "line": 22},
    }
    assert (second["from"], second["to"]) == ("v2", "v3")
    assert summary(second["fields"]) == [("changed", "spec.url", None, 25), ("changed", "spec.host", None, 25)]
    assert found["hidden"]["v1"]["spec.tasks[1].old"] == "x"


def test_what_comes_from_the_stash_and_why_the_rest_does_not(explain, made):
    old = made.convert(thing("v3", jobs=[{"name": "a", "new": "gone"}, {"name": "b", "new": "é\x1b[0m"}]), "v2")
    del old["spec"]["jobs"][0]
    assert explain(old, "--to=v3").stdout == (
        "Thing a (<stdin>:1)\n"
        "  v2 to v3\n"
        '    restored  spec.jobs[0].new: "é\\u001b[0m"\n'
        "              added('spec.jobs[*].new') at app.py:26\n"
        "  gone from the stash\n"
        '    dropped   spec.jobs[0].new of v3: "gone"\n'
        "              the list item or the parent that held it has been removed\n"
    )


def test_an_edit_that_overtakes_a_spelling(explain, made):
    new = made.convert(thing("v1", waits=["90s"]), "v2")
    assert "another spelling" in explain(thing("v1", waits=["90s"]), "--to=v2").stdout
    assert "another value" in explain(thing("v1", waits=["1.5s"]), "--to=v2").stdout
    [found] = json.loads(explain(new | {"spec": {"waits": [5]}}, "--to=v1", "-ojson").stdout)["objects"]
    assert [(each["path"], each["before"]) for each in found["dropped"]] == [("spec.waits[0]", "90s")]


def test_its_own_version_shows_the_stash(explain, made):
    old = made.convert(thing("v3", jobs=[{"name": "a", "new": "x"}]), "v1")
    assert explain(old, "--to=example.com/v1").stdout.splitlines()[1:] == [
        "  is in v1 already",
        "  in the stash of the v1 object",
        '    v3        spec.jobs[0].new: "x"',
    ]


def test_a_damaged_stash(explain):
    obj = thing("v1") | {"metadata": {"annotations": {"things.example.com/stash": "{"}}}
    assert 'annotations["things.example.com/stash"]\n              it is damaged' in explain(obj, "--to=v2").stdout


def test_lists_documents_and_other_kinds(explain):
    listed = {"apiVersion": "v1", "kind": "List", "items": [thing("v1"), thing("v2")]}
    text = f"apiVersion: v1\nkind: Pod\n---\n{json.dumps(listed)}\n---\n{json.dumps(thing('v3'))}\n"
    found = json.loads(explain(text, "--to=v2", "-ojson").stdout)["objects"]
    assert [(each["from"], each["line"]) for each in found] == [("v1", 4), ("v2", 4), ("v3", 6)]


@pytest.mark.parametrize(
    ("given", "version", "message"),
    [
        (thing("v1"), "v9", "--to v9: no kind has this version"),
        (thing("v9"), "v1", 'has no version "v9"'),
        ("a: [", "v1", "this is not YAML"),
        ("", "v1", "no objects in standard input"),
        ({"apiVersion": "v1", "kind": "Pod"}, "v1", "no object here can be converted to v1"),
    ],
)
def test_mistakes(explain, given, version, message):
    done = explain(given, "--to", version)
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize("name", APIS)
def test_no_difference_goes_unexplained(name):
    converter = kind_of(APIS[name]()).converter
    generator = Generator(Random(0).randrange)
    for direction in converter.directions:
        for _ in range(8):
            generator.focus(direction.back.source.schema, [field.path for field in direction.back.fields])
            made = generator.object(converter.crd, direction.target.name)
            obj = converter.convert(made, direction.source.name)
            [step] = account_of(converter, obj, direction.target.name).steps
            named = [path for effect in step.effects for path in (effect.path, effect.new_path) if path]
            for path in differing_paths(obj, converter.convert(obj, direction.target.name)):
                assert path[0] in ("apiVersion", "metadata") or any(overlap(path, each) for each in named), (obj, path)

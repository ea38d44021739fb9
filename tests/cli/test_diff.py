"""`crdhook diff` against files."""

import json
import subprocess
import sys

import pytest

from support.app_files import at_level, printed
from support.cel import crd_of
from support.sketch import from_crd
from support.world import crdhook, findings

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
KEEP = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def struct(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def mapping(values):
    return {"type": "object", "additionalProperties": values}


def errors(old, new):
    [report] = printed("diff", from_crd(crd_of(struct(x=new))), "-", stdin=crd_of(struct(x=old)))["resources"]
    found = at_level("error", report["findings"])
    assert all(each["fix"] for each in found)
    return [f"{each['check']} {each['subject'].removeprefix('v1 ')}" for each in found]


# Each change breaks something, and its reverse does not.
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (struct(a=TEXT), struct(), "field-removed x.a"),
        (array(struct(a=TEXT)), array(struct()), "field-removed x[*].a"),
        (mapping(struct(a=TEXT)), mapping(struct()), "field-removed x.*.a"),
        (mapping(TEXT), struct(a=TEXT), "field-removed x.*"),
        (KEEP, struct(a=TEXT), "field-removed x"),
        (struct(a=TEXT), struct("a", a=TEXT), "required x.a"),
        (TEXT | {"enum": ["a", "b"]}, TEXT | {"enum": ["a"]}, "enum x"),
        (TEXT, TEXT | {"enum": ["a"]}, "enum x"),
        (NUMBER, NUMBER | {"minimum": 0}, "bound x"),
        (NUMBER | {"maximum": 5}, NUMBER | {"maximum": 4}, "bound x"),
        (NUMBER | {"maximum": 5}, NUMBER | {"maximum": 5, "exclusiveMaximum": True}, "bound x"),
        ({"type": "number", "minimum": 0}, {"type": "number", "minimum": 0, "exclusiveMinimum": True}, "bound x"),
        (TEXT, TEXT | {"maxLength": 0}, "bound x"),
        (array(TEXT, minItems=1), array(TEXT, minItems=2), "bound x"),
        (TEXT, TEXT | {"pattern": "^a"}, "constraint x"),
        (NUMBER | {"format": "int64"}, NUMBER | {"format": "int32"}, "constraint x"),
        (NUMBER | {"multipleOf": 2}, NUMBER | {"multipleOf": 4}, "constraint x"),
        (TEXT, TEXT | {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}, "constraint x"),
        (TEXT | {"nullable": True}, TEXT, "nullable x"),
        ({"x-kubernetes-preserve-unknown-fields": True}, struct(a=TEXT), "type x"),
    ],
)
def test_narrowing_breaks_and_widening_does_not(old, new, expected):
    assert (errors(old, new), errors(new, old), errors(new, new)) == ([expected], [], [])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (TEXT, NUMBER, ["type x"]),
        (NUMBER, NUMBER | {"default": 0}, ["default x"]),
        (NUMBER | {"default": 1}, NUMBER | {"default": 2}, ["default x"]),
        (array(TEXT), array(TEXT, **{"x-kubernetes-list-type": "set"}), ["merging x"]),
        (array(TEXT), array(TEXT, **{"x-kubernetes-list-type": "atomic"}), []),
        (TEXT, TEXT | {"minLength": 0, "description": "Words."}, []),
        (NUMBER | {"minimum": 1}, NUMBER | {"minimum": 0, "exclusiveMinimum": True}, []),
    ],
)
def test_changes_that_are_the_same_both_ways(old, new, expected):
    assert errors(old, new) == errors(new, old) == expected


def test_a_new_requirement_is_safe_with_a_default_or_inside_a_new_field():
    assert errors(struct(), struct("a", a=TEXT | {"default": "x"}, b=struct("c", c=TEXT))) == []
    assert errors(struct(), struct("a", a=TEXT)) == ["required x.a"]


def crd(*versions, stored=None, group="example.com", scope="Namespaced", **names):
    entries = [
        {"served": True, "storage": False, "schema": {"openAPIV3Schema": struct()}} | each
        for each in ({"name": "v2", "storage": True}, *versions)
    ]
    names = {"kind": "Thing", "plural": "things"} | names
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.{group}"},
        "spec": {"group": group, "scope": scope, "names": names, "versions": entries},
        "status": {"storedVersions": stored},
    }


@pytest.fixture
def app(tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(crd({"name": "v1", "served": False})))
    source = f"from crdhook import Resource\nthing = Resource.from_crd({str(tmp_path / 'crd.json')!r})\n"
    (tmp_path / "things.py").write_text(source + "thing.step('v1', 'v2')\n")
    return tmp_path / "things.py"


OFF = {"name": "v0", "served": False}


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        (crd(), []),
        (crd({"name": "v0"}), [("version-removed", "v0")]),
        (crd(OFF), [("version-removed", "v0")]),
        (crd(OFF, stored=["v0", "v2"]), [("version-stored", "v0")]),
        (crd(OFF, stored=["v2"]), []),
        (crd({"name": "v1"}), [("served", "v1")]),
        (crd({"name": "v1", "deprecated": True}), []),
        (crd(OFF | {"name": "v1", "subresources": {"status": {}}}), [("subresource", "v1 /status")]),
        (crd(scope="Cluster"), [("scope", "scope")]),
        (crd(kind="Item"), [("name", "kind")]),
        (crd(plural="thingies"), [("name", "plural")]),
        (crd(group="old.example.com"), [("name", "group")]),
        (crd(shortNames=["th"]), [("name", "shortNames")]),
    ],
)
def test_versions_and_names(app, old, expected):
    result = crdhook("diff", "-", "--app", app, "-o", "json", stdin=json.dumps(old))
    assert findings(json.loads(result.stdout)["resources"][0]) == expected
    assert result.exit_code == bool(expected)


def test_a_file_without_the_crd_or_with_a_broken_one_is_an_error(app):
    other = crdhook("diff", "-", "--app", app, stdin=json.dumps(crd(kind="Other", plural="others")))
    assert other.exit_code == 1 and "the CRDs there are: others.example.com" in other.stderr
    broken = crdhook("diff", "-", "--app", app, stdin=json.dumps(crd(scope="Global")))
    assert broken.exit_code == 1 and "<stdin>:1: spec.scope" in broken.stderr


def test_against_a_file_it_loads_no_cluster_client(app):
    command = [sys.executable, "-X", "importtime", "-m", "crdhook", "diff", app.with_name("crd.json"), "--app", app]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "crdhook.schema.changes" in imported and not imported & {"kubernetes", "urllib3", "aiohttp"}
    assert done.stdout == "things.example.com\nNo breaking changes.\n"


def test_other_crds_are_skipped_whatever_they_are_like(app):
    old_api = {"apiVersion": "apiextensions.k8s.io/v1beta1", "kind": "CustomResourceDefinition"}
    old_api["spec"] = {"group": "example.com", "version": "v1", "names": {"kind": "Fan", "plural": "fans"}}
    stream = [old_api, {"kind": "CustomResourceDefinition"}, crd(group="a.b", scope="Global"), crd(shortNames=["th"])]
    result = crdhook("diff", "-", "--app", app, "-o", "json", stdin="\n".join(map(json.dumps, stream)))
    assert findings(json.loads(result.stdout)["resources"][0]) == [("name", "shortNames")]
    assert "note: skipped 'fans.example.com', which is not in this app" in result.stderr

"""Reading and writing a Go webhook's annotation, in conversion."""

import json

import pytest

from crdhook import DefinitionError, added, removed, rename, transform
from crdhook.app.resource import kind_of
from crdhook.testing import Client, assert_converts, assert_laws
from support import APPS
from support.apps.legacy_rigs import LEGACY, switching
from support.apps.rigs import GROUP
from support.sketch import STASH, stepped, thing

READING, WRITING = switching("v1", write=False), switching("v1")
RIG_STASH = f"{READING.crd()['metadata']['name']}/stash"


def rig(version, spec, snapshot=None, **more):
    """An object as Go leaves it. `snapshot` is the spec that v3 had, or the annotation's whole text."""
    metadata = {"name": "r"}
    if snapshot is not None:
        text = snapshot if isinstance(snapshot, str) else json.dumps({"spec": snapshot, "status": {}})
        metadata["annotations"] = {LEGACY: text}
    return {"apiVersion": f"{GROUP}/{version}", "kind": "Rigv1", "metadata": metadata, "spec": spec, **more}


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def with_annotations(obj, more):
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations(obj) | more}}


def tasks(*names, **secrets):
    return [{"name": name} | ({"secret": secrets[name]} if name in secrets else {}) for name in names]


CASES = {
    "fields of two steps": (
        {"replicas": 3, "priority": 7, "limits": {"memory": 2}},
        {"size": 3},
        {"replicas": 3, "priority": 7, "limits": {"memory": 2}},
    ),
    "an edited field": ({"replicas": 3, "priority": 7}, {"size": 4}, {"replicas": 4, "priority": 7}),
    "a removed field": ({"replicas": 3, "image": "a", "priority": 7}, {}, {"priority": 7}),
    "a removed parent": ({"tls": {"secret": "s", "issuer": "i"}}, {}, {}),
    "an edited value": ({"mode": "Auto"}, {"mode": "slow"}, {"mode": "Slow"}),
    "a removed map entry": (
        {"quotas": {"a": {"soft": 1, "hard": 2}, "b": {"soft": 1, "hard": 3}}},
        {"quotas": {"b": {"soft": 5}}},
        {"quotas": {"b": {"soft": 5, "hard": 3}}},
    ),
    "reordered items": (
        {"tasks": tasks("a", "b", a="x", b="y")},
        {"tasks": tasks("c", "b", "a")},
        {"tasks": tasks("c", "b", "a", a="x", b="y")},
    ),
    "a replaced item": (
        {"tasks": tasks("a", "b", a="x", b="y")},
        {"tasks": tasks("a", "z")},
        {"tasks": tasks("a", "z", a="x")},
    ),
    "Go's nulls and fields that are gone": ({"priority": 7, "tls": None, "gone": 1}, {}, {"priority": 7}),
}


@pytest.mark.parametrize("resource", [READING, WRITING], ids=["reading", "writing"])
@pytest.mark.parametrize(("snapshot", "now", "expected"), CASES.values(), ids=CASES)
def test_hidden_fields_come_back_and_edits_win(resource, snapshot, now, expected):
    old = rig("v1", now, snapshot)
    for route in (["v3"], ["v2", "v3"], ["v2", "v1", "v3"], ["v3", "v1", "v3"]):
        obj = old
        for version in route:
            obj = resource.convert(obj, version)
        assert obj["spec"] == expected, route
        assert LEGACY not in annotations(obj)


@pytest.mark.parametrize("resource", [READING, WRITING], ids=["reading", "writing"])
def test_a_leftover_on_the_hub_brings_nothing_back(resource):
    hub = rig("v3", {"replicas": 3}, {"replicas": 3, "priority": 7})
    assert resource.convert(resource.convert(hub, "v1"), "v3") == rig("v3", {"replicas": 3})


def test_the_stash_comes_first_and_the_annotation_fills_in():
    old = READING.convert(rig("v3", {"priority": 1, "tasks": tasks("a", "b", a="new")}), "v1")
    snapshot = {"priority": 7, "tier": "gold", "tasks": tasks("b", "a", a="old", b="y")}
    old = with_annotations(old, annotations(rig("v1", {}, snapshot)))
    expected = {"priority": 1, "tier": "gold", "tasks": tasks("a", "b", a="new", b="y")}
    assert READING.convert(old, "v3")["spec"] == expected


def test_a_rounded_value_yields_to_an_edit_and_to_the_stash():
    minutes = transform("spec.items[*].t", up=lambda t: t * 60, down=lambda t: t // 60)
    resource = stepped(*[{"items": [{"name": str, "t": int}, "name"]}] * 2, minutes)
    resource.legacy_annotation("go", version="v2")

    def spec(t):
        return {"items": [{"name": "a", "t": t}]}

    def read(old):
        return resource.convert(with_annotations(old, {"go": json.dumps({"spec": spec(100)})}), "v2")["spec"]

    assert read(thing("v1", spec(1))) == spec(100)
    assert read(thing("v1", spec(2))) == spec(120)
    assert read(resource.convert(thing("v2", spec(90)), "v1")) == spec(90)


@pytest.mark.parametrize("resource", [READING, WRITING], ids=["reading", "writing"])
@pytest.mark.parametrize("later", [{"priority": 9}, {}], ids=["edited", "removed"])
def test_what_go_wrote_after_a_rollback_outranks_the_stash_that_it_carried_along(resource, later):
    stale = {RIG_STASH: annotations(WRITING.convert(rig("v3", {"priority": 7}), "v1"))[RIG_STASH]}
    assert resource.convert(with_annotations(rig("v1", {}, later), stale), "v3")["spec"] == later

    events = []
    converter = kind_of(resource).converter
    old = converter.follow(with_annotations(rig("v3", later), stale), converter.route("v3", "v1"), events)
    assert resource.convert(old, "v3")["spec"] == later
    assert "dropped" not in [event.kind for event in events]


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "null", '{"kind":"Other","spec":{"priority":7}}', '{"spec":"x"}', '{"spec":{"priority":"7"}}']
    + [json.dumps({"apiVersion": f"{GROUP}/{version}", "spec": {"priority": 7}}) for version in ("v1", "v9")]
    + ['{"spec":' * 20_000, '{"a":' * 20_000 + "1" + "}" * 20_000],
    ids=lambda text: text[:50],
)
def test_junk_is_ignored_and_counted(text):
    converter, events = kind_of(READING).converter, []
    converted = converter.convert(rig("v1", {"size": 3}, text), "v3", events)
    assert converted == rig("v3", {"replicas": 3})
    assert [event.kind for event in events] == ["corrupt"]


def test_one_mistyped_value_does_not_cost_the_others():
    assert READING.convert(rig("v1", {}, {"priority": [], "tier": "gold"}), "v3")["spec"] == {"tier": "gold"}


def test_convert_reads_it_never_writes_it_and_names_junk(run, tmp_path):
    def convert(text):
        (tmp_path / "rig.json").write_text(json.dumps(rig("v1", {}, text)))
        return run("convert", tmp_path / "rig.json", "--to=v2", "-ojson", "--app", APPS / "legacy_rigs.py")

    converted = json.loads(convert({"priority": 7}).stdout)
    assert (converted["spec"], annotations(converted)) == ({"priority": 7}, {})
    assert f'{LEGACY}"]: is damaged' in convert("junk").stderr


def test_a_snapshot_sets_no_metadata():
    text = json.dumps({"metadata": {"name": "other", "labels": {"a": "b"}}, "spec": {"priority": 7}})
    assert READING.convert(rig("v1", {}, text), "v3") == rig("v3", {"priority": 7})


def test_a_snapshot_from_an_earlier_hub_is_read_in_the_version_that_it_names():
    text = json.dumps({"apiVersion": f"{GROUP}/v2", "kind": "Rigv1", "spec": {"priority": 7, "timeoutSeconds": 5}})
    converted = READING.convert(rig("v1", {"timeout": "5s"}, text), "v3")
    assert converted["spec"] == {"priority": 7, "limits": {"seconds": 5}}


def test_each_direction_may_have_an_annotation():
    resource = stepped({"a": int}, {"b": int}, removed("spec.a"), added("spec.b"))
    resource.legacy_annotation("example.com/v1", version="v1", write=True)
    resource.legacy_annotation("example.com/v2", version="v2", write=True)
    old = resource.convert(thing("v2", {"b": 2}, annotations={"example.com/v1": '{"spec":{"a":1}}'}), "v1")
    assert (old["spec"], set(annotations(old))) == ({"a": 1}, {STASH, "example.com/v2"})
    new = resource.convert(old, "v2")
    assert (new["spec"], json.loads(annotations(new)["example.com/v1"])["spec"]) == ({"b": 2}, {"a": 1})


@pytest.mark.parametrize("route", [["v1"], ["v2"], ["v1", "v2"], ["v2", "v1"]])
@pytest.mark.parametrize("spec", [{"replicas": 3}, {"replicas": 3, "priority": 7, "tier": "gold"}])
def test_the_snapshot_is_the_hub_without_its_metadata(route, spec):
    obj = hub = rig("v3", spec, status={"shard": 2})
    for version in route:
        obj = WRITING.convert(obj, version)
    assert json.loads(annotations(obj)[LEGACY]) | {"metadata": hub["metadata"]} == hub
    assert "metadata" not in json.loads(annotations(obj)[LEGACY])
    assert LEGACY not in annotations(READING.convert(hub, route[-1]))


def test_a_snapshot_without_room_is_left_out_and_nothing_is_lost():
    hub = rig("v3", {"image": "x" * 270_000, "priority": 7})
    old = WRITING.convert(hub, "v1")
    assert set(annotations(old)) == {RIG_STASH}
    assert WRITING.convert(old, "v3") == hub


@pytest.mark.parametrize("target", ["v2", "v3"])
def test_the_server_gives_the_same_for_an_object_that_it_decodes_in_part(target):
    older = {"a": int, "big": str, "other": {"n": int}}
    resource = stepped(
        older, {"b": int, "h": int, "big": str, "other": {"n": int}}, rename("spec.a", "spec.b"), added("spec.h")
    )
    resource.legacy_annotation("go", version="v2", write=True)
    shared = {"big": "<" * 50_000, "other": {"n": 1}}
    old = thing("v1", {"a": 1, **shared}, uid="u", annotations={"go": json.dumps({"spec": {"b": 2, "h": 7}})})
    new = Client(resource).convert(old, "v2")
    assert new["spec"] == {"b": 1, "h": 7, **shared}
    assert Client(resource).convert(new, "v1") == resource.convert(new, "v1")

    old = rig("v1", {"image": "<" * 50_000, "tasks": tasks("a")}, {"tier": "gold", "tasks": tasks("a", a="x")})
    assert Client(WRITING).convert(old, target) == WRITING.convert(old, target)


def test_the_assertions_take_either_annotation_for_the_same_data():
    assert_converts(WRITING, rig("v1", {"size": 3}), rig("v3", {"replicas": 3}))
    assert_converts(WRITING, rig("v3", {"priority": 7}), rig("v1", {}))
    assert_converts(WRITING, rig("v1", {}, {"priority": 7}), rig("v3", {"priority": 7}))
    assert_laws(WRITING, count=30, samples=[rig("v1", {}, {"priority": 7})])


@pytest.mark.parametrize(
    ("key", "version", "message"),
    [
        ("not a key", "v3", "needs an annotation's key"),
        (None, "v3", "needs an annotation's key"),
        (LEGACY, "v2", "in use already"),
        (RIG_STASH, "v3", "in use already"),
        ("example.com/data", "v9", "has no version 'v9'"),
    ],
)
def test_a_wrong_declaration_is_refused(key, version, message):
    with pytest.raises(DefinitionError, match=message):
        READING.legacy_annotation(key, version=version)

"""A `function` with `reads` is given a sparse object, and its edits are grafted back."""

import copy
import json

import pytest

from crdhook import DefinitionError, function, rename
from crdhook.app.loading import App
from crdhook.app.resource import kind_of
from crdhook.server.reviews import Reviews
from support.sketch import stepped, there, thing
from support.wire import conversion

SPEC = {
    "a": int,
    "b": int,
    "text": str,
    "nest": {"x": int, "y": int},
    "items": [{"n": int, "rest": str}],
    "map": {"*": {"n": int, "rest": str}},
}
FULL = {
    "a": 1,
    "b": 2,
    "text": "t",
    "nest": {"x": 3, "y": 4},
    "items": [{"n": 5, "rest": "five"}, {"n": 6, "rest": "six"}],
    "map": {"k": {"n": 7, "rest": "seven"}},
}


def nothing(obj):
    pass


def given(covers, reads, obj=None):
    calls = []
    rule = function(lambda obj: calls.append(copy.deepcopy(obj)), nothing, covers, reads=reads)
    stepped(SPEC, SPEC, rule).convert(obj or thing("v1", FULL), "v2")
    return calls[0]


def going_up(edit, covers, reads=()):
    """The spec after `edit(spec)`, and what the function raised."""
    resource = stepped(SPEC, SPEC, function(lambda obj: edit(obj["spec"]), nothing, covers, reads=reads))
    events = []
    converted = kind_of(resource).converter.convert(thing("v1", FULL), "v2", events)
    assert resource.convert(converted, "v1") == thing("v1", FULL)
    return converted["spec"], [event.reason for event in events if event.kind == "raised"]


@pytest.mark.parametrize(
    ("covers", "reads", "spec"),
    [
        (["spec.a"], [], {"a": 1}),
        (["spec.a"], "spec.nest", {"a": 1, "nest": {"x": 3, "y": 4}}),
        (["spec.nest.x"], ["spec.nest"], {"nest": {"x": 3, "y": 4}}),
        (["spec.items[*].n"], ["spec.nest.y"], {"items": [{"n": 5}, {"n": 6}], "nest": {"y": 4}}),
        (["spec.map.*.n"], [], {"map": {"k": {"n": 7}}}),
        (["spec.map.*.n"], ["spec.map.k.rest"], {"map": FULL["map"]}),
    ],
)
def test_it_is_given_its_covers_and_reads_alone(covers, reads, spec):
    assert given(covers, reads) == {"apiVersion": "example.com/v1", "kind": "Thing", "spec": spec}


def test_without_reads_it_is_given_everything():
    assert given(["spec.a"], None) == thing("v1", FULL)


def test_it_may_read_metadata():
    obj = thing("v1", FULL, labels={"a": "b"})
    assert given(["spec.a"], ["metadata.name"], obj)["metadata"] == {"name": "t"}
    assert given(["spec.a"], ["metadata.labels"], obj)["metadata"] == {"labels": {"a": "b"}}


def test_it_may_edit_labels_that_it_reads():
    def up(obj):
        obj["metadata"].setdefault("labels", {})["a"] = "b"

    resource = stepped(SPEC, SPEC, function(up, nothing, [], reads=["metadata.labels"]))
    assert resource.convert(thing("v1", FULL), "v2")["metadata"] == {"name": "t", "labels": {"a": "b"}}


def rebuild(spec):
    spec["items"] = [{"n": item["n"] + 1} for item in spec["items"]]


@pytest.mark.parametrize(
    ("edit", "covers", "changes"),
    [
        (lambda spec: spec["nest"].update(x=9), ["spec.nest.x"], {"nest": {"x": 9, "y": 4}}),
        (lambda spec: spec.pop("nest"), ["spec.nest.x"], {"nest": {"y": 4}}),
        (lambda spec: spec.update(nest={"x": 9}), ["spec.nest.x"], {"nest": {"x": 9, "y": 4}}),
        (lambda spec: spec["items"].reverse(), ["spec.items[*].n"], {"items": FULL["items"][::-1]}),
        (lambda spec: spec["items"].pop(0), ["spec.items[*].n"], {"items": FULL["items"][1:]}),
        (lambda spec: spec["items"].append({"n": 0}), ["spec.items[*].n"], {"items": [*FULL["items"], {"n": 0}]}),
        (rebuild, ["spec.items[*].n"], {"items": [{"n": 6, "rest": "five"}, {"n": 7, "rest": "six"}]}),
        (lambda spec: spec["map"]["k"].update(n=0), ["spec.map.*.n"], {"map": {"k": {"n": 0, "rest": "seven"}}}),
    ],
    ids=["set", "parent-removed", "parent-replaced", "reorder", "remove", "append", "rebuild", "map"],
)
def test_what_it_was_not_given_stays_in_place(edit, covers, changes):
    assert going_up(edit, covers) == (FULL | changes, [])


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        (lambda spec: spec.update(b=9), "spec.b"),
        (lambda spec: spec["items"][0].update(rest="x"), "spec.items[*].rest"),
        (lambda spec: spec.update(items=[{"n": 1}]), "spec.items"),
        (lambda spec: spec.pop("items"), "spec.items"),
    ],
)
def test_a_change_outside_its_scope_is_its_failure_and_loses_nothing(edit, path):
    spec, reasons = going_up(edit, ["spec.a"], ["spec.items[*].n"])
    assert spec == {key: value for key, value in FULL.items() if key != "a"}
    assert reasons == [f"OutOfScope: it changed {path}, which is not in its covers or reads; add it"]


def test_a_value_of_the_wrong_type_in_its_reads_is_not_stored():
    assert "b" not in going_up(lambda spec: spec.update(b="text"), ["spec.a"], ["spec.b"])[0]


def test_a_read_that_neither_version_has_is_refused_at_load():
    with pytest.raises(DefinitionError, match=r"spec\.nest\.z"):
        stepped(SPEC, SPEC, function(nothing, nothing, ["spec.a"], reads=["spec.nest.z"]))


@pytest.mark.parametrize("padding", [0, 3000, 70_000], ids=["whole", "lazy", "large"])
def test_the_server_gives_what_the_unscoped_function_gives(padding):
    def up(obj):
        obj["spec"]["total"] = obj["spec"].pop("a") + obj["spec"]["moved"]["x"] + len(obj["metadata"]["name"])

    def down(obj):
        obj["spec"]["a"] = obj["spec"].pop("total") // 2

    def declare(reads):
        newer = {key: value for key, value in SPEC.items() if key not in ("a", "nest")}
        rules = rename("spec.nest", "spec.moved"), function(up, down, ["spec.a", "spec.total"], reads=reads)
        return stepped(SPEC, newer | {"total": int, "moved": SPEC["nest"]}, *rules)

    def served(obj, version):
        return json.loads(reviews.convert(conversion(obj, to=version)))["response"]["convertedObjects"][0]

    reviews = Reviews(App([declare(["spec.moved.x", "metadata.name"])]))
    spec = FULL | {"text": "t" * padding}
    stored = served(thing("v1", spec), "example.com/v2")
    assert stored["spec"] == there(declare(None), "v1", spec)["spec"]
    assert served(stored, "example.com/v1") == thing("v1", spec)

"""Schemas with room for the fields of two releases."""

import pytest

from crdhook.jsontree.paths import show
from crdhook.lifecycle.release.steps import pruned_fields, retyped, widened, with_fields
from crdhook.schema.structural import Schema, unknown_fields
from support.sketch import schema

OPEN = ({"type": "object", "x-kubernetes-preserve-unknown-fields": True},)
DEFAULTED = ({"type": "integer", "default": 3},)


@pytest.mark.parametrize(
    ("more", "fewer", "spec", "kept"),
    [
        ({"a": int, "b": int}, {"a": int}, {"a": 1, "b": 2}, ["spec.b"]),
        ({"a": int, "b": int}, {"a": int}, {"a": 1}, []),
        ({"a": int, "b": DEFAULTED}, {"a": int}, {"b": 3}, []),
        ({"a": int, "b": DEFAULTED}, {"a": int}, {"b": 4}, ["spec.b"]),
        ({"l": [{"a": int, "b": {"c": str}}]}, {"l": [{"a": int}]}, {"l": [{}, {"b": {"c": ""}}]}, ["spec.l[*].b"]),
        ({"m": {"*": {"a": int, "b": int}}}, {"m": {"*": {"a": int}}}, {"m": {"x": {"b": 0}}}, ["spec.m.*.b"]),
        ({"o": OPEN}, {"o": {"a": int}}, {"o": {"a": 1, "x": 1, "y": 2}}, ["spec.o.*"]),
        ({"o": OPEN}, {"o": {"a": {"b": int}}}, {"o": {"a": {"x": 1}}}, ["spec.o.a.*"]),
        ({"m": {"*": int}}, {"m": {"a": int}}, {"m": {"x": 1}}, ["spec.m.*"]),
    ],
)
def test_a_field_stays_exactly_while_an_object_has_a_value_in_it(more, fewer, spec, kept):
    live, app, obj = Schema.read(schema({"spec": more}), root=True), schema({"spec": fewer}), {"spec": spec}
    fields = pruned_fields(live, Schema.read(app, root=True), [obj])
    assert sorted(map(show, fields)) == kept
    result = with_fields(app, live, fields)
    assert (result == app) == (not kept)
    assert list(unknown_fields(Schema.read(result), live.undefaulted(obj))) == []
    assert app == schema({"spec": fewer})


def test_a_new_pod_adds_its_fields_and_changes_nothing_else():
    limited = ({"type": "integer", "maximum": 5},)
    live = schema({"a": int, "gone": int, "retyped": int, "l": [{"x": int}], "o": OPEN})
    app = schema({"a": limited, "new": limited, "retyped": str, "l": [{"y": int}], "o": {"z": int}}) | {
        "required": ["new"]
    }
    both = {"a": int, "gone": int, "new": limited, "retyped": int, "l": [{"x": int, "y": int}], "o": OPEN}
    assert widened(live, app) == schema(both)
    assert widened(live, live) == live
    assert list(map(show, retyped(Schema.read(live), Schema.read(app)))) == ["retyped"]

"""Measuring and outlining JSON text without decoding it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook.jsontree.values import deepest, explain, is_too_deep, outline, outside_strings

TEXT = st.text('\\",[]{}a', max_size=6)
JSON = st.recursive(TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8)


def bare(value):
    if isinstance(value, dict):
        return "{" + ",".join(f":{bare(child)}" for child in value.values()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(bare, value)) + "]"
    return "null" if value is None else ""


@settings(derandomize=True, deadline=None, database=None)
@given(JSON, st.integers(1, 9))
def test_strings_are_left_out_wherever_a_slice_ends(value, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crdhook.jsontree.values._SLICE", size)
        parts = outside_strings(json.dumps(value, separators=(",", ":")).encode())
        assert b"".join(parts).decode() == bare(value)


def test_only_depth_is_too_deep():
    assert not is_too_deep(b"[" * 9997 + b'"[["' + b"]" * 9997)
    assert not is_too_deep(b"[" + b"[]," * 20_000 + b"1]")
    assert is_too_deep(b"[" * 9998 + b"]" * 9998)


def test_an_outline_names_the_deepest_object_and_field():
    def item(name, levels):
        obj = {"kind": "Thing", "metadata": {"name": name, "managedFields": [[0]]}, "spec": {"a": "]}", "b": 0}}
        return json.dumps(obj).replace("0", "[" * levels + "]" * levels)

    objects = json.loads(outline(f"[{item('a', 60)},{item('b', 2000)},{item('c', 1)}]".encode()))
    assert explain(deepest(objects)).startswith("Thing b is nested 2004 levels deep in spec.b,")


def test_a_list_of_metadata_has_only_managed_fields_to_name():
    text = b'{"kind":"Thing","metadata":{"name":"a","managedFields":%b}}' % (b"[" * 2000 + b"]" * 2000)
    assert "2002 levels deep in metadata.managedFields," in explain(json.loads(outline(text)))

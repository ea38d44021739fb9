"""YAML inside a string."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook import Unconvertible
from crdhook.transforms import object_to_yaml, yaml_to_object

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 15))


def as_json(value):
    """Text in which 1 is 1.0, but not true."""
    whole = json.loads(json.dumps(value), parse_float=lambda text: int(f) if (f := float(text)).is_integer() else f)
    return json.dumps(whole, sort_keys=True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("day: 2024-01-02\nat: 12:30:00", {"day": "2024-01-02", "at": "12:30:00"}),
        ("1: a\non: n\nbig: 1e3", {"1": "a", "true": False, "big": 1000}),
        ("a: &x {b: 1}\nc: {<<: *x, d: 2}", {"a": {"b": 1}, "c": {"b": 1, "d": 2}}),
        ("\ufeff---\r\n- a\r\n---\r\n# end\r\n", ["a"]),
        ('{\n\t"a": "x\\/y"\n}', {"a": "x/y"}),
        ("a: !!python/name:os.system ''", {"a": ""}),
        ("# nothing\n", None),
        ("", None),
    ],
)
def test_it_reads_as_kubectl_reads(text, value):
    assert as_json(yaml_to_object(text)) == as_json(value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("a: 1\n---\nb: 2", "one YAML document, but another starts on line 3"),
        ("a: 1\na: 2", "on line 2: duplicate key 'a'"),
        ("a: [", "this is not YAML"),
        ("a: .inf", "JSON has no number"),
        ("? [a]\n: b", "a key must be a string"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: \0", "does not allow the character"),
        ("[" * 200 + "]" * 200, "nested more than 100 deep"),
        (BOMB, "aliases expand this text"),
        ("words", "a YAML mapping or list"),
        (7, "a string"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_it_declines(text, reason):
    with pytest.raises(Unconvertible, match=reason):
        yaml_to_object(text)


def test_it_writes_block_yaml_with_sorted_keys():
    value = {"z": ["y", "é"], "a": {"script": "one\ntwo\n", "day": "2024-01-02"}}
    assert object_to_yaml(value) == "a:\n  day: '2024-01-02'\n  script: |\n    one\n    two\nz:\n- \"y\"\n- é\n"
    with pytest.raises(Unconvertible, match="an object or a list"):
        object_to_yaml("text")


TEXTS = st.text() | st.text("ayn01e.:-#<~'\"\\/?, \n\t[]{}")
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.dictionaries(TEXTS, VALUES, max_size=3) | st.lists(VALUES, max_size=3))
def test_what_it_writes_reads_back(value):
    assert as_json(yaml_to_object(object_to_yaml(value))) == as_json(value)

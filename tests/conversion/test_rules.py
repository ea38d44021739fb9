import copy

import pytest

from crdhook import (
    ConversionError,
    Unconvertible,
    added,
    function,
    list_to_map,
    map_to_list,
    removed,
    rename,
    transform,
    values,
)
from crdhook.transforms import duration_to_seconds, seconds_to_duration
from support.sketch import edited, stash_of, stepped, there, thing, things

PAIRS = [{"name": str, "value": str}]
OPEN = ({"type": "object", "x-kubernetes-preserve-unknown-fields": True},)


def enum(*options):
    return ({"type": "string", "enum": list(options)},)


@pytest.mark.parametrize(
    ("older", "newer", "rules", "before", "after"),
    [
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.b")], {"a": 2**63 - 1}, {"b": 2**63 - 1}),
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.b")], {"a": None}, {"b": None}),
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.b")], {"a": "five", "z": 1}, {"b": "five", "z": 1}),
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.b")], None, None),
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.b")], "junk", "junk"),
        ({"p": {"a": int}}, {"q": {"b": int}}, [rename("spec.p.a", "spec.q.b")], {"p": {"a": 1}}, {"q": {"b": 1}}),
        ({"a": int}, {"a": {"b": int}}, [rename("spec.a", "spec.a.b")], {"a": 1}, {"a": {"b": 1}}),
        ({"l": [str]}, {"l": [{"n": str}]}, [rename("spec.l[*]", "spec.l[*].n")], {"l": ["x"]}, {"l": [{"n": "x"}]}),
        (
            {"m": {"*": {"l": [{"a": int}]}}},
            {"m": {"*": {"l": [{"b": int}]}}},
            [rename("spec.m.*.l[*].a", "spec.m.*.l[*].b")],
            {"m": {"k": {"l": [{"a": 1}, {}, None]}}},
            {"m": {"k": {"l": [{"b": 1}, {}, None]}}},
        ),
        ({"x.y/z": int}, {"b": int}, [rename('spec["x.y/z"]', "spec.b")], {"x.y/z": 1}, {"b": 1}),
        (
            {"a": int, "b": str},
            {"a": str, "b": int},
            [rename("spec.a", "spec.t"), rename("spec.b", "spec.a"), rename("spec.t", "spec.b")],
            {"a": 1, "b": "x"},
            {"a": "x", "b": 1},
        ),
        ({"e": str}, {"e": str}, [values("spec.e", {"on": "On"})], {"e": "on"}, {"e": "On"}),
        ({"e": str}, {"e": str}, [values("spec.e", {"on": "On"})], {"e": "other"}, {"e": "other"}),
        ({"e": bool}, {"e": str}, [values("spec.e", {True: "On", False: "Off"})], {"e": True}, {"e": "On"}),
        ({"e": enum("a", "b")}, {"e": str}, [values("spec.e", {"a": "b", "b": "a"})], {"e": "a"}, {"e": "b"}),
        ({"l": [str]}, {"l": [int]}, [transform("spec.l[*]", up=int, down=str)], {"l": ["1"]}, {"l": [1]}),
        ({"a": str}, {"b": int}, [transform("spec.a", int, str, to="spec.b")], {"a": None}, {"b": None}),
        (
            {"m": {"*": str}},
            {"m": PAIRS},
            [map_to_list("spec.m")],
            {"m": {"b": "2", "a": "1"}},
            {"m": [{"name": "a", "value": "1"}, {"name": "b", "value": "2"}]},
        ),
        (
            {"m": [{"id": str, "n": int}]},
            {"m": {"*": {"n": int}}},
            [list_to_map("spec.m", key="id", value=None)],
            {"m": [{"id": "a", "n": 1}]},
            {"m": {"a": {"n": 1}}},
        ),
    ],
)
def test_a_reversible_change_needs_no_stash(older, newer, rules, before, after):
    resource = stepped(older, newer, *rules)
    assert there(resource, "v1", before) == thing("v2", after)
    assert there(resource, "v2", after) == thing("v1", before)


def test_convert_returns_a_new_dict_and_leaves_its_argument_alone():
    obj = thing("v2", {"l": [1], "n": 2})
    original = copy.deepcopy(obj)
    for version in ("v1", "example.com/v2"):
        stepped({"l": [int]}, {"l": [int], "n": int}, added("spec.n")).convert(obj, version)["spec"]["l"].clear()
    assert obj == original


@pytest.mark.parametrize("change", [{"apiVersion": "example.com/v9"}, {"apiVersion": "v1"}, {"kind": "Other"}])
def test_an_unknown_source_is_named(change):
    with pytest.raises(ConversionError, match=r"cannot convert \w+ t: .* has the versions v1, v2"):
        stepped({}, {}).convert(thing("v1", {}) | change, "v2")


def test_the_new_name_wins_and_both_are_remembered():
    resource = stepped({"a": int, "b": int}, {"b": int}, rename("spec.a", "spec.b"))
    assert there(resource, "v1", {"a": 1, "b": 2})["spec"] == {"b": 2}
    assert edited(resource, "v1", {"a": 1, "b": 2}, {"b": 7}) == {"a": 7, "b": 7}
    assert edited(resource, "v1", {"b": 2}, {"b": 7}) == {"b": 7}
    assert edited(resource, "v1", {"b": 2}, {}) == {}


def test_a_hidden_child_keeps_its_parent():
    newer = {"p": {"a": int, "h": int, "o": int}}
    resource = stepped({"a": int, "p": {"o": int}}, newer, rename("spec.a", "spec.p.a"), added("spec.p.h"))
    assert there(resource, "v2", {"p": {"a": 1}})["spec"] == {"a": 1}
    assert there(resource, "v2", {"p": {"a": 1, "h": 2}})["spec"] == {"a": 1, "p": {}}
    assert edited(resource, "v2", {"p": {"a": 1, "h": 2}}, {}) == {}


def test_a_parent_that_the_editor_cannot_see_is_made_again():
    resource = stepped({"a": int}, {"p": {"a": int, "h": int}}, rename("spec.a", "spec.p.a"), added("spec.p.h"))
    assert edited(resource, "v2", {"p": {"a": 1, "h": 2}}, {}) == {"p": {"h": 2}}
    assert edited(resource, "v2", {"p": {"h": 2}}, {"a": 5}) == {"p": {"a": 5, "h": 2}}


def test_a_name_can_be_reused():
    resource = stepped({"a": str, "b": int}, {"a": int}, removed("spec.a"), rename("spec.b", "spec.a"))
    assert there(resource, "v1", {"a": "x", "b": 1})["spec"] == {"a": 1}
    assert there(resource, "v1", {"a": "x"})["spec"] == {}


def test_going_down_a_value_that_the_older_enum_lists_stays():
    resource = stepped({"e": enum("Low", "Mid")}, {"e": enum("Mid")}, values("spec.e", {"Low": "Mid"}))
    assert there(resource, "v2", {"e": "Mid"})["spec"] == {"e": "Mid"}
    assert there(resource, "v1", {"e": "Low"})["spec"] == {"e": "Mid"}


def decline(_):
    raise Unconvertible("no")


@pytest.mark.parametrize("up", [decline, lambda _: 1 / 0, lambda _: object(), lambda _: "text", lambda _: float("nan")])
def test_a_value_that_a_transform_cannot_convert_is_stashed(up):
    converted = there(stepped({"a": str}, {"a": int}, transform("spec.a", up=up, down=str)), "v1", {"a": "x"})
    assert converted["spec"].get("a") is None
    assert stash_of(converted)


def test_a_spelling_lasts_until_the_value_is_edited():
    resource = stepped({"t": str}, {"t": int}, transform("spec.t", up=duration_to_seconds, down=seconds_to_duration))
    assert edited(resource, "v1", {"t": "90.5s"}, {"t": 90}) == {"t": "90.5s"}
    assert edited(resource, "v1", {"t": "90.5s"}, {"t": 91}) == {"t": "1m31s"}


def test_order_and_duplicates_of_a_list_outlive_edits_of_its_map():
    resource = stepped({"m": {"*": str}}, {"m": PAIRS}, map_to_list("spec.m"))

    def pairs(text):
        return {"m": [{"name": pair[0], "value": pair[1]} for pair in text.split()]}

    assert there(resource, "v2", pairs("z1 z2 b3 a4"))["spec"] == {"m": {"a": "4", "b": "3", "z": "2"}}
    assert edited(resource, "v2", pairs("z1 z2 b3 a4"), {"m": {"a": "9", "z": "2"}}) == pairs("z1 z2 a9")
    assert edited(resource, "v2", pairs("z1 z2 b3 a4"), {"m": {"a": "4", "b": "3"}}) == pairs("b3 a4")


def test_a_function_that_raises_is_rolled_back():
    def up(obj):
        obj["spec"]["other"] = "scribble"
        obj["spec"]["b"] = int(obj["spec"]["a"])

    def down(obj):
        obj["spec"]["a"] = str(obj["spec"]["b"])

    resource = stepped({"a": str, "other": str}, {"b": int, "other": str}, function(up, down, ["spec.a", "spec.b"]))
    assert there(resource, "v1", {"a": "x", "other": "o"})["spec"] == {"other": "o"}
    assert there(resource, "v1", {"other": "o"}) == thing("v2", {"other": "o"})


def test_what_a_function_writes_outside_the_schema_is_not_relied_on():
    def move(old, new):
        return lambda obj: obj["spec"].update({new: obj["spec"].pop(old)})

    resource = stepped({"a": int}, {}, function(move("a", "typo"), move("typo", "a"), ["spec.a"]))
    assert there(resource, "v1", {"a": 1})["spec"] == {}


def test_a_function_may_edit_labels_but_not_identity():
    def up(obj):
        obj["metadata"] |= {"name": "other", "labels": {"a": obj["spec"]["a"]}}

    resource = stepped({"a": str}, {}, function(up, lambda _: None, ["spec.a"]))
    for label, labels in (("ok", {"a": "ok"}), ("not a label", None)):
        metadata = resource.convert(thing("v1", {"a": label}), "v2")["metadata"]
        assert (metadata["name"], metadata.get("labels")) == ("t", labels)


@pytest.mark.parametrize(("key", "kept"), [("a.example.com/b", True), ("a..b/c", False), ("a-/b", False)])
def test_a_function_may_only_add_keys_that_the_api_server_accepts(key, kept):
    def up(obj):
        obj["metadata"]["labels"] = {key: ""}

    resource = stepped({"a": str}, {}, function(up, lambda _: None, ["spec.a"]))
    assert ("labels" in resource.convert(thing("v1", {"a": "x"}), "v2")["metadata"]) == kept


def test_what_the_target_would_prune_is_stashed_without_a_rule():
    resource = stepped({"o": OPEN, "n": ({"type": "string", "nullable": True},)}, {"o": {"k": int}, "n": str})
    assert there(resource, "v1", {"o": {"k": 1, "x": [2]}, "n": None})["spec"] == {"o": {"k": 1}}


def test_defaulting_is_not_an_edit():
    item = {"x": int, "d": ({"type": "integer", "default": 5},)}
    resource = stepped({"l": [item]}, {"l": [{"x": int, "d": int, "h": int}]}, added("spec.l[*].h"))
    after = edited(
        resource, "v2", {"l": [{"x": 1, "h": 1}, {"x": 2, "h": 2}]}, {"l": [{"x": 2, "d": 5}, {"x": 1, "d": 5}]}
    )
    assert [item["h"] for item in after["l"]] == [2, 1]


@pytest.mark.parametrize("steps", [("12", "23"), ("23", "12"), ("13", "23")])
def test_chains_and_hubs(steps):
    resource = things(*({f"n{n}": int, f"only{n}": int} for n in "123"))
    for a, b in steps:
        rules = rename(f"spec.n{a}", f"spec.n{b}"), removed(f"spec.only{a}"), added(f"spec.only{b}")
        resource.step(f"v{a}", f"v{b}", *rules)
    obj = thing("v1", {"n1": 1})
    for n in "132":
        obj = resource.convert(obj, f"v{n}")
        obj["spec"] |= {f"only{n}": int(n), f"n{n}": 9}
    for n in "1231":
        obj = resource.convert(obj, f"v{n}")
        assert obj["spec"] == {f"n{n}": 9, f"only{n}": int(n)}

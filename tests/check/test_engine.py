"""The laws on small APIs that reach every rule, and the cases that the search has found."""

import os

import pytest

from crdhook import added, function, removed, rename, transform
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.values import MISSING
from crdhook.testing import assert_laws
from support.apps.small_apis import APIS
from support.shapes import keyed, preserving, seconds, step, thing


@pytest.mark.long
@pytest.mark.parametrize("name", APIS)
def test_the_laws_hold(name):
    count, seed = int(os.environ.get("CRDHOOK_OBJECTS", 200)), int(os.environ.get("CRDHOOK_SEED", 0))
    assert_laws(APIS[name](), count=count, seed=seed)


def test_a_null_from_a_rule_is_left_out_since_the_api_server_would_prune_it():
    api, obj = APIS["rules_make_nulls"](), thing("v1", a="x", b=[{"c": ""}])
    converted = api.convert(obj, "v2")
    assert converted["spec"] == {"a": {"first": "x"}, "b": [{}]}
    assert api.convert(converted, "v1") == obj


def test_a_null_from_the_client_passes_through_a_transform():
    api = step({"ttl": str}, {"s": int}, seconds("spec.ttl", "spec.s"))
    assert api.convert(thing("v1", ttl=None), "v2") == thing("v2", s=None)


def test_a_null_among_unknown_fields_is_stashed_where_the_field_has_a_type():
    api, obj = step(preserving({}), preserving({"a": int})), thing("v1", a=None, b=None)
    converted = api.convert(obj, "v2")
    assert converted["spec"] == {"b": None}
    assert api.convert(converted, "v1") == obj


@pytest.mark.parametrize("box", [{}, {"new": 1}])
def test_a_declined_value_outlives_the_making_of_its_parent(box):
    api = APIS["declined_out_of_a_parent"]()
    converted = api.convert(thing("v1", box={"ttl": "soon"}), "v2")
    assert converted["spec"] == {}
    returned = api.convert(converted | {"spec": {"box": box}}, "v1")
    assert returned["spec"] == {"box": {"ttl": "soon"}}
    assert api.convert(returned, "v2")["spec"] == {"box": box}


def test_declined_items_and_respelled_ones_outlive_an_edit_of_their_list():
    api = APIS["transforms"]()
    converted = api.convert(thing("v1", waits=["1m", "soon", "2m", "3m"]), "v2")
    assert converted["spec"]["waits"].pop() == 180
    assert api.convert(converted, "v1")["spec"]["waits"] == ["1m", "soon", "2m"]


def test_deleting_many_repeated_keys_spares_the_others():
    api, items = APIS["maps_and_lists"](), [{"name": f"k{n // 2}", "value": str(n)} for n in range(400)]
    converted = api.convert(thing("v1", b=items), "v2")
    for key in range(0, 200, 2):
        del converted["spec"]["b"][f"k{key}"]
    assert api.convert(converted, "v1")["spec"]["b"] == [item for n, item in enumerate(items) if n // 2 % 2]


def test_a_reordering_wins_over_the_stashed_order():
    api = APIS["list_is_sorted"]()
    converted = api.convert(thing("v1", a=[{"name": name} for name in "bca"]), "v2")
    assert [item["name"] for item in api.convert(converted, "v1")["spec"]["a"]] == [*"bca"]
    converted["spec"]["a"].reverse()
    assert [item["name"] for item in api.convert(converted, "v1")["spec"]["a"]] == [*"cba"]


def test_a_list_that_goes_down_but_not_up_reads_back_with_its_hidden_fields_in_place():
    api = APIS["list_is_sorted"]()
    written = api.convert(thing("v1", a=[{"name": "a", "old": 5}]), "v2")
    written["spec"]["a"].append({"n": 1})  # with no name to sort by
    stored = api.convert(written, "v1")
    assert stored["spec"]["a"] == [{"name": "a", "old": 5}, {"n": 1}]
    assert api.convert(stored, "v2")["spec"] == written["spec"]


def test_a_function_that_returns_a_copy_is_reported():
    def up(obj):
        return obj | {"spec": {}}

    api = step({"a": int}, {"b": int}, function(up, lambda obj: None, covers=["spec.a", "spec.b"]))
    with pytest.raises(AssertionError, match="must edit the object in place"):
        assert_laws(api, count=20)


def test_a_draft_keeps_the_two_copies_of_a_value_apart():
    draft = Draft({"a": {"x": 1}})
    draft.set(("a", "y"), 2)
    draft.set(("b",), draft.root["a"])
    draft.set(("b", "x"), MISSING)
    assert draft.root == {"a": {"x": 1, "y": 2}, "b": {"y": 2}}


def test_a_draft_makes_a_parent_after_one_was_freed():
    draft = Draft({})
    for number in range(50):
        draft.set(("gone", "x"), 1)
        draft.set(("gone",), MISSING)
        draft.set(("also", "x"), 1)
        draft.set(("also",), MISSING)
        draft.set((f"p{number}", "x"), 1)
    assert draft.root == {f"p{number}": {"x": 1} for number in range(50)}


@pytest.mark.parametrize("length", [10, 3000])
def test_long_lists_take_a_bounded_number_of_passes_and_lose_nothing(length, monkeypatch):
    def merge(item):
        return item | {"n": 0} if item.pop("off", False) else item

    older, newer = {"name": str, "n": int, "off": bool, "old": int}, {"name": str, "n": int, "new": int}
    rules = removed("spec.a[*].old"), transform("spec.a[*]", merge, lambda item: item), added("spec.a[*].new")
    api = step({"a": keyed(older, "name")}, {"b": keyed(newer, "name")}, *rules, rename("spec.a", "spec.b"))
    items = [{"name": f"n{n}", "n": 0, "off": True, "old": n} for n in range(length)]
    converted = api.convert(thing("v1", a=items), "v2")
    for item in converted["spec"]["b"][::3]:
        item["n"] = 5
    converted["spec"]["b"].reverse()

    passes, run = [], Direction.run
    monkeypatch.setattr(Direction, "run", lambda *args: passes.append(1) or run(*args))
    for item in items[::3]:
        item["n"] = 5
        del item["off"]
    assert api.convert(converted, "v1")["spec"]["a"] == items[::-1]
    assert len(passes) <= 16

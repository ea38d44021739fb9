"""A draft copies each container once, and so must know which ones are its own."""

from crdhook.jsontree.edit import Draft
from crdhook.jsontree.values import MISSING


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

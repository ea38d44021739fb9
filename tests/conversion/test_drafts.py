"""`todo`, and the typeless fields that need none."""

import pytest

from crdhook import DefinitionError, added, rename, todo
from crdhook.testing import assert_laws
from support.sketch import edited, stepped, there

TYPELESS = ({"x-kubernetes-preserve-unknown-fields": True},)
OPEN = (TYPELESS[0] | {"type": "object"},)


def test_a_todo_hides_a_field_of_either_version_or_of_both():
    drafts = [todo(f"spec.{name}", "why") for name in ("gone", "new", "ttl")]
    resource = stepped({"a": int, "gone": int, "ttl": str}, {"a": int, "new": int, "ttl": int}, *drafts)
    assert there(resource, "v1", {"a": 1, "gone": 2, "ttl": "3s"})["spec"] == {"a": 1}
    assert there(resource, "v2", {"a": 1, "new": 2, "ttl": 3})["spec"] == {"a": 1}
    assert edited(resource, "v1", {"a": 1, "ttl": "3s"}, {"a": 2}) == {"a": 2, "ttl": "3s"}


def test_assert_laws_names_each_todo():
    resource = stepped({"a": int}, {"b": int}, todo("spec.a", "is it gone?"), todo("spec.b", "is it new?"))
    with pytest.raises(AssertionError) as failure:
        assert_laws(resource, count=50)
    assert str(failure.value).split("\n\n")[1:] == [
        "spec.a is still a todo between v1 and v2: is it gone?",
        "spec.b is still a todo between v1 and v2: is it new?",
    ]


def test_a_misspelt_todo_does_not_load():
    with pytest.raises(DefinitionError, match=r"spec\.sise exists in neither version; did you mean spec\.size"):
        stepped({"size": int}, {"size": int}, todo("spec.sise", "why"))


@pytest.mark.parametrize(
    ("typed", "fits", "does_not_fit"),
    [(str, "a", 1), ([int], [1], {"a": 1}), ({"*": int}, {"a": 1}, "a"), ({"a": int}, {"a": 1}, [1]), (OPEN, {}, "a")],
)
def test_a_typeless_field_needs_no_rule(typed, fits, does_not_fit):
    resource = stepped({"x": TYPELESS}, {"x": typed})
    assert there(resource, "v1", {"x": fits})["spec"] == there(resource, "v2", {"x": fits})["spec"] == {"x": fits}
    assert there(resource, "v1", {"x": does_not_fit})["spec"] == {}
    assert_laws(resource, count=100)


def test_a_rename_that_is_held_back_in_a_list_without_keys_keeps_an_edit():
    newer = {"inputs": [{"source": {"path": str, "codec": ({"type": "string", "default": "raw"},)}}]}
    moved = rename("spec.inputs[*].path", "spec.inputs[*].source.path")
    rules = moved, todo("spec.inputs[*].source.path", "a guess"), added("spec.inputs[*].source.codec")
    resource = stepped({"inputs": [{"path": str}]}, newer, *rules)
    old = there(resource, "v2", {"inputs": [{"source": {"codec": "zip"}}]})
    old["spec"]["inputs"][0]["path"] = "new"
    assert resource.convert(resource.convert(old, "v2"), "v1")["spec"] == {"inputs": [{"path": "new"}]}

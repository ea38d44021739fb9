import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from crdhook import Resource, added, rename
from crdhook.fields import ObjectMeta
from crdhook.testing import Client
from support.reviews import review
from support.sketch import stepped, thing, things


class Item(BaseModel):
    item_name: str
    size: int = 3


class Spec(BaseModel):
    owner: str
    at: datetime | None = None
    flag: bool | None = None
    items: list[Item] = Field(default_factory=list)


class Thing(BaseModel):
    metadata: ObjectMeta
    spec: Spec


SPEC = {"owner": "a", "at": "2026-01-01T00:00:00.000+00:00", "items": [{"itemName": "x", "unknown": 1}], "unknown": 2}


def run(mutator, obj, old=None):
    resource = Resource("example.com", "Thing", {"v1": Thing}, "v1")
    resource.mutate("v1")(mutator)
    return review(resource, "mutate", obj, old)


@pytest.mark.parametrize(
    ("mutator", "patch"),
    [
        (lambda obj: None, []),
        (lambda obj: setattr(obj.spec, "owner", "a"), []),
        (lambda obj: setattr(obj.spec, "flag", False), [("add", "/spec/flag", False)]),
        (lambda obj: setattr(obj.spec, "at", None), [("remove", "/spec/at")]),
        (lambda obj: setattr(obj.spec.items[0], "item_name", "y"), [("replace", "/spec/items/0/itemName", "y")]),
        (lambda obj: obj.spec.items.insert(0, Item(item_name="n")), [("add", "/spec/items/0", {"itemName": "n"})]),
        (lambda obj: obj.metadata.labels.update({"a/b": "c"}), [("add", "/metadata/labels", {"a/b": "c"})]),
    ],
)
def test_the_patch_holds_the_edit_and_nothing_else(mutator, patch):
    obj = thing("v1", SPEC)
    verdict = run(mutator, obj)
    assert verdict.allowed
    assert [tuple(op.values()) for op in verdict.patch] == patch


def test_the_edit_arrives_in_the_callers_version():
    resource = stepped({"a": int}, {"b": int, "h": int}, rename("spec.a", "spec.b"), added("spec.h"))
    resource.mutate("v2")(lambda obj: obj["spec"].update(b=2, h=3))
    result = review(resource, "mutate", thing("v1", {"a": 1})).object
    assert (result["spec"], resource.convert(result, "v2")["spec"]) == ({"a": 2}, {"b": 2, "h": 3})


@pytest.mark.parametrize("spec", [{"owner": 5}, {}, "text"])
def test_an_invalid_object_is_left_to_the_api_server(spec):
    verdict = run(lambda obj: setattr(obj.spec, "owner", obj.spec.owner.upper()), thing("v1", spec))
    assert (verdict.allowed, verdict.patch) == (True, [])


def test_a_mutator_that_raises_denies_even_if_it_does_so_on_the_stored_object_too():
    def broken(obj):
        raise RuntimeError("boom")

    obj = thing("v1", SPEC)
    assert run(broken, obj).denials == ["mutator broken raised RuntimeError: boom"]
    assert not run(broken, thing("v1", SPEC, labels={"a": "b"}), obj).allowed


def test_a_wrong_type_that_the_api_server_lets_stay_does_not_turn_mutators_off():
    old = thing("v1", SPEC | {"flag": "text"})
    verdict = run(lambda obj: setattr(obj.spec, "owner", "b"), thing("v1", old["spec"] | {"owner": "c"}), old)
    assert verdict.object["spec"]["owner"] == "b"


def test_returning_a_new_object_is_an_error_rather_than_ignored():
    assert "edits the object in place" in str(run(lambda obj: obj.model_copy(), thing("v1", SPEC)).denials[0])


@pytest.mark.parametrize("change", [{}, {"flag": True}])
def test_a_finalizer_is_not_put_back_on_a_terminating_object(change):
    going = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    new, old = thing("v1", SPEC | change, **going), thing("v1", SPEC, finalizers=["a"], **going)
    assert run(lambda obj: obj.metadata.finalizers.append("a"), new, old).patch == []


JSON = st.recursive(
    st.sampled_from([None, True, 1, 2, "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(["a", "~/", "", "0"]), inner),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(JSON, max_size=6), st.lists(JSON, max_size=6))
def test_a_patch_gives_the_new_object(old, new):
    resource = things({"l": ({"x-kubernetes-preserve-unknown-fields": True},)})
    resource.mutate("v1")(lambda obj: obj["spec"].update(l=new))
    patched = review(resource, "mutate", thing("v1", {"l": old})).object  # by the library jsonpatch
    for result in (patched, Client(resource).create(thing("v1", {"l": old})).object):
        assert json.dumps(result["spec"], sort_keys=True) == json.dumps({"l": new}, sort_keys=True)

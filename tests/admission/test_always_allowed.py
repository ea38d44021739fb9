"""The updates that get past a change freeze, and the forget annotation, which gets past no other check."""

from functools import partial

import pytest

from crdhook import Problem, added
from crdhook.testing import Client
from support.apps.fleets import fleet
from support.reviews import review
from support.sketch import STASH, stepped, thing, things

FORGET = "things.example.com/forget"


def frozen(storage="v2", version="v2"):
    resource = fleet("Thing", storage)
    resource.check(version, on="UPDATE")(lambda obj: Problem("spec", "frozen"))
    return resource


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def forgetting(obj, version, key=FORGET):
    return with_metadata(obj, annotations=obj["metadata"].get("annotations", {}) | {key: version})


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_freeze_covers_the_fields_that_its_version_lacks(version):
    client = Client(frozen(version=version))
    assert not client.update(thing("v1", {"legacy": "b"}), old=thing("v1", {"legacy": "a"})).allowed
    assert not client.update(thing("v2", {"priority": 2}), old=thing("v2", {"priority": 1})).allowed


def test_the_guards_and_the_api_servers_own_edits_are_no_change():
    resource = stepped({"n": ({"type": "integer", "default": 3},)}, {"n": int, "h": int}, added("spec.h"))
    resource.check("v2", on="UPDATE")(lambda obj: Problem("spec", "frozen"))
    old = thing("v1", {}, annotations={STASH: "unreadable"}, finalizers=["a"], generation=1)
    new = thing("v1", {"n": 3}, finalizers=["a"], generation=2, managedFields=[{"manager": "m"}])
    validate = partial(review, resource, "validate")
    assert validate(new, old).allowed
    assert validate(with_metadata(new, finalizers=[]), old).allowed
    assert not validate(with_metadata(new, finalizers=["a", "b"]), old).allowed
    assert not validate(new | {"spec": {"n": 4}}, old).allowed


OWNERS = [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": name} for name in "ab"]
GOING = {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/a"]}


@pytest.mark.parametrize(
    ("metadata", "allowed"),
    [
        ({"ownerReferences": OWNERS[:1]}, True),
        ({"ownerReferences": [], "finalizers": []}, True),
        ({"ownerReferences": OWNERS[::-1]}, False),
        ({"ownerReferences": [OWNERS[0] | {"uid": "c"}]}, False),
        ({"finalizers": [], "labels": {"a": "b"}}, False),
    ],
)
def test_finalizers_and_owners_may_go_but_nothing_else_with_them(metadata, allowed):
    old = thing("v2", {}, finalizers=["example.com/a"], ownerReferences=OWNERS)
    assert Client(frozen()).update(with_metadata(old, **metadata), old=old).allowed == allowed


def test_an_object_that_is_being_deleted_is_refused_only_for_its_metadata():
    resource = frozen()
    resource.check("v2")(lambda obj: 1 / 0)
    resource.immutable("v2", "metadata.labels.team")
    client, old = Client(resource), thing("v2", {}, **GOING)
    assert client.update(with_metadata(old, annotations={"kopf.zalando.org/a": "{}"}), old=old).allowed
    [problem] = client.update(with_metadata(old, labels={"team": "a"}), old=old).problems
    assert problem == Problem("metadata.labels.team", "is immutable")
    assert not client.update(old | {"spec": {"tier": "gold"}}, old=old).allowed


@pytest.mark.parametrize("mutator", [lambda obj: setattr(obj.spec, "tier", "gold"), lambda obj: 1 / 0])
@pytest.mark.parametrize(
    ("stored", "change"),
    [({}, {}), ({"finalizers": ["example.com/a"]}, {"finalizers": []}), (GOING, {"annotations": {"a": "b"}})],
)
def test_a_mutator_cannot_get_such_an_update_refused(mutator, stored, change):
    resource, old = frozen(), thing("v2", {}, **stored)
    resource.mutate("v2")(mutator)
    reply = Client(resource).update(with_metadata(old, **change), old=old)
    assert (reply.allowed, reply.object["spec"]) == (True, {})


def test_a_mutator_can_put_back_a_finalizer_until_the_object_is_deleted():
    resource, old = things({}), thing("v1", {}, finalizers=["example.com/a"])
    resource.check("v1")(lambda obj: Problem("spec", "frozen"))
    resource.mutate("v1")(lambda obj: obj["metadata"].update(finalizers=["example.com/a"]))
    reply = Client(resource).update(thing("v1", {}), old=old)
    assert (reply.allowed, reply.object["metadata"]["finalizers"]) == (True, ["example.com/a"])


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_forgetting_is_checked_as_the_removal_of_the_fields(storage):
    resource = fleet("Thing", storage)
    resource.immutable("v2", "spec.priority")
    reply = Client(resource).update(forgetting(thing("v1", {}), "v2"), old=thing("v2", {"priority": 1}))
    assert [problem.message for problem in reply.problems] == ["spec.priority (in v2): is immutable"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_freeze_stops_forgetting_whichever_version_shows_it(version):
    client = Client(frozen("v2", version))
    assert not client.update(forgetting(thing("v2", {}), "v1"), old=thing("v1", {"legacy": "x"})).allowed
    assert not client.update(forgetting(thing("v1", {}), "v2"), old=thing("v2", {"priority": 1})).allowed

"""The updates that get past a change freeze, and the forget annotation, which gets past no other check."""

import pytest

from conversions.trainjob import trainjob
from crdhook import Problem, added
from crdhook.admission.request import Write
from crdhook.resource import kind_of
from crdhook.testing import Client
from support.apps.fleets import fleet
from support.sketch import STASH, stepped, thing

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
    validate = kind_of(resource).admission.validate
    assert validate(Write(new, old, "UPDATE")).allowed
    assert validate(Write(with_metadata(new, finalizers=[]), old, "UPDATE")).allowed
    assert not validate(Write(with_metadata(new, finalizers=["a", "b"]), old, "UPDATE")).allowed
    assert not validate(Write(new | {"spec": {"n": 4}}, old, "UPDATE")).allowed


@pytest.mark.parametrize("finalizers", [["example.com/a"], []])
def test_a_mutator_cannot_get_such_an_update_refused(finalizers):
    def mutate(obj):
        obj.spec.tier = "gold"

    old, new = thing("v2", {}, finalizers=["example.com/a"]), thing("v2", {}, finalizers=finalizers)
    resource, unfrozen = frozen(), fleet("Thing", "v2")
    for each in (resource, unfrozen):
        each.mutate("v2")(mutate)
    reply = Client(resource).update(new, old=old)
    assert (reply.allowed, reply.object["spec"]) == (True, {})
    assert "the mutators' edits were left out" in reply.warnings[0].message
    assert Client(unfrozen).update(new, old=old).object["spec"] == {"tier": "gold"}


def test_one_update_cannot_forget_a_limit_and_exceed_it():
    spec = {"image": "a/b:1", "workerReplicas": 2, "elastic": {"minReplicas": 1, "maxReplicas": 4}}
    job = {"apiVersion": "ml.example.com/v1beta1", "kind": "TrainJob", "metadata": {"name": "j"}, "spec": spec}
    old = trainjob.convert(job, "v1alpha1")
    alone = forgetting(old, "v1beta1", "trainjobs.ml.example.com/forget")
    [problem] = Client(trainjob).update(alone | {"spec": old["spec"] | {"workerCount": 99}}, old=old).problems
    assert problem.path == 'metadata.annotations["trainjobs.ml.example.com/forget"]'
    assert "TrainJob default/j" in problem.message and "an update of its own" in problem.message
    assert Client(trainjob).update(alone, old=old).allowed


def test_it_may_come_with_an_edit_where_it_drops_nothing_or_nothing_is_checked():
    resource = fleet("Thing", "v2")
    edit = forgetting(thing("v1", {"size": 2}), "v2")
    assert Client(resource).update(edit, old=thing("v2", {"priority": 1})).allowed
    resource.check("v2")(lambda obj: None)
    assert Client(resource).update(edit, old=thing("v2", {"replicas": 1})).allowed


@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_forgetting_is_checked_as_the_removal_of_the_fields(storage):
    resource = fleet("Thing", storage)
    resource.immutable("v2", "spec.priority")
    reply = Client(resource).update(forgetting(thing("v1", {}), "v2"), old=thing("v2", {"priority": 1}))
    assert [problem.message for problem in reply.problems] == ["spec.priority (in v2): is immutable"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_freeze_lets_go_only_of_what_the_storage_version_cannot_hold(version):
    client = Client(frozen("v2", version))
    assert client.update(forgetting(thing("v2", {}), "v1"), old=thing("v1", {"legacy": "x"})).allowed
    assert not client.update(forgetting(thing("v1", {}), "v2"), old=thing("v2", {"priority": 1})).allowed

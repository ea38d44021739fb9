"""A Go webhook's annotation is held to all that the stash is held to."""

import json

import pytest

from crdhook import Problem
from crdhook.testing import Client, assert_allowed
from support.apps.legacy_rigs import LEGACY, switching
from support.apps.rigs import GROUP

READING, WRITING = switching("v1", write=False), switching("v1")
FORGET = f"{READING.crd()['metadata']['name']}/forget"
either = pytest.mark.parametrize("resource", [READING, WRITING], ids=["reading", "writing"])


def rig(spec, annotations=None, version="v1", **more):
    metadata = {"name": "r"} | ({"annotations": annotations} if annotations else {})
    return {"apiVersion": f"{GROUP}/{version}", "kind": "Rigv1", "metadata": metadata, "spec": spec, **more}


def snapshot(spec, **more):
    return {LEGACY: json.dumps({"spec": spec, **more})}


def written(resource, reply):
    """The object in v3, which the annotation must agree with or be gone."""
    assert_allowed(reply)
    hub = resource.convert(reply.object, "v3")
    text = reply.object["metadata"].get("annotations", {}).get(LEGACY)
    if resource is WRITING and reply.object["apiVersion"] != hub["apiVersion"]:
        assert json.loads(text) | {"metadata": hub["metadata"]} == hub
    else:
        assert text is None
    return hub


STORED = rig({"size": 1}, snapshot({"replicas": 1, "priority": 7}))


@either
@pytest.mark.parametrize(
    "sent",
    [None, STORED["metadata"]["annotations"], snapshot({"priority": 1000}), {LEGACY: "junk"}],
    ids=["left out", "as read", "forged", "junk"],
)
def test_an_update_keeps_the_stored_data_whatever_it_sends(resource, sent):
    hub = written(resource, Client(resource).update(rig({"size": 2}, sent), old=STORED))
    assert hub["spec"] == {"replicas": 2, "priority": 7, "retries": 3}


@either
@pytest.mark.parametrize("version", ["v1", "v3"])
def test_an_update_cannot_add_hidden_fields(resource, version):
    reply = Client(resource).update(rig({}, snapshot({"priority": 7}), version), old=rig({}, version=version))
    assert "priority" not in written(resource, reply)["spec"]


@either
def test_a_create_brings_its_data_and_is_held_to_the_schema(resource):
    assert written(resource, Client(resource).create(STORED))["spec"]["priority"] == 7
    [problem] = Client(resource).create(rig({}, snapshot({"priority": 1000}))).problems
    assert "must be at most 100" in problem.message
    assert LEGACY in problem.message


def test_a_create_is_held_to_the_checks():
    resource = switching("v1")

    @resource.check("v3")
    def modest(obj):
        if obj.spec.priority == 7:
            yield Problem("spec.priority", "is too high")

    [problem] = Client(resource).create(STORED).problems
    assert problem.message.endswith("is too high")


@either
def test_a_create_cannot_bring_status(resource):
    export = rig({}, snapshot({}, status={"ready": True, "epoch": 5}), status={"ready": True})
    created = Client(resource).create(export)
    assert "status" not in written(resource, created)
    assert "cannot set status" in created.warnings[0].message


@either
def test_forgotten_fields_stay_gone(resource):
    asked = rig({"size": 1}, STORED["metadata"]["annotations"] | {FORGET: "v2"})
    assert "priority" not in written(resource, Client(resource).update(asked, old=STORED))["spec"]


@either
def test_an_item_that_was_removed_does_not_pass_its_data_to_a_later_one(resource):
    old = rig({"tasks": [{"name": "a"}]}, snapshot({"tasks": [{"name": "a", "secret": "x"}]}))
    emptied = Client(resource).update(old | {"spec": {"tasks": []}}, old=old).object
    again = Client(resource).update(old, old=emptied)
    assert written(resource, again)["spec"]["tasks"] == [{"name": "a"}]


@either
def test_junk_is_dropped_with_a_warning(resource):
    reply = Client(resource).update(rig({}), old=rig({}, {LEGACY: "junk"}))
    written(resource, reply)
    assert [(LEGACY in each.path, "not a JSON object" in each.message) for each in reply.warnings] == [(True, True)]


def test_a_write_that_changes_nothing_leaves_the_annotations_alone():
    first = Client(WRITING).update(STORED, old=STORED).object
    assert Client(WRITING).update(first, old=first).object == first


@pytest.mark.parametrize("version", ["v1", "v3"])
def test_the_snapshot_has_the_mutators_edits(version):
    resource = switching("v1")

    @resource.mutate(version)
    def pin(obj):
        obj.spec.image = "pinned"

    stored = Client(resource).create(STORED).object
    spec = json.loads(stored["metadata"]["annotations"][LEGACY])["spec"]
    assert (spec["image"], spec["priority"]) == ("pinned", 7)


@pytest.mark.parametrize("version", ["v1", "v3"])
def test_no_room_for_the_snapshot_is_a_warning(version):
    reply = Client(WRITING).create(rig({"image": "x" * 270_000}, version=version))
    assert_allowed(reply)
    assert ["pointed back at the Go webhook" in each.message for each in reply.warnings] == [True]
    assert Client(WRITING).create(rig({"image": "x"}, version=version)).warnings == []

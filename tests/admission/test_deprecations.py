from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from crdhook import DefinitionError, Problem, Resource, Version, rename
from crdhook.fields import ListMap, Scale
from crdhook.testing import Client
from support.sketch import stepped, thing


class Port(BaseModel):
    name: str
    legacy: int | None = Field(None, deprecated=True)


class Spec(BaseModel):
    worker_count: int | None = Field(None, description="How many.", deprecated="use spec.replicas")
    replicas: int = 1
    mode: Annotated[str, Field(deprecated="it has no effect")] = "fast"
    ports: Annotated[list[Port], ListMap("name")] | None = None
    by_zone: dict[str, Port] | None = None
    note: str | None = None


class Status(BaseModel):
    replicas: int | None = None
    phase: str | None = Field(None, deprecated="read conditions")


class V1(BaseModel):
    spec: Spec
    status: Status | None = None


@pytest.fixture
def resource():
    return Resource("example.com", "Thing", {"v1": Version(V1, scale=Scale("spec.replicas"))}, "v1")


def warned(reply):
    assert reply.allowed, reply.problems
    return [f"{warning.path}: {warning.message}" for warning in reply.warnings]


def test_a_model_s_fields_warn_at_any_depth(resource):
    spec = {"workerCount": 0, "ports": [{"name": "a"}, {"name": "b", "legacy": 1}]}
    spec |= {"byZone": {"eu": {"name": "a", "legacy": 1}}}
    assert warned(Client(resource).create(thing("v1", spec))) == [
        "spec.workerCount: is deprecated: use spec.replicas",
        "spec.ports[1].legacy: is deprecated",
        "spec.byZone.eu.legacy: is deprecated",
    ]


def test_a_default_is_not_the_caller_s_doing(resource):
    assert warned(Client(resource).create(thing("v1", {}))) == []
    assert warned(Client(resource).create(thing("v1", {"mode": "x"}))) == ["spec.mode: is deprecated: it has no effect"]


A, B = {"name": "a", "legacy": 1}, {"name": "b"}


@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        ({"workerCount": 1}, {"workerCount": 1, "note": "x"}, []),
        ({"workerCount": 1}, {}, []),
        ({"workerCount": 1}, {"workerCount": 2}, ["spec.workerCount"]),
        ({}, {"workerCount": 2}, ["spec.workerCount"]),
        ({"ports": [A, B]}, {"ports": [B, A]}, []),
        ({"ports": [A, B]}, {"ports": [{"name": "a"}, B | {"legacy": 1}]}, ["spec.ports[1].legacy"]),
    ],
)
def test_an_update_warns_of_what_it_sets_or_changes(resource, old, new, fields):
    reply = Client(resource).update(thing("v1", new), old=thing("v1", old))
    assert [warning.path for warning in reply.warnings] == fields


@pytest.mark.parametrize("mutated", [False, True])
def test_status_warns_only_where_it_is_written(resource, mutated):
    if mutated:
        resource.mutate("v1")(lambda obj: None)
    client, obj = Client(resource), thing("v1", {}) | {"status": {"phase": "Up"}}
    assert warned(client.create(obj)) == []
    assert warned(client.update_status(obj, old=thing("v1", {}))) == ["status.phase: is deprecated: read conditions"]
    assert warned(client.scale(obj, 3)) == warned(client.delete(obj)) == []


@pytest.mark.filterwarnings("error")
def test_the_caller_is_not_blamed_for_a_mutator(resource):
    @resource.mutate("v1")
    def fill(obj):
        obj.spec.worker_count = obj.spec.replicas

    reply = Client(resource).create(thing("v1", {"replicas": 2}))
    assert (reply.object["spec"]["workerCount"], warned(reply)) == (2, [])
    assert len(warned(Client(resource).create(thing("v1", {"workerCount": 1})))) == 1


def test_only_callers_of_that_version_are_warned():
    resource = stepped({"count": int, "x": int}, {"replicas": int, "x": int}, rename("spec.count", "spec.replicas"))
    resource.deprecated("v1", "spec.count", "use\n  v2")
    resource.deprecated("v1", "spec.x", "gone soon")
    client, newer = Client(resource), thing("v2", {"replicas": 1, "x": 1})
    assert warned(client.create(thing("v1", {"count": 1}))) == ["spec.count: is deprecated: use v2"]
    assert warned(client.create(newer)) == []
    assert warned(client.update(thing("v1", {"count": 1, "x": 1}, labels={"a": "b"}), old=newer)) == []


def test_the_note_ends_the_description(resource):
    resource.deprecated("v1", "spec.ports[*].name", "use an index")
    resource.deprecated("v1", "spec.workerCount", "use spec.replicas")
    resource.deprecated("v1", 'metadata.annotations["a.io/b"]', "use spec.note")
    root = resource.crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    spec = root["spec"]["properties"]
    assert spec["workerCount"]["description"] == "How many.\n\nDeprecated: use spec.replicas"
    assert spec["ports"]["items"]["properties"]["name"]["description"] == "Deprecated: use an index"
    assert spec["byZone"]["additionalProperties"]["properties"] == {
        "name": {"type": "string"},
        "legacy": {"type": "integer", "description": "Deprecated."},
    }
    assert root["metadata"] == {"type": "object"}
    reply = Client(resource).create(thing("v1", {"workerCount": 1}, annotations={"a.io/b": "c"}))
    assert len(warned(reply)) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("v1", "spec.nate", "x"), "v1 has no spec.nate; did you mean spec.note?"),
        (("v1", "spec.ports[0].name", "x"), r"write spec.ports\[\*\]"),
        (("v2", "spec.note", "x"), "has no version 'v2'"),
        (("v1", ["spec.note"], "x"), "all strings"),
    ],
)
def test_a_wrong_declaration_fails_at_load(resource, arguments, message):
    with pytest.raises(DefinitionError, match=message):
        resource.deprecated(*arguments)


def test_request_version_is_the_caller_s():
    resource = stepped({"a": int, "x": int}, {"b": int, "x": int}, rename("spec.a", "spec.b"))

    @resource.check("v2")
    def only_in_v2(obj, request):
        if obj["spec"]["b"] and request.version != "v2":
            yield Problem("spec.b", f"cannot be used in {request.version}")

    client = Client(resource)
    assert client.create(thing("v2", {"b": 1})).allowed
    reply = client.update(thing("v1", {"a": 1, "x": 1}), old=thing("v2", {"b": 1}))
    assert reply.problems == [Problem("spec.a", "cannot be used in v1")]

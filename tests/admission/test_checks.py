import asyncio
from datetime import datetime
from enum import Enum

import pytest
from pydantic import BaseModel, Field

from crdhook import DefinitionError, Problem, Resource, added, function, immutable, rename, transform
from crdhook.fields import ObjectMeta
from support.reviews import review
from support.sketch import stepped, thing


class Mode(Enum):
    FAST = "Fast"


class Item(BaseModel):
    name: str
    size: int = Field(0, le=100)


class Spec(BaseModel):
    worker_count: int = Field(ge=1)
    ps: int | None = None
    note: str | None = None
    mode: Mode | None = None
    at: datetime | None = None
    items: list[Item] = Field(default_factory=list)
    quotas: dict[str, int] = Field(default_factory=dict)


class Thing(BaseModel):
    metadata: ObjectMeta
    spec: Spec


def checked(check, **options):
    resource = Resource("example.com", "Thing", {"v1": Thing}, "v1")
    resource.check("v1", **options)(check)
    return resource


def denials(resource, new, old=None, **more):
    return review(resource, "validate", new, old, **more).denials


def update(resource, spec, change, **metadata):
    return denials(resource, thing("v1", spec | change, **metadata), thing("v1", spec))


def test_a_check_gets_the_typed_object_even_if_it_breaks_the_schema():
    seen = []
    spec = {"workerCount": 0, "mode": "Fast", "at": "2026-01-01T00:00:00Z", "items": [{"size": 101}]}
    assert denials(checked(lambda obj: seen.append(obj)), thing("v1", spec)) == []
    got = seen[0].spec
    assert (type(got), got.worker_count, got.mode, got.at.year) == (Spec, 0, Mode.FAST, 2026)
    assert (got.items[0].name, got.items[0].size, seen[0].metadata.labels) == (None, 101, {})


def test_old_and_request_come_by_name():
    def check(obj, request, old):
        yield Problem("", f"{old and old.spec.ps} {request.user} {request.operation} {request.dry_run}")

    resource, obj = checked(check, on=["CREATE", "DELETE"]), thing("v1", {"ps": 1})
    assert denials(resource, obj, userInfo={"username": "dev"}, dryRun=True) == ["None dev CREATE True"]
    assert denials(resource, obj, obj, operation="DELETE") == ["1  DELETE False"]
    assert denials(resource, obj, obj) == []


async def awaited(obj):
    await asyncio.sleep(0)
    return [Problem("spec.ps", "no")]


async def streamed(obj):
    yield Problem("spec.ps", "no")


@pytest.mark.parametrize("check", [awaited, streamed, lambda obj: Problem("spec.ps", "no")])
def test_ways_to_report(check):
    assert denials(checked(check), thing("v1", {})) == ["spec.ps: no"]
    assert update(checked(check), {}, {"note": "x"}) == ["spec.ps: no"]


@pytest.mark.parametrize(("check", "text"), [(lambda obj: "bad", "not str"), (lambda obj: exit(3), "SystemExit")])
def test_a_faulty_check_denies(check, text):
    response = review(checked(check), "validate", thing("v1", {}))
    [message] = response.denials
    assert response.code == 500
    assert "check <lambda> raised" in message
    assert text in message


def test_warnings():
    for resource in (checked(lambda _: Problem("spec.ps", "hm", warning=True)), checked(lambda _: 1 / 0, warn=True)):
        result = review(resource, "validate", thing("v1", {"ps": 1}), thing("v1", {}))
        assert (result.allowed, len(result.warnings)) == (True, 1)


@pytest.mark.parametrize(
    ("check", "options", "text"),
    [
        (lambda: None, {}, "must take the object first"),
        (lambda obj, previous: None, {}, "named old and request"),
        (lambda obj: None, {"on": "PATCH"}, "CREATE, UPDATE, DELETE, STATUS"),
        (lambda obj: None, {"on": "STATUS"}, "no status subresource"),
    ],
)
def test_a_wrong_declaration_fails_at_load(check, options, text):
    with pytest.raises(DefinitionError, match=text):
        checked(check, **options)


def annotated(subject, stored):
    def check(obj: subject, old: stored): ...

    return check


class Later(Thing):
    spec: Item


@pytest.mark.parametrize("role", ["check", "mutate"])
def test_another_versions_model_in_an_annotation_fails_at_load(role):
    declare = getattr(Resource("example.com", "Thing", {"v1": Thing, "v2": Later}, "v1"), role)
    for subject, stored in ((Later, Later | None), (Thing | Later, "Later"), (BaseModel, "Unknown")):
        declare("v2")(annotated(subject, stored))
    for subject, stored in ((Thing, Later), (Later, "Thing | None")):
        with pytest.raises(DefinitionError, match=r"is a Later, not a Thing; annotate it with Later, or .* for v1"):
            declare("v2")(annotated(subject, stored))


def test_a_check_that_trips_over_an_absent_required_field_names_it():
    [message] = denials(checked(lambda obj: obj.spec.worker_count + 1), thing("v1", {}))
    assert message.startswith("spec.workerCount: is required (check <lambda> raised TypeError")


def test_removing_a_finalizer_is_always_allowed_but_not_with_another_change():
    resource = checked(lambda obj: None if obj.metadata.finalizers else Problem("metadata.finalizers", "needed"))
    old = thing("v1", {}, finalizers=["a"])
    assert not denials(resource, thing("v1", {}), old)
    assert denials(resource, thing("v1", {"ps": 1}), old)


def test_immutable():
    resource = checked(lambda obj, old: immutable(obj, old, "spec.workerCount", "spec.items", "spec.note"))
    spec = {"workerCount": 1, "items": [{"name": "a"}]}
    assert not denials(resource, thing("v1", spec))
    assert not update(resource, spec, {"ps": 1})
    assert update(resource, spec, {"items": [], "note": "x"}) == ["spec.items: is immutable", "spec.note: is immutable"]


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("spec.list[2].b", "spec.l[2].a"),
        ("spec.t.hour", "spec.cron"),
        ("spec.new", "spec.new (in v2)"),
        ("spec.y", "spec.x"),
        ('metadata.labels["a.b/c"]', 'metadata.labels["a.b/c"]'),
        ("not a path", "not a path"),
    ],
)
def test_paths_come_back_in_the_callers_version(path, shown):
    resource = stepped(
        {"l": [{"a": int}], "cron": str, "x": int},
        {"list": [{"b": int}], "t": {"hour": str}, "new": int, "y": int},
        rename("spec.l", "spec.list"),
        rename("spec.list[*].a", "spec.list[*].b"),
        transform("spec.cron", up=dict, down=str, to="spec.t"),
        function(lambda _: None, lambda _: None, ["spec.x", "spec.y"]),
        added("spec.new"),
    )
    resource.check("v2")(lambda _: Problem(path, "no"))
    assert denials(resource, thing("v1", {})) == [f"{shown}: no"]
    assert denials(resource, thing("v2", {}), requestResource={"version": "v1"}) == [f"{shown}: no"]


def test_only_a_new_unconvertible_value_is_refused():
    resource = stepped({"l": [str]}, {"l": [int]}, transform("spec.l[*]", up=int, down=str))
    assert not update(resource, {"l": ["x"]}, {"l": ["1", "x"]})
    [message] = update(resource, {"l": ["x"]}, {"l": ["x", "y"]})
    assert message.startswith("spec.l[1]: cannot be converted to v2: ValueError")


def test_an_apply_that_lost_a_field_in_a_function_is_refused():
    resource = stepped({"a": int}, {"b": int}, function(lambda _: None, lambda _: None, ["spec.a", "spec.b"]))
    entry = {"manager": "m", "operation": "Apply", "apiVersion": "example.com/v1", "fieldsV1": {"f:spec": {"f:a": {}}}}
    assert not denials(resource, thing("v1", {"a": 1}, managedFields=[entry]), options={"fieldManager": "m"})
    assert (
        "spec.a: was applied"
        in denials(resource, thing("v1", {}, managedFields=[entry]), options={"fieldManager": "m"})[0]
    )

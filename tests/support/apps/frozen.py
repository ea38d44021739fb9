"""Two kinds under a change freeze, one with /status and one without. Tests append a stage to a copy."""

from typing import Annotated

from pydantic import BaseModel

from crdhook import Problem, Resource, added, removed, rename
from crdhook.fields import ListMap, ObjectMeta


class Volume(BaseModel):
    name: str
    size: int


class SpecV1(BaseModel):
    size: int
    legacy: str | None = None
    volumes: Annotated[list[Volume], ListMap("name")] | None = None


class SpecV2(BaseModel):
    replicas: int
    tier: str = "standard"
    volumes: Annotated[list[Volume], ListMap("name")] | None = None


class Status(BaseModel):
    phase: str | None = None


class PlainV1(BaseModel):
    metadata: ObjectMeta
    spec: SpecV1


class PlainV2(PlainV1):
    spec: SpecV2


class TrackedV1(PlainV1):
    status: Status | None = None


class TrackedV2(PlainV2):
    status: Status | None = None


def declare(kind, older, newer, *, frozen):
    resource = Resource("frozen.example.com", kind, {"v1": older, "v2": newer}, "v2" if frozen else "v1")
    resource.step("v1", "v2", rename("spec.size", "spec.replicas"), removed("spec.legacy"), added("spec.tier"))
    resource.immutable("v2", "spec.volumes[*].size")
    if frozen:
        for version in ("v1", "v2"):
            resource.check(version, on=["UPDATE", "STATUS"] if kind == "Tracked" else "UPDATE")(freeze)
        resource.mutate("v2")(label)
    return resource


def freeze(obj):
    yield Problem("spec", "is frozen")


def label(obj):
    obj.metadata.labels["stamped"] = "true"


def stage(*, frozen):
    return declare("Plain", PlainV1, PlainV2, frozen=frozen), declare("Tracked", TrackedV1, TrackedV2, frozen=frozen)

"""Two kinds with the same two versions. One stores the older version, and one the newer."""

from typing import Annotated

from pydantic import BaseModel, Field

from crdhook import Resource, Version, added, removed, rename, transform
from crdhook.fields import ListMap, Scale
from crdhook.transforms import duration_to_seconds, seconds_to_duration


class PoolV1(BaseModel):
    name: str
    zone: str | None = None


class PoolV2(PoolV1):
    weight: int | None = None
    spot: bool | None = None


class StepV1(BaseModel):
    run: str


class StepV2(StepV1):
    retries: int | None = None


class SpecV1(BaseModel):
    size: int | None = None
    legacy: str | None = None
    timeout: str | None = None
    pools: Annotated[list[PoolV1], ListMap("name")] | None = None
    steps: list[StepV1] | None = None


class SpecV2(BaseModel):
    replicas: int | None = None
    priority: int | None = Field(None, le=100)
    tier: str | None = None
    timeout_seconds: int | None = None
    pools: Annotated[list[PoolV2], ListMap("name")] | None = None
    steps: list[StepV2] | None = None


class StatusV1(BaseModel):
    phase: str | None = None
    replicas: int | None = None


class StatusV2(StatusV1):
    epoch: int | None = None
    shard: int | None = None


class V1(BaseModel):
    spec: SpecV1
    status: StatusV1 | None = None


class V2(BaseModel):
    spec: SpecV2
    status: StatusV2 | None = None


def fleet(kind, storage):
    versions = {"v1": Version(V1, scale=Scale("spec.size")), "v2": Version(V2, scale=Scale())}
    resource = Resource("example.com", kind, versions=versions, storage=storage)
    resource.step(
        "v1",
        "v2",
        rename("spec.size", "spec.replicas"),
        transform("spec.timeout", up=duration_to_seconds, down=seconds_to_duration, to="spec.timeoutSeconds"),
        removed("spec.legacy"),
        added("spec.priority", "spec.tier", "status.epoch", "status.shard"),
        added("spec.pools[*].weight", "spec.pools[*].spot", "spec.steps[*].retries"),
    )
    return resource


stored_old = fleet("OldFleet", "v1")
stored_new = fleet("NewFleet", "v2")

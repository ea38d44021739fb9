"""A kind in three versions with every type of rule, once for each storage version."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from crdhook import (
    Resource,
    Version,
    added,
    function,
    keyed_by,
    list_to_map,
    map_to_list,
    removed,
    rename,
    transform,
    values,
)
from crdhook.fields import ListMap, Scale
from crdhook.transforms import duration_to_seconds, seconds_to_duration

GROUP = "rigs.example.com"


class Pair(BaseModel):
    name: str
    value: str


class Pool(BaseModel):
    name: str
    zone: str | None = None
    surge: int = 1


class Pool1(Pool):
    rack: str | None = None


class Pool2(Pool):
    weight: int | None = None


class Pool3(Pool2):
    spot: bool | None = None


class Task1(BaseModel):
    name: str
    command: str | None = None


class Task2(Task1):
    secret: str | None = None


class Port1(BaseModel):
    number: int
    note: str | None = None


class Port3(Port1):
    public: bool | None = None


class Step1(BaseModel):
    run: str | None = None
    shell: str | None = None


class Step2(BaseModel):
    run: str | None = None
    tries: int = 2


class Hook1(BaseModel):
    url: str | None = None
    verb: str | None = None


class Hook2(BaseModel):
    url: str | None = None
    token: str | None = None


class Quota1(BaseModel):
    soft: int | None = None


class Quota2(Quota1):
    hard: int | None = None


class Tls1(BaseModel):
    secret: str | None = None


class Tls2(Tls1):
    issuer: str | None = None


class Limits(BaseModel):
    seconds: int | None = None
    memory: int | None = None


class Spec(BaseModel):
    image: str | None = None
    retries: int = Field(3, le=10)


class Spec1(Spec):
    size: int | None = None
    timeout: str | None = None
    mode: Literal["fast", "quick", "slow"] | None = None
    address: str | None = None
    legacy: str | None = None
    env: dict[str, str] | None = None
    routes: list[Pair] | None = None
    tls: Tls1 | None = None
    quotas: dict[str, Quota1] | None = None
    pools: Annotated[list[Pool1], ListMap("name")] | None = None
    tasks: list[Task1] | None = None
    ports: list[Port1] | None = None
    steps: list[Step1] | None = None
    hooks: list[Hook1] | None = None


class Newer(Spec):
    replicas: int | None = None
    mode: Literal["Fast", "Slow", "Auto"] | None = None
    host: str | None = None
    port: int | None = None
    priority: int | None = Field(None, le=100)
    env: Annotated[list[Pair], ListMap("name")] | None = None
    tls: Tls2 | None = None
    quotas: dict[str, Quota2] | None = None
    tasks: list[Task2] | None = None
    steps: list[Step2] | None = None
    hooks: list[Hook2] | None = None


class Spec2(Newer):
    timeout_seconds: int | None = None
    routes: list[Pair] | None = None
    pools: Annotated[list[Pool2], ListMap("name")] | None = None
    ports: list[Port1] | None = None


class Spec3(Newer):
    limits: Limits | None = None
    tier: str = "tin"
    routes: dict[str, str] | None = None
    pools: Annotated[list[Pool3], ListMap("name")] | None = None
    ports: list[Port3] | None = None


class Condition1(BaseModel):
    type: str
    status: str | None = None


class Condition2(Condition1):
    reason: str | None = None


class Worker1(BaseModel):
    name: str
    ready: bool | None = None


class Worker3(Worker1):
    node: str | None = None


class Status(BaseModel):
    replicas: int | None = None
    ready: bool | None = None


class Status1(Status):
    state: str | None = None
    message: str | None = None
    conditions: list[Condition1] | None = None
    workers: Annotated[list[Worker1], ListMap("name")] | None = None


class Status2(Status):
    phase: str | None = None
    epoch: int | None = Field(None, le=100)
    conditions: list[Condition2] | None = None
    workers: Annotated[list[Worker1], ListMap("name")] | None = None


class Status3(Status2):
    shard: int | None = None
    workers: Annotated[list[Worker3], ListMap("name")] | None = None


class V1(BaseModel):
    spec: Spec1 | None = None
    status: Status1 | None = None


class V2(BaseModel):
    spec: Spec2 | None = None
    status: Status2 | None = None


class V3(BaseModel):
    spec: Spec3 | None = None
    status: Status3 | None = None


def split(obj):
    spec = obj.get("spec") or {}
    if (address := spec.pop("address", None)) is not None:
        host, _, port = address.partition(":")
        spec |= ({"host": host} if host else {}) | ({"port": int(port)} if port else {})


def join(obj):
    spec = obj.get("spec") or {}
    host, port = spec.pop("host", None), spec.pop("port", None)
    if host is not None or port is not None:
        spec["address"] = (host or "") + ("" if port is None else f":{port}")


def rig(storage):
    versions = {
        "v1": Version(V1, scale=Scale("spec.size")),
        "v2": Version(V2, scale=Scale()),
        "v3": Version(V3, scale=Scale()),
    }
    resource = Resource(GROUP, f"Rig{storage}", versions=versions, storage=storage)
    resource.step(
        "v1",
        "v2",
        keyed_by("spec.ports", "number"),
        rename("spec.size", "spec.replicas"),
        rename("status.state", "status.phase"),
        transform("spec.timeout", up=duration_to_seconds, down=seconds_to_duration, to="spec.timeoutSeconds"),
        values("spec.mode", {"fast": "Fast", "quick": "Fast", "slow": "Slow"}),
        map_to_list("spec.env"),
        function(split, join, covers=["spec.address", "spec.host", "spec.port"]),
        removed("spec.legacy", "spec.pools[*].rack", "spec.steps[*].shell", "spec.hooks[*].verb", "status.message"),
        added("spec.priority", "spec.tls.issuer", "spec.quotas.*.hard", "spec.pools[*].weight", "spec.hooks[*].token"),
        added("spec.tasks[*].secret", "spec.steps[*].tries", "status.epoch", "status.conditions[*].reason"),
    )
    resource.step(
        "v2",
        "v3",
        rename("spec.timeoutSeconds", "spec.limits.seconds"),
        list_to_map("spec.routes"),
        added("spec.limits.memory", "spec.tier", "spec.pools[*].spot", "spec.ports[*].public"),
        added("status.shard", "status.workers[*].node"),
    )
    return resource


stored_as_v1, stored_as_v2, stored_as_v3 = RIGS = [rig(storage) for storage in ("v1", "v2", "v3")]

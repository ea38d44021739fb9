"""A kind with one rule of each sort, at any stage of its life. Tests append a call of `declare` to a copy."""

from typing import Annotated

from pydantic import BaseModel, Field

from crdhook import Problem, Resource, Version, added, function, map_to_list, removed, rename, transform
from crdhook.fields import ListMap, Scale
from crdhook.transforms import duration_to_seconds, seconds_to_duration

GROUP = "life.example.com"


class AlphaPort(BaseModel):
    id: str
    number: int | None = None
    note: str | None = None


class BetaPort(BaseModel):
    name: str
    number: int | None = None
    note: str | None = None
    public: bool | None = None


class Variable(BaseModel):
    name: str
    value: str | None = None


class AlphaSpec(BaseModel):
    image: str | None = None
    worker_count: int | None = None
    worker_replicas: int | None = None
    timeout: str | None = None
    legacy: str | None = None
    env: dict[str, str] | None = None
    ports: Annotated[list[AlphaPort], ListMap("id")] | None = None
    address: str | None = None
    user: str | None = None


class Limits(BaseModel):
    seconds: int | None = None


class BetaSpec(BaseModel):
    image: str | None = None
    worker_replicas: int | None = None
    limits: Limits | None = None
    priority: int | None = Field(None, le=1000)
    env: Annotated[list[Variable], ListMap("name")] | None = None
    ports: Annotated[list[BetaPort], ListMap("name")] | None = None
    host: str | None = None
    port: int | None = None
    login: str | None = None


class AlphaStatus(BaseModel):
    state: str | None = None
    replicas: int | None = None


class BetaStatus(BaseModel):
    phase: str | None = None
    replicas: int | None = None


class Alpha(BaseModel):
    spec: AlphaSpec
    status: AlphaStatus | None = None


class Beta(BaseModel):
    spec: BetaSpec
    status: BetaStatus | None = None


def split(obj):
    spec = obj.get("spec") or {}
    if "address" in spec:
        host, port = spec.pop("address").split(":")
        spec.update(host=host, port=int(port))
    if "user" in spec:
        spec["login"] = spec.pop("user")


def join(obj):
    spec = obj.get("spec") or {}
    if "host" in spec or "port" in spec:
        spec["address"] = f"{spec.pop('host')}:{spec.pop('port')}"
    if "login" in spec:
        spec["user"] = spec.pop("login")


def declare(storage="v1beta1", alpha="served", most_workers=100):
    """`alpha` is served, unserved or gone."""
    versions = {"v1beta1": Version(Beta, scale=Scale("spec.workerReplicas"))}
    if alpha != "gone":
        versions = {"v1alpha1": Version(Alpha, served=alpha == "served", deprecated=True), **versions}
    job = Resource(GROUP, "Job", versions=versions, storage=storage)
    if alpha != "gone":
        job.step(
            "v1alpha1",
            "v1beta1",
            rename("spec.workerCount", "spec.workerReplicas"),
            rename("status.state", "status.phase"),
            rename("spec.ports[*].id", "spec.ports[*].name"),
            transform("spec.timeout", up=duration_to_seconds, down=seconds_to_duration, to="spec.limits.seconds"),
            map_to_list("spec.env"),
            function(split, join, covers=["spec.address", "spec.user", "spec.host", "spec.port", "spec.login"]),
            removed("spec.legacy"),
            added("spec.priority", "spec.ports[*].public"),
        )

    @job.check("v1beta1")
    def few_workers(job):
        if (job.spec.worker_replicas or 0) > most_workers:
            yield Problem("spec.workerReplicas", f"must be at most {most_workers}")

    return job

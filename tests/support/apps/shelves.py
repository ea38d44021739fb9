"""A kind whose checks look up other objects, and that has something of each sort for `--check-mode`."""

import json

from pydantic import BaseModel, Field

from crdhook import Problem, Resource, Version, rename, transform
from crdhook.fields import ObjectMeta, Scale

KINDS = ["v1/ConfigMap", "v1/Namespace", "v1/Endpoints", "zoo.example.com/v1/Mouse=mice", "example.com/v2/Shelf"]


class Common(BaseModel):
    config: str | None = None
    colour: str | None = None
    tier: str | None = None
    ask: str | None = None


class Old(Common):
    size: int | None = None
    depth: str | None = None
    wood: str = Field("oak", deprecated="use spec.colour")


class New(Common):
    boards: int | None = Field(None, le=10)
    depth: int | None = None
    wood: str = "oak"


class Status(BaseModel):
    replicas: int | None = None


class V1(BaseModel):
    metadata: ObjectMeta
    spec: Old
    status: Status | None = None


class V2(BaseModel):
    metadata: ObjectMeta
    spec: New
    status: Status | None = None


shelf = Resource(
    "example.com", "Shelf", {"v1": Version(V1, scale=Scale("spec.size")), "v2": V2}, "v2", plural="shelves"
)
shelf.step("v1", "v2", rename("spec.size", "spec.boards"), transform("spec.depth", up=int, down=str))


@shelf.check("v2", looks_up=["v1/ConfigMap"])
def config_exists(obj, cluster):
    name = obj.spec.config
    if name is not None and cluster.get("v1", "ConfigMap", name, namespace=obj.metadata.namespace) is None:
        yield Problem("spec.config", "names no ConfigMap")


@shelf.check("v2", looks_up=[*KINDS, "example.com/v1/Shelf", "zoo.example.com/v1/Goose"])
async def answer(obj, cluster):
    """Makes the call in `spec.ask`, and refuses the write with what it found."""
    if obj.spec.ask:
        method, *arguments = json.loads(obj.spec.ask)
        found = getattr(cluster, method)(*arguments)
        objects = found if method == "list" else list(filter(None, [found]))
        names = [f"{each['apiVersion']} {each['kind']} {each['metadata']['name']}" for each in objects]
        yield Problem("spec.ask", json.dumps([len(names), *names[-1:]]))


@shelf.mutate("v2", looks_up=["v1/Namespace"])
def inherit_tier(obj, cluster):
    if obj.spec.tier == "inherit":
        obj.spec.tier = cluster.get("v1", "Namespace", obj.metadata.namespace)["metadata"]["name"]


@shelf.check("v2")
def not_red(obj):
    if obj.spec.colour == "red":
        yield Problem("spec.colour", "must not be red")


@shelf.check("v2", warn=True)
def not_pink(obj, request):
    if obj.spec.colour == "pink":
        yield Problem("spec.colour", f"is pink in {request.version}")


@shelf.check("v2")
def not_grey(obj):
    if obj.spec.colour == "grey":
        yield Problem("spec.colour", "must not be grey")

"""A kind whose check, mutator and /scale each tell what they read."""

from pydantic import BaseModel

from crdhook import Problem, Resource, Version
from crdhook.fields import Scale


class Spec(BaseModel):
    ask: str | None = None
    code: str | None = None
    size: int | None = None


class Status(BaseModel):
    replicas: int | None = None


class V1(BaseModel):
    spec: Spec
    status: Status | None = None


gate = Resource("example.com", "Gate", {"v1": Version(V1, scale=Scale("spec.size"))}, "v1")
CODES = ["v1/ConfigMap namespace=default name=codes"]


@gate.check("v1", looks_up=[*CODES, "v1/Secret namespace=kube-public", "v1/Namespace name=default"])
def tell(obj, cluster):
    if obj.spec.ask:
        found = cluster.get("v1", "ConfigMap", obj.spec.ask, namespace="default")
        yield Problem("spec.ask", found["data"]["code"] if found else "none")
    if (obj.spec.size or 0) > 5:
        yield Problem("spec.size", f"is too large for {obj.spec.code}")


@gate.mutate("v1", looks_up=CODES)
def fill(obj, cluster):
    if obj.spec.code == "fill":
        obj.spec.code = cluster.get("v1", "ConfigMap", "codes", namespace="default")["data"]["code"]

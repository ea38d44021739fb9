"""The repository's app, one release later: it has taken on Lamps, whose CRD has objects already."""

from pydantic import BaseModel

from conversions.trainjob import *  # noqa: F403
from crdhook import Problem, Resource


class Lamp(BaseModel):
    spec: dict[str, int]


lamps = Resource("example.com", "Lamp", {"v1": Lamp}, "v1")


@lamps.check("v1", looks_up=["v1/ConfigMap namespace=default name=lamps"])
def dim(lamp, cluster):
    if cluster.get("v1", "ConfigMap", "lamps", namespace="default") and lamp.spec["watts"] > 100:
        yield Problem("spec.watts", "must be at most 100")

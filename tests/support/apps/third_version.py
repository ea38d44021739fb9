"""TrainJob with a v1, which renames the workers again."""

from pydantic import BaseModel

from conversions import trainjob as current
from crdhook import Resource, Version, added, rename
from crdhook.fields import Scale


class Spec(current.CommonSpec):
    workers: current.Count
    priority: int | None = None
    elastic: current.Elastic | None = None


class V1(BaseModel):
    spec: Spec
    status: current.BetaStatus | None = None


beta = Version(current.V1beta1, scale=Scale("spec.workerReplicas"))
trainjob = Resource("ml.example.com", "TrainJob", {"v1alpha1": current.V1alpha1, "v1beta1": beta, "v1": V1}, "v1beta1")
trainjob.step(
    "v1alpha1",
    "v1beta1",
    rename("spec.workerCount", "spec.workerReplicas"),
    added("spec.priority", "spec.elastic", "status.epoch"),
)
trainjob.step("v1beta1", "v1", rename("spec.workerReplicas", "spec.workers"))
trainjob.check("v1beta1")(current.enough_workers)

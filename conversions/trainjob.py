"""TrainJob: v1beta1 renames workerCount, and adds priority, elastic scaling and an epoch."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from crdhook import Model, Problem, Resource, Version, added, rename
from crdhook.fields import Column, Conditions, ListMap, Scale

Count = Annotated[int, Field(ge=1)]


class EnvVar(Model):
    name: str
    value: str | None = None


class Elastic(Model):
    min_replicas: Count
    max_replicas: Count


class CommonSpec(Model):
    image: str = Field(pattern=r"^.+/.+:.+$", description="The trainer's image, with its registry and tag.")
    ps_replicas: Count | None = Field(default=None, description="The number of parameter servers.")
    env: Annotated[list[EnvVar], ListMap("name")] | None = None


class AlphaSpec(CommonSpec):
    worker_count: Count | None = Field(default=None, description="Deprecated: use workerReplicas.")
    worker_replicas: Count | None = Field(default=None, description="The number of workers.")


class BetaSpec(CommonSpec):
    worker_replicas: Count = Field(description="The number of workers.")
    priority: int | None = Field(default=None, ge=0, le=1000)
    elastic: Elastic | None = Field(default=None, description="The range that workerReplicas may be scaled in.")


class AlphaStatus(Model):
    phase: Literal["Pending", "Running", "Succeeded", "Failed"] | None = None
    replicas: int | None = None
    observed_generation: int | None = None
    conditions: Conditions | None = None


class BetaStatus(AlphaStatus):
    epoch: int | None = None


class V1alpha1(Model):
    spec: AlphaSpec
    status: AlphaStatus | None = None


class V1beta1(Model):
    spec: BetaSpec
    status: BetaStatus | None = None


def columns(workers: str) -> list[Column]:
    return [Column("Workers", workers), Column("Phase", "status.phase"), Column("Age", "metadata.creationTimestamp")]


trainjob = Resource(
    "ml.example.com",
    "TrainJob",
    versions={
        "v1alpha1": Version(
            V1alpha1,
            deprecated="ml.example.com/v1alpha1 TrainJob is deprecated; use ml.example.com/v1beta1",
            columns=columns("spec.workerCount"),
        ),
        "v1beta1": Version(V1beta1, scale=Scale("spec.workerReplicas"), columns=columns("spec.workerReplicas")),
    },
    storage="v1beta1",
    short_names=["tj"],
)

trainjob.step(
    "v1alpha1",
    "v1beta1",
    rename("spec.workerCount", "spec.workerReplicas"),
    added("spec.priority", "spec.elastic", "status.epoch"),
)


@trainjob.check("v1alpha1", ratchet=["spec.workerCount", "spec.workerReplicas"])
def one_spelling(job: V1alpha1) -> Iterator[Problem]:
    counts = {job.spec.worker_count, job.spec.worker_replicas} - {None}
    if not counts:
        yield Problem("spec.workerCount", "is required, unless workerReplicas is set")
    elif len(counts) > 1:
        yield Problem("spec.workerCount", "must agree with workerReplicas; set only one of them")


@trainjob.check("v1beta1", ratchet=["spec.psReplicas", "spec.workerReplicas"])
def enough_workers(job: V1beta1) -> Iterator[Problem]:
    if (job.spec.ps_replicas or 0) > job.spec.worker_replicas:
        yield Problem("spec.psReplicas", "must not exceed the number of workers")


@trainjob.check("v1beta1", ratchet=["spec.elastic", "spec.workerReplicas"])
def within_elastic_range(job: V1beta1) -> Iterator[Problem]:
    elastic = job.spec.elastic
    if elastic and not elastic.min_replicas <= job.spec.worker_replicas <= elastic.max_replicas:
        bounds = f"{elastic.min_replicas} to {elastic.max_replicas}"
        yield Problem("spec.workerReplicas", f"must be within the elastic range, {bounds}")


@trainjob.check("v1beta1", on="UPDATE")
def image_fixed_while_running(job: V1beta1, old: V1beta1) -> Iterator[Problem]:
    if old.status and old.status.phase == "Running" and job.spec.image != old.spec.image:
        yield Problem("spec.image", "cannot change while the job is Running")


@trainjob.check("v1beta1", warn=True, ratchet=["spec.image"])
def pinned_image(job: V1beta1) -> Iterator[Problem]:
    if job.spec.image.endswith(":latest"):
        yield Problem("spec.image", "the tag latest can change between restarts; pin a version")

"""A kind that embeds a pod template, with a typed check and a typed mutator on its containers."""

from collections.abc import Iterator

from pydantic import Field

from crdhook import Model, Problem, Resource, added, quantity, rename
from crdhook.fields import Int32
from crdhook.k8s import EnvVar, PodSpec, PodTemplateSpec


class SpecV1(Model):
    replicas: Int32 = Field(default=1, ge=0)
    pod: PodSpec


class SpecV2(Model):
    replicas: Int32 = Field(default=1, ge=0)
    template: PodTemplateSpec = Field(description="The pod of each worker.")


class V1(Model):
    spec: SpecV1


class V2(Model):
    spec: SpecV2


pool = Resource("example.com", "WorkerPool", versions={"v1": V1, "v2": V2}, storage="v2")
pool.step("v1", "v2", rename("spec.pod", "spec.template.spec"), added("spec.template.metadata"))


@pool.check("v2", ratchet=["spec.template.spec.containers[*].resources"])
def requests_fit_limits(pool: V2) -> Iterator[Problem]:
    for index, container in enumerate(pool.spec.template.spec.containers):
        limits = container.resources.limits
        for name, request in container.resources.requests.items():
            if name in limits and quantity(request) > quantity(limits[name]):
                path = f'spec.template.spec.containers[{index}].resources.requests["{name}"]'
                yield Problem(path, f"must not exceed the limit, {limits[name]}")


@pool.mutate("v2")
def default_log_level(pool: V2) -> None:
    for container in pool.spec.template.spec.containers:
        if container.name == "worker" and all(variable.name != "LOG_LEVEL" for variable in container.env):
            container.env.append(EnvVar(name="LOG_LEVEL", value="info"))

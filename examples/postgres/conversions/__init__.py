"""PostgresCluster's models, which the webhook and the operator share."""

from collections.abc import Iterator

from pydantic import Field

from crdhook import Model, Problem, Resource, Version, added, rename, transform
from crdhook.fields import Column, Conditions, ObjectMeta
from crdhook.transforms import duration_to_seconds, seconds_to_duration


class SpecV1(Model):
    instances: int = Field(ge=1)
    storage_class: str | None = None
    timeout_seconds: int | None = Field(default=None, ge=0, description="How long a statement may run.")


class Storage(Model):
    class_name: str | None = None


class SpecV2(Model):
    replicas: int = Field(ge=1)
    storage: Storage | None = None
    timeout: str | None = Field(default=None, description="How long a statement may run, such as 90s.")
    max_connections: int = Field(default=100, ge=1)


class StatusV1(Model):
    observed_generation: int | None = None
    conditions: Conditions | None = None


class StatusV2(StatusV1):
    config_map: str | None = None


class V1(Model):
    metadata: ObjectMeta
    spec: SpecV1
    status: StatusV1 | None = None


class V2(Model):
    metadata: ObjectMeta
    spec: SpecV2
    status: StatusV2 | None = None


columns = [Column("Ready", 'status.conditions[?(@.type=="Ready")].status')]
postgres = Resource(
    "db.example.com",
    "PostgresCluster",
    versions={"v1": Version(V1, columns=columns), "v2": Version(V2, columns=columns)},
    storage="v2",
    short_names=["pg"],
)
postgres.step(
    "v1",
    "v2",
    rename("spec.instances", "spec.replicas"),
    rename("spec.storageClass", "spec.storage.className"),
    transform("spec.timeoutSeconds", to="spec.timeout", up=seconds_to_duration, down=duration_to_seconds),
    added("spec.maxConnections", "status.configMap"),
)


@postgres.check("v2", ratchet=["spec.replicas"])
def has_a_quorum(db: V2) -> Iterator[Problem]:
    if db.spec.replicas % 2 == 0:
        yield Problem("spec.replicas", "must be odd, so that a majority can elect a primary")

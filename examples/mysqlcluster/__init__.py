"""Update checks, a mutator and delete protection, each written once for two versions."""

from collections.abc import Iterator

from pydantic import Field

from crdhook import Model, Problem, Resource, Version, immutable, quantity, rename
from crdhook.fields import Column, ObjectMeta

FINALIZER = "example.com/final-backup"
PROTECTED = "example.com/protected"
SIZE = r"^[0-9]+(\.[0-9]+)?([KMGTPE]i|[kMGTPE])?$"


class CommonSpec(Model):
    replicas: int = Field(ge=1, le=5)
    version: str = Field(description="The MySQL version, such as 8.0.")
    storage_class: str | None = None


class SpecV1(CommonSpec):
    storage_size: str = Field(pattern=SIZE, description="The size of each volume, such as 100Gi.")


class Storage(Model):
    size: str = Field(pattern=SIZE, description="The size of each volume, such as 100Gi.")


class SpecV2(CommonSpec):
    storage: Storage


class Status(Model):
    ready_replicas: int | None = None


class V1(Model):
    spec: SpecV1
    status: Status | None = None


class V2(Model):
    metadata: ObjectMeta
    spec: SpecV2
    status: Status | None = None


columns = [Column("Ready", "status.readyReplicas"), Column("Version", "spec.version")]
mysql = Resource(
    "example.com",
    "MysqlCluster",
    versions={"v1": Version(V1, columns=columns), "v2": Version(V2, columns=columns)},
    storage="v2",
    short_names=["mc"],
)
mysql.step("v1", "v2", rename("spec.storageSize", "spec.storage.size"))


@mysql.check("v2", on=["UPDATE"])
def storage_only_grows(cluster: V2, old: V2) -> Iterator[Problem]:
    if quantity(cluster.spec.storage.size) < quantity(old.spec.storage.size):
        yield Problem("spec.storage.size", f"must not shrink below {old.spec.storage.size}")


@mysql.check("v2", on=["UPDATE"])
def storage_class_is_fixed(cluster: V2, old: V2) -> Iterator[Problem]:
    yield from immutable(cluster, old, "spec.storageClass")


@mysql.check("v2", on=["DELETE"])
def not_protected(cluster: V2) -> Iterator[Problem]:
    if cluster.metadata.annotations.get(PROTECTED) == "true":
        yield Problem(f'metadata.annotations["{PROTECTED}"]', "forbids deletion; remove it first")


@mysql.mutate("v2")
def add_finalizer(cluster: V2) -> None:
    # Once deletion has begun, the operator must be able to remove the finalizer for good.
    if cluster.metadata.deletion_timestamp is None and FINALIZER not in cluster.metadata.finalizers:
        cluster.metadata.finalizers.append(FINALIZER)

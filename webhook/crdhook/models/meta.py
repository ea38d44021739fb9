"""The types that every Kubernetes API shares."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from crdhook.models.base import Model
from crdhook.models.markers import Format, ListMap
from crdhook.schema.formats import DNS_LABEL

Int32 = Annotated[int, Format("int32")]
Int64 = Annotated[int, Format("int64")]

_NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"
Quantity = Annotated[
    int | str, Field(json_schema_extra={"pattern": rf"^{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"})
]
"""A resource quantity, such as `500m` or `100Gi`. Compare two with `crdhook.quantity`."""

_QUALIFIED_NAME = rf"^({DNS_LABEL}(\.{DNS_LABEL})*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"


class OwnerReference(Model):
    """An object that owns this one."""

    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Model):
    """An object's metadata. Declare `metadata: ObjectMeta` on a root model to use it in checks and mutators."""

    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    generation: Int64 | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)
    owner_references: list[OwnerReference] = Field(default_factory=list)


class Condition(Model):
    """One aspect of the object's current state."""

    type: str = Field(max_length=316, pattern=_QUALIFIED_NAME, description="The aspect, in CamelCase, such as Ready.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition holds.")
    reason: str = Field(
        min_length=1,
        max_length=1024,
        pattern="^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
        description="Why the status last changed, in CamelCase, for programs.",
    )
    message: str = Field(max_length=32768, description="Why the status last changed, for people. May be empty.")
    last_transition_time: datetime = Field(description="When the status last changed.")
    observed_generation: Int64 | None = Field(
        default=None, ge=0, description="The metadata.generation that the condition describes."
    )


Conditions = Annotated[list[Condition], ListMap("type")]

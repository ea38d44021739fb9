"""`Model`: the base of users' models, and of those that crdhook ships."""

import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AliasGenerator, BaseModel, ConfigDict, Field

from crdhook.models.instances import from_json, layout_of, to_json
from crdhook.models.markers import Format, ListMap
from crdhook.models.wire import camel_case
from crdhook.schema.formats import DNS_LABEL

_REBUILDING = threading.RLock()


class Model(BaseModel):
    """A pydantic model that reads and writes the names on the wire: `max_replicas` is `maxReplicas`.

    Its constructor takes the Python names.
    """

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=camel_case, serialization_alias=camel_case),
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # start-up need not pay for validators that seldom run
    )

    @classmethod
    def from_dict(cls, value: Mapping[str, Any]) -> Self:
        """A typed copy of some JSON, such as a conversion function is given. For a whole object, use `Resource.parse`.

        Nothing is validated, since conversion meets partial objects: a required field that is absent is None.
        """
        if not isinstance(value, Mapping):
            raise TypeError(f"{cls.__name__}.from_dict takes a dict, not {type(value).__name__}")
        return from_json(cls, value)

    def to_dict(self) -> dict[str, Any]:
        """The JSON, with wire names. What was read stays as it was unless edited, and no default is added."""
        return to_json(self)

    @classmethod
    def model_rebuild(cls, *, _parent_namespace_depth: int = 2, **options: Any) -> bool | None:
        # The first use builds the validator. Mutators may get there on two threads, and pydantic takes no lock.
        if _parent_namespace_depth > 0:
            _parent_namespace_depth += 1  # forward references resolve in the caller's frame, which is one further up
        with _REBUILDING:
            return super().model_rebuild(_parent_namespace_depth=_parent_namespace_depth, **options)


# What the generated models of `crdhook.k8s` are built on.

_Model = TypeVar("_Model", bound=BaseModel)

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
ResourceQuantity = Annotated[
    int | str, Field(json_schema_extra={"pattern": f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"})
]
"""With the very pattern that controller-gen writes, so that `crdhook diff` finds no change from a CRD that it made."""


class KubernetesModel(Model):
    """The base of every model in `crdhook.k8s`."""

    model_config = ConfigDict(extra="forbid")  # a misspelt argument raises


def empty(model: type[_Model], **required: Any) -> Callable[[], _Model]:
    """The default factory of a field that Go holds by value, so that `container.resources.limits` is always there.

    It is not in the JSON until something in it is set. `required` holds the JSON of the fields that must be given.
    """

    def make() -> _Model:
        instance: _Model = layout_of(model).build(required, {})
        return instance

    return make


# The types that every Kubernetes API shares.

Int32 = Annotated[int, Format("int32")]
Int64 = Annotated[int, Format("int64")]

_QUANTITY_NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"
Quantity = Annotated[
    int | str, Field(json_schema_extra={"pattern": rf"^{_QUANTITY_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"})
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

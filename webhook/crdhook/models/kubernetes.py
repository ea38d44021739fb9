"""What the generated models of `crdhook.k8s` are built on."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from crdhook.models.base import Model
from crdhook.models.instances import layout_of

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

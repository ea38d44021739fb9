"""What the generated models of `crdhook.k8s` are built on."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import AliasGenerator, BaseModel, ConfigDict, Field

from crdhook.jsontree.values import Object, clone
from crdhook.models.instances import Built, dump, layout_of
from crdhook.models.shared import SharedModel, remember_source
from crdhook.models.wire import camel_case

_Model = TypeVar("_Model", bound=BaseModel)

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
ResourceQuantity = Annotated[
    int | str, Field(json_schema_extra={"pattern": f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"})
]
"""With the very pattern that controller-gen writes, so that `crdhook diff` finds no change from a CRD that it made."""


class KubernetesModel(SharedModel):
    """The base of every model in `crdhook.k8s`."""

    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=camel_case, serialization_alias=camel_case),
        validate_by_name=True,
        extra="forbid",  # a misspelt argument raises
    )

    @classmethod
    def from_dict(cls, value: Mapping[str, Any]) -> Self:
        """A typed copy of some JSON, for a conversion function or for a hook that is given dicts.

        Nothing is validated, since conversion meets partial objects: a required field that is absent is None.
        """
        if not isinstance(value, Mapping):
            raise TypeError(f"{cls.__name__}.from_dict takes a dict, not {type(value).__name__}")
        built: Built = {}
        instance: Self = layout_of(cls).build(clone(dict(value)), built)
        for part, source in built.values():
            remember_source(part, source)
        return instance

    def to_dict(self) -> dict[str, Any]:
        """The JSON, with wire names. What `from_dict` read stays as it was unless edited, and no default is added."""
        value: Object = clone(dump(self, {}))
        return value


def empty(model: type[_Model], **required: Any) -> Callable[[], _Model]:
    """The default factory of a field that Go holds by value, so that `container.resources.limits` is always there.

    It is not in the JSON until something in it is set. `required` holds the JSON of the fields that must be given.
    """

    def make() -> _Model:
        instance: _Model = layout_of(model).build(required, {})
        return instance

    return make

"""Markers: what a schema can say and pydantic's `Field` cannot. They go in `Annotated`, or decorate a model."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from crdhook.jsontree.values import Object

_Model = TypeVar("_Model", bound=type)
_ATTRIBUTE = "__crdhook_markers__"


class Marker:
    """Schema keywords for a value of certain types."""

    def __init__(self, keywords: Object, *types: str) -> None:
        self._keywords = keywords
        self._types = types

    def __call__(self, model: _Model) -> _Model:
        setattr(model, _ATTRIBUTE, (self, *vars(model).get(_ATTRIBUTE, ())))
        return model

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._keywords})"


def markers_of(model: type) -> Iterator[Marker]:
    """The markers that decorate a model and its bases."""
    for base in reversed(model.__mro__):
        yield from vars(base).get(_ATTRIBUTE, ())


def keywords_of(marker: Marker) -> tuple[Object, tuple[str, ...]]:
    """A marker's keywords, and the types that it suits; none means all."""
    return marker._keywords, marker._types


class Format(Marker):
    """An OpenAPI format, such as `int32`, `hostname` or `duration`."""

    def __init__(self, name: str) -> None:
        super().__init__({"format": name}, "string", "integer", "number")


class ListMap(Marker):
    """A list whose items are identified by these fields, so that server-side apply merges it item by item."""

    def __init__(self, key: str, *more_keys: str) -> None:
        super().__init__({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key, *more_keys]}, "array")


class ListType(Marker):
    """A list without duplicates (`set`), or one that a single manager replaces whole (`atomic`, the default)."""

    def __init__(self, kind: Literal["set", "atomic"]) -> None:
        super().__init__({"x-kubernetes-list-type": kind}, "array")


class MapType(Marker):
    """A map or model that a single manager replaces whole (`atomic`), or merged by key (`granular`, the default)."""

    def __init__(self, kind: Literal["atomic", "granular"]) -> None:
        super().__init__({"x-kubernetes-map-type": kind}, "object")


class PreserveUnknown(Marker):
    """The API server keeps the fields that the model does not declare."""

    def __init__(self) -> None:
        super().__init__({"x-kubernetes-preserve-unknown-fields": True}, "object", "any")


class EmbeddedResource(Marker):
    """A whole Kubernetes object, whose apiVersion, kind and metadata the API server validates."""

    def __init__(self) -> None:
        super().__init__({"x-kubernetes-embedded-resource": True}, "object")


class Nullable(Marker):
    """The API server stores an explicit null, which it would otherwise drop."""

    def __init__(self) -> None:
        super().__init__({"nullable": True})


class Cel(Marker):
    """A CEL rule, which the API server evaluates, and so do `validate` and `testing.Client`.

    Fields go by their wire names: `self.minReplicas`.
    """

    def __init__(
        self,
        rule: str,
        message: str | None = None,
        *,
        message_expression: str | None = None,
        reason: Literal["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"]
        | None = None,
        field_path: str | None = None,
        optional_old_self: bool = False,
    ) -> None:
        if field_path and not field_path.startswith((".", "[")):
            field_path = f".{field_path}"
        options: dict[str, Any] = {
            "message": message,
            "messageExpression": message_expression,
            "reason": reason,
            "fieldPath": field_path,
            "optionalOldSelf": optional_old_self,
        }
        entry = {"rule": rule} | {key: value for key, value in options.items() if value}
        super().__init__({"x-kubernetes-validations": [entry]})

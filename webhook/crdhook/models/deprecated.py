"""Finding the fields that a model marks with `Field(deprecated=...)`."""

from collections import abc
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from crdhook.jsontree.paths import ITEMS, VALUES, Path
from crdhook.models.annotations import members_of
from crdhook.models.wire import wire_name


@cache
def deprecated_fields(model: type[BaseModel]) -> dict[Path, str]:
    """The message of each, by its path on the wire, at any depth. `deprecated=True` has an empty message."""
    found: dict[Path, str] = {}
    for name, field in model.model_fields.items():
        wire = wire_name(name, field)
        for path, message in _in_type(field.annotation, [field]):
            found[wire, *path] = message
    return found


def _in_type(annotation: Any, metadata: list[Any]) -> Iterator[tuple[Path, str]]:
    """The same for a value of this type. The empty path is the value itself."""
    members, inner = members_of(annotation)
    for item in (*inner, *metadata):
        if isinstance(item, FieldInfo) and item.deprecated:
            yield (), "" if item.deprecated is True else item.deprecation_message or ""
    for member in members:
        origin, arguments = get_origin(member) or member, get_args(member)
        if not isinstance(origin, type):
            continue
        if issubclass(origin, BaseModel):
            yield from deprecated_fields(origin).items()
        elif issubclass(origin, abc.Mapping) and arguments:
            yield from (((VALUES, *path), message) for path, message in _in_type(arguments[1], []))
        elif issubclass(origin, abc.Collection) and arguments:
            yield from (((ITEMS, *path), message) for path, message in _in_type(arguments[0], []))

"""Python's names and values as they are on the wire, in JSON."""

from collections import abc
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, to_jsonable_python

from crdhook.jsontree.values import Object

# The error that the translation of a model raises before it knows where it is.


class Unsupported(Exception):
    """What is wrong with a field, and the fix. Whoever knows the field's name turns it into a DefinitionError."""


# Reading type annotations.


def members_of(annotation: Any) -> tuple[list[Any], list[Any]]:
    """The alternatives of a type and their metadata, with aliases resolved.

    `Annotated[int, Format("int32")] | None` gives `[int, NoneType]` and `[Format("int32")]`.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        members, metadata = members_of(arguments[0])
        return members, [*metadata, *arguments[1:]]
    if origin in (Union, UnionType):
        members, metadata = [], []
        for more_members, more_metadata in map(members_of, arguments):
            members += more_members
            metadata += more_metadata
        return members, metadata
    if origin is Literal and None in arguments:
        literals = [Literal[value] for value in arguments if value is not None]
        return [*literals, NoneType], []
    if annotation is JsonValue:
        return [Any], []
    if type(annotation).__name__ == "TypeAliasType":  # by name, since typing_extensions has one too
        return members_of(annotation.__value__)
    if hasattr(annotation, "__supertype__"):  # a NewType
        return members_of(annotation.__supertype__)
    return [annotation], []


# Names and values.


def wire_name(name: str, field_info: FieldInfo) -> str:
    """A field's name in JSON: its alias, else its Python name in camelCase."""
    for alias in (field_info.serialization_alias, field_info.alias, field_info.validation_alias):
        if isinstance(alias, str):
            return alias
    return camel_case(name)


def camel_case(name: str) -> str:
    """`max_replicas` is `maxReplicas`, and `from_` is `from`."""
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def to_wire(value: Any) -> Any:
    """A default or an enum member as JSON."""
    if isinstance(value, BaseModel):
        return to_wire(_given_fields(value))
    if isinstance(value, abc.Mapping):
        return {to_wire(key): to_wire(child) for key, child in value.items()}
    if isinstance(value, abc.Set):
        return sorted(map(to_wire, value), key=repr)
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    try:
        return to_jsonable_python(value)
    except (PydanticSerializationError, ValueError):
        raise Unsupported(f"{value!r} is not JSON; use a string, number, boolean, list, dict or model") from None


def _given_fields(instance: BaseModel) -> Object:
    given = {}
    for name, field in type(instance).model_fields.items():
        if name in instance.model_fields_set and getattr(instance, name) is not None:
            given[wire_name(name, field)] = getattr(instance, name)
    return given | (instance.model_extra or {})

"""Reading type annotations."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import JsonValue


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

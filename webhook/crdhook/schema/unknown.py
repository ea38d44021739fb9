"""Finding the fields that a schema does not know."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, children, encode
from crdhook.schema.structural import Schema


def unknown_fields(schema: Schema, value: Any, path: Path = ()) -> Iterator[Path]:
    """The outermost paths that the API server would prune under this schema."""
    if type(value) not in (dict, list) or not schema.admits(value):
        return
    if schema.preserve and not schema.properties:
        return
    for key, child in children(value):
        if known := schema.child(key):
            yield from unknown_fields(known, child, (*path, key))
        elif type(key) is str:
            yield (*path, key)


def surely_known(schema: Schema, obj: Object) -> bool:
    """True only if there is no unknown field. Every conversion asks, so msgspec does the walking, even of raw JSON."""
    try:
        _decoder(schema)(encode(obj))
    except msgspec.ValidationError:
        return False
    return True


@cache
def _decoder(schema: Schema) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(_type_of(schema)).decode


def _type_of(schema: Schema) -> Any:
    """A type that refuses unknown fields. `Raw` skips a value that can hold none."""
    if inner := schema.items or schema.values:
        kind: Any = _type_of(inner)
        if kind is Raw:
            return Raw
        container = list[kind] if schema.items else dict[str, kind]
        return container | None
    if schema.type != "object" or (schema.preserve and not schema.properties):
        return Raw
    # msgspec cannot declare a name that JSON escapes. An object that has such a field is walked in Python.
    plain = [(name, child) for name, child in schema.properties.items() if encode(name) == f'"{name}"'.encode()]
    fields = tuple((name, _type_of(child)) for name, child in plain)
    return _struct(fields, closed=not schema.preserve) | None


@cache
def _struct(fields: tuple[tuple[str, Any], ...], closed: bool) -> Any:
    """Cached, since large CRDs repeat a few types many times."""
    declared = [(f"f{n}", kind, msgspec.field(default=None, name=name)) for n, (name, kind) in enumerate(fields)]
    return msgspec.defstruct("Fields", declared, forbid_unknown_fields=closed, gc=False)

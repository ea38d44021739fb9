"""The one schema form that the engine knows: the shape of an object, without its value constraints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from operator import is_
from typing import Any

import msgspec
from msgspec import Raw

from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, Wildcard
from crdhook.jsontree.values import MISSING, Object, children, encode, same

ENVELOPE = ("apiVersion", "kind", "metadata")
"""The fields that every object and embedded resource has, whatever its schema says."""

_PATHS_KEPT = 512
_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "int-or-string": (int, str),
    "any": (dict, list, str, bool, int, float),
}


@dataclass(frozen=True, eq=False)
class Schema:
    type: str = "any"
    """An OpenAPI type, `int-or-string`, or `any`."""
    properties: dict[str, Schema] = field(default_factory=dict)
    items: Schema | None = None
    values: Schema | None = None
    """The schema of a map's values."""
    preserve: bool = False
    nullable: bool = False
    default: Any = MISSING
    keys: tuple[str, ...] = ()
    """The fields that identify the items of a keyed list."""
    openapi: Object = field(default_factory=dict, repr=False)
    """The node that this was read from, with its constraints."""

    @classmethod
    def read(cls, openapi: Object, *, root: bool = False) -> Schema:
        properties = {name: cls.read(child) for name, child in (openapi.get("properties") or {}).items()}
        if root or openapi.get("x-kubernetes-embedded-resource"):
            properties = {"apiVersion": cls("string"), "kind": cls("string"), **properties, "metadata": _METADATA}
        kind = "int-or-string" if openapi.get("x-kubernetes-int-or-string") else openapi.get("type") or "any"
        preserve = bool(openapi.get("x-kubernetes-preserve-unknown-fields"))
        items, values = openapi.get("items"), openapi.get("additionalProperties")
        if items is not None and preserve:
            # The API server hands a list's marker down to its items.
            items = {**items, "x-kubernetes-preserve-unknown-fields": True}
        default = openapi.get("default")
        return cls(
            kind,
            properties,
            items=None if items is None else cls.read(items),
            values=cls.read(values) if isinstance(values, dict) else ANY if values else None,
            preserve=preserve and kind in ("object", "any"),
            nullable=bool(openapi.get("nullable")),
            default=MISSING if default is None else default,
            keys=tuple(openapi.get("x-kubernetes-list-map-keys") or ()),
            openapi=openapi,
        )

    def child(self, segment: Segment) -> Schema | None:
        """The schema one level down, or None where the API server would prune."""
        if segment is ITEMS or type(segment) is int:
            return self.items or (ANY if self.type == "any" else None)
        if segment is not VALUES and segment in self.properties:
            return self.properties[segment]
        return self.values or (ANY if self.preserve else None)

    @lru_cache(_PATHS_KEPT)  # noqa: B019
    def at(self, path: Path) -> Schema | None:
        node: Schema | None = self
        for segment in path:
            if node is None:
                break
            node = node.child(segment)
        return node

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, Schema]]:
        """This node and all below it, parents first, each with its pattern."""
        yield path, self
        below: list[tuple[Segment, Schema | None]] = [(ITEMS, self.items), (VALUES, self.values)]
        for segment, child in (*self.properties.items(), *below):
            if child:
                yield from child.walk((*path, segment))

    @lru_cache(_PATHS_KEPT)  # noqa: B019
    def pattern(self, path: Path) -> Path:
        """The path with wildcards in place of its list indexes and map keys."""
        node: Schema | None = self
        pattern: list[Segment] = []
        for segment in path:
            named = node is not None and segment in node.properties
            pattern.append(ITEMS if type(segment) is int or segment is ITEMS else segment if named else VALUES)
            node = node and node.child(segment)
        return tuple(pattern)

    @cached_property
    def python_types(self) -> tuple[Any, ...]:
        return _PYTHON_TYPES.get(self.type, ())

    def admits(self, value: Any) -> bool:
        """Whether the value itself has the right JSON type. Null always has: the API server prunes it."""
        if value is None or self.type == "any" or type(value) in self.python_types:
            return True
        return type(value) is float and value.is_integer() and self.type in ("integer", "int-or-string")

    def well_typed(self, value: Any) -> bool:
        """Whether every known field in the value has the right JSON type."""
        if not self.admits(value):
            return False
        if type(value) is list and self.items:
            return all(map(self.items.well_typed, value))
        if type(value) is dict and (self.properties or self.values):
            return all((self.child(key) or ANY).well_typed(child) for key, child in value.items())
        return True

    @cached_property
    def is_free_form(self) -> bool:
        """Whether any value may be here, with nothing said of its parts."""
        return self.preserve and not self.properties

    @cached_property
    def has_defaults(self) -> bool:
        """Whether any field below this one has a default."""
        children = [*self.properties.values(), self.items, self.values]
        return any(child and (child.default is not MISSING or child.has_defaults) for child in children)

    @cached_property
    def _defaulted_properties(self) -> list[tuple[str, Schema]]:
        return [(name, s) for name, s in self.properties.items() if s.default is not MISSING or s.has_defaults]

    def defaulted(self, value: Any) -> Any:
        """The value as the API server would default it. Unchanged parts are shared, not copied."""
        if self.default is not MISSING and (value is MISSING or (value is None and not self.nullable)):
            value = self.default
        if not self.has_defaults:
            return value
        if type(value) is list and self.items:
            items = list(map(self.items.defaulted, value))
            return value if all(map(is_, items, value)) else items
        if type(value) is not dict:
            return value
        result = value
        for key, schema in self._fields_with_defaults(value):
            old = value.get(key, MISSING)
            if old is MISSING and schema.default is MISSING:
                continue
            new = schema.defaulted(old)
            if new is not old:
                result = value.copy() if result is value else result
                result[key] = new
        return result

    def _fields_with_defaults(self, value: Object) -> list[tuple[str, Schema]]:
        """Those that have a default, or one below them."""
        if self.values:
            return [(key, self.values) for key in value]
        return self._defaulted_properties

    def undefaulted(self, value: Any) -> Any:
        """The value without all that the API server would fill in by itself. MISSING if that is the whole of it."""
        if self.default is not MISSING and same(self.defaulted(value), self.defaulted(MISSING)):
            return MISSING
        if not self.has_defaults:
            return value
        if type(value) is list and self.items:
            rests = map(self.items.undefaulted, value)
            return [item if rest is MISSING else rest for item, rest in zip(value, rests, strict=True)]
        if type(value) is not dict:
            return value
        result = value.copy()
        for key, schema in self._fields_with_defaults(value):
            if key in value:
                result[key] = schema.undefaulted(value[key])
                if result[key] is MISSING:
                    del result[key]
        return result


ANY = Schema(preserve=True, nullable=True)
_METADATA = Schema("object", preserve=True)


def locate(schema: Schema, path: Path) -> tuple[Path, Path]:
    """The field and the place of a path."""
    pattern = schema.pattern(path)
    return pattern, tuple(actual for actual, part in zip(path, pattern, strict=True) if isinstance(part, Wildcard))


# Finding the fields that a schema does not know.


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

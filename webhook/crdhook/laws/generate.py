"""Values for a schema. Every choice is one integer, lowest simplest, so that Hypothesis can drive and shrink it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from crdhook.errors import CrdhookError
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, clone, encode_sorted
from crdhook.laws.texts import texts
from crdhook.schema.definition import Definition
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import validate

Below = Callable[[int], int]
"""Chooses a number from 0 up to, but not including, its argument."""

_T = TypeVar("_T")
_FREE = [0, "a", True, 1.5, {}, [], {"a": 1}, {"a": {"b": None}}, [1, "a"], [{"a": "b"}], 2**63 - 1]
_KEYS = ["a", "b", "c", "name", "x.y/z", "0", "*"]
_TRIES = 40
_BRANCHES = ("allOf", "anyOf", "oneOf", "not")


class Unsatisfiable(CrdhookError):
    """No value was found for a schema."""


class Generator:
    """Large schemas stay quick: `size` roughly bounds the optional fields, and the `focus` paths get most of them."""

    def __init__(self, below: Below, size: int = 16) -> None:
        self.below, self._size = below, size
        self._focus: set[Schema] = set()

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.below(len(options))]

    def focus(self, schema: Schema, paths: Iterable[Path]) -> None:
        nodes = (schema.at(path[: depth + 1]) for path in paths for depth in range(len(path)))
        self._focus = {node for node in nodes if node}

    def object(self, definition: Definition, version: str) -> Object:
        """A valid object, with or without its defaults."""
        info = definition.version(version)
        metadata: Object = {"name": "example"} | ({"namespace": "default"} if definition.namespaced else {})
        if self.below(4) == 3:
            metadata |= {"labels": {"app": "a"}, "annotations": {"example.com/note": "a"}}
        envelope = {"apiVersion": info.api_version, "kind": definition.kind, "metadata": metadata}
        content: Object = self.value(info.schema, self._size, "")
        return envelope | {key: value for key, value in content.items() if key not in ENVELOPE}

    def value(self, schema: Schema, size: int = 4, name: str = "") -> Any:
        node = schema.openapi
        if node.get("enum"):
            return clone(self.pick(node["enum"]))
        if schema.nullable and self.below(6) == 5:
            return None
        if not any(key in node for key in _BRANCHES):
            return self._typed(schema, size, name)
        for attempt in range(_TRIES):
            value = self._typed(self._narrowed(schema), size + attempt // 4, name)
            if not validate(schema, schema.defaulted(value)):
                return value
        raise Unsatisfiable(f"found no value for {name or 'the object'} that fits its allOf, anyOf, oneOf or not")

    def _narrowed(self, schema: Schema) -> Schema:
        """The schema with the plain constraints of one choice of its branches."""
        node = dict(schema.openapi)
        chosen = [*node.get("allOf", ()), *(self.pick(node[key]) for key in ("anyOf", "oneOf") if node.get(key))]
        for branch in chosen:
            required = [*node.get("required", ()), *branch.get("required", ())]
            node |= {key: value for key, value in branch.items() if key != "properties"} | {"required": required}
        return Schema(schema.type, schema.properties, schema.items, schema.values, keys=schema.keys, openapi=node)

    def _typed(self, schema: Schema, size: int, name: str) -> Any:
        kind, node = schema.type, schema.openapi
        if kind == "int-or-string":
            kind = self.pick(("integer", "string"))
        if kind == "object":
            return self._object(schema, size, name)
        if kind == "array":
            return self._array(schema, size, name)
        if kind == "boolean":
            return bool(self.below(2))
        if kind == "any":
            return clone(self.pick(_FREE))
        if options := _scalars(schema, kind, name):
            return self.pick(options)
        limits = {key: value for key, value in node.items() if key != "description"}
        raise Unsatisfiable(f"found no value for {name} that fits {limits}; give the field an `example`")

    def _object(self, schema: Schema, size: int, name: str) -> Object:
        node = schema.openapi
        required = [key for key in node.get("required") or () if schema.child(key)]
        embedded = node.get("x-kubernetes-embedded-resource")
        enveloped = embedded or not name
        optional = [key for key in schema.properties if key not in required and not (enveloped and key in ENVELOPE)]
        chosen = [key for key in optional if (not name or schema.properties[key] in self._focus) and self.below(5)]
        optional = [key for key in optional if key not in chosen]
        if schema.values or schema.preserve:
            optional += [key for key in _KEYS if key not in schema.properties and key not in required]
        least, most = node.get("minProperties") or 0, node.get("maxProperties", math.inf)
        optional += [f"key{number}" for number in range(least) if schema.values or schema.preserve]
        # One choice for each field, so that each can be shrunk away by itself.
        expected = min(size, 6 if schema.properties else 3)
        odds = 2 * max(len(optional), expected)
        chosen += [key for key in optional if expected and self.below(odds) >= odds - expected]
        optional = [key for key in optional if key not in chosen]
        while optional and len(required) + len(chosen) < least:
            chosen.append(optional.pop(self.below(len(optional))))
        keys = (required + chosen)[: max(len(required), min(most, 1 << 30))]
        children = [(key, schema.child(key) or schema) for key in keys if not (enveloped and key in ENVELOPE)]
        share = size // max(1, sum(child.type in ("object", "array") for _, child in children))
        value = {
            key: self.value(child, max(share, 3) if child in self._focus else share, key if schema.properties else name)
            for key, child in children
        }
        return {"apiVersion": "v1", "kind": "Example", "metadata": {"name": "a"}} | value if embedded else value

    def _array(self, schema: Schema, size: int, name: str) -> list[Any]:
        node, items = schema.openapi, schema.items or Schema()
        least = node.get("minItems") or 0
        count = min(max(least, self.pick((0, 1, 1, 2, 2, 3)) if size else 0), node.get("maxItems", least + 3))
        unique = node.get("x-kubernetes-list-type") in ("set", "map")
        found: dict[object, Any] = {}
        for attempt in range(count + _TRIES):
            if len(found) >= (count if attempt < count else least):
                return list(found.values())
            item = self.value(items, max(1, size // count), name)
            seen = items.defaulted(item)
            identity = [seen.get(key) for key in schema.keys] if schema.keys and seen else seen
            found.setdefault(encode_sorted(identity) if unique else attempt, item)
        raise Unsatisfiable(f"found no {least} different items for {name}")


@cache
def _scalars(schema: Schema, kind: str, name: str) -> list[Any]:
    node = schema.openapi
    options: list[Any]
    if kind == "string":
        limits = node.get("minLength") or 0, node.get("maxLength")
        options = texts(name, node.get("pattern") or "", node.get("format") or "", *limits)
    else:
        options = list(dict.fromkeys(_numbers(node, kind)))
    given = [node[key] for key in ("default", "example") if node.get(key) is not None]
    return [option for option in options + given if not validate(schema, option)]


def _numbers(node: Object, kind: str) -> Iterator[int | float]:
    yield from (0, 1, 2, 3, 5, 60, 100, 1024, -1, 2**31 - 1)
    yield from (2**53 + 1, 2**63 - 1) if kind == "integer" else (0.5, -2.25, 1e-9)
    step = node.get("multipleOf") or 1
    bounds = [node[key] for key in ("minimum", "maximum") if node.get(key) is not None]
    for bound in (*bounds, sum(bounds) / 2):
        near = [(int(bound // step) + offset) * step for offset in (0, 1, -1, 2)]
        yield from (number for number in near if abs(number) < 2**63)
        yield from [bound] if kind == "number" else []


def places(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Everything below a value, parents first. An object's apiVersion, kind and metadata are left out."""
    for key, child in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        if path or key not in ENVELOPE:
            yield (*path, key), child
            yield from places(child, (*path, key))

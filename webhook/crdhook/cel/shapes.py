"""The CEL types that Kubernetes gives to a schema, and the names that it gives to fields."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from crdhook.errors import Unconvertible
from crdhook.jsontree.values import Object

# The three ways in which a rule gives no answer.


class CompileError(Exception):
    """The API server would refuse a CRD with this rule."""


class EvaluationError(Unconvertible):
    """The rule ends in an error, so the API server refuses the object. So it is with any `Unconvertible` in a rule."""


class NotEvaluated(Exception):
    """The API server has an answer that cannot be found here. The text says why."""


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    """`isIP` from `ip`, and so on."""

    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except Unconvertible:
            return False
        return True

    return test


# Names and types.

RESERVED = frozenset(
    ("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if", "import")
) | {"let", "loop", "package", "namespace", "return", "var", "void", "while"}

_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_SCALARS = {"boolean": "bool", "integer": "int", "number": "double", "string": "string"}
_FORMATS = {"byte": "bytes", "duration": "duration", "date": "timestamp", "date-time": "timestamp"}
_STRING = {"type": "string"}


def escape(name: str) -> str | None:
    """What a rule calls a field: `max-size` is `max__dash__size`. None if no rule can name it."""
    if name in RESERVED:
        return f"__{name}__"
    if not re.fullmatch(r"[-./_a-zA-Z][-./_a-zA-Z0-9]*", name):
        return None
    return re.sub(r"__|[-./]", lambda found: _ESCAPES[found[0]], name)


@dataclass(frozen=True, eq=False)
class Shape:
    """A place in a schema, as CEL sees it."""

    kind: str
    """object, map, list, a scalar's CEL type, dyn for int-or-string, or untyped, which rules cannot read."""
    openapi: Object = field(default_factory=dict, repr=False)
    fields: dict[str, Shape] = field(default_factory=dict, repr=False)
    element: Shape | None = None
    """A list's items or a map's values."""

    @classmethod
    def read(cls, openapi: Object, *, root: bool = False) -> Shape:
        kind = openapi.get("type")
        if openapi.get("x-kubernetes-int-or-string"):
            return cls("dyn", openapi)
        if kind == "array":
            return cls("list", openapi, element=cls.read(openapi.get("items") or {}))
        if kind == "object" and isinstance(openapi.get("additionalProperties"), dict):
            return cls("map", openapi, element=cls.read(openapi["additionalProperties"]))
        if kind == "object":
            properties = openapi.get("properties") or {}
            if root or openapi.get("x-kubernetes-embedded-resource"):
                properties = _with_envelope(properties)
            return cls("object", openapi, {name: cls.read(child) for name, child in properties.items()})
        if kind == "string" and openapi.get("format") in _FORMATS:
            return cls(_FORMATS[openapi["format"]], openapi)
        return cls(_SCALARS.get(str(kind), "untyped"), openapi)

    @property
    def readable(self) -> bool:
        return self.element.readable if self.element else self.kind != "untyped"

    @property
    def made_levels(self) -> int:
        """How many levels of the value a rule made, above what comes from the object: 1 for `[self.tags]`."""
        if self.openapi:
            return 0
        return 1 + (self.element.made_levels if self.element else 0)

    @cached_property
    def names(self) -> dict[str, str]:
        """The fields that a rule can select, by what it calls them. A keyword works escaped or not."""
        names = {}
        for name, child in self.fields.items():
            escaped = escape(name)
            if escaped and child.readable:
                names[escaped] = name
                if name in RESERVED:
                    names[name] = name
        return names

    @property
    def list_type(self) -> str:
        return self.openapi.get("x-kubernetes-list-type") or "atomic"

    @property
    def keys(self) -> list[str]:
        return self.openapi.get("x-kubernetes-list-map-keys") or []


def _with_envelope(properties: Object) -> Object:
    """Rules can always read apiVersion, kind and the two names. They see more of metadata if all four are declared."""
    metadata = properties.get("metadata") or {}
    inner = metadata.get("properties") or {}
    if {"apiVersion", "kind"} <= properties.keys() and {"name", "generateName"} <= inner.keys():
        return properties
    names = {name: inner.get(name, _STRING) for name in ("name", "generateName")}
    envelope = {"apiVersion": _STRING, "kind": _STRING} | properties
    return envelope | {"metadata": metadata | {"type": "object", "properties": names}}

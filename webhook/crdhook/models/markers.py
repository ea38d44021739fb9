"""Markers: what a schema can say and pydantic's `Field` cannot. They go in `Annotated`, or decorate a model."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, TypeVar

from annotated_types import GroupedMetadata
from pydantic.fields import FieldInfo

from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, clone
from crdhook.models.wire import Unsupported
from crdhook.problems import Finding
from crdhook.schema.formats import FORMATS, compile_pattern
from crdhook.schema.lint import KEYWORDS, schema_faults
from crdhook.schema.lint_schema import default_faults, in_words, node_faults
from crdhook.schema.structural import Schema
from crdhook.schema.validation import INT64, is_whole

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


# Refusing, in the words of models, a node of a schema that the API server would refuse or warn about.

CHILDREN = ("properties", "items", "additionalProperties")
"""The keywords that hold other nodes. Those are verified when they are made."""

_FORMATS = {"string": tuple(FORMATS), "integer": ("int32", "int64"), "number": ("float", "double")}
_CEL_STRING = re.compile(r"'[^']*'|\"[^\"]*\"")
_CEL_FIELDS = re.compile(r"\b(?:self|oldSelf)((?:\.\w+)+)")
_FIXES = {
    "model as map": 'use a dict field, or extra="allow"',
    "embedded": "EmbeddedResource is for a model with fields, or for dict[str, Any]",
    "list type": 'ListType is "set" or "atomic"',
    "list keys": "use ListMap on a list of models; for scalars use set[...]",
    "nullable items": "they cannot be None, so remove `| None` from them",
    "set of objects": 'mark them MapType("atomic"), or key the list with ListMap',
    "set of lists": "use list or tuple for them",
}
"""The fixes for faults in a schema, by their `check`, for someone who writes models."""


def type_of(node: Object) -> str:
    """An OpenAPI type, `int-or-string`, or `any`."""
    if node.get("x-kubernetes-int-or-string"):
        return "int-or-string"
    return str(node.get("type", "any"))


def finish(node: Object) -> None:
    """Complete a node's default, and refuse the node if the API server would refuse it or warn about it."""
    _verify_keywords(node)
    if "default" in node:  # the API server judges a default as it stands, without the defaults inside it
        node["default"] = Schema.read(node).defaulted(node["default"])
    for fault in chain(node_faults(node), default_faults(node)):
        raise Unsupported(in_model_words(fault))
    for entry in node.get("x-kubernetes-validations", ()):
        _verify_rule(node, entry["rule"])


def in_model_words(fault: Finding) -> str:
    return in_words(replace(fault, fix=_FIXES.get(fault.check, fault.fix)))


def _verify_keywords(node: Object) -> None:
    if isinstance(node.get("pattern"), str):
        try:
            compile_pattern(node["pattern"])
        except ValueError as error:
            raise Unsupported(f"{error}; RE2 has no lookaround or backreferences, so use a check for those") from None
    verify_types({key: value for key, value in node.items() if key not in CHILDREN})
    formats = _FORMATS.get(type_of(node), ())
    if "format" in node and node["format"] not in formats:
        raise Unsupported(
            f"the API server knows no format {node['format']!r} for {type_of(node)}; it knows {', '.join(formats)}"
        )


def verify_types(keywords: Object) -> None:
    """Refuse a keyword whose value has the wrong type, such as `minLength: "3"`."""
    for fault in schema_faults(keywords):
        raise Unsupported(f"{show(fault.path)} {fault.message}")


def _verify_rule(node: Object, rule: str) -> None:
    """Catch the likeliest slip in a CEL rule at load, without a CEL engine: a field's Python name."""
    for path in _CEL_FIELDS.findall(_CEL_STRING.sub("", rule)):
        fields = node.get("properties", {})
        for name in path.split(".")[1:]:
            meant = _wire_name_meant(name, fields)
            if meant is not None:
                raise Unsupported(f"the rule {rule!r} names {name}; CEL uses the wire name, {meant}")
            fields = fields.get(name, {}).get("properties", {})


def _wire_name_meant(name: str, fields: Object) -> str | None:
    if name in fields or name.startswith("__"):  # __namespace__ is how CEL escapes a reserved word
        return None
    folded = name.replace("_", "").lower()
    return next((wire for wire in fields if wire.lower() == folded), None)


# What `Annotated`, `Field` and markers say, as the keywords of a schema's node.

_log = logging.getLogger(__name__)

_NUMBERS = ("integer", "number", "int-or-string")
_TEXTS = ("string", "int-or-string")
_SIZES = {"string": "Length", "int-or-string": "Length", "array": "Items", "object": "Properties"}
_RULES = "x-kubernetes-validations"
_VALIDATORS = ("AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator", "Predicate")
_LEFT_OUT = ("title", "examples", "deprecated", "readOnly", "writeOnly", "discriminator", "$comment")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LOWER_BOUNDS = ("ge", "gt", "minimum", "exclusiveMinimum")


def annotate(node: Object, metadata: Iterable[Any]) -> None:
    """Add keywords to the node: `Field(ge=1)` adds `minimum: 1`. Other libraries' metadata is not ours to judge."""
    for item in metadata:
        if isinstance(item, Marker):
            keywords, types = keywords_of(item)
            _needs(node, type(item).__name__, types)
            _merge(node, keywords)
        elif isinstance(item, type) and issubclass(item, Marker):
            raise Unsupported(f"{item.__name__} must be called: {item.__name__}(...)")
        elif isinstance(item, FieldInfo):
            _add_field(node, item)
        elif isinstance(item, GroupedMetadata):
            annotate(node, item)
        elif type(item).__name__ in _VALIDATORS:
            _log.warning("a pydantic %s never runs; make it a check: %r", type(item).__name__, item)
        else:
            # Pydantic has several classes for constraints, so they go by their attributes.
            _add_bounds(node, item)
            _add_sizes(node, item)
            _add_pattern(node, item)


def _needs(node: Object, what: str, types: Iterable[str]) -> None:
    if types and type_of(node) not in types:
        raise Unsupported(f"{what} is for a value of type {' or '.join(types)}, not {type_of(node)}; remove it")


def _add_field(node: Object, field: FieldInfo) -> None:
    annotate(node, field.metadata)
    if field.description:
        node["description"] = field.description
    if callable(field.json_schema_extra):
        raise Unsupported("json_schema_extra must be a dict of schema keywords, not a function")
    _merge(node, field.json_schema_extra or {})


def _merge(node: Object, keywords: Object) -> None:
    """Add keywords of JSON Schema, in the spelling that a CRD has for them."""
    for key, value in clone(keywords).items():
        if key in _BOUNDS and type(value) in (int, float):
            value = _number(key, value)
        if key in CHILDREN:
            verify_types({key: value})
        if key == "const":
            node["enum"] = [value]
        elif key == "uniqueItems":
            node["x-kubernetes-list-type"] = "set" if value else "atomic"
        elif key == _RULES:
            node[key] = [*node.get(key, ()), *value]
        elif key.startswith("exclusiveM") and type(value) is not bool:
            node[key.removeprefix("exclusive").lower()] = value
            node[key] = True
        elif key in _LEFT_OUT or (key == "additionalProperties" and value is False):
            continue
        elif key in KEYWORDS:
            node[key] = value
        else:
            raise Unsupported(f"a CRD's schema has no keyword {key!r}; remove it, and use a Cel rule or a check")


def _add_bounds(node: Object, constraint: Any) -> None:
    for name, keyword in (("ge", "minimum"), ("gt", "minimum"), ("le", "maximum"), ("lt", "maximum")):
        bound = getattr(constraint, name, None)
        if bound is None:
            continue
        _needs(node, f"{name}=", _NUMBERS)
        node[keyword] = _number(name, bound)
        exclusive = f"exclusive{keyword.title()}"
        node.pop(exclusive, None)
        if name in ("gt", "lt"):
            node[exclusive] = True
    factor = getattr(constraint, "multiple_of", None)
    if factor is not None:
        _needs(node, "multiple_of=", _NUMBERS)
        node["multipleOf"] = _number("multiple_of", factor)


def _add_sizes(node: Object, constraint: Any) -> None:
    for end in ("min", "max"):
        size = getattr(constraint, f"{end}_length", None)
        if size is not None:
            _needs(node, f"{end}_length=", _SIZES)
            node[end + _SIZES[type_of(node)]] = size


def _add_pattern(node: Object, constraint: Any) -> None:
    pattern = getattr(constraint, "pattern", None)
    if pattern is None:
        return
    _needs(node, "pattern=", _TEXTS)
    if isinstance(pattern, re.Pattern):
        if pattern.flags != re.compile(pattern.pattern).flags:
            raise Unsupported("a pattern's flags do not reach the API server; write them inline, as in (?i)")
        pattern = pattern.pattern
    node["pattern"] = pattern


def _number(name: str, value: Any) -> int | float:
    """A bound as it goes into the CRD, where the API server holds it as a float64."""
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise Unsupported(f"{name}={value!r} must be a finite int or float")
    if name not in _LOWER_BOUNDS and float(value) >= INT64.stop:
        raise Unsupported(
            f"{name}={value!r} overflows when the API server reads it, which then refuses every whole number; "
            "remove it, since an integer is held to int64 anyway"
        )
    if float(value) != value and abs(float(value)) >= INT64.stop:
        raise Unsupported(f"{name}={value!r} is too large for the API server to hold exactly; remove it")
    if float(value) != value:
        raise Unsupported(
            f"{name}={value!r} becomes {int(float(value))} in the API server, which holds bounds as float64; "
            "use that number, or a Cel rule for the exact one"
        )
    return int(value) if is_whole(value) else float(value)

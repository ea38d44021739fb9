"""What `Annotated`, `Field` and markers say, as the keywords of a schema's node."""

import logging
import re
import sys
from collections.abc import Iterable
from typing import Any

from annotated_types import GroupedMetadata
from pydantic.fields import FieldInfo

from crdhook.jsontree.values import Object, clone
from crdhook.models.markers import Marker, keywords_of
from crdhook.models.unsupported import Unsupported
from crdhook.models.verify import CHILDREN, type_of, verify_types
from crdhook.schema.numbers import INT64, is_whole
from crdhook.schema.openapi import KEYWORDS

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

"""Constraints and markers as schema keywords, refusing those that the API server would."""

import logging
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from annotated_types import GroupedMetadata
from pydantic.fields import FieldInfo

from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, clone
from crdhook.models.markers import Marker, keywords_of
from crdhook.schema.formats import FORMATS, compile_pattern
from crdhook.schema.lint.fault import SchemaFault
from crdhook.schema.lint.nodes import default_faults, node_faults
from crdhook.schema.numbers import INT64, is_whole
from crdhook.schema.openapi import KEYWORDS, schema_faults
from crdhook.schema.structural import Schema

_log = logging.getLogger(__name__)

_NUMBERS = ("integer", "number", "int-or-string")
_TEXTS = ("string", "int-or-string")
_SIZES = {"string": "Length", "int-or-string": "Length", "array": "Items", "object": "Properties"}
_FORMATS = {"string": tuple(FORMATS), "integer": ("int32", "int64"), "number": ("float", "double")}
_RULES = "x-kubernetes-validations"
_CODE = ("AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator", "Predicate")
_NOISE = ("title", "examples", "deprecated", "readOnly", "writeOnly", "discriminator", "$comment")
_CHILDREN = ("properties", "items", "additionalProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LOWER_BOUNDS = ("ge", "gt", "minimum", "exclusiveMinimum")
_FIXES = {
    "model as map": 'use a dict field, or extra="allow"',
    "embedded": "EmbeddedResource is for a model with fields, or for dict[str, Any]",
    "list type": 'ListType is "set" or "atomic"',
    "list keys": "use ListMap on a list of models; for scalars use set[...]",
    "nullable items": "they cannot be None, so remove `| None` from them",
    "set of objects": 'mark them MapType("atomic"), or key the list with ListMap',
    "set of lists": "use list or tuple for them",
}
"""The fixes for faults in a schema, by their topic, for someone who writes models."""


class Unsupported(Exception):
    """What is wrong with a field, and the fix. Whoever knows the field's name turns it into a DefinitionError."""


def _type_of(node: Object) -> str:
    return "int-or-string" if node.get("x-kubernetes-int-or-string") else str(node.get("type", "any"))


def _needs(node: Object, what: str, types: Iterable[str]) -> None:
    if types and _type_of(node) not in types:
        raise Unsupported(f"{what} is for a value of type {' or '.join(types)}, not {_type_of(node)}; remove it")


def annotate(node: Object, metadata: Iterable[Any]) -> None:
    """Add what `Annotated` and `Field` say. Other libraries' metadata is not ours to judge."""
    for item in metadata:
        if isinstance(item, Marker):
            keywords, types = keywords_of(item)
            _needs(node, type(item).__name__, types)
            _merge(node, keywords)
        elif isinstance(item, type) and issubclass(item, Marker):
            raise Unsupported(f"{item.__name__} must be called: {item.__name__}(...)")
        elif isinstance(item, FieldInfo):
            annotate(node, item.metadata)
            if item.description:
                node["description"] = item.description
            if callable(item.json_schema_extra):
                raise Unsupported("json_schema_extra must be a dict of schema keywords, not a function")
            _merge(node, item.json_schema_extra or {})
        elif isinstance(item, GroupedMetadata):
            annotate(node, item)
        elif type(item).__name__ in _CODE:
            _log.warning("a pydantic %s never runs; make it a check: %r", type(item).__name__, item)
        else:
            _constrain(node, item)


def _merge(node: Object, keywords: Object) -> None:
    for key, value in clone(keywords).items():
        if key in _BOUNDS and type(value) in (int, float):
            value = _number(key, value)
        if key in _CHILDREN:
            _verify_types({key: value})
        if key == "const":
            node["enum"] = [value]
        elif key == "uniqueItems":
            node["x-kubernetes-list-type"] = "set" if value else "atomic"
        elif key == _RULES:
            node[key] = [*node.get(key, ()), *value]
        elif key.startswith("exclusiveM") and type(value) is not bool:
            node |= {key.removeprefix("exclusive").lower(): value, key: True}
        elif key in _NOISE or (key == "additionalProperties" and value is False):
            continue
        elif key in KEYWORDS:
            node[key] = value
        else:
            raise Unsupported(f"a CRD's schema has no keyword {key!r}; remove it, and use a Cel rule or a check")


def _constrain(node: Object, item: Any) -> None:
    for name, keyword in (("ge", "minimum"), ("gt", "minimum"), ("le", "maximum"), ("lt", "maximum")):
        if (bound := getattr(item, name, None)) is not None:
            _needs(node, f"{name}=", _NUMBERS)
            node[keyword] = _number(name, bound)
            node.pop(f"exclusive{keyword.title()}", None)
            if name in ("gt", "lt"):
                node[f"exclusive{keyword.title()}"] = True
    if (factor := getattr(item, "multiple_of", None)) is not None:
        _needs(node, "multiple_of=", _NUMBERS)
        node["multipleOf"] = _number("multiple_of", factor)
    for end in ("min", "max"):
        if (size := getattr(item, f"{end}_length", None)) is not None:
            _needs(node, f"{end}_length=", _SIZES)
            node[end + _SIZES[_type_of(node)]] = size
    if (pattern := getattr(item, "pattern", None)) is not None:
        _needs(node, "pattern=", _TEXTS)
        if isinstance(pattern, re.Pattern) and pattern.flags != re.compile(pattern.pattern).flags:
            raise Unsupported("a pattern's flags do not reach the API server; write them inline, as in (?i)")
        node["pattern"] = pattern.pattern if isinstance(pattern, re.Pattern) else pattern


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


def finish(node: Object) -> None:
    """Complete a node's default, and refuse the node if the API server would refuse it or warn about it."""
    _verify_keywords(node)
    if "default" in node:  # the API server judges a default as it stands, without the defaults inside it
        node["default"] = Schema.read(node).defaulted(node["default"])
    for fault in chain(node_faults(node), default_faults(node)):
        raise Unsupported(in_model_words(fault))
    for entry in node.get(_RULES, ()):
        _verify_rule(node, entry["rule"])


def in_model_words(fault: SchemaFault) -> str:
    return str(replace(fault, fix=_FIXES.get(fault.topic, fault.fix)))


def _verify_keywords(node: Object) -> None:
    if isinstance(node.get("pattern"), str):
        try:
            compile_pattern(node["pattern"])
        except ValueError as error:
            raise Unsupported(f"{error}; RE2 has no lookaround or backreferences, so use a check for those") from None
    _verify_types({key: value for key, value in node.items() if key not in _CHILDREN})
    formats = _FORMATS.get(_type_of(node), ())
    if "format" in node and node["format"] not in formats:
        raise Unsupported(
            f"the API server knows no format {node['format']!r} for {_type_of(node)}; it knows {', '.join(formats)}"
        )


def _verify_types(keywords: Object) -> None:
    for fault in schema_faults(keywords):
        raise Unsupported(f"{show(fault.path)} {fault.message}")


def _verify_rule(node: Object, rule: str) -> None:
    """The API server compiles the rule. This only catches the likeliest slip early: a field's Python name."""
    for path in re.findall(r"\b(?:self|oldSelf)((?:\.\w+)+)", re.sub(r"'[^']*'|\"[^\"]*\"", "", rule)):
        fields = node.get("properties", {})
        for name in path.split(".")[1:]:
            meant = next((wire for wire in fields if wire.lower() == name.replace("_", "").lower()), name)
            if name not in fields and meant != name and not name.startswith("__"):
                raise Unsupported(f"the rule {rule!r} names {name}; CEL uses the wire name, {meant}")
            fields = fields.get(name, {}).get("properties", {})

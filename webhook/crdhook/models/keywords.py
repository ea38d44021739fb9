"""Constraints and markers as schema keywords, refusing those that the API server would."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from annotated_types import GroupedMetadata
from pydantic.fields import FieldInfo

from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, clone, member
from crdhook.models.markers import Marker, keywords_of
from crdhook.schema.formats import FORMATS, compile_pattern
from crdhook.schema.openapi import KEYWORDS, schema_faults
from crdhook.schema.structural import Schema
from crdhook.schema.validation import prune, validate

_log = logging.getLogger(__name__)

_NUMBERS = ("integer", "number", "int-or-string")
_TEXTS = ("string", "int-or-string")
_SIZES = {"string": "Length", "int-or-string": "Length", "array": "Items", "object": "Properties"}
_FORMATS = {"string": tuple(FORMATS), "integer": ("int32", "int64"), "number": ("float", "double")}
_RULES = "x-kubernetes-validations"
_CODE = ("AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator", "Predicate")
_NOISE = ("title", "examples", "deprecated", "readOnly", "writeOnly", "discriminator", "$comment")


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
            node[keyword] = _number(node, name, bound)
            node.pop(f"exclusive{keyword.title()}", None)
            if name in ("gt", "lt"):
                node[f"exclusive{keyword.title()}"] = True
    if (factor := getattr(item, "multiple_of", None)) is not None:
        _needs(node, "multiple_of=", _NUMBERS)
        node["multipleOf"] = _number(node, "multiple_of", factor)
    for end in ("min", "max"):
        if (size := getattr(item, f"{end}_length", None)) is not None:
            _needs(node, f"{end}_length=", _SIZES)
            node[end + _SIZES[_type_of(node)]] = size
    if (pattern := getattr(item, "pattern", None)) is not None:
        _needs(node, "pattern=", _TEXTS)
        if isinstance(pattern, re.Pattern) and pattern.flags != re.compile(pattern.pattern).flags:
            raise Unsupported("a pattern's flags do not reach the API server; write them inline, as in (?i)")
        node["pattern"] = pattern.pattern if isinstance(pattern, re.Pattern) else pattern


def _number(node: Object, name: str, value: Any) -> int | float:
    if type(value) not in (int, float) or value - value != 0:
        raise Unsupported(f"{name}={value!r} must be a finite int or float")
    return int(value) if value == int(value) and abs(value) < 2**63 else float(value)


def verify(node: Object) -> None:
    """Refuse a finished node that the API server would refuse or warn about."""
    if isinstance(node.get("pattern"), str):
        try:
            compile_pattern(node["pattern"])
        except ValueError as error:
            raise Unsupported(f"{error}; RE2 has no lookaround or backreferences, so use a check for those") from None
    for fault in schema_faults(node):
        raise Unsupported(f"{show(fault.path)} {fault.message}")
    formats = _FORMATS.get(_type_of(node), ())
    if "format" in node and node["format"] not in formats:
        raise Unsupported(
            f"the API server knows no format {node['format']!r} for {_type_of(node)}; it knows {', '.join(formats)}"
        )
    if node.get("x-kubernetes-map-type", "atomic") not in ("atomic", "granular"):
        raise Unsupported('MapType is "atomic" or "granular"')
    if node.get("properties") and node.get("additionalProperties"):
        raise Unsupported('a model cannot also be a map; use a dict field, or extra="allow"')
    if node.get("x-kubernetes-embedded-resource") and "additionalProperties" in node:
        raise Unsupported("EmbeddedResource is for a model or dict[str, Any], not a typed map")
    if "x-kubernetes-list-type" in node:
        _verify_list(node)
    if "default" in node:
        _verify_default(node)
    for rule in node.get(_RULES, ()):
        _verify_rule(node, str(member(rule, "rule")))


def _verify_rule(node: Object, rule: str) -> None:
    """The API server compiles the rule. This only catches the likeliest slip early: a field's Python name."""
    for path in re.findall(r"\b(?:self|oldSelf)((?:\.\w+)+)", re.sub(r"'[^']*'|\"[^\"]*\"", "", rule)):
        fields = node.get("properties", {})
        for name in path.split(".")[1:]:
            meant = next((wire for wire in fields if wire.lower() == name.replace("_", "").lower()), name)
            if name not in fields and meant != name and not name.startswith("__"):
                raise Unsupported(f"the rule {rule!r} names {name}; CEL uses the wire name, {meant}")
            fields = fields.get(name, {}).get("properties", {})


def _verify_list(node: Object) -> None:
    kind, items = node["x-kubernetes-list-type"], node.get("items", {})
    if kind not in ("atomic", "set", "map"):
        raise Unsupported('ListType is "set" or "atomic"')
    if kind != "atomic" and items.get("nullable"):
        raise Unsupported(f"the items of a {kind} list cannot be None; remove `| None` from them")
    if kind == "set" and items.get("type") == "object" and items.get("x-kubernetes-map-type") != "atomic":
        raise Unsupported('the objects in a set must be MapType("atomic"); or key the list with ListMap')
    if kind == "set" and items.get("x-kubernetes-list-type", "atomic") != "atomic":
        raise Unsupported("the lists in a set must be atomic; use list or tuple for them")
    if kind != "map":
        return
    fields, keys = items.get("properties", {}), node.get("x-kubernetes-list-map-keys", ())
    if not fields or not keys or len(set(keys)) < len(keys):
        raise Unsupported("ListMap needs a list of models and names each key once; for scalars use set[...]")
    for key in keys:
        if key not in fields:
            raise Unsupported(f"the list key {key!r} is not a field of the items; use one of {', '.join(fields)}")
        if fields[key].get("type") in ("object", "array") or fields[key].get("nullable"):
            raise Unsupported(f"the list key {key!r} must be a string, number or boolean, and not nullable")
        if key not in items.get("required", ()) and "default" not in fields[key]:
            raise Unsupported(f"the list key {key!r} must be required or have a default")


def _verify_default(node: Object) -> None:
    schema = Schema.read(node)
    faults = [f"{show(path)} is an unknown field" for path in prune(schema, node["default"])[1]]
    faults += [f"{show(v.path)} {v.message}".strip() for v in validate(schema, schema.defaulted(node["default"]))]
    if faults:
        raise Unsupported(f"the default {node['default']!r} breaks the field's own schema: {'; '.join(faults)}")

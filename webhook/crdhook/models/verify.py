"""Refusing, in the words of models, a node of a schema that the API server would refuse or warn about."""

import re
from dataclasses import replace
from itertools import chain

from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object
from crdhook.models.unsupported import Unsupported
from crdhook.schema.formats import FORMATS, compile_pattern
from crdhook.schema.lint.fault import SchemaFault
from crdhook.schema.lint.nodes import default_faults, node_faults
from crdhook.schema.openapi import schema_faults
from crdhook.schema.structural import Schema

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
"""The fixes for faults in a schema, by their topic, for someone who writes models."""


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


def in_model_words(fault: SchemaFault) -> str:
    return str(replace(fault, fix=_FIXES.get(fault.topic, fault.fix)))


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

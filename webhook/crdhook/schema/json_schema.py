"""A version's schema as JSON Schema, for editors and kubeconform. It refuses only what the API server refuses.

A CRD's own schema will not do: it is silent on metadata and unknown fields, and its keywords have other meanings.
"""

import re

from crdhook.jsontree.values import MISSING, Object
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.structural import Schema

_SAME_MEANING = ("title", "description", "default", "enum", "multipleOf")
_SIZES = tuple(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties"))
_SHARED_FORMATS = ("date", "date-time", "ipv4", "ipv6")
"""The others are unknown to JSON Schema, or mean something else there, as `duration` does."""
_ONLY_IN_GO = re.compile(r"\(\?[^:]|\\[pPQAza]|\\x\{|\[:\^?\w+:\]|\[\^?\]")
"""Editors read a pattern as JavaScript does, which refuses or misreads these."""


def json_schema(crd: Crd, version: VersionInfo) -> Object:
    root = _node(version.schema, may_be_null=False, is_resource=True)
    for name, value in {"apiVersion": version.api_version, "kind": crd.kind}.items():
        root["properties"][name] = {"type": "string", "enum": [value]}
    root["required"] = list(dict.fromkeys([*root["required"], "metadata"]))
    root["properties"]["metadata"]["type"] = "object"
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "title": f"{crd.kind} {version.name}"}


def _node(schema: Schema, *, may_be_null: bool, is_resource: bool = False) -> Object:
    """`may_be_null` where the API server would drop a null, or put the default in its place."""
    node = _constraints(schema.openapi)
    if schema.type != "any":
        types = ["integer", "string"] if schema.type == "int-or-string" else [schema.type]
        types += ["null"] if may_be_null or schema.nullable else []
        node["type"] = types if len(types) > 1 else types[0]
    if "enum" in node and may_be_null and not schema.nullable:
        node["enum"] = [*node["enum"], None]
    if schema.items:
        node["items"] = _node(schema.items, may_be_null=schema.items.default is not MISSING)
    if schema.openapi.get("x-kubernetes-list-type") == "set":
        node["uniqueItems"] = True
    if schema.type == "object" or schema.properties:
        node |= _fields(schema, is_resource=is_resource or bool(schema.openapi.get("x-kubernetes-embedded-resource")))
    return node


def _fields(schema: Schema, *, is_resource: bool) -> Object:
    required = required_fields(schema)
    if is_resource:
        required = list(dict.fromkeys(["apiVersion", "kind", *required]))
    properties = {name: _node(child, may_be_null=name not in required) for name, child in schema.properties.items()}
    if is_resource:
        properties["metadata"] = _metadata(schema)
    others = _node(schema.values, may_be_null=True) if schema.values else schema.preserve
    node = {"properties": properties, "required": required}
    return {key: value for key, value in node.items() if value} | {"additionalProperties": others}


def required_fields(schema: Schema) -> list[str]:
    """Those that a manifest must have. The API server fills in a default before it looks."""
    defaulted = {name for name, child in schema.properties.items() if child.default is not MISSING}
    return [name for name in schema.openapi.get("required") or () if name not in defaulted]


def _metadata(resource: Schema) -> Object:
    """Kubernetes' own fields, with what the CRD says of the name."""
    node = _node(METADATA, may_be_null=True)
    declared = resource.openapi.get("properties", {}).get("metadata", {}).get("properties", {})
    for name in declared.keys() & {"name", "generateName"}:
        node["properties"][name] |= _constraints(declared[name])
    return node


def _constraints(openapi: Object) -> Object:
    """What a node says of a value, apart from its type and its parts."""
    node = {key: openapi[key] for key in (*_SAME_MEANING, *_SIZES) if openapi.get(key) is not None}
    for bound in ("minimum", "maximum"):
        exclusive = f"exclusive{bound.capitalize()}"
        if openapi.get(bound) is not None:
            node[exclusive if openapi.get(exclusive) else bound] = openapi[bound]
    if openapi.get("format") in _SHARED_FORMATS:
        node["format"] = openapi["format"]
    if openapi.get("pattern") and not _ONLY_IN_GO.search(openapi["pattern"]):
        node["pattern"] = openapi["pattern"]
    if openapi.get("example") is not None:
        node["examples"] = [openapi["example"]]
    # Branches are judged after defaults, and may have lost a pattern or a format here. So these only get laxer:
    # `not` is left out, and `oneOf` does not insist that the other branches fail.
    choices = [openapi[key] for key in ("anyOf", "oneOf") if openapi.get(key)]
    choices += [[branch] for branch in openapi.get("allOf") or ()]
    if choices and not openapi.get("x-kubernetes-int-or-string") and not Schema.read(openapi).has_defaults:
        node["allOf"] = [{"anyOf": [_branch(branch) for branch in branches]} for branches in choices]
    return node


def _branch(openapi: Object) -> Object:
    node = _constraints(openapi)
    if openapi.get("required"):
        node["required"] = openapi["required"]
    if openapi.get("properties"):
        node["properties"] = {name: _branch(child) for name, child in openapi["properties"].items()}
    if openapi.get("items"):
        node["items"] = _branch(openapi["items"])
    return node

"""The rules for a whole schema: those for each node, and those that depend on where a node stands."""

from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.paths import ITEMS, VALUES, Path, show
from crdhook.jsontree.values import Object
from crdhook.schema.lint.branches import nested
from crdhook.schema.lint.fault import SchemaFault, keywords_in_use
from crdhook.schema.lint.nodes import EMBEDDED, default_faults, envelope_faults, node_faults
from crdhook.schema.objectmeta import validate_embedded
from crdhook.schema.structural import ENVELOPE, Schema

_NOT_BESIDE_STATUS = (
    *("allOf", "anyOf", "oneOf", "not", "enum", "default", "minProperties", "maxProperties"),
    *("x-kubernetes-map-type", "x-kubernetes-int-or-string", EMBEDDED),
)
"""What the root cannot say when status is a subresource, since status is then validated by itself."""
_ANY_RESOURCE = Schema.read({"type": "object", EMBEDDED: True, "x-kubernetes-preserve-unknown-fields": True})


def structure_faults(root: Object, *, has_status: bool) -> Iterator[tuple[Path, SchemaFault]]:
    """Why the API server would refuse a version's schema. Its keywords must have values of the right types already."""
    for fault in _root_faults(keywords_in_use(root), has_status):
        yield (), fault
    for path, node in nodes_of(root):
        for fault in (*node_faults(node), *default_faults(node)):
            yield path, fault
        if not path or node.get(EMBEDDED):
            for below, fault in _inside_envelope_faults(node, root=not path):
                yield (*path, *below), fault


def nodes_of(node: Object, path: Path = ()) -> Iterator[tuple[Path, Object]]:
    """The node and all below it, without the branches of allOf and the like."""
    yield path, node
    properties = node.get("properties") or {}
    for segment, child in (*properties.items(), (ITEMS, node.get("items")), (VALUES, node.get("additionalProperties"))):
        if type(child) is dict:
            yield from nodes_of(child, (*path, segment))


def _root_faults(root: Object, has_status: bool) -> Iterator[SchemaFault]:
    if root.get("type", "object") != "object" or "nullable" in root or "additionalProperties" in root:
        yield SchemaFault("must have type: object, with neither nullable nor additionalProperties")
    if not root.get(EMBEDDED):
        yield from envelope_faults(root)
        yield from default_faults(root | {EMBEDDED: True})
    for keyword in _NOT_BESIDE_STATUS:
        if has_status and keyword in root:
            yield SchemaFault(f"cannot have {keyword} at its root, since status is a subresource", "move it to spec")
    # The API server asks this of the root's branches only.
    declared = dict(nodes_of(root))
    for path, _ in nested(root):
        if path not in declared:
            yield SchemaFault(f"names {show(path)} only inside allOf, anyOf, oneOf or not", "declare it outside too")
    metadata = keywords_in_use(declared.get(("metadata",), {}))
    other_keywords = metadata.keys() - {"type", "properties", "default", "example", "externalDocs"}
    if other_keywords or metadata.get("properties", {}).keys() - {"name", "generateName"}:
        yield SchemaFault("may restrict only name and generateName in metadata, which cannot have a description either")


def _inside_envelope_faults(resource: Object, *, root: bool) -> Iterator[tuple[Path, SchemaFault]]:
    """The rules for what a schema says inside the apiVersion, kind and metadata of a Kubernetes object."""
    for name, field in (resource.get("properties") or {}).items():
        if name not in ENVELOPE:
            continue
        for path, node in nodes_of(field, (name,)):
            if node.get(EMBEDDED):
                yield path, SchemaFault(f"is in an object's {name}, so it cannot be an embedded resource")
            if node.get("default") is None:
                continue
            if root or VALUES in path:
                yield path, SchemaFault(f"cannot have a default in an object's {name}", "set it in a mutator")
                continue
            example = {"apiVersion": "v1", "kind": "Example"} | _placed(path, node["default"])
            for violation in validate_embedded(_ANY_RESOURCE, example):
                yield path, SchemaFault(f"has a default with which {show(violation.path)} {violation.message}")


def _placed(path: Path, value: Any) -> Any:
    """The smallest object that has the value at the path."""
    for segment in reversed(path):
        value = [value] if segment is ITEMS else {segment: value}
    return value

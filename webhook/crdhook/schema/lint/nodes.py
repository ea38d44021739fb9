"""The rules for one node of a structural schema, wherever it stands."""

from collections.abc import Iterator

from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object
from crdhook.schema.lint.branches import branch_faults
from crdhook.schema.lint.fault import SchemaFault, keywords_in_use
from crdhook.schema.lint.lists import list_faults
from crdhook.schema.lint.validations import validation_faults
from crdhook.schema.objectmeta import validate_embedded
from crdhook.schema.structural import Schema
from crdhook.schema.validation import prune, validate

EMBEDDED = "x-kubernetes-embedded-resource"
_INT_OR_STRING = "x-kubernetes-int-or-string"
_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_MAP_TYPE = "x-kubernetes-map-type"


def node_faults(node: Object) -> Iterator[SchemaFault]:
    """Its keywords must have values of the right types already. The nodes below it are not judged."""
    node = keywords_in_use(node)
    yield from _type_faults(node)
    yield from _object_faults(node)
    yield from list_faults(node)
    yield from branch_faults(node)
    yield from validation_faults(node)
    if node.get(EMBEDDED):
        yield from _embedded_faults(node)


def _type_faults(node: Object) -> Iterator[SchemaFault]:
    if not (node.get("type") or node.get(_INT_OR_STRING) or node.get(_PRESERVE)):
        yield SchemaFault(f"needs a type, or {_PRESERVE}")
    if node.get(_PRESERVE) is False:
        yield SchemaFault(f"cannot have {_PRESERVE}: false", "leave it out")
    for keyword in (_PRESERVE, EMBEDDED):
        if node.get(_INT_OR_STRING) and node.get(keyword):
            yield SchemaFault(f"cannot have both {_INT_OR_STRING} and {keyword}")


def _object_faults(node: Object) -> Iterator[SchemaFault]:
    if "properties" in node and node.get("additionalProperties", True) is not True:
        yield SchemaFault("cannot have both properties and additionalProperties", topic="model as map")
    if _MAP_TYPE not in node:
        return
    if node.get("type") != "object":
        yield SchemaFault(f"has {_MAP_TYPE}, so it needs type: object")
    if node[_MAP_TYPE] not in ("atomic", "granular"):
        yield SchemaFault(f"has the map type {node[_MAP_TYPE]!r}", 'use "atomic" or "granular"')


def _embedded_faults(node: Object) -> Iterator[SchemaFault]:
    if node.get("type") != "object":
        yield SchemaFault("is an embedded resource, so it needs type: object")
    if "additionalProperties" in node:
        yield SchemaFault("is an embedded resource, so it cannot have additionalProperties", topic="embedded")
    elif "properties" not in node and not node.get(_PRESERVE):
        yield SchemaFault("is an embedded resource with no fields", f"give it properties, or {_PRESERVE}", "embedded")
    yield from envelope_faults(node)


def envelope_faults(resource: Object) -> Iterator[SchemaFault]:
    """For the root and for embedded resources, whose apiVersion, kind and metadata have fixed types."""
    properties = resource.get("properties") or {}
    for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        if name in properties and properties[name].get("type") != wanted:
            yield SchemaFault(f"is a Kubernetes object, so its {name} needs type: {wanted}")


def default_faults(node: Object) -> Iterator[SchemaFault]:
    """The API server judges a default as it is written: the defaults of its fields are not filled in first."""
    default = node.get("default")
    if default is None:
        return
    schema = Schema.read(node)
    _, unknown = prune(schema, default)
    reasons = [f"{show(path)} is an unknown field" for path in unknown]
    for violation in (*validate(schema, default), *validate_embedded(schema, default)):
        reasons.append(f"{show(violation.path)} {violation.message}".strip())
    if reasons:
        yield SchemaFault(f"is not valid: the default {default!r} breaks the field's own schema: {'; '.join(reasons)}")

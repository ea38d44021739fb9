"""CRDs with `spec.preserveUnknownFields: true`, which apiextensions.k8s.io/v1beta1 gave them by default.

The API server prunes nothing from their objects, asks no schema of them, and refuses them a conversion webhook.
"""

from typing import Any

from crdhook.jsontree.values import Object, member
from crdhook.problems import Finding, Level

_FREE_FORM = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}


def is_unpruned(crd: Object | None) -> bool:
    return member(crd, "spec", "preserveUnknownFields") is True


def with_schemas(crd: Object) -> Object:
    """The CRD with a schema that allows anything in each version that does without one."""
    versions = member(crd, "spec", "versions")
    if not is_unpruned(crd) or type(versions) is not list:
        return crd
    return crd | {"spec": crd["spec"] | {"versions": [_with_schema(entry) for entry in versions]}}


def _with_schema(entry: Any) -> Any:
    if type(entry) is not dict or member(entry, "schema", "openAPIV3Schema") is not None:
        return entry
    return entry | {"schema": _FREE_FORM}


def unpruned_finding(level: Level, name: str) -> Finding:
    """What to know before clearing the field of the CRD with this name, and how to do it."""
    message = (
        "is true, so the API server refuses a conversion webhook. "
        "Clearing it starts pruning: every field that the schema lacks goes from every object"
    )
    fix = (
        f"1. run `crdhook audit {name}`, which reports those fields as pruned; "
        "2. add them to the schema, or mark their parents x-kubernetes-preserve-unknown-fields, and apply that; "
        f"""3. kubectl patch crd {name} --type=merge -p '{{"spec":{{"preserveUnknownFields":false}}}}'"""
    )
    return Finding(level, "preserve-unknown", "spec.preserveUnknownFields", message, fix)

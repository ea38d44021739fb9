"""The API server's rules for metadata, which no CRD's schema states."""

from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, member
from crdhook.schema.formats import compile_pattern, is_dns_label, is_dns_subdomain
from crdhook.schema.structural import Schema
from crdhook.schema.validation import Violation, prune, shown, validate, walk

MAX_ANNOTATIONS = 256 << 10

_TEXT: Object = {"type": "string"}
_TIME: Object = {"type": "string", "format": "date-time"}
_TEXTS: Object = {"type": "object", "additionalProperties": _TEXT}
_INTEGER: Object = {"type": "integer"}
_FLAG: Object = {"type": "boolean"}
_OWNER = ("apiVersion", "kind", "name", "uid")


def _list_of(properties: Object, *required: str) -> Object:
    return {"type": "array", "items": {"type": "object", "properties": properties, "required": required}}


METADATA = Schema.read(
    {
        "type": "object",
        "properties": {
            **dict.fromkeys(("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion"), _TEXT),
            **dict.fromkeys(("generation", "deletionGracePeriodSeconds"), _INTEGER),
            **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), _TIME),
            **dict.fromkeys(("labels", "annotations"), _TEXTS),
            "finalizers": {"type": "array", "items": _TEXT},
            "ownerReferences": _list_of(
                dict.fromkeys(_OWNER, _TEXT | {"minLength": 1})
                | dict.fromkeys(("controller", "blockOwnerDeletion"), _FLAG),
                *_OWNER,
            ),
            "managedFields": _list_of(
                dict.fromkeys(("manager", "operation", "apiVersion", "fieldsType", "subresource"), _TEXT)
                | {"time": _TIME, "fieldsV1": {"x-kubernetes-preserve-unknown-fields": True}}
            ),
        },
    }
)

_WORD = "up to 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
_QUALIFIED = f"must be {_WORD}, after an optional prefix such as example.com/"
_NAME = "lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"


def is_word(text: str) -> bool:
    return bool(compile_pattern("^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")(text))


def is_qualified(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return is_word(name) and (not slash or bool(is_dns_subdomain(prefix)))


def _resources(schema: Schema, obj: Object) -> Iterator[tuple[Path, Object]]:
    """The object and those embedded in it."""
    for path, node, value in walk(schema, obj):
        if type(value) is dict and (not path or node.openapi.get("x-kubernetes-embedded-resource")):
            yield path, value


def unknown_metadata(schema: Schema, obj: Object) -> list[Path]:
    return [
        (*path, "metadata", *unknown)
        for path, resource in _resources(schema, obj)
        for unknown in prune(METADATA, resource.get("metadata"))[1]
    ]


def validate_metadata(schema: Schema, obj: Object, *, namespaced: bool) -> list[Violation]:
    """The faults in the metadata of an object, and in the envelopes of those embedded in it."""
    found = []
    for path, resource in _resources(schema, obj):
        metadata, _ = prune(METADATA, {} if resource.get("metadata") is None else resource["metadata"])
        faults = validate(METADATA, metadata)
        if not faults:
            faults = [*_common(metadata, namespaced or bool(path)), *(_embedded_name if path else _name)(metadata)]
        found += [Violation((*path, "metadata", *fault.path), fault.message, fault.reason) for fault in faults]
        found += [Violation((*path, name), message) for name, message in _envelope(resource) if path]
    return found


def _envelope(resource: Object) -> Iterator[tuple[str, str]]:
    for name, pattern, example in (
        ("apiVersion", "^([^/]+|[^/]*/[^/]*)$", "apps/v1"),
        ("kind", "^[A-Za-z]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?$", "Deployment"),
    ):
        value: Any = member(resource, name)
        if type(value) is not str or not compile_pattern(pattern)(value):
            yield name, f"is required in an embedded object, in the form of {example}"


def _name(metadata: Object) -> Iterator[Violation]:
    name, prefix = metadata.get("name"), metadata.get("generateName")
    if not name and not prefix:
        yield Violation(("name",), "is required, unless generateName is set", "FieldValueRequired")
    if name and not is_dns_subdomain(name):
        yield Violation(("name",), f"must be up to 253 {_NAME}, not {shown(name)}")
    if prefix and not is_dns_subdomain(f"{prefix[:-1]}a" if prefix[1:].endswith("-") else prefix):
        yield Violation(("generateName",), f"must be up to 253 {_NAME}, not {shown(prefix)}")


def _embedded_name(metadata: Object) -> Iterator[Violation]:
    if compile_pattern(r"^\.\.?$|[/%]")(metadata.get("name", "")):
        yield Violation(("name",), "must not be '.' or '..', or contain '/' or '%'")


def _common(metadata: Object, namespaced: bool) -> Iterator[Violation]:
    if namespaced and metadata.get("namespace") and not is_dns_label(metadata["namespace"]):
        yield Violation(("namespace",), "must be up to 63 lower-case letters, digits and '-', with no '-' at an end")
    for key, value in metadata.get("labels", {}).items():
        if not is_qualified(key):
            yield Violation(("labels", key), f"the key {_QUALIFIED}")
        if value and not is_word(value):
            yield Violation(("labels", key), f"must be {_WORD}, not {shown(value)}")
    annotations = metadata.get("annotations", {})
    for key in annotations:
        if not is_qualified(key.lower()):
            yield Violation(("annotations", key), f"the key {_QUALIFIED}")
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > MAX_ANNOTATIONS:
        yield Violation(("annotations",), f"must total at most {MAX_ANNOTATIONS} bytes", "FieldValueTooLong")
    finalizers = metadata.get("finalizers", ())
    for index, finalizer in enumerate(finalizers):
        if not is_qualified(finalizer):
            yield Violation(("finalizers", index), f"{_QUALIFIED}, not {shown(finalizer)}")
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield Violation(("finalizers",), "must not have both orphan and foregroundDeletion")
    if sum(bool(owner.get("controller")) for owner in metadata.get("ownerReferences", ())) > 1:
        yield Violation(("ownerReferences",), "must have at most one controller")

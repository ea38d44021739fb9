"""The API server's rules for metadata, which no CRD's schema states."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from crdhook.errors import CrdhookError
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object
from crdhook.problems import Cause
from crdhook.schema.formats import compile_pattern, is_dns_label, is_dns_subdomain
from crdhook.schema.structural import Schema
from crdhook.schema.validation import prune, shown, validate, walk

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
    """Whether the text can be a label's value, or the part of its key after the slash."""
    return bool(compile_pattern("^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$")(text))


def is_qualified(text: str) -> bool:
    """Whether the text can be a label's key, such as `example.com/team`."""
    prefix, slash, name = text.rpartition("/")
    return is_word(name) and (not slash or bool(is_dns_subdomain(prefix)))


def _embedded(schema: Schema, value: Any) -> Iterator[tuple[Path, Object]]:
    for path, node, child in walk(schema, value):
        if type(child) is dict and node.openapi.get("x-kubernetes-embedded-resource"):
            yield path, child


def unknown_metadata(schema: Schema, obj: Object) -> list[Path]:
    """The fields that ObjectMeta does not have, in the metadata of an object and of those embedded in it."""
    found: list[Path] = []
    for path, resource in ({(): obj} | dict(_embedded(schema, obj))).items():
        _, unknown = prune(METADATA, resource.get("metadata"))
        found += [(*path, "metadata", *field) for field in unknown]
    return found


def validate_metadata(schema: Schema, obj: Object, *, namespaced: bool) -> list[Cause]:
    """The faults in the metadata of an object, and in the envelopes of those embedded in it."""
    found = _metadata_faults(obj, _name, namespaced=namespaced)
    return found + [fault for fault in validate_embedded(schema, obj) if fault not in found]


def validate_embedded(schema: Schema, value: Any) -> list[Cause]:
    """The faults in the apiVersion, kind and metadata of the objects that are embedded in a value."""
    found = []
    for path, resource in _embedded(schema, value):
        faults = [*_metadata_faults(resource, _embedded_identity, namespaced=True), *_envelope(resource)]
        found += [replace(fault, path=(*path, *fault.path)) for fault in faults]
    return found


def _metadata_faults(
    resource: Object, identity: Callable[[Object], Iterator[Cause]], *, namespaced: bool
) -> list[Cause]:
    given = resource.get("metadata")
    metadata, _ = prune(METADATA, {} if given is None else given)
    # The rules below rely on the types.
    faults = validate(METADATA, metadata) or [*_common(metadata, namespaced), *identity(metadata)]
    return [replace(fault, path=("metadata", *fault.path)) for fault in faults]


def _envelope(resource: Object) -> Iterator[Cause]:
    for name, pattern, example in (
        ("apiVersion", "^([^/]+|[^/]*/[^/]*)$", "apps/v1"),
        ("kind", "^[A-Za-z]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?$", "Deployment"),
    ):
        value = resource.get(name)
        if type(value) is not str or not compile_pattern(pattern)(value):
            reason = "FieldValueInvalid" if name in resource else "FieldValueRequired"
            yield Cause((name,), f"is required in an embedded object, in the form of {example}", reason)


def _name(metadata: Object) -> Iterator[Cause]:
    name, prefix = metadata.get("name"), metadata.get("generateName")
    if not name and not prefix:
        yield Cause(("name",), "is required, unless generateName is set", "FieldValueRequired")
    if name and not is_dns_subdomain(name):
        yield Cause(("name",), f"must be up to 253 {_NAME}, not {shown(name)}")
    if prefix and not is_dns_subdomain(_without_last_dash(prefix)):
        yield Cause(("generateName",), f"must be up to 253 {_NAME}, not {shown(prefix)}")


def _without_last_dash(prefix: str) -> str:
    """A prefix may end in a dash, since the generated part follows it."""
    return f"{prefix[:-1]}a" if prefix[1:].endswith("-") else prefix


def _embedded_identity(metadata: Object) -> Iterator[Cause]:
    """An embedded object has laxer rules for names, and the API server does not fill in its bookkeeping."""
    if compile_pattern(r"^\.\.?$|[/%]")(metadata.get("name", "")):
        yield Cause(("name",), "must not be '.' or '..', or contain '/' or '%'")
    if compile_pattern("[/%]")(metadata.get("generateName", "")):
        yield Cause(("generateName",), "must not contain '/' or '%'")
    if metadata.get("generation", 0) < 0:
        yield Cause(("generation",), f"must be at least 0, not {metadata['generation']}")
    for index, entry in enumerate(metadata.get("managedFields", ())):
        for field, message in _manager_faults(entry):
            yield Cause(("managedFields", index, field), message)


def _manager_faults(entry: Object) -> Iterator[tuple[str, str]]:
    if entry.get("operation") not in ("Apply", "Update"):
        yield "operation", "must be Apply or Update"
    if entry.get("fieldsType", "") not in ("", "FieldsV1"):
        yield "fieldsType", "must be FieldsV1"
    manager = entry.get("manager", "")
    if len(manager.encode()) > 128 or not manager.isprintable():
        yield "manager", "must be up to 128 bytes of printable characters"
    if len(entry.get("subresource", "").encode()) > 256:
        yield "subresource", "must be up to 256 bytes"


def _owner_faults(owners: list[Object]) -> Iterator[str]:
    if sum(bool(owner.get("controller")) for owner in owners) > 1:
        yield "must have at most one controller"
    for owner in owners:
        if not compile_pattern("^([^/]*/)?[^/]+$")(owner["apiVersion"]):
            yield f"must name a version, as in apps/v1, not {shown(owner['apiVersion'])}"
        if owner["kind"] == "Event" and owner["apiVersion"] in ("v1", "/v1"):
            yield "must not name an Event, which cannot own objects"


def _common(metadata: Object, namespaced: bool) -> Iterator[Cause]:
    """The rules that hold for embedded objects too."""
    if namespaced and metadata.get("namespace") and not is_dns_label(metadata["namespace"]):
        yield Cause(("namespace",), "must be up to 63 lower-case letters, digits and '-', with no '-' at an end")
    for key, value in metadata.get("labels", {}).items():
        if not is_qualified(key):
            yield Cause(("labels", key), f"the key {_QUALIFIED}")
        if value and not is_word(value):
            yield Cause(("labels", key), f"must be {_WORD}, not {shown(value)}")
    annotations = metadata.get("annotations", {})
    for key in annotations:
        if not is_qualified(key.lower()):
            yield Cause(("annotations", key), f"the key {_QUALIFIED}")
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > MAX_ANNOTATIONS:
        yield Cause(("annotations",), f"must total at most {MAX_ANNOTATIONS} bytes", "FieldValueTooLong")
    finalizers = metadata.get("finalizers", ())
    for index, finalizer in enumerate(finalizers):
        if not is_qualified(finalizer):
            yield Cause(("finalizers", index), f"{_QUALIFIED}, not {shown(finalizer)}")
    if "orphan" in finalizers and "foregroundDeletion" in finalizers:
        yield Cause(("finalizers",), "must not have both orphan and foregroundDeletion")
    for message in _owner_faults(metadata.get("ownerReferences", [])):
        yield Cause(("ownerReferences",), message)


# Label selectors: from kubectl's `-l` syntax to the form that the API takes, and matching labels against that.

_SELECTOR_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"(?:[a-z0-9][-a-z0-9.]{{0,252}}/)?{_SELECTOR_NAME}"
LABEL_VALUE = f"(?:{_SELECTOR_NAME})?"
_TERM = re.compile(
    rf"!\s*(?P<absent>{LABEL_KEY})"
    rf"|(?P<key>{LABEL_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{LABEL_VALUE})"
    rf"|\s+(?P<word>in|notin)\s*\(\s*(?P<values>{LABEL_VALUE}(?:\s*,\s*{LABEL_VALUE})*)\s*\))?",
    re.ASCII,
)
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def parse_selector(text: str) -> Object:
    """A LabelSelector, without the parts that would be empty.

    `team=ml,!legacy` gives {matchLabels: {team: ml}, matchExpressions: [{key: legacy, operator: DoesNotExist}]}.
    """
    if not text.strip():
        return {}
    labels: dict[str, str] = {}
    expressions: list[Object] = []
    for term in _COMMA_OUTSIDE_PARENTHESES.split(text):
        match = _TERM.fullmatch(term.strip())
        if not match:
            raise CrdhookError(f"{term!r} is not a label selector such as team=ml, !legacy or env notin (dev,test)")
        # A map holds a key once, so a second `=` for that key has to be an expression.
        if match["sign"] in ("=", "==") and match["key"] not in labels:
            labels[match["key"]] = match["value"]
        else:
            expressions.append(_expression(match))
    parts = {"matchLabels": labels, "matchExpressions": expressions}
    return {name: part for name, part in parts.items() if part}


def _expression(term: re.Match[str]) -> Object:
    if term["absent"]:
        return {"key": term["absent"], "operator": "DoesNotExist"}
    comparison = term["sign"] or term["word"]
    if not comparison:
        return {"key": term["key"], "operator": "Exists"}
    values = [value.strip() for value in (term["values"] or term["value"] or "").split(",")]
    return {"key": term["key"], "operator": _OPERATORS[comparison], "values": values}


def show_selector(selector: Object) -> str:
    """A LabelSelector in kubectl's syntax, which `parse_selector` reads back."""
    terms = [f"{key}={value}" for key, value in sorted(selector.get("matchLabels", {}).items())]
    for expression in selector.get("matchExpressions", ()):
        key, operator = expression["key"], expression["operator"]
        if operator == "Exists":
            terms.append(key)
        elif operator == "DoesNotExist":
            terms.append(f"!{key}")
        else:
            terms.append(f"{key} {operator.lower()} ({','.join(expression.get('values', ()))})")
    return ",".join(terms)


def selects(selector: Object, labels: Object) -> bool:
    """Whether a LabelSelector matches an object with these labels. An empty one matches all."""
    if any(labels.get(key) != value for key, value in selector.get("matchLabels", {}).items()):
        return False
    return all(_holds(expression, labels) for expression in selector.get("matchExpressions", ()))


def _holds(expression: Object, labels: Object) -> bool:
    key, operator = expression["key"], expression["operator"]
    if operator == "Exists":
        return key in labels
    if operator == "DoesNotExist":
        return key not in labels
    is_listed = labels.get(key) in expression["values"]
    return is_listed if operator == "In" else not is_listed

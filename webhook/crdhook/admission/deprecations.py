"""Deprecated fields: the warning for a caller who sets one, and the note in the CRD."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from crdhook.admission.request import AdmissionRequest
from crdhook.errors import DefinitionError
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import ITEMS, VALUES, Path, find, get, parse, show
from crdhook.jsontree.values import Object, encode_sorted, key_of
from crdhook.problems import Cause
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import Schema

SOURCE = "deprecated"


class Deprecation(NamedTuple):
    version: VersionInfo
    pattern: Path
    message: str
    """What to do instead. May be empty."""

    def is_of_field(self, other: "Deprecation") -> bool:
        """Whether both are about the same field."""
        return (self.version.name, self.pattern) == (other.version.name, other.pattern)

    @property
    def is_in_status(self) -> bool:
        """Whether only a write to /status can set the field."""
        return self.version.has_status and self.pattern[0] == "status"


def declare(version: VersionInfo, text: str, message: str, label: str) -> Deprecation:
    """Raises `DefinitionError` for a path that the version lacks."""
    if not isinstance(text, str) or not isinstance(message, str):
        raise DefinitionError(f"{label} takes a version, a path and a message, all strings")
    pattern = parse(text)
    version.require_path(pattern, label)
    for depth, segment in enumerate(pattern):
        if type(segment) is int:
            raise DefinitionError(f"{label}: an item's position can change; write {show(pattern[:depth])}[*]")
    return Deprecation(version, pattern, " ".join(message.split()))


def note_in_crd(crd: Object, deprecation: Deprecation) -> None:
    """Edits `crd`. Its schema is replaced and not edited, since fields may share their nodes."""
    for entry in crd["spec"]["versions"]:
        if entry["name"] == deprecation.version.name:
            entry["schema"] = {"openAPIV3Schema": _with_note(entry["schema"]["openAPIV3Schema"], deprecation)}


def _with_note(openapi: Object, deprecation: Deprecation) -> Object:
    """A version's schema, with "Deprecated: ..." as the last paragraph of the field's description.

    A field with no schema of its own, such as one key of a map, has no place for it. Nor has metadata.
    """
    place: list[str] = []
    for segment in deprecation.pattern:
        if segment is ITEMS:
            place.append("items")
        elif segment is VALUES:
            place.append("additionalProperties")
        else:
            place += ["properties", str(segment)]
    node = get(openapi, place)
    if type(node) is not dict or deprecation.pattern[0] == "metadata":
        return openapi
    note = f"Deprecated: {deprecation.message}" if deprecation.message else "Deprecated."
    description = node.get("description", "")
    if note in description:
        return openapi
    noted: Object = put(openapi, (*place, "description"), f"{description}\n\n{note}".lstrip())
    return noted


def deprecated_uses(deprecations: list[Deprecation], request: AdmissionRequest) -> Iterator[Cause]:
    """A cause for each field that the write sets or changes, and that the caller's version deprecates.

    The API server fills in defaults before any webhook sees the object, so a field at its default counts as not set.
    """
    if request.operation == "DELETE" or request.subresource == "scale":
        return
    relevant = [deprecation for deprecation in deprecations if _can_set(request, deprecation)]
    if not relevant:
        return
    schema = relevant[0].version.schema
    new, old = schema.undefaulted(request.object), schema.undefaulted(request.old or {})
    for deprecation in relevant:
        message = f"is deprecated: {deprecation.message}" if deprecation.message else "is deprecated"
        for path in _changed(schema, deprecation.pattern, new, old):
            yield Cause(path, message, source=SOURCE, warning=True)


def _can_set(request: AdmissionRequest, deprecation: Deprecation) -> bool:
    """Whether the write is in the field's version, as sent and as received, and to the subresource that has it."""
    version = deprecation.version
    if request.version != version.name or request.object.get("apiVersion") != version.api_version:
        return False
    return deprecation.is_in_status == (request.subresource == "status")


def _changed(schema: Schema, pattern: Path, new: Object, old: Object) -> Iterator[Path]:
    """Where `new` has a value that `old` has not. A list item may have moved."""
    stored = Counter(_identity(schema, old, path, value) for path, value in find(old, pattern))
    for path, value in find(new, pattern):
        identity = _identity(schema, new, path, value)
        if stored[identity]:
            stored[identity] -= 1
        elif value is not None:
            yield path


def _identity(schema: Schema, obj: Object, path: Path, value: Any) -> tuple[object, ...]:
    """The value and its path, in which a list item goes by its keys, if it has any, and not by its position."""
    parts: list[object] = [encode_sorted(value)]
    for depth, segment in enumerate(path):
        if type(segment) is not int:
            parts.append(segment)
            continue
        items = schema.at(path[:depth])
        if items and items.keys:
            parts.append(key_of(get(obj, path[: depth + 1]), items.keys))
    return tuple(parts)

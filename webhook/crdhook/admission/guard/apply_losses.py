"""Noticing that server-side apply has lost a field, of the manifest or of another manager, before any webhook ran."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from crdhook.admission.request import AdmissionRequest
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, get, overlap
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema import managed_fields

_BY_RULES = (
    "was applied, but is missing from the result. Leave it out rather than applying null; "
    "otherwise the function that converts it must accept partial objects, or its parent not be nullable"
)
_BY_EMPTY_LIST = (
    "was applied, but is missing from the result. Leave it out rather than applying null; "
    "otherwise an empty list beside it has misled the API server. Apply again, or remove that list with a patch"
)
_WITH_ITS_PARENT = (
    "belongs to the field manager {owner}, and would be lost with its parent. In an apply, an empty list beside it "
    "has misled the API server: leave that list out, and remove it with a patch if it is stored. "
    "To remove the parent on purpose, use another field manager"
)


def lost_in_apply(converter: Converter, request: AdmissionRequest, version: str) -> Iterator[tuple[Path, str]]:
    """Each field at risk that the manager has come to own and the object lacks, with what to do about it."""
    missing = _owned_but_missing(request, request.object)
    if not missing:
        return
    before = set(_owned_but_missing(request, request.old))
    for path in missing:
        if path in before:
            continue
        if any(overlap(path, each) for each in _paths_at_risk(converter, version)):
            yield path, _BY_RULES
        elif _is_hidden(converter, path, version) and _has_empty_list(request.object.get(str(path[0]))):
            # An empty list is in no field set. So in a version that shows nothing else of the parent, apply takes
            # the parent for unused and removes it, and the hidden field goes too. It depends on the order of versions.
            yield path, _BY_EMPTY_LIST


def lost_with_parent(converter: Converter, request: AdmissionRequest, old: Views) -> Iterator[tuple[str, Path, str]]:
    """The version, path and message of each hidden field of another manager that went with a parent of this one's.

    A manager applies `status: {workers: []}` in place of `status: {phase: x}`, and another owns `status.epoch`. In a
    version that hides `epoch`, apply finds nothing owned in `status`, and removes it.
    """
    parents = _vanished_parents(request)
    if not parents:
        return
    for entry in managed_fields.entries(request.old):
        version = managed_fields.version_name(entry)
        if entry.get("manager") == request.manager or version not in converter.crd.versions:
            continue
        for path, value in managed_fields.leaves(entry["fieldsV1"], old.json(version)):
            above = (converter.translate(path[:depth], version, old.version) for depth in range(1, len(path)))
            if value is not MISSING and parents.intersection(above) and _is_hidden(converter, path, version):
                yield version, path, _WITH_ITS_PARENT.format(owner=entry.get("manager"))


def _vanished_parents(request: AdmissionRequest) -> set[Path]:
    """The objects in which the manager had applied fields, and which this write removes whole."""
    entry = managed_fields.applied(request.old, request.manager, request.subresource)
    if entry is None or entry.get("apiVersion") != request.object["apiVersion"]:
        return set()
    # A review does not say whether it is an apply. A manager that also writes otherwise gets the benefit of the doubt.
    own = [each for each in managed_fields.entries(request.object) if each.get("manager") == request.manager]
    if any(each.get("operation") == "Update" for each in own):
        return set()
    gone = [path for path, value in managed_fields.leaves(entry["fieldsV1"], request.object) if value is MISSING]
    objects = [path for path in gone if type(path[-1]) is str and type(get(request.old, path)) is dict]
    if not objects:
        return set()
    applied = [path for path, _ in managed_fields.leaves(entry["fieldsV1"], request.old)]
    return {path for path in objects if path not in applied}  # one that it owned whole is its to remove


def _owned_but_missing(request: AdmissionRequest, obj: Object | None) -> list[Path]:
    entry = managed_fields.applied(obj, request.manager, request.subresource)
    if entry is None or entry.get("apiVersion") != request.object["apiVersion"]:
        return []
    return [path for path, value in managed_fields.leaves(entry["fieldsV1"], obj) if value is MISSING]


def _is_hidden(converter: Converter, path: Path, version: str) -> bool:
    return any(converter.translate(path, version, other) is None for other in converter.crd.versions)


def _has_empty_list(value: Any) -> bool:
    if type(value) is dict:
        return any(map(_has_empty_list, value.values()))
    if type(value) is list:
        return not value or any(map(_has_empty_list, value))
    return False


@cache
def _paths_at_risk(converter: Converter, version: str) -> list[Path]:
    """Where the rules let server-side apply lose a field, by `version`'s names.

    Apply converts partial objects, and a `function` may need the whole. Apply also leaves a null for a parent that it
    has emptied. If that parent is nullable, the null reads as the client's, and the hidden fields below it go.
    """
    found = []
    for direction in converter.directions:
        for path in (*direction.covers, *_nullable_parents_of_hidden_fields(direction)):
            translated = converter.translate(path, direction.source.name, version)
            if translated:
                found.append(translated)
    return found


def _nullable_parents_of_hidden_fields(direction: Direction) -> Iterator[Path]:
    """Named as in the direction's source, and nullable in its target."""
    for hidden in direction.hidden:
        for depth in range(1, len(hidden)):
            parent = hidden[:depth]
            translated = direction.translate(parent)
            schema = direction.target.schema.at(translated) if translated else None
            if schema and schema.nullable:
                yield parent

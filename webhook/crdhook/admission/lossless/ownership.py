"""Keeping managedFields as they would be if there were one version and no stash."""

from typing import Any

from crdhook.admission.request import Write
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.status_note import is_note
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet

_ITSELF: FieldSet = {".": {}}


def given_back(converter: Converter, obj: Object, write: Write) -> Object:
    """Return to managers in other versions the fields that they lost to a change that will not happen.

    The API server compares the request with the stored object before admission. If the request lacks the stash, or the
    status or spec that is about to be put back, it takes those fields for removed.
    """
    if write.old is None or _same_for_managers(converter, write.object, obj):
        return obj
    versions = {version.api_version: name for name, version in converter.definition.versions.items()}
    entries = {_identity(entry): entry for entry in managed_fields.entries(obj)}
    views: dict[str, list[Object]] = {}
    changed = False
    for before in managed_fields.entries(write.old):
        api_version, now = str(before.get("apiVersion")), entries.get(_identity(before))
        if api_version == obj["apiVersion"] or api_version not in versions or is_note(before):
            continue
        if now and now.get("apiVersion") != api_version:  # this is its apply, in another version
            continue
        if api_version not in views:
            objects = write.old, write.object, obj
            views[api_version] = [converter.convert(each, api_version, storable=False) for each in objects]
        if taken := _wrongly_taken(before["fieldsV1"], *views[api_version]):
            entries[_identity(before)] = before | {"fieldsV1": _merged(now["fieldsV1"], taken) if now else taken}
            changed = True
    return _with_entries(obj, sorted(entries.values(), key=_order)) if changed else obj


def _same_for_managers(converter: Converter, sent: Object, final: Object) -> bool:
    stashes = (member(each, "metadata", "annotations", converter.stash.key) for each in (sent, final))
    return same(*stashes) and same(sent | {"metadata": None}, final | {"metadata": None})


def _identity(entry: Object) -> tuple[str, ...]:
    """A manager has one Apply entry, and one Update entry for each version."""
    names = ("manager", "operation", "subresource") + (() if entry.get("operation") == "Apply" else ("apiVersion",))
    return tuple(str(entry.get(name, "")) for name in names)


def _order(entry: Object) -> tuple[str, ...]:
    """The API server's own, so that a write that changes nothing writes nothing."""
    return tuple(str(entry.get(name, "")) for name in ("operation", "time", "manager", "apiVersion", "subresource"))


def _wrongly_taken(owned: FieldSet, old: Any, sent: Any, final: Any) -> FieldSet:
    """The owned fields that the request changes or lacks, and that the final object has as they were."""
    taken: FieldSet = {}
    sides = (managed_fields.children(owned, node) for node in (old, sent, final))
    for (key, _, was), (_, _, requested), (_, _, result) in zip(*sides, strict=True):
        if was is MISSING or result is MISSING or same(was, requested):
            continue
        inner = owned[key] if type(owned[key]) is dict else {}
        if not inner and (requested is MISSING or same(was, result)):
            taken[key] = {}
        elif inner:
            below = _wrongly_taken(inner, was, requested, result)
            if "." in inner and requested is MISSING:
                below |= _ITSELF
            if below:
                taken[key] = {} if below == _ITSELF else below
    return taken


def _merged(left: FieldSet, right: FieldSet) -> FieldSet:
    """The union. An empty node stands for the field itself, which beside its children is written as a dot."""
    merged = left | right
    for key in left.keys() & right.keys():
        if left[key] or right[key]:
            merged[key] = _merged(left[key] or _ITSELF, right[key] or _ITSELF)
    return merged


def without_stash(converter: Converter, obj: Object) -> Object:
    """No manager owns the stash, or the bare map that it comes and goes in. Either would conflict with every apply."""
    entries = member(obj, "metadata", "managedFields")
    if type(entries) is not list:
        return obj
    keys = {f"f:{converter.stash.key}", f"f:{converter.stash.forget_key}"}
    kept = [rest for entry in entries if (rest := _without_annotations(entry, keys)) is not None]
    return obj if kept == entries else _with_entries(obj, kept)


def _without_annotations(entry: Any, keys: set[str]) -> Any:
    """None if the entry owns nothing else."""
    owned = member(entry, "fieldsV1", "f:metadata", "f:annotations")
    if type(owned) is not dict:
        return entry
    rest = {key: child for key, child in owned.items() if key not in keys}
    metadata = _replaced(entry["fieldsV1"]["f:metadata"], "f:annotations", rest if rest.keys() - {"."} else {})
    fields = _replaced(entry["fieldsV1"], "f:metadata", metadata)
    return entry | {"fieldsV1": fields} if fields else None


def _replaced(fields: FieldSet, key: str, child: FieldSet) -> FieldSet:
    """An empty node would mean owning the whole field, so it goes."""
    return {name: value for name, value in (fields | {key: child}).items() if name != key or child}


def with_note(obj: Object, note: Object | None) -> Object:
    """The object with this status note and no other. Clients can write managedFields, so theirs are never taken."""
    entries = member(obj, "metadata", "managedFields")
    entries = entries if type(entries) is list else []
    kept = [entry for entry in entries if not is_note(entry)]
    if note:
        return _with_entries(obj, sorted([*kept, note], key=_order))
    return obj if len(kept) == len(entries) else _with_entries(obj, kept)


def _with_entries(obj: Object, entries: list[Object]) -> Object:
    return obj | {"metadata": obj["metadata"] | {"managedFields": entries}}

"""Keeping managedFields as they would be if there were one version and no stash."""

from typing import Any

from crdhook.admission.request import AdmissionRequest
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.status_note import is_note
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet


def restore_owners_of_kept_fields(converter: Converter, obj: Object, request: AdmissionRequest) -> Object:
    """Return to managers in other versions the fields that they lost to a change that will not happen.

    The API server compares the request with the stored object before admission. If the request lacks the stash, or the
    status or spec that is about to be put back, it takes those fields for removed.
    """
    if request.old is None or _same_for_managers(converter, request.object, obj):
        return obj
    api_versions = {version.api_version for version in converter.crd.versions.values()}
    entries = {managed_fields.identity(entry): entry for entry in managed_fields.entries(obj)}
    views: dict[str, list[Object]] = {}
    changed = False
    for before in managed_fields.entries(request.old):
        api_version, identity = str(before.get("apiVersion")), managed_fields.identity(before)
        if api_version == obj["apiVersion"] or api_version not in api_versions or is_note(before):
            continue
        now = entries.get(identity)
        if now and now.get("apiVersion") != api_version:  # this write is that manager's apply, in another version
            continue
        if api_version not in views:
            objects = request.old, request.object, obj
            views[api_version] = [converter.convert(each, api_version, storable=False) for each in objects]
        fields = _wrongly_taken(before["fieldsV1"], *views[api_version])
        if not fields:
            continue
        if now:
            fields = managed_fields.union([now["fieldsV1"], fields])
        entries[identity] = before | {"fieldsV1": fields}
        changed = True
    if not changed:
        return obj
    return _with_entries(obj, sorted(entries.values(), key=managed_fields.sort_key))


def _same_for_managers(converter: Converter, sent: Object, final: Object) -> bool:
    """Whether the guard has left alone all that decides who owns what, in any version."""
    for key in converter.stash.keys:
        if not same(member(sent, "metadata", "annotations", key), member(final, "metadata", "annotations", key)):
            return False
    return same(sent | {"metadata": None}, final | {"metadata": None})


def _wrongly_taken(owned: FieldSet, old: Any, sent: Any, final: Any) -> FieldSet:
    """The owned fields that the request changes or lacks, and that the final object has as they were."""
    taken: FieldSet = {}
    sides = (managed_fields.children(owned, value) for value in (old, sent, final))
    for (key, _, was), (_, _, requested), (_, _, result) in zip(*sides, strict=True):
        if was is MISSING or result is MISSING or same(was, requested):
            continue
        node = owned[key]
        if not node or type(node) is not dict:  # a leaf
            if requested is MISSING or same(was, result):
                taken[key] = {}
            continue
        below = _wrongly_taken(node, was, requested, result)
        if requested is MISSING and managed_fields.owns_itself(node):
            taken[key] = managed_fields.with_itself(below)
        elif below:
            taken[key] = below
    return taken


def with_stash_unowned(converter: Converter, obj: Object) -> Object:
    """The object with no manager owning the stash, the forget annotation, or an otherwise empty map of annotations.

    The stash changes with other managers' writes, so its owner would conflict with their applies.
    """
    entries = member(obj, "metadata", "managedFields")
    if type(entries) is not list:
        return obj
    kept = []
    for entry in entries:
        fields = member(entry, "fieldsV1")
        rest = managed_fields.without_annotations(fields, (*converter.stash.keys, converter.stash.forget_key))
        if rest != fields:
            entry = entry | {"fieldsV1": rest} if rest else None  # an entry that owns nothing goes
        if entry is not None:
            kept.append(entry)
    return obj if kept == entries else _with_entries(obj, kept)


def with_note(obj: Object, note: Object | None) -> Object:
    """The object with this status note and no other. Clients can write managedFields, so theirs are never taken."""
    entries = member(obj, "metadata", "managedFields")
    if type(entries) is not list:
        entries = []
    kept = [entry for entry in entries if not is_note(entry)]
    if note:
        return _with_entries(obj, sorted([*kept, note], key=managed_fields.sort_key))
    return obj if len(kept) == len(entries) else _with_entries(obj, kept)


def _with_entries(obj: Object, entries: list[Object]) -> Object:
    return obj | {"metadata": obj["metadata"] | {"managedFields": entries}}

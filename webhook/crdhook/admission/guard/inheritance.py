"""Carrying the stored object's stash through an update, whatever stash the client sent."""

from dataclasses import replace
from typing import Any

from crdhook.admission.request import AdmissionRequest
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.explain import unknown_data
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.annotation import is_note
from crdhook.conversion.stash.format import Record
from crdhook.conversion.stash.locate import not_shown
from crdhook.conversion.stash.restore import UNMATCHED_EARLIER, UNMATCHED_ITEM
from crdhook.jsontree.edit import Draft, unlike_both
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet
from crdhook.schema.structural import ENVELOPE

# Keeping managedFields as they would be if there were one version and no stash.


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
            views[api_version] = [converter.convert(each, api_version) for each in objects]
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


# The stash that a write gets.


def inherit(
    converter: Converter, old: Object, new: Object, forgotten: set[str], events: list[Event], *, status: bool = False
) -> Object:
    """`new` with the stash entries of `old` that still apply. With `status`, this is a write to /status.

    An earlier release may have stashed a field that this one shows. So the stored object is first brought up to today's
    rules, and the client's edit is made to the result. That way neither change is taken for the other.
    """
    found = converter.stash.read(old, events)
    if not status:
        events += _as_earlier([Event("dropped", loss.version, loss.path, reason=loss.reason) for loss in found.lost])
    bare = converter.stash.put(with_note(old, None), "")
    records: list[Record] = []
    for record in found.records:
        for part in _remembered(converter, old, record, status) if record.version in forgotten else [record]:
            records += _without_shown_unknown_fields(converter, part, bare)
    text = stash_format.write(records, found.later)
    if not text:
        return converter.stash.put(new, "")

    refresh_events: list[Event] = []
    current = refresh(converter, converter.stash.put(bare, text), refresh_events, status=status)
    merged = _with_moved_values(new, bare, current)
    if merged is None:  # the two changes overlap, so the old entries are matched against the edited object instead
        return refresh(converter, converter.stash.put(new, text), events, status=status)
    events += _as_earlier(refresh_events)
    merged = converter.stash.put(merged, member(current, "metadata", "annotations", converter.stash.key) or "")
    if _same_content(merged, current):
        return merged
    return refresh(converter, merged, events, status=status)


def _as_earlier(events: list[Event]) -> list[Event]:
    """For what the stored object meets by itself, so that this write's edit is not blamed for it."""
    return [replace(event, reason=UNMATCHED_EARLIER) if event.reason == UNMATCHED_ITEM else event for event in events]


def _remembered(converter: Converter, obj: Object, record: Record, status: bool) -> list[Record]:
    """What stays of a version that is forgotten: the part of the object that this write has no right to."""
    if not converter.version_of(obj).has_status:
        return []
    return stash_format.section([record], status=not status)


def old_for_checks(converter: Converter, old: Object, guarded: Object, *, status: bool) -> Object:
    """The stored object, with any values that the guard has moved out of the stash moved in it too.

    Otherwise a check would take the move for the client's edit, and an immutable field would block every update.
    """
    found = converter.stash.read(old)
    if not found.records or found == converter.stash.read(guarded):
        return old
    result = refresh(converter, old, [], status=status)
    if _same_content(result, old):
        return old
    return with_note(result, None)


def drops_unknown_data(converter: Converter, new: Object, old: Object) -> bool:
    """Whether `new` lacks an entry of `old` for a version or a field that this app does not have."""

    def carried(obj: Object) -> set[tuple[str, bytes]]:
        return set(unknown_data(converter, inherit(converter, obj, obj, set(), [])))

    if not converter.can_stash or not any(unknown_data(converter, old)):
        return False
    return not carried(old) <= carried(new)


def refresh(converter: Converter, obj: Object, events: list[Event], *, status: bool = False) -> Object:
    """`Converter.refreshed`, kept to the part of the object that this write can change.

    Where status is a subresource, a write changes either status or the rest. The API server discards the other part.
    """
    found_events: list[Event] = []
    result = converter.refreshed(obj, found_events)
    if not converter.version_of(obj).has_status:
        events += found_events
        return result
    if _same_content(_section(result, status=not status), _section(obj, status=not status)):
        # A write to /status leaves the other entries alone. Any other write rewrites the whole annotation.
        if status:
            found_events = [event for event in found_events if event.path[:1] == ("status",)]
        events += found_events
        return result

    # A value moved into the part that will be discarded. That part's entries must wait for a write to it.
    found = converter.stash.read(obj)
    writable = stash_format.section(found.records, status=status)
    waiting = stash_format.section(found.records, status=not status)
    result = converter.refreshed(converter.stash.put(obj, stash_format.write(writable)), events)
    records = converter.stash.read(result).records + waiting
    return converter.stash.put(result, stash_format.write(records, found.later))


def _section(obj: Object, *, status: bool) -> Object:
    """Only the status, or all the rest."""
    return {key: value for key, value in obj.items() if (key == "status") is status}


def _same_content(left: Object, right: Object) -> bool:
    return same(left | {"metadata": None}, right | {"metadata": None})


def _without_shown_unknown_fields(converter: Converter, record: Record, old: Object) -> list[Record]:
    """The record, less its entries for fields that this app does not know and that the stored object shows.

    A client can see such a field and remove it. An entry would bring it back.
    """
    version = converter.crd.versions.get(record.version)
    if version is None or all(version.schema.at(entry.path) for entry in record.entries):
        return [record]
    view = converter.convert(old, version.name)
    return not_shown(record, converter.direction_from(version.name), view)


def _with_moved_values(new: Object, old: Object, current: Object) -> Object | None:
    """A three-way merge: `new` with the values that left the stash between `old` and `current`. The client's win.

    None if the client has edited a list that they moved into, since only the stash can follow its items.
    """
    draft = Draft(new)
    for path in unlike_both(current, old, old):
        if path[0] in ENVELOPE:
            continue
        outermost_list = next((path[:depth] for depth, key in enumerate(path) if type(key) is int), None)
        if outermost_list and not same(get(new, outermost_list), get(old, outermost_list)):
            return None
        has_parent = get(old, path[:-1]) is MISSING or type(get(new, path[:-1])) in (dict, list)
        if has_parent and same(get(new, path), get(old, path)):
            draft.set(path, get(current, path))
        elif get(old, path) is MISSING and type(get(current, path)) is dict:
            return None  # the client has begun the same new object, and may have set other fields of it
    return draft.root


def is_first_status(converter: Converter, old: Object) -> bool:
    """Whether the stored object has no status yet, hidden or not."""
    status = converter.version_of(old).schema.undefaulted(old).get("status")
    return not status and not status_entries(converter, old)


def status_entries(converter: Converter, obj: Object) -> str:
    """The part of the stash that is about status, as text. Empty if there is none."""
    return stash_format.write(stash_format.section(converter.stash.read(obj).records, status=True))

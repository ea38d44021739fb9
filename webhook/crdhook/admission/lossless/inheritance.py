"""Carrying the stored object's stash through an update, whatever stash the client sent."""

from crdhook.admission.lossless import ownership
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.format import Record
from crdhook.conversion.stash.later_fields import not_shown
from crdhook.jsontree.diff import unlike_both
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.schema.structural import ENVELOPE


def inherit(
    converter: Converter, old: Object, new: Object, forgotten: set[str], events: list[Event], *, status: bool = False
) -> Object:
    """`new` with the entries of `old` that still apply. With `status`, this is a write to /status.

    The stored object is brought up to today's rules first, and the edit comes second. So what a release changed and
    what the client changed are never taken for each other.
    """
    found = converter.stash.read(old, events)
    events += (Event("dropped", loss.version, loss.path, reason=loss.reason) for loss in found.lost if not status)
    records = [record for record in found.records if record.version not in forgotten]
    bare = converter.stash.put(ownership.with_note(old, None), "")
    text = stash_format.write([part for record in records for part in _needed(converter, record, bare)], found.later)
    if not text:
        return converter.stash.put(new, "")

    met: list[Event] = []
    current = refresh(converter, converter.stash.put(bare, text), met, status=status)
    merged = _with_moved_values(new, bare, current)
    if merged is None:
        return refresh(converter, converter.stash.put(new, text), events, status=status)
    events += met
    merged = converter.stash.put(merged, member(current, "metadata", "annotations", converter.stash.key) or "")
    return merged if _same_content(merged, current) else refresh(converter, merged, events, status=status)


def settled(converter: Converter, old: Object, guarded: Object, *, status: bool) -> Object:
    """The stored object with the values that the guard moves out of its stash, which are not the client's edit."""
    found = converter.stash.read(old)
    if not found.records or found == converter.stash.read(guarded):
        return old
    result = refresh(converter, old, [], status=status)
    return old if _same_content(result, old) else ownership.with_note(result, None)


def refresh(converter: Converter, obj: Object, events: list[Event], *, status: bool = False) -> Object:
    """`Converter.refreshed`, for a write that can change either status or the rest, where status is a subresource."""
    met: list[Event] = []
    result = converter.refreshed(obj, met)
    if not converter.version_of(obj).has_status:
        events += met
        return result
    # What befalls status on the way is this write's news either way. A write to /status leaves the rest as it is.
    if _same_content(_section(result, status=not status), _section(obj, status=not status)):
        events += (event for event in met if not status or event.path[:1] == ("status",))
        return result
    # A value cannot move into the part that the API server discards, so that part's entries wait for a write to it.
    found = converter.stash.read(obj)
    writable = converter.stash.put(obj, stash_format.write(stash_format.section(found.records, status=status)))
    result = converter.refreshed(writable, events)
    records = converter.stash.read(result).records + stash_format.section(found.records, status=not status)
    return converter.stash.put(result, stash_format.write(records, found.later))


def _section(obj: Object, *, status: bool) -> Object:
    return {key: value for key, value in obj.items() if (key == "status") is status}


def _same_content(left: Object, right: Object) -> bool:
    return same(left | {"metadata": None}, right | {"metadata": None})


def _needed(converter: Converter, record: Record, old: Object) -> list[Record]:
    """A field that this app does not know needs no entry if the stored object shows it: then clients can remove it."""
    version = converter.definition.versions.get(record.version)
    if version is None or all(version.schema.at(entry.path) for entry in record.entries):
        return [record]
    return not_shown(
        record, converter.direction_from(version.name), converter.convert(old, version.name, storable=False)
    )


def _with_moved_values(new: Object, old: Object, current: Object) -> Object | None:
    """`new` with the values that moved from the stash into `old`, except where the client has written its own.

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

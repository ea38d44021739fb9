"""Restoring: put stashed entries back, except where that would undo or contradict an edit.

`restore` is the pipeline: locate the entries, sort them, try the current ones, try those of an earlier release, and say
what became of the rest. Each stage returns values, and none goes back to one before it.
"""

from collections import defaultdict
from typing import Any, Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from crdhook.conversion import Event, EventKind
from crdhook.conversion.stash.format import Entry, Record
from crdhook.conversion.stash.list_identity import amended, is_hollow
from crdhook.conversion.stash.locate import Located, Unlocated, applied, locate_entries
from crdhook.conversion.stash.provenance import Provenance, Way
from crdhook.conversion.stash.trials import Source, Taken
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, find, get, overlap
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.structural import ENVELOPE, Schema

UNMATCHED_ITEM = "its list item cannot be recognised after this edit"
UNMATCHED_EARLIER = "its list item cannot be recognised after an edit that crdhook did not admit"
_GONE = "the list item or the parent that held it has been removed"
EDITED = "what it belonged to has been edited or removed"
_OTHER_VALUE = "another version has gained this field, and holds a different value"
_UNEXPLAINED = "crdhook 0.1.0 saved it under other rules, or before an edit that the guard did not see"
_UNFIT = "today's rules cannot convert it together with the rest of the object"
_TOO_MANY = "too many entries contradicted this edit to try each of them"
_OWN_VERSION = "it is for the object's own version, where the object itself is the truth"

Fate = tuple[EventKind, str]
"""What became of an entry, and why."""
Standing = Literal["current", "stale", "now visible", "copy"]
"""How an entry that may still apply stands to the object.

current       the rules give what they gave when it was saved
stale         they give something else, after an edit or a change of the app
now visible   it was hidden, and the source version has a field for it now
copy          the object holds its value already
"""


class Restored(NamedTuple):
    """The object between the records of one step's target version."""

    source: Source
    """It changes only where an entry of an earlier release now shows in it."""
    obj: Object
    with_defaults: Object


def restore(record: Record, before: Restored, way: Way, events: list[Event]) -> tuple[Restored, list[Record]]:
    """Take the entries, all for paths that the target version has, that still apply. Also gives the copies to keep."""
    source, start = before.source, before.obj
    direction = source.direction
    provenance = Provenance(record, direction.back, way.views)

    def note(entry: Entry, kind: EventKind, reason: str = "") -> None:
        events.append(Event(kind, record.version, entry.path, entry.value, reason))

    sound = []
    for entry in record.entries:
        if is_well_formed(entry, direction.target.schema):
            sound.append(entry)
        else:
            note(entry, "corrupt", "it is not of the field's type")

    found = locate_entries(sound, record, direction.back, start, before.with_defaults, provenance.is_unedited_list)

    copies: list[Entry] = []
    standings: dict[Standing, list[Located]] = defaultdict(list)
    for each in found:
        standing = _standing(each, record, provenance, before, way)
        if isinstance(standing, tuple):
            note(each.entry, *standing)
        elif standing == "copy" or isinstance(each, Unlocated):
            copies.append(each.entry)
        else:
            standings[standing].append(each)
    current, stale, visible = standings["current"], standings["stale"], standings["now visible"]

    kept = source.take(start, Taken(start, [], []), current, source.contradictions)
    for change in kept.changes:
        note(change.entry, "restored")

    moved = Taken(kept.obj, [], [])
    if len(kept.changes) < len(current) or stale or visible:
        contradicted = _without(current, kept.changes)
        moved = _take_from_earlier_release(source, start, kept, contradicted, stale, visible, provenance)
        if moved.changes:
            written = amended(direction, source.written, source.returned(kept.obj), source.returned(moved.obj))
            source = Source(direction, written, direction.apply(written))
        events += _overridden(visible, before, way)
        for change in moved.changes:
            note(change.entry, "moved")
        for change in _without(visible, moved.changes):
            note(change.entry, "dropped", _UNFIT)
        for change in _without(kept.undecided, moved.changes):
            note(change.entry, "dropped", _TOO_MANY)
        for change in _without(contradicted + stale, moved.changes + kept.undecided):
            note(change.entry, *_fate_when_contradicted(change, record, source))
        copies += [change.entry for change in moved.changes if provenance.is_now_visible(change.entry)]

    with_defaults = moved.obj
    if before.with_defaults is not start:
        with_defaults = applied(before.with_defaults, kept.changes + moved.changes)
    return Restored(source, moved.obj, with_defaults), _as_copies(record, copies)


def _standing(
    found: Located | Unlocated, record: Record, provenance: Provenance, now: Restored, way: Way
) -> Standing | Fate:
    entry = found.entry
    is_visible = provenance.is_now_visible(entry)
    was_copied = record.state == "spare"
    has_moved = was_copied and is_visible  # the object has had the value since it moved there
    if isinstance(found, Unlocated):
        if has_moved and same(get(now.obj, entry.path), entry.value):
            return "copy"  # its item is described as it was before the value moved into it
        return ("dropped", UNMATCHED_ITEM) if found.is_ambiguous and not has_moved else ("replaced", _GONE)
    if (is_visible or was_copied) and same(get(now.obj, found.path), entry.value):
        return "copy"
    if not is_visible:
        return "current" if found.is_current else "stale"
    if has_moved or not found.has_parents:
        return "replaced", EDITED
    return "now visible" if _is_vacant(found.path, now, way) else ("dropped", _OTHER_VALUE)


def _is_vacant(path: Path, now: Restored, way: Way) -> bool:
    """Whether nobody has set the field. The API server fills in a default as soon as a release declares one."""
    value = get(now.obj, path)
    if value is MISSING or value is None:
        return True
    return same(value, get(now.source.plain, path)) and get(way.by_rules(defaults=False), path) is MISSING


def _overridden(visible: list[Located], now: Restored, way: Way) -> list[Event]:
    """Values from the stash that these entries replace, as after a rollback and a second release."""
    direction = now.source.direction
    return [
        Event("dropped", direction.source.name, direction.back.translate(path) or path, reason=_OTHER_VALUE)
        for path in (change.path for change in visible)
        if get(now.obj, path) is not MISSING and get(way.by_rules(defaults=True), path) is MISSING
    ]


def _take_from_earlier_release(
    source: Source,
    start: Object,
    kept: Taken,
    contradicted: list[Located],
    stale: list[Located],
    visible: list[Located],
    provenance: Provenance,
) -> Taken:
    """Take the entries that no client has overtaken, although today's rules disagree with the source."""
    rehidden = [each for each in contradicted if each.has_parents and provenance.is_hidden_otherwise(each.entry)]
    hidden = visible + rehidden
    anchored, unedited = [], set()
    for change in _without(contradicted, hidden) + stale:
        if at := provenance.unedited_anchor(change.entry, change.path):
            anchored.append(change)
            unedited.add(at)
    if not hidden and not anchored:
        return Taken(kept.obj, [], [])
    before = source.returned(kept.obj)

    def harm(candidate: Object) -> list[Path]:
        got = source.returned(candidate)
        return [
            path
            for path in source.contradictions(candidate)
            if unedited.isdisjoint(path[:depth] for depth in range(1, len(path) + 1))
            and not _is_addition(get(before, path), get(got, path), may_overwrite=bool(hidden))
        ]

    return source.take(start, kept, hidden + anchored, harm)


def _fate_when_contradicted(change: Located, record: Record, source: Source) -> Fate:
    if not record.to and _is_spec_value(change.entry) and change.has_parents:
        return "dropped", _UNEXPLAINED
    if _hides_fields_in_edited_list(change, source):
        return "dropped", UNMATCHED_ITEM
    return "replaced", EDITED


def _hides_fields_in_edited_list(change: Located, source: Source) -> bool:
    """A list whose items the rules change and also add or drop is saved whole, so no edit of it can be followed."""
    entry, depth = change.entry, len(change.path)
    if type(entry.value) is not list or not get(source.plain, change.path):
        return False
    below = [path[depth:] for path in source.direction.back.hidden if overlap(path, entry.path) and path[depth:]]
    return any(next(find(entry.value, path), None) for path in below)


def restore_own(record: Record, direction: Direction, obj: Object, events: list[Event]) -> tuple[Object, list[Record]]:
    """For a record of the object's own version, at which `direction` starts. Returns as `restore` does.

    Entries that waited for this app move into the object, and copies stay while the object agrees with them.
    """
    schema = direction.source.schema
    chosen = schema.undefaulted(obj)
    values = [entry for entry in record.entries if entry.op == "set" and is_well_formed(entry, schema)]
    found = locate_entries(values, record, direction, obj)
    places = {id(each.entry): each for each in found if isinstance(each, Located)}
    moved, copies = [], []
    for entry in record.entries:
        change = places.get(id(entry))
        if change and same(get(obj, change.path), entry.value):
            if record.state:
                copies.append(entry)
        elif change is None and record.state == "spare" and same(get(obj, entry.path), entry.value):
            copies.append(entry)  # its item is described as it was before the value moved into it
        elif not record.state:
            events.append(Event("dropped", record.version, entry.path, reason=_OWN_VERSION))
        elif record.state == "waiting" and change and change.has_parents and get(chosen, change.path) is MISSING:
            moved.append(change)
            events.append(Event("moved", record.version, entry.path))
        else:
            events.append(Event("replaced", record.version, entry.path))
    return applied(obj, moved), _as_copies(record, copies + [change.entry for change in moved])


def _without(changes: list[Located], others: list[Located]) -> list[Located]:
    left_out = set(map(id, others))
    return [change for change in changes if id(change) not in left_out]


def _is_spec_value(entry: Entry) -> bool:
    """Release 0.1.0 refreshed these on every write. Status entries it left behind after an edit."""
    return entry.op == "set" and entry.path[0] != "status"


def _is_addition(before: Any, after: Any, *, may_overwrite: bool) -> bool:
    """A field that was hidden may join a value, as a port joins a host. A bare parent is one that a client removed."""
    if after is MISSING:  # if it was absent before too, this is a default under a parent that has come back
        return may_overwrite and before is MISSING
    return may_overwrite or (before is MISSING and not is_hollow(after))


def _as_copies(record: Record, entries: list[Entry]) -> list[Record]:
    """Copies of entries whose values have moved into the object, where a rollback would not find them."""
    if not entries:
        return []
    chosen = set(map(id, entries))
    in_order = [entry for entry in record.entries if id(entry) in chosen]
    return [replace(part, state="spare") for part in record.part(in_order)]


def is_well_formed(entry: Entry, schema: Schema) -> bool:
    """Clients can write the annotation, so an entry may aim at metadata, or hold a value of the wrong type."""
    node = schema.at(entry.path)
    if node is None or entry.path[0] in ENVELOPE:
        return False
    if entry.op in ("move", "copy"):
        other = schema.at(entry.source) if entry.source and entry.source[0] not in ENVELOPE else None
        return other is not None and other.type == node.type
    if entry.op == "insert" and type(entry.path[-1]) is not int:
        return False
    return entry.op in ("delete", "order") or (entry.value is not UNSET and node.well_typed(entry.value))

"""Fields that the cluster's CRD has and this app does not, as during a rollout or after a rollback.

The app cannot tell whether the other version has such a field too. So it carries the field over and stashes it as well,
and it keeps the entry after restoring it, in case the API server prunes the field again.
"""

from msgspec import UNSET

from crdhook.conversion.stash.format import Entry, Record
from crdhook.conversion.stash.locate import Located, Locator, applied
from crdhook.conversion.stash.save import tables_for
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.structural import ENVELOPE
from crdhook.schema.unknown import unknown_fields

_DEEPEST = 256  # of an entry's path


def with_unknown_saved(records: list[Record], direction: Direction, obj: Object) -> list[Record]:
    """The records, with the fields that `direction`'s source does not know as `obj` has them now."""
    own = [record for record in records if record.version == direction.source.name]
    others = [record for record in records if record.version != direction.source.name]
    still_hidden = [part for record in own for part in not_shown(record, direction, obj)]
    return others + _save_unknown(direction, obj) + still_hidden


def _save_unknown(direction: Direction, obj: Object) -> list[Record]:
    schema = direction.source.schema
    paths: list[tuple[str | int, ...]] = sorted(unknown_fields(schema, obj), key=show)  # type: ignore[arg-type]
    entries = [Entry(path, get(obj, path)) for path in paths if len(path) <= _DEEPEST]
    if not entries:
        return []
    known = applied(obj, [Located(Entry(entry.path, op="delete"), entry.path) for entry in entries])
    hid = {}
    for entry in entries:
        pattern = (*schema.pattern(entry.path[:-1]), entry.path[-1])
        hid[show(pattern)] = _visible_depth(direction, entry.path)
    tables = tables_for(direction, entries, known, known)
    return [Record(direction.source.name, entries, tables, direction.target.name, hid)]


def _visible_depth(direction: Direction, path: Path) -> int:
    """How many of the field's parents the other version shows."""
    return next((depth - 1 for depth in range(1, len(path)) if direction.hides(path[:depth])), len(path) - 1)


def not_shown(record: Record, direction: Direction, obj: Object) -> list[Record]:
    """The record without its entries for unknown fields that `obj` has anyway. `direction` starts at their version."""
    finder = Locator(record, direction, obj, obj)

    def is_shown(entry: Entry) -> bool:
        change = finder.locate(entry) if direction.source.schema.at(entry.path) is None else None
        return change is not None and entry.op == "set" and get(obj, change.path) is not MISSING

    return record.part([entry for entry in record.entries if not is_shown(entry)])


def restore_unknown(record: Record, direction: Direction, obj: Object, written: Object) -> Object:
    """`obj` with the plainly hidden values of a record that this app does not know. `direction` leads to `written`."""
    finder = Locator(record, direction, obj, obj)
    changes = []
    for entry in record.entries:
        is_plain = entry.op == "set" and entry.value is not UNSET and not entry.was and entry.path[0] not in ENVELOPE
        change = finder.locate(entry) if is_plain else None
        if change is None or not finder.has_parents(change):
            continue
        # Where the app knows the field in the other version, clients have been able to edit it there.
        there = direction.translate(change.path)
        if there is None or same(get(written, there), entry.value):
            changes.append(change)
    return applied(obj, changes) if changes else obj

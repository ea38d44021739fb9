"""Following a record's paths through the lists as they are now, and applying its entries there."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import UNSET

from crdhook.conversion.stash.format import Entry, ListIndex, Record
from crdhook.conversion.stash.list_identity import Alignment, align, is_hollow, list_shape, visible_items
from crdhook.conversion.stash.provenance import hidden_depth, shown_depth
from crdhook.conversion.stash.save import respell, tables_for
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, fingerprint, key_of, same
from crdhook.schema.structural import ANY, ENVELOPE, unknown_fields


class Located(NamedTuple):
    """An entry, with its paths brought up to date with the edits made to lists."""

    entry: Entry
    path: Path
    """For `insert` and `order`, the list's."""
    source: Path = ()
    pairs: dict[int, int] | None = None
    is_current: bool = False
    """Whether the rules give, where the entry goes, what they gave when it was saved."""
    has_parents: bool = False
    """Whether all that held a hidden field, as far as clients of the other version could see, is still there."""


class Unlocated(NamedTuple):
    """An entry whose list item is gone, or that has something in its way."""

    entry: Entry
    is_ambiguous: bool
    """Whether it could belong to an item that is in the list now."""


def locate_entries(
    entries: list[Entry],
    record: Record,
    direction: Direction,
    obj: Object,
    with_defaults: Object | None = None,
    is_unedited: Callable[[Path], bool] = lambda _: False,
) -> list[Located | Unlocated]:
    """The place of each of these entries of the record. `direction` starts at its version, which `obj` is in.

    `is_unedited` tells whether the other version holds a list as it did when the record was saved.
    """
    return list(map(_Locator(record, direction, obj, with_defaults or obj, is_unedited).locate, entries))


class _Locator:
    """Matches each list with its index once, however many entries go through it."""

    def __init__(
        self, record: Record, direction: Direction, obj: Object, with_defaults: Object, unedited: Callable[[Path], bool]
    ) -> None:
        self._record = record
        self._direction = direction
        self._unedited = unedited
        self._tables: dict[Path, ListIndex] = {table.path: table for table in record.lists}
        self._obj = obj
        self._with_defaults = with_defaults
        self._deleted: dict[Path, set[str]] = {}
        self._shown: dict[tuple[int, Path], set[str]] = {}
        self._aligned: dict[Path, Alignment | None] = {}

    def locate(self, entry: Entry) -> Located | Unlocated:
        found = self._locate_list(entry) if entry.op in ("insert", "order") else self._locate_field(entry)
        return found or Unlocated(entry, self._is_ambiguous(entry))

    def _locate_field(self, entry: Entry) -> Located | None:
        path = self._follow(entry.path)
        if path is None or not self._reachable(path):
            return None
        if entry.op in ("set", "delete"):
            is_current = fingerprint(get(self._with_defaults, path)) == entry.was
            return Located(entry, path, (), None, is_current, self._has_parents(entry, path))
        source = self._follow(entry.source or ())
        if not source:
            return None
        is_current = get(self._obj, path) is MISSING and get(self._obj, source) is not MISSING
        return Located(entry, path, source, None, is_current, self._has_parents(entry, path))

    def _locate_list(self, entry: Entry) -> Located | None:
        stored = entry.path[:-1] if entry.op == "insert" else entry.path
        path = self._follow(stored)
        alignment = None if path is None else self._alignment(stored, path)
        if path is None or alignment is None:
            return None
        if entry.op == "insert":
            is_current = not self._lost_its_twin(entry, path)
        else:
            is_current = not entry.was or entry.was == fingerprint(self._items(path))
        return Located(entry, path, (), alignment.pairs, is_current, self._has_parents(entry, path))

    def _has_parents(self, entry: Entry, path: Path) -> bool:
        depth = shown_depth(self._obj, path)
        if depth == len(path) - 1:
            return True
        shown_then = hidden_depth(self._record, entry.path)
        return shown_then is not None and depth >= shown_then

    def _is_ambiguous(self, entry: Entry) -> bool:
        if entry.op not in ("set", "insert") or self._says_nothing(entry):
            return False
        for depth, segment in enumerate(entry.path):
            if type(segment) is not int:
                continue
            path = self._follow(entry.path[:depth])
            if path is None:
                return False
            alignment = self._alignment(entry.path[:depth], path)
            if alignment is None:
                return False
            if segment not in alignment.pairs:
                return self._would_fit(entry, path, alignment.suspects.get(segment, []), entry.path[depth + 1 :])
        return False

    def _says_nothing(self, entry: Entry) -> bool:
        """Whether the entry holds an empty object, or what the API server fills in for a new item too."""
        if entry.op != "set" or entry.was:
            return False
        path, schema = entry.path, self._direction.source.schema
        fields = range(len(path), max((at + 1 for at, key in enumerate(path) if type(key) is int), default=0), -1)
        defaults = (get((schema.at(path[:depth]) or ANY).defaulted(MISSING), path[depth:]) for depth in fields)
        return is_hollow(entry.value) or any(same(default, entry.value) for default in defaults)

    def _would_fit(self, entry: Entry, path: Path, suspects: list[int], rest: Path) -> bool:
        """If the edit changed the entry's own value, it does not matter which item that was."""
        if not suspects or any(type(segment) is int for segment in rest):
            return bool(suspects)
        key = id(suspects), rest  # many items share one list of suspects
        if key not in self._shown:
            items = self._items(path)
            self._shown[key] = {fingerprint(get(items[place], rest)) for place in suspects}
        return entry.was in self._shown[key]

    def _items(self, path: Path) -> list[Any]:
        return visible_items(get(self._obj, path), get(self._with_defaults, path))

    def _lost_its_twin(self, entry: Entry, path: Path) -> bool:
        """An item hidden behind another with its key goes when that key does. Trials would find only a few of many."""
        table = self._tables[entry.path[:-1]]
        if table.inferred:
            return False
        if table.path not in self._deleted:
            before = {text.partition(".")[0] for text in table.ids if text}
            self._deleted[table.path] = before - {key_of(item, table.keys) for item in self._items(path)} - {""}
        return key_of(entry.value, table.keys) in self._deleted[table.path]

    def _reachable(self, path: Path) -> bool:
        """False if a client has put something else, such as null, in the place of a parent."""
        node: Any = self._obj
        for depth, segment in enumerate(path):
            if type(node) is not (list if type(segment) is int else dict):
                return node is MISSING or self._was_emptied(path[:depth])
            node = get(node, (segment,))
        return True

    def _was_emptied(self, path: Path) -> bool:
        """Server-side apply leaves null where it takes the last field or item out. A client's null needs `nullable`."""
        if get(self._obj, path) is not None:
            return False
        there = self._direction.translate(path)
        return there is not None and not (self._direction.target.schema.at(there) or ANY).nullable

    def _follow(self, stored: Path) -> Path | None:
        """A stored path with the indexes that its items have now. None if one of them was not found."""
        path = list(stored)
        for depth, segment in enumerate(stored):
            if type(segment) is int:
                alignment = self._alignment(stored[:depth], tuple(path[:depth]))
                if alignment is None or segment not in alignment.pairs:
                    return None
                path[depth] = alignment.pairs[segment]
        return tuple(path)

    def _alignment(self, stored: Path, path: Path) -> Alignment | None:
        if stored not in self._aligned:
            table = self._tables.get(stored)
            is_list = type(get(self._obj, path)) is list or self._was_emptied(path)
            self._aligned[stored] = self._align(table, path) if table and is_list else None
        return self._aligned[stored]

    def _align(self, table: ListIndex, path: Path) -> Alignment:
        items = self._items(path)
        alignment = align(table, items, list_shape(self._direction, path), is_first_format=not self._record.to)
        in_place = all(index == place for index, place in alignment.pairs.items())
        if alignment.suspects and in_place and len(items) == len(table.ids) and self._unedited(table.path):
            # Nobody touched the list, so it is the rules that show its items differently.
            return Alignment({index: index for index, text in enumerate(table.ids) if text is not None})
        return alignment


def applied(obj: Object, changes: list[Located]) -> Object:
    """A copy of the object with these entries put back."""
    draft = Draft(obj)
    lists = defaultdict(list)
    for change in changes:
        op = change.entry.op
        if op in ("insert", "order"):
            lists[change.path].append(change)
        elif op in ("move", "copy"):
            respell(draft, op, change.source, change.path)
        elif op == "set":
            draft.set(change.path, change.entry.value)
        else:
            draft.set(change.path, MISSING)
    # Inner lists first, while the indexes that lead to them still hold.
    for path in sorted(lists, key=len, reverse=True):
        pairs = lists[path][0].pairs or {}
        items = get(draft.root, path)
        if items is None:
            items = []
        if type(items) is list and all(place < len(items) for place in pairs.values()):
            draft.set(path, _reshaped(items, pairs, [change.entry for change in lists[path]]))
    return draft.root


def _reshaped(items: list[Any], pairs: dict[int, int], entries: list[Entry]) -> list[Any]:
    """The list in its saved order, and with its hidden items. `pairs` maps saved indexes to those of `items`."""
    survivors = sorted(pairs)
    order = list(range(len(items)))
    if any(entry.op == "order" for entry in entries):
        for slot, index in zip(sorted(pairs.values()), survivors, strict=True):
            order[slot] = pairs[index]
    # A hidden item goes before the next one that followed it and is still there.
    before: dict[int | None, list[Any]] = defaultdict(list)
    hidden = [entry for entry in entries if entry.op == "insert"]
    for entry in sorted(hidden, key=lambda entry: entry.path[-1]):
        following = bisect(survivors, int(entry.path[-1]))
        place = pairs[survivors[following]] if following < len(survivors) else None
        before[place].append(entry.value)
    result = []
    for place in order:
        result += [*before.get(place, ()), items[place]]
    return result + before[None]


# Fields that the cluster's CRD has and this app does not, as during a rollout or after a rollback.
#
# The app cannot tell whether the other version has such a field too. So it carries the field over and stashes it as
# well, and it keeps the entry after restoring it, in case the API server prunes the field again.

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
    unknown = [each for each in record.entries if each.op == "set" and direction.source.schema.at(each.path) is None]
    shown = {
        id(each.entry)
        for each in locate_entries(unknown, record, direction, obj)
        if isinstance(each, Located) and get(obj, each.path) is not MISSING
    }
    return record.part([entry for entry in record.entries if id(entry) not in shown])


def restore_unknown(record: Record, direction: Direction, obj: Object, written: Object) -> Object:
    """`obj` with the plainly hidden values of a record that this app does not know. `direction` leads to `written`."""
    values = [entry for entry in record.entries if entry.op == "set" and entry.value is not UNSET]
    plain = [entry for entry in values if not entry.was and entry.path[0] not in ENVELOPE]
    changes = []
    for change in locate_entries(plain, record, direction, obj):
        if isinstance(change, Unlocated) or not change.has_parents:
            continue
        # Where the app knows the field in the other version, clients have been able to edit it there.
        there = direction.translate(change.path)
        if there is None or same(get(written, there), change.entry.value):
            changes.append(change)
    return applied(obj, changes) if changes else obj

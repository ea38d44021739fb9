"""Saving: the difference between an object and what comes back from the other version."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

from msgspec import Raw

from crdhook.conversion import Event
from crdhook.conversion.stash.format import Entry, Keys, ListIndex, Record
from crdhook.conversion.stash.list_identity import is_as_written, list_shape, places_of, visible_items
from crdhook.conversion.stash.provenance import Saved, depends_on, stamped
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import Draft, put
from crdhook.jsontree.paths import find, get, rebase, under
from crdhook.jsontree.values import MISSING, Object, decode, fingerprint, same
from crdhook.schema.managed_fields import is_granular
from crdhook.schema.structural import ANY, ENVELOPE, Schema

# Keeping hidden fields through a server-side apply, where an empty list stands beside them.
#
# To find what to remove, apply takes the object through the version of every manager, in random order, and in each
# drops the parents that hold no field. An empty keyed list counts as no field. So `status: {message: a, workers: []}`
# loses `status` in a version that hides `message`, unless a version visited before has put something else into it.
#
# A record therefore notes such lists, and the server's conversion puts one back that has gone with its parent. A client
# can still remove the parent: the guard drops the entries then, before the object is converted to be stored.


def empty_lists(schema: Schema, obj: Object, entries: list[Entry]) -> list[Keys]:
    """The empty keyed lists and sets in those of spec and status that have entries, but not inside a list or map."""
    sections = {entry.path[0] for entry in entries}
    return _empty_lists(schema, {name: obj.get(str(name)) for name in sections}, ())


def _empty_lists(schema: Schema, value: Any, path: Keys) -> list[Keys]:
    if type(value) is Raw and b"[]" in bytes(value):
        value = decode(value)
    if type(value) is not dict:
        return [path] if type(value) is list and not value else []
    found = []
    for name, child in _ways_to_lists(schema):
        if name in value:
            found += _empty_lists(child, value[name], (*path, name))
    return found


@lru_cache(4096)
def _ways_to_lists(schema: Schema) -> list[tuple[str, Schema]]:
    return [
        (name, child) for name, child in schema.properties.items() if is_granular([], child) or _ways_to_lists(child)
    ]


def with_pruned_parents(record: Record, direction: Direction, obj: Object) -> Object:
    """`obj`, from which `direction` leads to the record's version, with the noted lists whose parents hid entries."""
    for path in record.empty:
        parents = (path[:depth] for depth in range(1, len(path)))
        gone = next((parent for parent in parents if get(obj, parent) is MISSING), None)
        there = direction.translate(gone) if gone else None
        if there and any(under(entry.path, there) for entry in record.entries):
            obj = put(obj, path, [])
    return obj


# Finding what is lost.

_Keys = tuple[Any, ...]
_SPLIT_DEPTH = 32


def find_losses(
    direction: Direction, original: Object, converted: Object, returned: Object, others: Sequence[Record] | None
) -> list[Record]:
    """What converting back fails to give again: the records that turn `returned` into `original`.

    {size: 3, priority: 7} goes down as `converted` and is returned as {size: 3}, so there is one entry: priority = 7.

    `others` are the records that the stash has already. With None, even a spelling that no rule keeps is an entry.
    """
    if is_as_written(returned, original):
        return []
    with_defaults = as_stored(direction.back, converted, returned)
    records = []
    spellings = _spellings(direction, original, returned)
    if spellings:
        tables = tables_for(direction, spellings, returned, with_defaults)
        records.append(Record(direction.source.name, spellings, tables, direction.target.name))
        returned = _respell(returned, spellings)
        with_defaults = _respell(with_defaults, spellings)
    difference = _Difference(direction, original, others)
    difference.objects(original, returned, with_defaults, ())
    if difference.saved:
        record = stamped(direction, difference.saved, difference.tables, converted, returned)
        record.empty = empty_lists(direction.target.schema, converted, record.entries)
        records.append(record)
    return records


def as_stored(direction: Direction, obj: Object, converted: Object) -> Object:
    """What `converted` would be had the API server defaulted `obj` first."""
    defaulted = direction.source.schema.defaulted(obj)
    return converted if defaulted is obj else direction.apply(defaulted)


def _spellings(direction: Direction, original: Object, returned: Object) -> list[Entry]:
    """Which of a rename's two names were used. The value is not kept, so the spelling outlives edits."""
    entries = []
    for usual, other in direction.aliases:
        for found, _ in find(original, other):
            path: _Keys = found
            source: _Keys = rebase(path, other, usual)
            if get(returned, source) is MISSING or get(returned, path) is not MISSING:
                continue
            if get(original, source) is MISSING:
                entries.append(Entry(path, op="move", source=source))
            else:
                entries.append(Entry(path, op="copy", source=source))
    return entries


def tables_for(direction: Direction, entries: list[Entry], obj: Object, with_defaults: Object) -> list[ListIndex]:
    """A table for each list of `obj` that the entries' paths go through."""
    tables: dict[_Keys, ListIndex] = {}
    for entry in entries:
        for depth, segment in enumerate(entry.path):
            path = entry.path[:depth]
            if type(segment) is int and path not in tables:
                items = visible_items(get(obj, path), get(with_defaults, path))
                tables[path] = list_shape(direction, path).table(path, items)
    return list(tables.values())


def _respell(obj: Object, entries: list[Entry]) -> Object:
    draft = Draft(obj)
    for entry in entries:
        respell(draft, entry.op, entry.source or (), entry.path)
    return draft.root


def respell(draft: Draft, op: str, source: _Keys, path: _Keys) -> None:
    """Give the value at `source` the name `path`: instead for the op `move`, and as well for `copy`."""
    value = get(draft.root, source)
    if value is not MISSING:
        draft.set(path, value)
        if op == "move":
            draft.set(source, MISSING)


class _Difference:
    """Walks the original beside what came back, and collects an entry wherever the two differ."""

    def __init__(self, direction: Direction, original: Object, others: Sequence[Record] | None) -> None:
        self._direction, self._original = direction, original
        self._others = others or ()
        self._drops_spellings = others is not None and direction.drops_spellings
        self._at = direction.source.schema.at
        self.saved: list[Saved] = []
        self._places: list[int] = []
        """The indexes that the list items being compared have in the object that came back."""
        self.tables: list[ListIndex] = []

    def objects(self, original: Object, returned: Object, with_defaults: Any, path: _Keys) -> None:
        differing = [key for key, value in original.items() if returned.get(key, MISSING) is not value]
        if not returned.keys() <= original.keys():
            differing += returned.keys() - original.keys()
        differing.sort()
        for key in differing:
            if path or key not in ENVELOPE:
                fingerprinted = with_defaults.get(key, MISSING) if type(with_defaults) is dict else MISSING
                self._values(original.get(key, MISSING), returned.get(key, MISSING), fingerprinted, (*path, key))

    def _add(self, entry: Entry) -> None:
        path = entry.path
        if self._places:
            places = iter(self._places)
            path = tuple(next(places, key) if type(key) is int else key for key in path)
        self.saved.append(Saved(entry, path))

    def _values(self, original: Any, returned: Any, with_defaults: Any, path: _Keys) -> None:
        if self._drops_spellings and self._is_needless_spelling(original, returned, path):
            return
        kind = type(original)
        if kind is dict and type(returned) is dict:
            self.objects(original, returned, with_defaults, path)
        elif kind is dict and returned is MISSING and original and len(path) < _SPLIT_DEPTH:
            # Field by field, so that each outlives an edit of its siblings.
            self.objects(original, {}, with_defaults, path)
        elif same(original, returned) or self._at(path) is None:
            pass
        elif original is MISSING:
            self._add(Entry(path, was=fingerprint(with_defaults), op="delete"))
        elif kind is list and type(returned) is list:
            self._lists(original, returned, with_defaults, path)
        else:
            self._add(Entry(path, original, fingerprint(with_defaults)))

    def _is_needless_spelling(self, original: Any, returned: Any, path: _Keys) -> bool:
        direction = self._direction
        if not direction.drops_spelling_at(path) or same(original, returned):
            return False
        # To a record that was saved beside this value, another spelling would look like a client's edit.
        if any(depends_on(record, direction, path) for record in self._others):
            return False
        return direction.is_respelling(path, original, returned)

    def _lists(self, original: list[Any], returned: list[Any], with_defaults: Any, path: _Keys) -> None:
        """Item by item where it can be told which is which, and otherwise as one value."""
        shape = list_shape(self._direction, path)
        places = places_of(original, returned, shape)
        if places is None:
            places = self._around_failures(len(original), len(returned), path)
        if places is None:
            self._add(Entry(path, original, fingerprint(with_defaults)))
            return
        with_defaults = visible_items(returned, with_defaults)
        reshaped = places != list(range(len(original)))
        needed = set()
        for index, (item, place) in enumerate(zip(original, places, strict=True)):
            earlier = len(self.saved)
            if place is None:
                self._add(Entry((*path, index), item, op="insert"))
            elif item is not returned[place]:
                self._places.append(place)
                self._values(item, returned[place], with_defaults[place], (*path, index))
                self._places.pop()
            if len(self.saved) > earlier:
                needed.add(index)
        shown = [place for place in places if place is not None]
        if shown != sorted(shown):
            # Where clients see a list too they choose its order, so this one holds only until they edit it.
            there = self._direction.translate(path)
            listed = there and (self._direction.target.schema.at(there) or ANY).type == "array"
            self._add(Entry(path, was=fingerprint(with_defaults) if listed else "", op="order"))
        if needed or reshaped:
            self.tables.append(
                _in_original_order(shape.table(path, with_defaults), places, None if reshaped else needed)
            )

    def _around_failures(self, length: int, shown: int, path: _Keys) -> list[int | None] | None:
        """Items that came back changed cannot be found by content, but a rule says which ones it left out."""
        counter = count()
        places = [None if (*path, index) in self._failed else next(counter) for index in range(length)]
        return places if next(counter) == shown else None

    @cached_property
    def _failed(self) -> set[_Keys]:
        events: list[Event] = []
        self._direction.run(self._original, events)
        return {event.path for event in events if event.kind in ("declined", "raised")}


def _in_original_order(table: ListIndex, places: list[int | None], needed: set[int] | None) -> ListIndex:
    """Entries index the original list. Unless `needed` is None, other items that have a key of their own go."""
    kept: list[int | None] = []
    for index, place in enumerate(places):
        # An id with a dot is no key of its own, so the item helps to tell the others apart.
        is_kept = place is not None and (needed is None or index in needed or "." in str(table.ids[place]))
        kept.append(place if is_kept else None)
    while kept and kept[-1] is None:
        kept.pop()
    table.ids = [None if place is None else table.ids[place] for place in kept]
    if table.bare:
        table.bare = ["" if place is None else table.bare[place] for place in kept]
    return table

"""Saving: the difference between an object and what comes back from the other version."""

from functools import cached_property
from itertools import count
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.stash.contradictions import is_as_written
from crdhook.conversion.stash.format import Entry, Record, Table
from crdhook.conversion.stash.list_identity import list_shape, places_of, visible_items
from crdhook.conversion.stash.provenance import Saved, stamped
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.fingerprints import fingerprint
from crdhook.jsontree.paths import find, get, rebase
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.structural import ANY, ENVELOPE

_Keys = tuple[Any, ...]
_SPLIT_DEPTH = 32


def save(direction: Direction, original: Object, converted: Object, returned: Object) -> list[Record]:
    """The records that turn `returned`, which is `converted` sent back through the rules, into `original`."""
    if is_as_written(returned, original):
        return []
    seen = as_stored(direction.back, converted, returned)
    records = []
    if direction.aliases and (spellings := _spellings(direction, original, returned, seen)):
        records.append(spellings)
        respelled = _respell(returned, spellings.entries)
        returned, seen = respelled, respelled if seen is returned else _respell(seen, spellings.entries)
    difference = _Difference(direction, original)
    difference.objects(original, returned, seen, ())
    if difference.saved:
        records.append(stamped(direction, difference.saved, difference.tables, converted, returned))
    return records


def as_stored(direction: Direction, obj: Object, converted: Object) -> Object:
    """What `converted` would be had the API server defaulted `obj` first."""
    defaulted = direction.source.schema.defaulted(obj)
    return converted if defaulted is obj else direction.apply(defaulted)


def _spellings(direction: Direction, original: Object, returned: Object, seen: Object) -> Record | None:
    """Which of a rename's two names were used. The value is not kept, so the spelling outlives edits."""
    entries = []
    for usual, other in direction.aliases:
        for found, _ in find(original, other):
            path: _Keys = found
            source: _Keys = rebase(path, other, usual)
            if get(returned, source) is MISSING or get(returned, path) is not MISSING:
                continue
            entries.append(Entry(path, op="move" if get(original, source) is MISSING else "copy", source=source))
    return (
        Record(direction.source.name, entries, tables_for(direction, entries, returned, seen), direction.target.name)
        if entries
        else None
    )


def tables_for(direction: Direction, entries: list[Entry], obj: Object, seen: Object) -> list[Table]:
    """A table for each list of `obj` that the entries' paths go through."""
    lists = {e.path[:depth]: None for e in entries for depth, segment in enumerate(e.path) if type(segment) is int}
    return [list_shape(direction, path).table(path, visible_items(get(obj, path), get(seen, path))) for path in lists]


def _respell(obj: Object, entries: list[Entry]) -> Object:
    draft = Draft(obj)
    for entry in entries:
        respell(draft, entry.op, entry.source or (), entry.path)
    return draft.root


def respell(draft: Draft, op: str, source: _Keys, path: _Keys) -> None:
    if (value := get(draft.root, source)) is not MISSING:
        draft.set(path, value)
        if op == "move":
            draft.set(source, MISSING)


class _Difference:
    def __init__(self, direction: Direction, original: Object) -> None:
        self._direction, self._original = direction, original
        self._at = direction.source.schema.at
        self.saved: list[Saved] = []
        self._places: list[int] = []
        """The indexes that the list items being compared have in the object that came back."""
        self.tables: list[Table] = []

    def objects(self, original: Object, returned: Object, seen: Any, path: _Keys) -> None:
        differing = [key for key, value in original.items() if returned.get(key, MISSING) is not value]
        if not returned.keys() <= original.keys():
            differing += returned.keys() - original.keys()
        differing.sort()
        for key in differing:
            if path or key not in ENVELOPE:
                fingerprinted = seen.get(key, MISSING) if type(seen) is dict else MISSING
                self._values(original.get(key, MISSING), returned.get(key, MISSING), fingerprinted, (*path, key))

    def _add(self, entry: Entry) -> None:
        places = iter(self._places)
        path = (
            tuple(next(places, key) if type(key) is int else key for key in entry.path) if self._places else entry.path
        )
        self.saved.append(Saved(entry, path))

    def _values(self, original: Any, returned: Any, seen: Any, path: _Keys) -> None:
        kind = type(original)
        if kind is dict and type(returned) is dict:
            self.objects(original, returned, seen, path)
        elif kind is dict and returned is MISSING and original and len(path) < _SPLIT_DEPTH:
            # Field by field, so that each outlives an edit of its siblings.
            self.objects(original, {}, seen, path)
        elif same(original, returned) or self._at(path) is None:
            pass
        elif original is MISSING:
            self._add(Entry(path, was=fingerprint(seen), op="delete"))
        elif not (kind is list and type(returned) is list and self._lists(original, returned, seen, path)):
            self._add(Entry(path, original, fingerprint(seen)))

    def _lists(self, original: list[Any], returned: list[Any], seen: Any, path: _Keys) -> bool:
        shape = list_shape(self._direction, path)
        places = places_of(original, returned, shape)
        if places is None and (places := self._around_failures(len(original), len(returned), path)) is None:
            return False
        seen = visible_items(returned, seen)
        reshaped = places != list(range(len(original)))
        needed = set()
        for index, (item, place) in enumerate(zip(original, places, strict=True)):
            earlier = len(self.saved)
            if place is None:
                self._add(Entry((*path, index), item, op="insert"))
            elif item is not returned[place]:
                self._places.append(place)
                self._values(item, returned[place], seen[place], (*path, index))
                self._places.pop()
            if len(self.saved) > earlier:
                needed.add(index)
        shown = [place for place in places if place is not None]
        if shown != sorted(shown):
            # Where clients see a list too they choose its order, so this one holds only until they edit it.
            there = self._direction.translate(path)
            listed = there and (self._direction.target.schema.at(there) or ANY).type == "array"
            self._add(Entry(path, was=fingerprint(seen) if listed else "", op="order"))
        if needed or reshaped:
            self.tables.append(_in_original_order(shape.table(path, seen), places, None if reshaped else needed))
        return True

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


def _in_original_order(table: Table, places: list[int | None], needed: set[int] | None) -> Table:
    """Entries index the original list. Unless `needed` is None, other items that have a key of their own go."""
    kept = [
        place if place is not None and (needed is None or index in needed or "." in str(table.ids[place])) else None
        for index, place in enumerate(places)
    ]
    while kept and kept[-1] is None:
        kept.pop()
    table.ids = [None if place is None else table.ids[place] for place in kept]
    if table.traits:
        table.traits = ["" if place is None else table.traits[place] for place in kept]
    return table

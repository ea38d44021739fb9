"""Restoring: put stashed entries back, except where that would undo or contradict an edit."""

from bisect import bisect
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import UNSET

from crdhook.conversion.edits import Draft
from crdhook.conversion.events import Event
from crdhook.conversion.identity import align, fingerprint, key_of
from crdhook.conversion.leg import Leg
from crdhook.conversion.saving import respell, visible_items
from crdhook.conversion.sifting import locate, sift, unlike_both
from crdhook.conversion.stash import Entry, Record
from crdhook.jsondata import MISSING, Object, same
from crdhook.schema.paths import Path, get
from crdhook.schema.structural import ENVELOPE, Schema


class _Change(NamedTuple):
    """An entry, with its paths brought up to date with the edits made to lists."""

    entry: Entry
    path: Path
    """For `insert` and `order`, the list's."""
    source: Path = ()
    pairs: dict[int, int] | None = None


class Restorer:
    def __init__(self, leg: Leg, written: Object, converted: Object, events: list[Event]) -> None:
        self._leg, self._events, self._schema = leg, events, leg.target.schema
        self._written, self._plain = written, converted
        self._seen = leg.as_stored(written, converted)
        self._last: tuple[Object, Object] | None = None
        self.result = converted

    def restore(self, record: Record) -> None:
        """Take the entries, all for paths that the target version has, that still apply."""
        finder = _Finder(record, self.result, self._seen)
        changes = []
        for entry in record.entries:
            if not _well_formed(entry, self._schema):
                self._events.append(Event("corrupt", record.version, entry.path, reason="wrongly typed entry"))
            elif change := finder.change(entry):
                changes.append(change)
            else:
                self._events.append(Event("dropped", record.version, entry.path))
        # A function may need a field back before it can do without another.
        changes.sort(key=lambda change: change.entry.op == "delete")
        accepted = self.result

        def clashes(trial: list[_Change]) -> set[Path]:
            nonlocal accepted
            candidate = _applied(self.result, trial)
            harmed = {locate(self._leg.source.schema, path)[1] for path in self._contradictions(candidate)}
            accepted = accepted if harmed else candidate
            return harmed

        kept = sift(changes, clashes, lambda change: locate(self._schema, change.path))
        self._seen = accepted if self._seen is self.result else _applied(self._seen, kept)
        self.result = accepted
        taken = {id(change) for change in kept}
        for change in changes:
            self._events.append(
                Event("restored" if id(change) in taken else "dropped", record.version, change.entry.path)
            )

    def returned(self, obj: Object) -> Object:
        """The object converted back by the rules alone."""
        if self._last is None or self._last[0] is not obj:
            self._last = obj, self._leg.back.apply(obj)
        return self._last[1]

    def _contradictions(self, candidate: Object) -> list[Path]:
        """Where the client would see neither what it wrote nor what the rules alone make of that."""
        defaulted = self._leg.source.schema.defaulted
        got, written = defaulted(self.returned(candidate)), defaulted(self._written)
        if all(key in ENVELOPE or same(got.get(key, MISSING), written.get(key, MISSING)) for key in got | written):
            return []
        baseline = self._baseline
        return [
            path
            for path in unlike_both(got, written, baseline)
            if path[0] not in ENVELOPE
            # A move drops the parent that it empties. Saving brings that back, with whatever it hid.
            and not (get(got, path) is MISSING and (_hollow(get(written, path)) or _hollow(get(baseline, path))))
        ]

    @cached_property
    def _baseline(self) -> Any:
        return self._leg.source.schema.defaulted(self._leg.back.apply(self._plain))


def _hollow(value: Any) -> bool:
    return type(value) is dict and all(map(_hollow, value.values()))


def _well_formed(entry: Entry, schema: Schema) -> bool:
    node = schema.at(entry.path)
    if node is None or entry.path[0] in ENVELOPE:
        return False
    if entry.op in ("move", "copy"):
        other = schema.at(entry.source) if entry.source and entry.source[0] not in ENVELOPE else None
        return other is not None and other.type == node.type
    if entry.op == "insert" and type(entry.path[-1]) is not int:
        return False
    return entry.op in ("delete", "order") or (entry.value is not UNSET and node.well_typed(entry.value))


class _Finder:
    """Follows a record's paths through the lists as they are now."""

    def __init__(self, record: Record, obj: Object, seen: Object) -> None:
        self._tables: dict[Path, Any] = {table.path: table for table in record.lists}
        self._obj, self._seen = obj, seen
        self._deleted: dict[Path, set[str]] = {}
        self._aligned: dict[Path, dict[int, int] | None] = {}

    def change(self, entry: Entry) -> _Change | None:
        if entry.op in ("insert", "order"):
            stored = entry.path[:-1] if entry.op == "insert" else entry.path
            path = self._follow(stored)
            pairs = None if path is None else self._pairs(stored, path)
            if path is None or pairs is None:
                return None
            if entry.op == "insert":
                stale = self._lost_its_twin(entry, stored, path)
            else:
                stale = bool(entry.was) and entry.was != self._shown(path)
            return None if stale else _Change(entry, path, pairs=pairs)
        path = self._follow(entry.path)
        if path is None or not self._reachable(path):
            return None
        if entry.op in ("move", "copy"):
            source = self._follow(entry.source or ())
            vacant = get(self._obj, path) is MISSING
            return _Change(entry, path, source) if source and vacant and get(self._obj, source) is not MISSING else None
        return _Change(entry, path) if fingerprint(get(self._seen, path)) == entry.was else None

    def _shown(self, path: Path) -> str:
        return fingerprint(visible_items(get(self._obj, path), get(self._seen, path)))

    def _lost_its_twin(self, entry: Entry, stored: Path, path: Path) -> bool:
        """An item hidden behind another with its key goes when that key does. Trials would find only a few of many."""
        table = self._tables[stored]
        if stored not in self._deleted:
            items = visible_items(get(self._obj, path), get(self._seen, path))
            before = {text.partition(".")[0] for text in table.ids if text}
            self._deleted[stored] = before - {key_of(item, table.keys) for item in items} - {""}
        return key_of(entry.value, table.keys) in self._deleted[stored]

    def _reachable(self, path: Path) -> bool:
        """Missing parents can be made, but a null one was the client's doing."""
        node: Any = self._obj
        for segment in path:
            if type(node) is not (list if type(segment) is int else dict):
                return node is MISSING
            node = get(node, (segment,))
        return True

    def _follow(self, stored: Path) -> Path | None:
        path = list(stored)
        for depth, segment in enumerate(stored):
            if type(segment) is int:
                pairs = self._pairs(stored[:depth], tuple(path[:depth]))
                if not pairs or segment not in pairs:
                    return None
                path[depth] = pairs[segment]
        return tuple(path)

    def _pairs(self, stored: Path, path: Path) -> dict[int, int] | None:
        if stored not in self._aligned:
            items, table = get(self._obj, path), self._tables.get(stored)
            seen = visible_items(items, get(self._seen, path))
            self._aligned[stored] = align(table, seen) if table and type(items) is list else None
        return self._aligned[stored]


def _applied(obj: Object, changes: list[_Change]) -> Object:
    draft = Draft(obj)
    lists = defaultdict(list)
    for change in changes:
        op = change.entry.op
        if op in ("insert", "order"):
            lists[change.path].append(change)
        elif op in ("move", "copy"):
            respell(draft, op, change.source, change.path)
        else:
            draft.set(change.path, change.entry.value if op == "set" else MISSING)
    # Inner lists first, while the indexes that lead to them still hold.
    for path in sorted(lists, key=len, reverse=True):
        items, pairs = get(draft.root, path), lists[path][0].pairs or {}
        if type(items) is list and all(place < len(items) for place in pairs.values()):
            draft.set(path, _reshaped(items, pairs, [change.entry for change in lists[path]]))
    return draft.root


def _reshaped(items: list[Any], pairs: dict[int, int], entries: list[Entry]) -> list[Any]:
    survivors = sorted(pairs)
    order = list(range(len(items)))
    if any(entry.op == "order" for entry in entries):
        for slot, index in zip(sorted(pairs.values()), survivors, strict=True):
            order[slot] = pairs[index]
    # A hidden item goes before the next one that followed it and is still there.
    before: dict[int | None, list[Any]] = defaultdict(list)
    for index, value in sorted(((int(e.path[-1]), e.value) for e in entries if e.op == "insert"), key=lambda e: e[0]):
        following = bisect(survivors, index)
        before[pairs[survivors[following]] if following < len(survivors) else None].append(value)
    return [item for place in order for item in (*before.get(place, ()), items[place])] + before[None]

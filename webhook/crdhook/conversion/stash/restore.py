"""Restoring: put stashed entries back, except where that would undo or contradict an edit."""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from itertools import chain, compress
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from crdhook.conversion.events import Event, EventKind
from crdhook.conversion.stash.format import Entry, Record
from crdhook.conversion.stash.list_identity import amended, contradictions, is_as_written, is_hollow
from crdhook.conversion.stash.locate import Located, Locator, applied
from crdhook.conversion.stash.provenance import Provenance, Way
from crdhook.conversion.stash.save import as_stored
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, find, get, overlap
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.structural import ENVELOPE, Schema, locate

# Finding the changes that do no harm, with a bounded number of trials of the whole object.

TRIALS = 64
"""Keeps the cost linear in the object's size. Changes still in doubt after this many trials are left out."""

_Change = TypeVar("_Change")


def sift(
    changes: list[_Change],
    clashes: Callable[[list[_Change]], set[Path]],
    where: Callable[[_Change], tuple[Path, Path]],
) -> tuple[list[_Change], list[_Change]]:
    """As many changes as go together without a clash, and those that were still undecided when the trials ran out.

    `clashes` tries some changes and returns the places that they harm. A place is the list indexes and map keys of
    a path, and `where` gives a change's field and place: `tasks[2].name` is the field `tasks[*].name` at the place 2.

    A failed group is split by place, which sorts out any number of list items at once, then by field, and only then
    blindly.
    """
    kept: list[_Change] = []
    groups = deque([changes] if changes else [])
    for _ in range(TRIALS):
        if not groups:
            break
        group = groups.popleft()
        harmed = clashes(kept + group)
        if harmed:
            groups += _split(group, harmed, [where(change) for change in group])
        else:
            kept += group
    return kept, list(chain.from_iterable(groups))


def _split(group: list[_Change], harmed: set[Path], located: list[tuple[Path, Path]]) -> list[list[_Change]]:
    """The two parts of a failed group to try next, or none if each of its changes is known to do harm."""
    fields = [field for field, _ in located]
    places = [place for _, place in located]
    suspects = _near_harm(places, harmed)
    if all(suspects) or not any(suspects):
        if len(group) == 1 or _each_harms_its_own_place(fields, places, harmed):
            return []
        suspects = _later_half(fields)
    others = [change for change, suspect in zip(group, suspects, strict=True) if not suspect]
    return [others, list(compress(group, suspects))]


def _near_harm(places: list[Path], harmed: set[Path]) -> list[bool]:
    """For each place, whether it is at, above or below a harmed one."""
    at_or_above: set[Path] = set()
    for place in harmed:
        at_or_above.update(place[:depth] for depth in range(len(place) + 1))
    return [place in at_or_above or _is_below(place, harmed) for place in places]


def _is_below(place: Path, harmed: set[Path]) -> bool:
    return any(place[:depth] in harmed for depth in range(1, len(place)))


def _each_harms_its_own_place(fields: list[Path], places: list[Path], harmed: set[Path]) -> bool:
    """Whether the changes are to one field of different items, and every one of those items was harmed."""
    return len(set(fields)) == 1 and len(set(places)) == len(places) and harmed.issuperset(places)


def _later_half(fields: list[Path]) -> list[bool]:
    """For each change, whether it is in the later half: of the fields, or if there is only one, of the changes."""
    distinct = list(dict.fromkeys(fields))
    if len(distinct) == 1:
        return [2 * index >= len(fields) for index in range(len(fields))]
    later = set(distinct[len(distinct) // 2 :])
    return [field in later for field in fields]


# Restoring: put stashed entries back, except where that would undo or contradict an edit.

UNMATCHED_ITEM = "its list item cannot be recognised after this edit"
UNMATCHED_EARLIER = "its list item cannot be recognised after an edit that crdhook did not admit"
_GONE = "the list item or the parent that held it has been removed"
EDITED = "what it belonged to has been edited or removed"
_OTHER_VALUE = "another version has gained this field, and holds a different value"
_UNEXPLAINED = "crdhook 0.1.0 saved it under other rules, or before an edit that the guard did not see"
_UNFIT = "today's rules cannot convert it together with the rest of the object"
_TOO_MANY = "too many entries contradicted this edit to try each of them"


class _Sorted:
    """One record's entries, by how they stand to the object as it is now."""

    __slots__ = ("current", "gained", "overtaken", "spares")

    def __init__(self) -> None:
        self.current: list[Located] = []
        """The rules give what they gave when these were saved."""
        self.overtaken: list[Located] = []
        """The rules give something else now, after an edit or a change of the app."""
        self.gained: list[Located] = []
        """These were hidden, and the source version has a field for them now."""
        self.spares: list[Entry] = []
        """The object holds these values already."""


class Restorer:
    """Takes the records of one step's target version, in order."""

    def __init__(self, direction: Direction, written: Object, converted: Object, way: Way, events: list[Event]) -> None:
        self._direction = direction
        self._way = way
        self._events = events
        self.plain = converted
        """`written` converted by the rules alone."""
        self._with_defaults = as_stored(direction, written, converted)
        self._last: tuple[Object, Object] | None = None
        self.written = written
        """The step's source. It changes only where an entry of an earlier release now shows in it."""
        self.result = converted

    def restore(self, record: Record) -> list[Record]:
        """Take the entries, all for paths that the target version has, that still apply. Returns the spares to keep."""
        provenance = Provenance(record, self._direction.back, self._way.views)
        finder = Locator(record, self._direction.back, self.result, self._with_defaults, provenance.is_unedited_list)
        entries = _Sorted()
        for entry in record.entries:
            self._sort(entry, record, entries, finder, provenance)

        start = self.result
        kept, undecided = self._take(start, [], entries.current, self._contradictions)
        self._note_all("restored", kept)
        if len(kept) < len(entries.current) or entries.overtaken or entries.gained:
            contradicted = _without(entries.current, kept)
            moved = self._take_from_earlier_release(start, kept, contradicted, entries, finder, provenance)
            kept += moved
            self._note_all("moved", moved)
            self._note_all("dropped", _without(entries.gained, moved), _UNFIT)
            self._note_all("dropped", _without(undecided, moved), _TOO_MANY)
            for change in _without(contradicted + entries.overtaken, moved + undecided):
                if not record.to and _is_spec_value(change.entry) and finder.has_parents(change):
                    self._note("dropped", change.entry, _UNEXPLAINED)
                elif self._hides_fields_in_edited_list(change):
                    self._note("dropped", change.entry, UNMATCHED_ITEM)
                else:
                    self._note("replaced", change.entry, EDITED)
            entries.spares += [change.entry for change in moved if provenance.is_gained(change.entry)]

        if self._with_defaults is start:
            self._with_defaults = self.result
        else:
            self._with_defaults = applied(self._with_defaults, kept)
        return spares_of(record, entries.spares)

    def _sort(self, entry: Entry, record: Record, into: _Sorted, finder: Locator, provenance: Provenance) -> None:
        """Put an entry with its like, or give it up with an event that says why."""
        if not is_well_formed(entry, self._direction.target.schema):
            self._note("corrupt", entry, "it is not of the field's type")
            return
        change = finder.locate(entry)
        is_gained = provenance.is_gained(entry)
        is_spare = record.state == "spare"
        is_copy = is_spare and is_gained  # the object has had the value since it moved there
        if change is None and is_copy and same(get(self.result, entry.path), entry.value):
            into.spares.append(entry)  # its item is described as it was before the value moved into it
        elif change is None and finder.is_in_doubt(entry) and not is_copy:
            self._note("dropped", entry, UNMATCHED_ITEM)
        elif change is None:
            self._note("replaced", entry, _GONE)
        elif (is_gained or is_spare) and same(get(self.result, change.path), entry.value):
            into.spares.append(entry)
        elif not is_gained and finder.is_current(change):
            into.current.append(change)
        elif not is_gained:
            into.overtaken.append(change)
        elif is_copy or not finder.has_parents(change):
            self._note("replaced", entry, EDITED)
        elif not self._is_vacant(change.path):
            self._note("dropped", entry, _OTHER_VALUE)
        else:
            into.gained.append(change)
            if self._is_from_the_stash(change.path):
                # As after a rollback and a second release. The app that saved this entry knew nothing of the other.
                there = self._direction.back.translate(change.path) or change.path
                self._events.append(Event("dropped", self._direction.source.name, there, reason=_OTHER_VALUE))

    def _hides_fields_in_edited_list(self, change: Located) -> bool:
        """A list whose items the rules change and also add or drop is saved whole, so no edit of it can be followed."""
        entry, depth = change.entry, len(change.path)
        if type(entry.value) is not list or not get(self.plain, change.path):
            return False
        below = [path[depth:] for path in self._direction.back.hidden if overlap(path, entry.path) and path[depth:]]
        return any(next(find(entry.value, path), None) for path in below)

    def returned(self, obj: Object) -> Object:
        """The object converted back by the rules alone."""
        if self._last is None or self._last[0] is not obj:
            self._last = obj, self._direction.back.apply(obj)
        return self._last[1]

    def _take(
        self, start: Object, taken: list[Located], changes: list[Located], harm: Callable[[Object], list[Path]]
    ) -> tuple[list[Located], list[Located]]:
        """Apply to `start`, beside the changes `taken` already, those that do no harm. Returns as `sift` does."""

        def clashes(trial: list[Located]) -> set[Path]:
            candidate = applied(start, taken + trial)
            harmed = {locate(self._direction.source.schema, path)[1] for path in harm(candidate)}
            if not harmed:
                self.result = candidate
            return harmed

        # A function may need a field back before it can do without another.
        changes = sorted(changes, key=lambda change: change.entry.op == "delete")
        return sift(changes, clashes, lambda change: locate(self._direction.target.schema, change.path))

    def _take_from_earlier_release(
        self,
        start: Object,
        kept: list[Located],
        contradicted: list[Located],
        entries: _Sorted,
        finder: Locator,
        provenance: Provenance,
    ) -> list[Located]:
        """Take the entries that no client has overtaken, although today's rules disagree with the source."""
        hidden = entries.gained + [
            change
            for change in contradicted
            if provenance.is_hidden_otherwise(change.entry) and finder.has_parents(change)
        ]
        anchored = []
        for change in _without(contradicted, hidden) + entries.overtaken:
            anchor = provenance.unedited_anchor(change.entry, change.path)
            if anchor:
                anchored.append((change, anchor))
        if not hidden and not anchored:
            return []
        unedited = {at for _, at in anchored}
        before = self.returned(self.result)

        def harm(candidate: Object) -> list[Path]:
            got = self.returned(candidate)
            return [
                path
                for path in self._contradictions(candidate)
                if unedited.isdisjoint(path[:depth] for depth in range(1, len(path) + 1))
                and not _is_addition(get(before, path), get(got, path), may_overwrite=bool(hidden))
            ]

        moved, _ = self._take(start, kept, hidden + [change for change, _ in anchored], harm)
        if moved:
            self.written = amended(self._direction, self.written, before, self.returned(self.result))
            self.plain = self._direction.apply(self.written)
            self.__dict__.pop("_baseline", None)
        return moved

    def _is_vacant(self, path: Path) -> bool:
        """Whether nobody has set the field. The API server fills in a default as soon as a release declares one."""
        value = get(self.result, path)
        return value is MISSING or value is None or (same(value, get(self.plain, path)) and self._is_unchosen(path))

    def _is_unchosen(self, path: Path) -> bool:
        """Whether the object that set out holds no value for the field, other than a default."""
        return get(self._by_rules[0], path) is MISSING

    def _is_from_the_stash(self, path: Path) -> bool:
        return get(self.result, path) is not MISSING and get(self._by_rules[1], path) is MISSING

    @cached_property
    def _by_rules(self) -> tuple[Object, Object]:
        return self._way.by_rules(defaults=False), self._way.by_rules(defaults=True)

    def _contradictions(self, candidate: Object) -> list[Path]:
        """Where the client would read back something else than it wrote, were this the result."""
        if is_as_written(self.returned(candidate), self.written):
            return []
        defaulted = self._direction.source.schema.defaulted
        got, written = defaulted(self.returned(candidate)), defaulted(self.written)
        if is_as_written(got, written):
            return []
        return contradictions(self._direction, got, written, self._baseline)

    @cached_property
    def _baseline(self) -> Any:
        """What the client would read back with no entry restored."""
        return self._direction.source.schema.defaulted(self._direction.back.apply(self.plain))

    def _note(self, kind: EventKind, entry: Entry, reason: str = "") -> None:
        self._events.append(Event(kind, self._direction.target.name, entry.path, entry.value, reason))

    def _note_all(self, kind: EventKind, changes: list[Located], reason: str = "") -> None:
        for change in changes:
            self._note(kind, change.entry, reason)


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


def spares_of(record: Record, entries: list[Entry]) -> list[Record]:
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

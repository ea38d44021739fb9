"""The routes between a kind's versions, and one object on its way along one."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from crdhook.conversion import Event
from crdhook.conversion.stash.format import Entry, Record
from crdhook.conversion.stash.locate import not_shown, restore_unknown
from crdhook.conversion.stash.provenance import Way, with_sound_anchors
from crdhook.conversion.stash.restore import Restored, restore, restore_own
from crdhook.conversion.stash.save import as_stored, find_losses, with_pruned_parents
from crdhook.conversion.stash.trials import Source
from crdhook.conversion.step.compile import compile_step
from crdhook.conversion.step.direction import Direction, Step
from crdhook.conversion.step.ops import Rule
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, Path, get
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.crd import Crd, VersionInfo

# The tree of steps between a kind's versions.

Route = tuple[Direction, ...]
"""The directions that lead from one version to another. It is empty from a version to itself."""


class Routes:
    def __init__(self, crd: Crd) -> None:
        self._crd = crd
        self._steps: list[Step] = []
        self.directions: list[Direction] = []
        self._routes: dict[tuple[str, str], Route] = {}
        self._use([])

    def add_step(self, older: str, newer: str, rules: Sequence[Rule]) -> None:
        kind = self._crd.kind
        ends = self._crd.version(older), self._crd.version(newer)
        if (older, newer) in self._routes:
            raise DefinitionError(
                f"{kind}: step({older!r}, {newer!r}) joins versions that are joined already. "
                "Steps form a tree, so that each pair of versions has one route; remove one"
            )
        self._use([*self._steps, compile_step(kind, *ends, rules)])
        # The new routes tell each version's names for the keys, which the directions then have to know.
        keys = self._declared_keys()
        self._use([dataclasses.replace(step, keys=keys) for step in self._steps])

    def find(self, source: str, target: str) -> Route | None:
        """None if no steps join the two, or if the app lacks one of them."""
        return self._routes.get((source, target))

    def between(self, source: str, target: str) -> Route:
        route = self._routes.get((source, target))
        if route is None:
            raise DefinitionError(
                f"{self._crd.kind}: no steps lead from {source} to {target}. Every version needs a step, "
                "served or not: add step(OLDER, NEWER), with no rules if the schemas are the same"
            )
        return route

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        """The name that a field of `source` has in `target`, or None if it has none there."""
        for direction in self.between(source, target):
            translated = direction.translate(path)
            if translated is None:
                return None
            path = translated
        return path

    def _use(self, steps: list[Step]) -> None:
        self._steps = steps
        self.directions = [direction for step in steps for direction in (step.up, step.down)]
        self._routes = {}
        for name in self._crd.versions:
            self._explore(name, name, ())

    def _explore(self, start: str, here: str, route: Route) -> None:
        self._routes[start, here] = route
        for direction in self.directions:
            if direction.source.name == here and (start, direction.target.name) not in self._routes:
                self._explore(start, direction.target.name, (*route, direction))

    def _declared_keys(self) -> dict[tuple[str, Path], tuple[str, ...]]:
        """A `keyed_by` or `by_position` in one step holds in every version that has the list and its keys."""
        declared = [
            (version.name, fields)
            for step in self._steps
            for version, program in ((step.older, step.upward), (step.newer, step.downward))
            for fields in program.key_fields
        ]
        keys = {}
        for source, fields in declared:
            for target in self._crd.versions:
                if (source, target) not in self._routes:
                    continue
                item, *paths = (self.translate(path, source, target) or () for path in fields)
                if item[-1:] == (ITEMS,) and all(path[:-1] == item for path in paths):
                    keys[target, item[:-1]] = tuple(str(path[-1]) for path in paths)
        return keys


# Entries that one record gave up in doubt, and that a record of another version may still bring back.
#
# After a rollback and a second release, two records can hold the same value. Dropping one copy is no loss.

Ambiguous = list[tuple[Path, Event]]
"""Each `dropped` event, with its field's path in the version that the object is in now."""


def carried(dropped: Ambiguous, direction: Direction) -> Ambiguous:
    """Those of fields that the direction's target has too, by its names."""
    translated = ((direction.translate(path), event) for path, event in dropped)
    return [(path, event) for path, event in translated if path]


def settle(dropped: Ambiguous, before: Object, after: Object) -> None:
    """Take back the event of each value that restoring, which turned `before` into `after`, has put in its place."""
    for path, event in dropped:
        if get(before, path) is MISSING and same(get(after, path), event.value):
            event.kind = "replaced"


# One object on its way through steps, with the stash records that travel beside it.


class Conversion:
    """`obj` carries no stash meanwhile; `records` is what the stash will be."""

    __slots__ = ("_ambiguous", "_steps", "_storage", "obj", "records")

    def __init__(self, obj: Object, records: list[Record], storage: str) -> None:
        self.obj = obj
        self.records = records
        self._storage = storage
        self._steps: list[tuple[Direction, Object]] = []
        self._ambiguous: Ambiguous = []

    def take_own_records(self, direction: Direction, events: list[Event]) -> None:
        """Before the first step, which is `direction`: settle the records for the version that the object is in."""
        own = [record for record in self.records if record.version == direction.source.name]
        self.records = [record for record in self.records if record.version != direction.source.name]
        for record in own:
            known, unknown = _split(record, direction.source)
            self.records += unknown
            for part in known:
                self.obj, copies = restore_own(part, direction, self.obj, events)
                self._keep_copies(copies)

    def cross(self, direction: Direction, events: list[Event], *, in_cluster: bool = False) -> None:
        """Take one step: run its rules, restore what the stash holds for its target, and save what would be lost.

        `in_cluster` is for the API server's objects, which may have fields of a later release, or be half applied.
        """
        written = self.obj
        if in_cluster:
            for record in self.records:
                if record.empty and record.version == direction.target.name:
                    written = with_pruned_parents(record, direction, written)
        self._steps.append((direction, written))
        self.obj, lossy = direction.run(written, events)
        if self._ambiguous:
            self._ambiguous = carried(self._ambiguous, direction)
        if not lossy and not self.records:
            return
        arriving = self.records and [record for record in self.records if record.version == direction.target.name]
        if arriving:
            self.records = [record for record in self.records if record.version != direction.target.name]
            saved = self._restore_and_save(direction, written, arriving, events, in_cluster)
        else:
            saved = find_losses(direction, written, self.obj, direction.back.apply(self.obj), self.records)
        if saved:
            events += [Event("saved", record.version, entry.path) for record in saved for entry in record.entries]
            self.records = saved + self.records

    def _restore_and_save(
        self, direction: Direction, written: Object, arriving: list[Record], events: list[Event], in_cluster: bool
    ) -> list[Record]:
        """Restore the target version's records, and return what the source version has to keep after that."""
        now = Restored(Source(direction, written, self.obj), self.obj, as_stored(direction, written, self.obj))
        way, earlier_events = Way(self._steps), len(events)
        waiting = []
        for record in arriving:
            known, unknown = _split(record, direction.target)
            waiting += unknown
            for part in known:
                now, copies = restore(part, now, way, events)
                self._keep_copies(copies)
        settle(self._ambiguous, self.obj, now.obj)
        for event in events[earlier_events:]:
            if event.kind == "dropped" and event.version == direction.target.name:
                self._ambiguous.append((event.path, event))
        self.obj = now.obj
        returned = now.source.returned(self.obj)
        saved = find_losses(direction, now.source.written, self.obj, returned, self.records)
        saved = [with_sound_anchors(record, direction, now.source.plain, self.obj, returned) for record in saved]
        if in_cluster:
            waiting = [part for record in waiting for part in not_shown(record, direction.back, self.obj)]
            for record in waiting:
                self.obj = restore_unknown(record, direction.back, self.obj, written)
        self.records += [replace(record, state=record.state or "waiting") for record in waiting]
        return saved

    def _keep_copies(self, copies: list[Record]) -> None:
        # The storage version's fields are in etcd as they are, whichever release reads them.
        self.records += [copy for copy in copies if copy.version != self._storage]


def _split(record: Record, version: VersionInfo) -> tuple[list[Record], list[Record]]:
    """The part of a record that this app knows, and the part that belongs to a later app and waits for it."""
    known: list[Entry] = []
    unknown: list[Entry] = []
    for entry in record.entries:
        if version.schema.at(entry.path) is None:
            unknown.append(entry)
        else:
            known.append(entry)
    return record.part(known), record.part(unknown)

"""One object on its way through steps, with the stash records that travel beside it."""

from msgspec.structs import replace

from crdhook.conversion.events import Event
from crdhook.conversion.stash.doubts import Doubts, carried, settle
from crdhook.conversion.stash.empty_lists import with_pruned_parents
from crdhook.conversion.stash.format import Entry, Record
from crdhook.conversion.stash.later_fields import not_shown, restore_unknown
from crdhook.conversion.stash.locate import Located, Locator, applied
from crdhook.conversion.stash.provenance import with_sound_anchors
from crdhook.conversion.stash.restore import Restorer, is_well_formed, spares_of
from crdhook.conversion.stash.save import find_losses
from crdhook.conversion.stash.way import Way
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.crd import VersionInfo

_OWN_VERSION = "it is for the object's own version, where the object itself is the truth"


class Conversion:
    """`obj` carries no stash meanwhile; `records` is what the stash will be."""

    __slots__ = ("_doubts", "_storage", "_way", "obj", "records")

    def __init__(self, obj: Object, records: list[Record], storage: str) -> None:
        self.obj = obj
        self.records = records
        self._storage = storage
        self._way = Way()
        self._doubts: Doubts = []

    def take_own_records(self, direction: Direction, events: list[Event]) -> None:
        """Before the first step, which is `direction`: settle the records for the version that the object is in."""
        own = [record for record in self.records if record.version == direction.source.name]
        self.records = [record for record in self.records if record.version != direction.source.name]
        for record in own:
            known, unknown = _split(record, direction.source)
            self.records += unknown
            for part in known:
                self._keep_spares(self._take_own(part, direction, events))

    def _take_own(self, record: Record, direction: Direction, events: list[Event]) -> list[Record]:
        """Entries that waited for this app move into the object, and spares stay while the object agrees with them."""
        schema = direction.source.schema
        finder = Locator(record, direction, self.obj, self.obj)
        chosen = schema.undefaulted(self.obj)

        def has_room(change: Located) -> bool:
            return finder.has_parents(change) and get(chosen, change.path) is MISSING

        moved, spares = [], []
        for entry in record.entries:
            change = finder.locate(entry) if entry.op == "set" and is_well_formed(entry, schema) else None
            if change and same(get(self.obj, change.path), entry.value):
                if record.state:
                    spares.append(entry)
            elif change is None and record.state == "spare" and same(get(self.obj, entry.path), entry.value):
                spares.append(entry)  # its item is described as it was before the value moved into it
            elif not record.state:
                events.append(Event("dropped", record.version, entry.path, reason=_OWN_VERSION))
            elif record.state == "waiting" and change and has_room(change):
                moved.append(change)
                events.append(Event("moved", record.version, entry.path))
            else:
                events.append(Event("replaced", record.version, entry.path))
        self.obj = applied(self.obj, moved)
        return spares_of(record, spares + [change.entry for change in moved])

    def cross(self, direction: Direction, events: list[Event], *, in_cluster: bool = False) -> None:
        """Take one step: run its rules, restore what the stash holds for its target, and save what would be lost.

        `in_cluster` is for the API server's objects, which may have fields of a later release, or be half applied.
        """
        written = self.obj
        if in_cluster:
            for record in self.records:
                if record.empty and record.version == direction.target.name:
                    written = with_pruned_parents(record, direction, written)
        self._way.go(direction, written)
        self.obj, lossy = direction.run(written, events)
        if self._doubts:
            self._doubts = carried(self._doubts, direction)
        if not lossy and not self.records:
            return
        arriving = [record for record in self.records if record.version == direction.target.name]
        if arriving:
            self.records = [record for record in self.records if record.version != direction.target.name]
            saved = self._restore_and_save(direction, written, arriving, events, in_cluster)
        else:
            saved = find_losses(direction, written, self.obj, direction.back.apply(self.obj), self.records)
        events += [Event("saved", record.version, entry.path) for record in saved for entry in record.entries]
        self.records = saved + self.records

    def _restore_and_save(
        self, direction: Direction, written: Object, arriving: list[Record], events: list[Event], in_cluster: bool
    ) -> list[Record]:
        """Restore the target version's records, and return what the source version has to keep after that."""
        restorer = Restorer(direction, written, self.obj, self._way, events)
        earlier_events = len(events)
        waiting = []
        for record in arriving:
            known, unknown = _split(record, direction.target)
            waiting += unknown
            for part in known:
                self._keep_spares(restorer.restore(part))
        settle(self._doubts, self.obj, restorer.result)
        for event in events[earlier_events:]:
            if event.kind == "dropped" and event.version == direction.target.name:
                self._doubts.append((event.path, event))
        self.obj = restorer.result
        returned = restorer.returned(self.obj)
        saved = find_losses(direction, restorer.written, self.obj, returned, self.records)
        saved = [with_sound_anchors(record, direction, restorer.plain, self.obj, returned) for record in saved]
        if in_cluster:
            waiting = [part for record in waiting for part in not_shown(record, direction.back, self.obj)]
            for record in waiting:
                self.obj = restore_unknown(record, direction.back, self.obj, written)
        self.records += [replace(record, state=record.state or "waiting") for record in waiting]
        return saved

    def _keep_spares(self, spares: list[Record]) -> None:
        # The storage version's fields are in etcd as they are, whichever release reads them.
        self.records += [spare for spare in spares if spare.version != self._storage]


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

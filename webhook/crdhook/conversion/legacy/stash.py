"""The stash of a kind that has legacy annotations.

`read` turns a snapshot into the records that this app would have saved for it, and `put` removes the annotation. So its
data is restored, matched to list items, guarded, checked and forgotten by the code that does all that for any stash.

With `write=True` an object carries both. The stash then names the snapshot that it was written `beside`, which tells
who wrote last: while that snapshot is there it adds nothing, and any other is the Go webhook's later work.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from crdhook.conversion.events import Event
from crdhook.conversion.legacy.snapshot import UNREADABLE, LegacyAnnotation, decode_object
from crdhook.conversion.routes import Routes
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.annotation import StashAnnotation, annotated, annotation_bytes
from crdhook.conversion.stash.format import ANNOTATION_LIMIT, Entry, Record, Stash, section
from crdhook.conversion.stash.status_note import noted_text
from crdhook.conversion.trip import Conversion
from crdhook.jsontree.paths import ITEMS, Path, overlap
from crdhook.jsontree.values import Object, encode, member
from crdhook.schema.crd import Crd


class _Beside(msgspec.Struct):
    beside: dict[str, str] = {}
    """By annotation, the fingerprint of the snapshot that was written together with this stash."""


_decode_beside = msgspec.json.Decoder(_Beside).decode


class StashWithLegacy(StashAnnotation):
    """One kind's stash, together with its legacy annotations."""

    def __init__(self, crd: Crd, routes: Routes, legacy: tuple[LegacyAnnotation, ...]) -> None:
        super().__init__(crd)
        self._routes = routes
        self._legacy = legacy
        self.keys += tuple(each.key for each in legacy)

    def read(self, obj: Object, events: list[Event] | None = None) -> Stash:
        """The stash, with what the snapshots hold and it does not."""
        events = [] if events is None else events
        found = super().read(obj, events)
        beside = _written_beside(member(obj, "metadata", "annotations", self.key))
        for legacy in self._legacy:
            if legacy.key not in beside:
                found.records += _not_in(found.records, self._records_of(legacy, obj, events) or [])
            elif not legacy.belongs_on(obj):
                found.records = self._not_hidden_from(legacy, found.records)
            elif beside[legacy.key] != legacy.fingerprint_on(obj):
                newer = self._records_of(legacy, obj, events)
                if newer is not None:
                    found.records = self._not_hidden_from(legacy, found.records) + newer
        note_key = self.note_key(obj)
        noted = None if note_key == self.key else noted_text(obj, note_key)
        if noted is not None:
            status = section(stash_format.read(noted, "", events).records, status=True)
            found.records = section(found.records, status=False) + status
        return found

    def put(self, obj: Object, text: str) -> Object:
        """The text stands for all that `read` found, so the snapshots go."""
        for legacy in self._legacy:
            obj = annotated(obj, legacy.key, "")
        return super().put(obj, text)

    def note_key(self, obj: Object) -> str:
        """A note that is tied to a snapshot becomes void once the Go webhook writes another."""
        return next((legacy.key for legacy in self._legacy if legacy.text_on(obj) is not None), self.key)

    def _records_of(self, legacy: LegacyAnnotation, obj: Object, events: list[Event]) -> list[Record] | None:
        """What converting the snapshot to the object's version saves. None if there is no readable snapshot."""
        found = legacy.read(obj, events)
        if found is None:
            return None
        version, snapshot = found
        trip = Conversion(self.put(snapshot, ""), [], self._crd.storage)
        for direction in self._routes.between(version.name, obj["apiVersion"].rpartition("/")[2]):
            trip.cross(direction, [])
        # Go has accepted every edit since the snapshot, and took an item with another name for another item.
        for table in (table for record in trip.records for table in record.lists):
            table.inferred = False
        return trip.records

    def _not_hidden_from(self, legacy: LegacyAnnotation, records: list[Record]) -> list[Record]:
        """Without the records saved on a way out of the snapshot's version. Go has kept their values since."""

        def leads_away(record: Record) -> bool:
            route = self._routes.find(legacy.version.name, record.to) or ()
            return any(direction.source.name == record.version for direction in route)

        return [record for record in records if not leads_away(record)]


def with_snapshot(obj: Object, stash_key: str, legacy: LegacyAnnotation, text: str) -> Object:
    """The object with this snapshot, and with a stash that says so. Unchanged if there is no room for that."""
    result = annotated(obj, legacy.key, text)
    stash = member(obj, "metadata", "annotations", stash_key)
    fields = decode_object(stash)
    if fields and fields.get("v") == stash_format.FORMAT:
        fields["beside"] = _written_beside(stash) | {legacy.key: legacy.fingerprint_on(result)}
        result = annotated(result, stash_key, encode(fields).decode())
    return result if annotation_bytes(result) <= ANNOTATION_LIMIT else obj


def _written_beside(stash: Any) -> dict[str, str]:
    if stash is None:
        return {}
    try:
        return _decode_beside(stash).beside
    except UNREADABLE:
        return {}  # reading the stash itself reports this


def _not_in(stashed: list[Record], records: list[Record]) -> list[Record]:
    """A snapshot's records, cut down so that they can only add to what the stash restores before them."""
    if not stashed:
        return records
    kept = []
    for record in records:
        taken = set(_fields_of(stashed, record.version))
        entries = [entry for entry in record.entries if not _is_taken(entry, taken)]
        # An anchor would let an entry overrule a value that the stash has just restored.
        kept += [replace(part, anchors=[]) if taken else part for part in record.part(entries)]
    return kept


def _fields_of(records: list[Record], version: str) -> Iterator[Path]:
    for record in records:
        if record.version == version:
            yield from (_in_any_item(entry.path) for entry in record.entries)


def _is_taken(entry: Entry, taken: set[Path]) -> bool:
    field = _in_any_item(entry.path)
    if entry.op == "set" and ITEMS in field:
        return False  # only restoring can tell whether the stash speaks of the same item
    return any(overlap(field, other) for other in taken)


def _in_any_item(path: Path) -> Path:
    return tuple(ITEMS if type(segment) is int else segment for segment in path)

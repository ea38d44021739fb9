"""A Go webhook's annotation, read as part of the stash, and kept current for a way back."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from crdhook.conversion import Event
from crdhook.conversion.routes import Conversion, Routes
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.annotation import StashAnnotation, annotated, annotation_bytes, noted_text
from crdhook.conversion.stash.format import ANNOTATION_LIMIT, Entry, Record, Stash, section
from crdhook.jsontree.edit import without_paths
from crdhook.jsontree.paths import ITEMS, Path, get, in_any_item, overlap, show
from crdhook.jsontree.values import Object, clone, decode, encode, encode_sorted, fingerprint, is_too_deep, member
from crdhook.schema.crd import Crd, VersionInfo, newness
from crdhook.schema.structural import ENVELOPE
from crdhook.schema.validation import prune, walk

# One legacy annotation, and its JSON: the whole object in one version, less its metadata.
#
#     cluster.x-k8s.io/conversion-data: '{"spec":{"replicas":3,"priority":7},"status":{}}'
#
# Go writes it on the way out of that version. Nothing updates it after that, so it may be older than the object.

UNREADABLE = (msgspec.DecodeError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True)
class LegacyAnnotation:
    """What `Resource.legacy_annotation` declares."""

    crd: Crd
    key: str
    version: VersionInfo
    write: bool

    @property
    def path(self) -> Path:
        return "metadata", "annotations", self.key

    def text_on(self, obj: Object) -> Any:
        """The annotation's value, or None."""
        return member(obj, "metadata", "annotations", self.key)

    def belongs_on(self, obj: Object) -> bool:
        """On an object in the snapshot's own version it is a leftover: the object itself is the truth there."""
        return bool(obj.get("apiVersion") != self.version.api_version)

    def fingerprint_on(self, obj: Object) -> str:
        """It changes whenever the Go webhook converts the object."""
        return fingerprint([obj.get("apiVersion"), self.text_on(obj)])

    def read(self, obj: Object, events: list[Event]) -> tuple[VersionInfo, Object] | None:
        """The snapshot's version, and the snapshot as an object of it. Junk is left out, with an event."""
        text = self.text_on(obj)
        if text is None or not self.belongs_on(obj):
            return None

        def note_junk(reason: str) -> None:
            events.append(Event("corrupt", str(obj["apiVersion"]).rpartition("/")[2], self.path, reason=reason))

        snapshot = decode_object(text)
        if snapshot is None:
            note_junk("it is not a JSON object")
            return None
        version = self._version_of(snapshot)
        if version is None or version.api_version == obj["apiVersion"]:
            note_junk(f"it is not a {self.crd.kind} of another version")
            return None
        content = without_envelope(snapshot)
        mistyped = [path for path, schema, value in walk(version.schema, content) if not schema.admits(value)]
        if mistyped:
            note_junk(f"its {show(mistyped[0])} is not of the field's type")
            content = without_paths(content, mistyped)
        # Go ignores unknown fields too, and writes null for some that are absent.
        content, _ = prune(version.schema, content)
        envelope = {"apiVersion": version.api_version, "kind": obj["kind"], "metadata": _metadata_for_rules(obj)}
        return version, content | envelope

    def _version_of(self, snapshot: Object) -> VersionInfo | None:
        """Most snapshots name no version. One that does may date from when another version was the hub."""
        if (snapshot.get("kind") or self.crd.kind) != self.crd.kind:
            return None  # a controller has copied its parent's annotations
        named = snapshot.get("apiVersion") or self.version.api_version
        return next((version for version in self.crd.versions.values() if version.api_version == named), None)


def decode_object(text: Any) -> Object | None:
    """None unless the text is a JSON object."""
    try:
        value = decode(text)
    except UNREADABLE:
        return None
    if type(value) is not dict or is_too_deep(text.encode()):  # Go could not read that either
        return None
    return value


def encode_snapshot(obj: Object) -> str:
    """The same object always gives the same text, so that a write which changes nothing stays one."""
    content = {key: value for key, value in obj.items() if key != "metadata"}
    return encode_sorted(content).decode()


def without_envelope(snapshot: Object) -> Object:
    return {key: value for key, value in snapshot.items() if key not in ENVELOPE}


def _metadata_for_rules(obj: Object) -> Any:
    """A rule may read the name or a label, which the snapshot lacks."""
    return clone({key: value for key, value in obj["metadata"].items() if key != "managedFields"})


# Noticing a Go webhook's annotation on objects, by its content: the JSON of the object in another version.
#
# finder = LegacyFinder(definition)
# for obj in objects:
#     finder.note(obj)
# for sighting in finder.sightings():
#     print(sighting.line("deployment"))

_CLIENTS_COPY = re.compile(r"last-?(applied|handled)|original", re.IGNORECASE)
"""kubectl, kopf, kapp and others also keep a copy of the object, in the version that they write."""
_TELLING_NAME = re.compile(r"conver", re.IGNORECASE)


class Sighting(NamedTuple):
    """An annotation that holds snapshots of objects in `version`."""

    key: str
    version: str

    def line(self, variable: str = "resource") -> str:
        """The line of Python that declares it, for the Resource in `variable`."""
        return f"{variable}.legacy_annotation({json.dumps(self.key)}, version={json.dumps(self.version)}, write=True)"


class LegacyFinder:
    """Collects the annotations that look like a Go webhook's. It needs the CRD alone, and no steps."""

    def __init__(self, crd: Crd) -> None:
        self._crd = crd
        self._fits: dict[str, Counter[str]] = defaultdict(Counter)
        """By key: how many of its snapshots each version could be the version of."""

    def note(self, obj: Object) -> list[str]:
        """Look at one object, and return the keys of such annotations on it. One of another kind has none."""
        annotations = member(obj, "metadata", "annotations")
        versions = self._crd.versions.values()
        own = next((version for version in versions if version.api_version == obj.get("apiVersion")), None)
        if own is None or obj.get("kind") != self._crd.kind or type(annotations) is not dict:
            return []
        keys = []
        for key, text in annotations.items():
            fitting = self._versions_of(str(key), text, own)
            if fitting:
                self._fits[key].update(fitting)
                keys.append(key)
        return keys

    def sightings(self) -> list[Sighting]:
        """Each annotation, with the version that fits most of its snapshots. The newest wins a tie, as hubs are."""
        found = []
        for key, fits in sorted(self._fits.items()):
            best = [version for version, count in fits.items() if count == max(fits.values())]
            found.append(Sighting(key, max(best, key=newness)))
        return found

    def _versions_of(self, key: str, text: object, own: VersionInfo) -> list[str]:
        """The other versions that the annotation could be a snapshot in."""
        if not could_be_snapshot(key, text):
            return []
        snapshot = decode_object(text) or {}
        content = without_envelope(snapshot)
        if not content or (snapshot.get("kind") or self._crd.kind) != self._crd.kind:
            return []
        others = [version for version in self._crd.versions.values() if version is not own]
        if snapshot.get("apiVersion"):
            return [version.name for version in others if version.api_version == snapshot["apiVersion"]]
        if _fits(own, content) and not _TELLING_NAME.search(key):
            return []  # any controller's copy of the object would look the same
        return [version.name for version in others if _fits(version, content)]


def could_be_snapshot(key: str, text: object) -> bool:
    """A quick and generous test of an annotation, which junk under a telling name passes too."""
    if _CLIENTS_COPY.search(key):
        return False
    return str(text).lstrip().startswith("{") or bool(_TELLING_NAME.search(key))


def _fits(version: VersionInfo, content: Object) -> bool:
    """Go writes some empty values, such as `creationTimestamp: null`, that its own CRD lacks."""
    _, unknown = prune(version.schema, content)
    return version.schema.well_typed(content) and not any(get(content, path) for path in unknown)


# The stash of a kind that has legacy annotations.
#
# `read` turns a snapshot into the records that this app would have saved for it, and `put` removes the annotation. So
# its data is restored, matched to list items, guarded, checked and forgotten by the code that does all that for any
# stash.
#
# With `write=True` an object carries both. The stash then names the snapshot that it was written `beside`, which tells
# who wrote last: while that snapshot is there it adds nothing, and any other is the Go webhook's later work.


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
            yield from (in_any_item(entry.path) for entry in record.entries)


def _is_taken(entry: Entry, taken: set[Path]) -> bool:
    field = in_any_item(entry.path)
    if entry.op == "set" and ITEMS in field:
        return False  # only restoring can tell whether the stash speaks of the same item
    return any(overlap(field, other) for other in taken)

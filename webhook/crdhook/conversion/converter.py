"""Routes between versions, and conversion along them with the stash."""

from collections.abc import Callable, Sequence
from typing import Any

from crdhook.conversion import stash
from crdhook.conversion.events import Event
from crdhook.conversion.leg import Leg, compile_step
from crdhook.conversion.restoring import Restorer
from crdhook.conversion.rules import Rule
from crdhook.conversion.saving import save
from crdhook.conversion.stash import ANNOTATION_LIMIT, Entry, Record, Stash
from crdhook.errors import ConversionError, DefinitionError
from crdhook.jsondata import Object, describe, member
from crdhook.schema.definition import Definition, VersionInfo
from crdhook.schema.paths import Path, show


class Converter:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.stash_key = f"{definition.name}/stash"
        self.forget_key = f"{definition.name}/forget"
        self.legs: list[Leg] = []
        self._versions = {
            name: version for version in definition.versions.values() for name in (version.name, version.api_version)
        }
        self._routes: dict[tuple[str, str], tuple[Leg, ...]] = {(name, name): () for name in definition.versions}

    def add_step(self, older: str, newer: str, rules: Sequence[Rule]) -> None:
        ends = self.definition.version(older), self.definition.version(newer)
        if (older, newer) in self._routes:
            raise DefinitionError(
                f"{self.definition.kind}: step({older!r}, {newer!r}) joins versions that are joined already. "
                "Steps form a tree, so that each pair of versions has one route; remove one"
            )
        up, down = compile_step(self.definition.kind, *ends, rules)
        self.legs += (up, down)
        routes = self._routes
        for start in [name for name, end in routes if end == older]:
            for end in [name for first, name in routes if first == newer and (older, name) not in routes]:
                self._routes = self._routes | {
                    (start, end): (*routes[start, older], up, *routes[newer, end]),
                    (end, start): (*routes[end, newer], down, *routes[older, start]),
                }

    def require_complete(self) -> None:
        for name in self.definition.versions:
            self.route(name, self.definition.storage)

    def route(self, source: str, target: str) -> tuple[Leg, ...]:
        try:
            return self._routes[source, target]
        except KeyError:
            raise DefinitionError(
                f"{self.definition.kind}: no steps lead from {source} to {target}. Every version needs a step, "
                "served or not: add step(OLDER, NEWER), with no rules if the schemas are the same"
            ) from None

    @property
    def can_stash(self) -> bool:
        return any(leg.rules or not leg.tracks_loss for leg in self.legs)

    def version_of(self, obj: Object) -> VersionInfo:
        api_version = obj.get("apiVersion")
        version = self._versions.get(api_version) if type(api_version) is str else None
        if version is None or version.api_version != api_version or obj.get("kind") != self.definition.kind:
            raise self._unknown(obj, f"it has apiVersion {api_version!r} and kind {obj.get('kind')!r}")
        return version

    def _unknown(self, obj: Object, reason: str) -> ConversionError:
        definition = self.definition
        known = f"{definition.kind} of {definition.group} has the versions {', '.join(definition.versions)}"
        return ConversionError(f"cannot convert {describe(obj)}: {reason}; {known}")

    def convert(self, obj: Object, version: str, events: list[Event] | None = None, *, storable: bool = True) -> Object:
        """The object in `version`. The result shares structure with `obj`, so neither may be changed in place.

        Unless `storable` is false, a result that has no room for its stash is an error.
        """
        source, target = self.version_of(obj), self._versions.get(version)
        if target is None:
            raise self._unknown(obj, f"there is no version {version!r}")
        return self.follow(obj, self.route(source.name, target.name), [] if events is None else events, storable)

    def follow(self, obj: Object, route: tuple[Leg, ...], events: list[Event], storable: bool = True) -> Object:
        text = member(obj, "metadata", "annotations", self.stash_key)
        records: list[Record] = []
        later, result = "", obj
        if text is not None and route:
            found = stash.read(text, route[0].source.name, events)
            records, later, result = found.records, found.later, self.with_stash(obj, "")
        for leg in route:
            converted, lossy = leg.run(result, events)
            if lossy or records:
                converted, records = _cross(leg, result, converted, records, events)
            result = converted
        if records or later:
            result = self.with_stash(result, stash.write(records, later))
            if storable:
                self.require_room(result, route[0].source.name)
        return result

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        """The name that a field of `source` has in `target`, or None if it has none there."""
        for leg in self.route(source, target):
            translated = leg.translate(path)
            if translated is None:
                return None
            path = translated
        return path

    def read_stash(self, obj: Object, events: list[Event] | None = None) -> Stash:
        text = member(obj, "metadata", "annotations", self.stash_key)
        return Stash(stash.FORMAT) if text is None else stash.read(text, "", [] if events is None else events)

    def with_stash(self, obj: Object, text: str) -> Object:
        return annotated(obj, self.stash_key, text)

    def keeping(self, obj: Object, wanted: Callable[[str, Entry], bool], events: list[Event] | None = None) -> Object:
        """The object with only those stash entries that `wanted(version, entry)` accepts."""
        found = self.read_stash(obj, events)
        records = [part for record in found.records for part in _part(record, wanted)]
        return self.with_stash(obj, stash.write(records, found.later))

    @staticmethod
    def annotation_bytes(obj: Object) -> int:
        size = 0
        annotations = member(obj, "metadata", "annotations")
        for key, value in annotations.items() if type(annotations) is dict else ():
            size += len(f"{key}{value}".encode())
        return size

    def require_room(self, obj: Object, source: str) -> None:
        """For an object that has a stash, and came from the version `source`."""
        if (size := self.annotation_bytes(obj)) > ANNOTATION_LIMIT:
            version, others = self.version_of(obj).name, self.annotation_bytes(self.with_stash(obj, ""))
            fields = {show(e.path[:2]): None for record in self.read_stash(obj).records for e in record.entries}
            raise ConversionError(
                f"{describe(obj)} has no room for its stash in {version}: what {version} cannot express "
                f"({', '.join(list(fields)[:5])}) needs {size - others} bytes of annotations, the others take "
                f"{others}, and Kubernetes allows {ANNOTATION_LIMIT}. Nothing is lost. To repair it, "
                f"shrink those fields or remove a large annotation through {source}: "
                f"kubectl edit {self.definition.plural}.{source}.{self.definition.group} "
                f"{member(obj, 'metadata', 'name') or 'NAME'}"
            )


def annotated(obj: Object, key: str, text: str) -> Object:
    """The object with an annotation set, or removed if `text` is empty."""
    metadata = obj.get("metadata")
    metadata = metadata.copy() if type(metadata) is dict else {}
    annotations: Any = metadata.get("annotations")
    annotations = annotations.copy() if type(annotations) is dict else {}
    if text:
        annotations[key] = text
    elif key in annotations:
        del annotations[key]
    else:
        return obj
    metadata["annotations"] = annotations
    if not annotations:
        del metadata["annotations"]
    return obj | {"metadata": metadata}


def _part(record: Record, wanted: Callable[[str, Entry], bool]) -> list[Record]:
    """The record with only the wanted entries and the tables that they use; none if that leaves nothing."""
    entries = [entry for entry in record.entries if wanted(record.version, entry)]
    if len(entries) == len(record.entries):
        return [record] if entries else []
    used = {entry.path[:depth] for entry in entries for depth in range(len(entry.path) + 1)}
    return [Record(record.version, entries, [table for table in record.lists if table.path in used])] if entries else []


def _cross(
    leg: Leg, written: Object, converted: Object, records: list[Record], events: list[Event]
) -> tuple[Object, list[Record]]:
    """Finish one step: restore what the stash holds for its target, and save what its source would lose."""
    carried: list[Record] = []
    restorer = None
    for record in records:
        end = next((end for end in (leg.source, leg.target) if end.name == record.version), None)
        if end is None:
            carried.append(record)
            continue
        # Entries for fields that this app does not know belong to a later app, and wait for it.
        unknown = {id(entry) for entry in record.entries if end.schema.at(entry.path) is None}
        carried += _part(record, lambda _, entry: id(entry) in unknown)  # noqa: B023
        if end is leg.target:
            restorer = restorer or Restorer(leg, written, converted, events)
            restorer.restore(Record(end.name, [e for e in record.entries if id(e) not in unknown], record.lists))
    if restorer:
        converted = restorer.result
    saved = save(leg, written, converted, restorer.returned(converted) if restorer else leg.back.apply(converted))
    events += [Event("saved", record.version, entry.path) for record in saved for entry in record.entries]
    return converted, saved + carried

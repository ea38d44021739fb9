"""Routes between versions, and conversion along them with the stash."""

from collections.abc import Callable, Sequence
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.rules import Rule
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.format import ANNOTATION_LIMIT, Entry, Record, Stash, section
from crdhook.conversion.stash.later_fields import with_unknown_saved
from crdhook.conversion.stash.provenance import is_outdated
from crdhook.conversion.stash.status_note import noted_text
from crdhook.conversion.step.compile import Direction, compile_step
from crdhook.conversion.trip import Trip
from crdhook.errors import ConversionError, DefinitionError
from crdhook.jsontree.paths import ITEMS, Path, get, show
from crdhook.jsontree.values import MISSING, Object, clone, describe, member
from crdhook.schema.definition import Definition, VersionInfo
from crdhook.schema.unknown import surely_known

_MOST_LOSSES = 20


class Converter:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.stash_key = f"{definition.name}/stash"
        self.forget_key = f"{definition.name}/forget"
        self.directions: list[Direction] = []
        self._versions = {
            name: version for version in definition.versions.values() for name in (version.name, version.api_version)
        }
        self._routes: dict[tuple[str, str], tuple[Direction, ...]] = {(name, name): () for name in definition.versions}

    def add_step(self, older: str, newer: str, rules: Sequence[Rule]) -> None:
        ends = self.definition.version(older), self.definition.version(newer)
        if (older, newer) in self._routes:
            raise DefinitionError(
                f"{self.definition.kind}: step({older!r}, {newer!r}) joins versions that are joined already. "
                "Steps form a tree, so that each pair of versions has one route; remove one"
            )
        up, down = compile_step(self.definition.kind, *ends, rules)
        self.directions += (up, down)
        routes = self._routes
        for start in [name for name, end in routes if end == older]:
            for end in [name for first, name in routes if first == newer and (older, name) not in routes]:
                self._routes = self._routes | {
                    (start, end): (*routes[start, older], up, *routes[newer, end]),
                    (end, start): (*routes[end, newer], down, *routes[older, start]),
                }
        self._share_keys()

    def _share_keys(self) -> None:
        """A `keyed_by` in one step holds in all of them, by each version's own names."""
        for declaring in self.directions:
            for fields in declaring.key_fields():
                for direction in self.directions:
                    if (declaring.source.name, direction.source.name) not in self._routes:
                        continue
                    paths = [
                        self.translate(path, declaring.source.name, direction.source.name) or () for path in fields
                    ]
                    if all(path[-2:-1] == (ITEMS,) and path[:-1] == paths[0][:-1] for path in paths):
                        direction.declare_keys(paths[0][:-2], tuple(str(path[-1]) for path in paths))

    def require_complete(self) -> None:
        for name in self.definition.versions:
            self.route(name, self.definition.storage)

    def route(self, source: str, target: str) -> tuple[Direction, ...]:
        try:
            return self._routes[source, target]
        except KeyError:
            raise DefinitionError(
                f"{self.definition.kind}: no steps lead from {source} to {target}. Every version needs a step, "
                "served or not: add step(OLDER, NEWER), with no rules if the schemas are the same"
            ) from None

    def direction_from(self, version: str) -> Direction:
        """Any direction that starts at the version, for what all of them know of its lists."""
        return next(direction for direction in self.directions if direction.source.name == version)

    @property
    def can_stash(self) -> bool:
        """Even with no rules: a stash may be left from an earlier release, or hold the fields of a later one."""
        return bool(self.directions)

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
        route = self.route_of(obj, version)
        if not route:
            return obj
        events = [] if events is None else events
        found = self.read_stash(obj, events)
        return self._arrived(self._travel(obj, found, route, events), found, route[0].source.name, storable=storable)

    def route_of(self, obj: Object, version: str) -> tuple[Direction, ...]:
        source, target = self.version_of(obj), self._versions.get(version)
        if target is None:
            raise self._unknown(obj, f"there is no version {version!r}")
        return self.route(source.name, target.name)

    def follow(self, obj: Object, route: tuple[Direction, ...], events: list[Event]) -> Object:
        """Convert as the server does, where the CRD may be ahead of this app. What no rule names may be raw JSON."""
        if not route:
            return obj
        first, earlier = route[0], len(events)
        found = self.read_stash(obj, events)
        # A field that the app does not know is a slip in a manifest, and a later release's in a cluster's object.
        from_cluster = _is_from_cluster(obj)
        may_have_unknown = from_cluster and not surely_known(first.source.schema, obj)
        if found.records or may_have_unknown:
            obj = clone(obj)  # entries of other releases may be anywhere
        if may_have_unknown:
            found.records = with_unknown_saved(found.records, first, obj)
        trip = self._travel(obj, found, route, events, show_unknown=from_cluster)
        if found.records and from_cluster:
            found.lost = (found.lost + stash_format.losses(events[earlier:]))[:_MOST_LOSSES]
        return self._arrived(trip, found, first.source.name, storable=True)

    def refreshed(self, obj: Object, events: list[Event]) -> Object:
        """The object with only the entries that still apply, as this app would save them.

        What an earlier release stashed, and the object's own version can now express, has moved into the object.
        """
        earlier, found = len(events), self.read_stash(obj, events)
        own = self.version_of(obj).name
        trip = Trip(self.with_stash(obj, ""), found.records, self.definition.storage)
        trip.take_own_records(self.direction_from(own), events)
        self._visit(trip, own, {record.version for record in trip.records}, events)
        if any(event.kind == "moved" for event in events[earlier:]):
            obj = trip.obj | {"metadata": obj["metadata"]}  # rules may have edited labels and annotations on the way
        return self.with_stash(obj, self._fitting(obj, trip.records, found.later))

    def _travel(
        self,
        obj: Object,
        found: Stash,
        route: tuple[Direction, ...],
        events: list[Event],
        *,
        show_unknown: bool = False,
    ) -> Trip:
        own = route[0].source.name
        trip = Trip(self.with_stash(obj, ""), found.records, self.definition.storage)
        if trip.records:
            trip.take_own_records(route[0], events)
            self._visit(
                trip, own, self._outdated(trip.records, own) - {direction.target.name for direction in route}, events
            )
        for direction in route:
            trip.cross(direction, events, show_unknown=show_unknown)
        return trip

    def _arrived(self, trip: Trip, found: Stash, source: str, *, storable: bool) -> Object:
        """The trip's object with its records as the stash."""
        if not (trip.records or found.later or found.lost):
            return trip.obj
        result = self.with_stash(trip.obj, stash_format.write(trip.records, found.later, found.lost))
        if self.annotation_bytes(result) > ANNOTATION_LIMIT:
            result = self.with_stash(trip.obj, self._fitting(trip.obj, trip.records, found.later))
            if storable:
                self.require_room(result, source)
        return result

    def _outdated(self, records: list[Record], own: str) -> set[str]:
        """The versions whose records hold values that today's rules would have brought nearer to the object."""
        ways = ((record, self._routes.get((record.version, own))) for record in records if record.state != "spare")
        return {record.version for record, route in ways if route and is_outdated(record, route[0])}

    def _visit(self, trip: Trip, own: str, versions: set[str], events: list[Event]) -> None:
        """Go to each of these versions and back, which puts its records as this app would save them."""
        met: list[Event] = []
        start = trip.obj
        for version in sorted(versions & self.definition.versions.keys() - {own}):
            for direction in (*self.route(own, version), *self.route(version, own)):
                trip.cross(direction, met)
        for event in met:
            # The object came back other than it went. Only an entry of other rules can do that, and it has had its way.
            if (event.kind, event.version) == ("replaced", own) and get(start, event.path) not in (None, MISSING):
                event.kind = "moved"
        events += [event for event in met if event.kind in ("moved", "replaced", "dropped", "corrupt")]

    def _fitting(self, obj: Object, records: list[Record], later: str) -> str:
        """The stash's text. Where room is short, what only helps to restore entries makes way for the entries."""
        room = ANNOTATION_LIMIT - self.annotation_bytes(self.with_stash(obj, "")) - len(self.stash_key)
        text = stash_format.write(records, later)
        if len(text.encode()) > room:
            records = [stash_format.without_list_aids(record) for record in records if record.state != "spare"]
            text = stash_format.write(records, later)
        if len(text.encode()) > room and _is_from_cluster(obj):
            # It may have fitted under release 0.1.0, and must stay readable.
            text = stash_format.write([*map(stash_format.without_provenance, records)], later)
        return text

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        """The name that a field of `source` has in `target`, or None if it has none there."""
        for direction in self.route(source, target):
            translated = direction.translate(path)
            if translated is None:
                return None
            path = translated
        return path

    def read_stash(self, obj: Object, events: list[Event] | None = None) -> Stash:
        """What the annotation holds, with the status entries of the status note if there is one."""
        events = [] if events is None else events
        text = member(obj, "metadata", "annotations", self.stash_key)
        found = Stash(stash_format.FORMAT) if text is None else stash_format.read(text, "", events)
        if (noted := noted_text(obj, self.stash_key)) is not None:
            status = section(stash_format.read(noted, "", events).records, status=True)
            found.records = section(found.records, status=False) + status
        return found

    def with_stash(self, obj: Object, text: str) -> Object:
        return annotated(obj, self.stash_key, text)

    def keeping(self, obj: Object, wanted: Callable[[str, Entry], bool], events: list[Event] | None = None) -> Object:
        """The object with only those stash entries that `wanted(version, entry)` accepts."""
        found = self.read_stash(obj, events)
        records = [part for r in found.records for part in r.part([e for e in r.entries if wanted(r.version, e)])]
        return self.with_stash(obj, stash_format.write(records, found.later))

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


def _is_from_cluster(obj: Object) -> bool:
    return member(obj, "metadata", "uid") is not None

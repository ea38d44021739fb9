"""Conversion of one kind's objects. Start reading here.

`Converter.follow` reads the stash, takes the object across each direction of the route, and writes the stash back.
`Conversion.cross` is the heart: run the rules, restore what the stash holds, save what would be lost.
"""

from crdhook.conversion import Event, last_applied
from crdhook.conversion.legacy import LegacyAnnotation, StashWithLegacy, encode_snapshot, with_snapshot
from crdhook.conversion.routes import Conversion, Route, Routes
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.annotation import StashAnnotation, is_from_cluster
from crdhook.conversion.stash.format import Record, Stash
from crdhook.conversion.stash.locate import with_unknown_saved
from crdhook.conversion.stash.provenance import is_outdated, is_within_reach
from crdhook.conversion.step.direction import Direction
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, clone, member
from crdhook.schema.crd import Crd
from crdhook.schema.objectmeta import is_qualified
from crdhook.schema.structural import surely_known

_MOST_LOSSES = 20


class Converter:
    """The steps of one kind, and its stash.

    Results share structure with the object given, so neither may be changed in place.
    """

    def __init__(self, crd: Crd) -> None:
        self.crd = crd
        self.stash = StashAnnotation(crd)
        self.legacy: tuple[LegacyAnnotation, ...] = ()
        self.writes_legacy = False
        self._last_applied = last_applied.LastApplied(self.convert, crd.versions)
        self._routes = Routes(crd)
        self.version_of = crd.version_of
        self.add_step = self._routes.add_step
        self.route = self._routes.between
        self.translate = self._routes.translate
        self._versions = {
            name: version for version in crd.versions.values() for name in (version.name, version.api_version)
        }

    def add_legacy_annotation(self, key: str, version: str, *, write: bool) -> None:
        crd = self.crd
        call = f"{crd.kind}: legacy_annotation({key!r})"
        if type(key) is not str or not is_qualified(key.lower()):
            raise DefinitionError(f"{call} needs an annotation's key, such as 'cluster.x-k8s.io/conversion-data'")
        if key in (*self.stash.keys, self.stash.forget_key):
            raise DefinitionError(f"{call} names an annotation that is in use already; declare each key once")
        self.legacy += (LegacyAnnotation(crd, key, crd.version(version), write),)
        self.writes_legacy = any(legacy.write for legacy in self.legacy)
        self.stash = StashWithLegacy(crd, self._routes, self.legacy)

    def follow(self, obj: Object, route: Route, events: list[Event]) -> Object:
        """Convert as the server does, where the CRD may be ahead of this app. What no rule names may be raw JSON."""
        if not route:
            return obj
        first = route[0]
        earlier_events = len(events)
        bare, found = self._take_stash(obj, events)
        # A field that the app does not know is a slip in a manifest, and a later release's in a cluster's object.
        from_cluster = is_from_cluster(obj)
        if from_cluster and not surely_known(first.source.schema, obj):
            bare = clone(bare)  # which decodes all of it
            found.records = with_unknown_saved(found.records, first, bare)
        elif found.records and not all(is_within_reach(record, route) for record in found.records):
            bare = clone(bare)
        conversion = self._travel(bare, found, route, events, in_cluster=from_cluster)
        if found.records and from_cluster:
            found.lost = (found.lost + stash_format.losses(events[earlier_events:]))[:_MOST_LOSSES]
        was_applied = member(conversion.obj, "metadata", "annotations", last_applied.KEY) is not None
        result = self._with_new_stash(conversion, found)
        if was_applied:
            result = self._last_applied.converted(result, route[-1].target.name)
        if result is not conversion.obj:
            self.stash.require_room(result, first.source.name)
        if self.writes_legacy:
            return self.with_snapshots(result, obj)
        return result

    def with_snapshots(self, obj: Object, source: Object) -> Object:
        """`obj`, which has no legacy annotation, with those that are to be written. `source` is it in any version."""
        for legacy in self.legacy:
            if legacy.write and legacy.belongs_on(obj):
                snapshot = self.convert(clone(source), legacy.version.name)
                obj = with_snapshot(obj, self.stash.key, legacy, encode_snapshot(snapshot))
        return obj

    def convert(
        self, obj: Object, version: str, events: list[Event] | None = None, *, in_cluster: bool = False
    ) -> Object:
        """A decoded object in `version`, for admission and the commands, which ask about this app's fields alone."""
        route = self.route_of(obj, version)
        if not route:
            return obj
        events = [] if events is None else events
        bare, found = self._take_stash(obj, events)
        conversion = self._travel(bare, found, route, events, in_cluster=in_cluster)
        return self._with_new_stash(conversion, found)

    def convert_to_store(self, obj: Object, version: str, events: list[Event] | None = None) -> Object:
        """The same, but raises ConversionError if the result has no room for its stash."""
        result = self.convert(obj, version, events)
        if result is not obj and self.stash.is_on(result):
            self.stash.require_room(result, self.version_of(obj).name)
        return result

    def refreshed(self, obj: Object, events: list[Event]) -> Object:
        """The object with only the entries that still apply, as this app would save them.

        What an earlier release stashed, and the object's own version can now express, has moved into the object.
        """
        earlier_events = len(events)
        bare, found = self._take_stash(obj, events)
        own = self.version_of(obj).name
        conversion = Conversion(bare, found.records, self.crd.storage)
        conversion.take_own_records(self.direction_from(own), events)
        self._visit(conversion, own, {record.version for record in conversion.records}, events)
        if any(event.kind == "moved" for event in events[earlier_events:]):
            obj = conversion.obj | {
                "metadata": obj["metadata"]
            }  # rules may have edited labels and annotations on the way
        return self.stash.put(obj, self.stash.fitting_text(self.stash.put(obj, ""), conversion.records, found.later))

    def _take_stash(self, obj: Object, events: list[Event]) -> tuple[Object, Stash]:
        """The object without its stash, and the stash."""
        if not self.stash.may_be_on(obj):
            return obj, Stash(stash_format.FORMAT)
        return self.stash.put(obj, ""), self.stash.read(obj, events)

    def _travel(
        self, obj: Object, found: Stash, route: Route, events: list[Event], *, in_cluster: bool = False
    ) -> Conversion:
        """Cross the route, after bringing up to date any records that an earlier release of the app saved."""
        conversion = Conversion(obj, found.records, self.crd.storage)
        if conversion.records:
            own = route[0].source.name
            conversion.take_own_records(route[0], events)
            on_the_way = {direction.target.name for direction in route}
            self._visit(conversion, own, self._outdated(conversion.records, own) - on_the_way, events)
        for direction in route:
            conversion.cross(direction, events, in_cluster=in_cluster)
        return conversion

    def _with_new_stash(self, conversion: Conversion, found: Stash) -> Object:
        """The converted object with its records as the stash."""
        if not (conversion.records or found.later or found.lost):
            return conversion.obj
        text = self.stash.fitting_text(conversion.obj, conversion.records, found.later, found.lost)
        return self.stash.put(conversion.obj, text)

    def _outdated(self, records: list[Record], own: str) -> set[str]:
        """The versions whose records hold values that today's rules would have brought nearer to the object."""
        versions = set()
        for record in records:
            route = self._routes.find(record.version, own)
            if route and record.state != "spare" and is_outdated(record, route[0]):
                versions.add(record.version)
        return versions

    def _visit(self, conversion: Conversion, own: str, versions: set[str], events: list[Event]) -> None:
        """Go to each of these versions and back, which puts its records as this app would save them."""
        met: list[Event] = []
        start = conversion.obj
        for version in sorted(versions & self.crd.versions.keys() - {own}):
            for direction in (*self.route(own, version), *self.route(version, own)):
                conversion.cross(direction, met)
        for event in met:
            # The object came back other than it went. Only an entry of other rules can do that, and it has had its way.
            if (event.kind, event.version) == ("replaced", own) and get(start, event.path) not in (None, MISSING):
                event.kind = "moved"
        events += [event for event in met if event.kind in ("moved", "replaced", "dropped", "corrupt")]

    @property
    def directions(self) -> list[Direction]:
        """Both directions of every step."""
        return self._routes.directions

    @property
    def can_stash(self) -> bool:
        """Even with no rules: a stash may be left from an earlier release, or hold the fields of a later one."""
        return bool(self._routes.directions)

    def direction_from(self, version: str) -> Direction:
        """Any direction that starts at the version, for what all of them know of its lists."""
        return next(direction for direction in self.directions if direction.source.name == version)

    def require_complete(self) -> None:
        """Raises DefinitionError if a version has no step."""
        for name in self.crd.versions:
            self.route(name, self.crd.storage)

    def route_of(self, obj: Object, version: str) -> Route:
        """`version` is `v1` or `group/v1`. Raises ConversionError if the app lacks it, or the object's."""
        source, target = self.version_of(obj), self._versions.get(version)
        if target is None:
            raise self.crd.unknown(obj, f"there is no version {version!r}")
        return self.route(source.name, target.name)

"""The way from one version to another and back, with and without the stash."""

from dataclasses import dataclass
from typing import Any

from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.routes import Route
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import RuleField
from crdhook.jsontree.paths import ITEMS, Path, get, overlap, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema.crd import VersionInfo
from crdhook.schema.validation import shown


def is_dropped_spelling(route: Route, path: Path, obj: Object, other: Object) -> bool:
    """Whether two objects differ, at a path, only in a spelling that a rule on the route does not keep."""
    if not any(direction.drops_spellings for direction in route):
        return False
    for direction in route:
        for depth in range(len(path), 0, -1):
            field = path[:depth]
            if direction.drops_spelling_at(field) and direction.is_respelling(
                field, get(obj, field), get(other, field)
            ):
                return True
        path = direction.translate(path) or ()
        obj, other = direction.apply(obj), direction.apply(other)
    return False


class RoundTrip:
    """Converts between two versions. `there` and `back` use the stash; their `plain_` forms use the rules alone."""

    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter = converter
        self.source = converter.crd.versions[source]
        self.target = converter.crd.versions[target]
        self.directions = converter.route(source, target)
        self.back_directions = converter.route(target, source)
        self.named = self._named(self.directions)
        """Each rule with a field that it reads, by the source's name for it."""
        self.named_there = self._named(self.back_directions)
        """The same for the way back, by the target's names."""
        self.functions: list[str] = []
        """The `function` rules on the way."""
        self.filled = self._filled(self.directions)
        """The target's names for the fields that `absent_means` gives a value on the way."""
        self.filled_back = self._filled(self.back_directions)
        for direction in self.directions:
            self.functions += [rule for rule, kind in direction.rules.items() if kind == "function"]

    @staticmethod
    def _filled(route: Route) -> list[Path]:
        found: list[Path] = []
        for direction in route:
            filled = [*found, *(field.path for field in direction.fields if field.kind == "fill")]
            found = list(filter(None, map(direction.translate, filled)))
        return found

    @staticmethod
    def _named(route: Route) -> list[RuleField]:
        """The fields that a route's rules read, by their names at its start. Those that have none are left out."""
        found: list[RuleField] = []
        for direction in reversed(route):
            later = [each._replace(path=direction.back.translate(each.path) or ()) for each in found]
            found = [*direction.fields, *(each for each in later if each.path)]
        return found

    def there(self, obj: Object, events: list[Event] | None = None) -> Object:
        """The object in the target version. What the rules did is added to `events`."""
        return self.converter.convert_to_store(obj, self.target.name, events)

    def back(self, obj: Object, events: list[Event] | None = None) -> Object:
        """The object in the source version."""
        return self.converter.convert_to_store(obj, self.source.name, events)

    def bare(self, obj: Object) -> Object:
        """The object without its stash."""
        return self.converter.stash.put(obj, "")

    def plain_there(self, obj: Object) -> Object:
        """The object in the target version by the rules alone, and defaulted: what the target's clients would see."""
        seen: Object = self.target.schema.defaulted(self._plain(self.directions, obj))
        return seen

    def plain_back(self, obj: Object) -> Object:
        """The object in the source version by the rules alone, and not defaulted."""
        return self._plain(self.back_directions, obj)

    def _plain(self, directions: Route, obj: Object) -> Object:
        obj = self.bare(obj)
        for direction in directions:
            obj = direction.apply(obj)
        return obj

    def keys(self, path: Path) -> list[tuple[str, ...]]:
        """The keys that the versions on the way give a list, by the source's names: `[("name",), ("name", "port")]`."""
        first = self.directions[0]
        schemas = self.source.schema.at(path), flow.at(first.target_schema_by_source_names, path)
        found = [schema.keys for schema in schemas if schema and schema.keys]
        declared = first.declared_keys(self.source.schema.pattern(path))
        if declared and not found:
            found.append(declared)
        item = self.source.schema.at((*path, ITEMS))
        if item is None:
            return found
        for direction in self.directions[1:]:
            key = tuple(name for name in item.properties if self._is_key((*path, ITEMS, name), direction.target))
            if key:
                found.append(key)
        return found

    def _is_key(self, field: Path, version: VersionInfo) -> bool:
        """Whether a field of the source's list items is a key of its list in another version."""
        translated = self.converter.translate(field, self.source.name, version.name)
        if not translated:
            return False
        list_schema = version.schema.at(translated[:-2])
        return list_schema is not None and translated[-1] in list_schema.keys

    def blame(self, path: Path, *, there: bool = False) -> str:
        """The rules that name a path, or else the functions, which may touch any. With `there`, it is a target path."""
        named = self.named_there if there else self.named
        rules = [each.rule for each in named if path and overlap(path, each.path)]
        return " or ".join(dict.fromkeys(rules or self.functions))


# What judging a case gives back: faults, which fail `crdhook check`, and notes, which it only lists.

FAULTS = {
    "round-trip": "law 1, round trip",
    "edits-win": "law 2, edits win",
    "absent": "law 3, absent in, absent out",
    "total": "law 4, total",
    "deterministic": "law 5, deterministic",
    "raised": "a rule raised on a valid value",
    "scope": "a function needs more than its covers and reads",
    "pruned": "a rule made what the target prunes",
    "rejected": "a rule made what the target rejects",
}
"""The heading of each kind of fault."""

NOTES = {
    "stashed": "Fields that need the stash",
    "declined": "Values that a rule declines; they are stashed",
    "unfit": "Amounts outside the other version's bounds; admission refuses a new one if that version is the newer",
    "respelled": "Spellings that are not kept; see that nothing else is lost",
    "invalid": "Unchanged or missing values that the other version rejects; they can block its clients' edits",
    "partial": "Functions that raise on a partial object, so that a server-side apply can be refused",
}
"""The heading of each kind of note."""


@dataclass(frozen=True)
class Observation:
    """A fault or a note about one field of one version, with the rule that is likely behind it."""

    kind: str
    """A key of FAULTS or NOTES."""
    version: str
    path: Path
    message: str
    rule: str = ""


def in_source(trip: RoundTrip, kind: str, path: Path, message: str) -> Observation:
    """An observation about a field of the source version."""
    return Observation(kind, trip.source.name, path, message, trip.blame(path))


def in_target(trip: RoundTrip, kind: str, path: Path, message: str) -> Observation:
    """An observation about a field of the target version."""
    return Observation(kind, trip.target.name, path, message, trip.blame(path, there=True))


def text(value: Any) -> str:
    """A value for a message, where it may be MISSING."""
    return "absent" if value is MISSING else shown(value)


def where(observation: Observation, trip: RoundTrip) -> str:
    """The observation's field, with wildcards for items and map keys: `spec.tasks[*].name`."""
    path = observation.path
    if path[:1] == ("metadata",):
        return show(path)
    schema = trip.converter.crd.versions[observation.version].schema
    known = len(path)
    while schema.at(path[:known]) is None:
        known -= 1
    return show(schema.pattern(path[:known]) + path[known:])

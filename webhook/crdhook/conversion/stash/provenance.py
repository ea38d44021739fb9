"""What a record remembers of how it was saved, so that a change of the app is not mistaken for a client's edit.

An entry that today's rules contradict was either overtaken by an edit or saved under other rules. It is the second if
the entry's field was hidden then and is not now, or if the fields that it was saved beside are as they were.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from crdhook.conversion.stash.format import Entry, ListIndex, Record, SourceHash, is_below, parse_pattern
from crdhook.conversion.stash.list_identity import contradictions
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, before_wildcard, common, get, overlap, rebase, show, under
from crdhook.jsontree.values import MISSING, Object, clone, fingerprint
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY

Views = Mapping[str, tuple[VersionInfo, Object]]
"""The object in each version that it has been through on this conversion."""


class _Origin(NamedTuple):
    """Why entries at one path exist: a rule `hid` it, or the other version holds something else `at` its own path."""

    hid: str = ""
    path: str = ""
    at: str = ""


class Saved(NamedTuple):
    entry: Entry
    path: Path
    """The entry's path, with the indexes that its items have in the object that came back."""


def stamped(
    direction: Direction, saved: list[Saved], tables: list[ListIndex], converted: Object, returned: Object
) -> Record:
    """The record of these entries, with why each exists: the rule that hid it, or the value that it stood beside."""
    hid: dict[str, int] = {}
    prints: dict[_Origin, set[str]] = {}
    carrier = _Carrier(direction.target, converted)
    for entry, path in saved:
        origin = _origin(direction, _pattern(direction, entry))
        if origin.hid:
            depth = shown_depth(returned, path[: len(parse_pattern(origin.hid))])
            hid[origin.hid] = min(depth, hid.get(origin.hid, depth))
        elif origin.at:
            prints.setdefault(origin, set()).add(carrier.beside(origin.path, origin.at, entry, path))
    for table in tables:
        # Rules shape the content that identifies such items, so the list as the other version holds it is needed too.
        if table.keys:
            continue
        origin = _origin(direction, before_wildcard(direction.source.schema.pattern(table.path)))
        if origin.at:
            prints.setdefault(origin, set()).add(carrier.fingerprint(parse_pattern(origin.at)))
    anchors = [SourceHash(origin.path, origin.at, sorted(found)) for origin, found in prints.items()]
    entries = [entry for entry, _ in saved]
    return Record(direction.source.name, entries, tables, direction.target.name, hid, anchors, direction.has_function)


def _pattern(direction: Direction, entry: Entry) -> Path:
    """An item that the other version lacks, and an order, go with the whole of their list."""
    pattern = direction.source.schema.pattern(entry.path)
    return before_wildcard(pattern) if entry.op in ("insert", "order") else pattern


def with_sound_anchors(
    record: Record, direction: Direction, plain: Object, converted: Object, returned: Object
) -> Record:
    """Without the anchors at values that came from the stash and that these very rules would contradict.

    Otherwise the contradiction would later pass for a change of the app. `plain` is `converted` by the rules alone.
    """
    if not record.anchors:
        return record
    defaulted = direction.target.schema.defaulted
    found = contradictions(direction.back, defaulted(plain), defaulted(converted), defaulted(direction.apply(returned)))
    sound = [each for each in record.anchors if not any(overlap(path, parse_pattern(each.at)) for path in found)]
    return replace(record, anchors=sound)


def shown_depth(obj: Object, path: Path) -> int:
    """How many of the path's parents the object has."""
    node: Any = obj
    for depth, segment in enumerate(path[:-1]):
        node = get(node, (segment,))
        if node is MISSING:
            return depth
    return len(path) - 1


@lru_cache(4096)
def _origin(direction: Direction, pattern: Path) -> _Origin:
    """The first that applies: a rule hides the field, a function sees it, a rule changes it, or it is only moved."""
    for hidden in direction.hidden:
        if under(pattern, hidden):
            return _Origin(hid=show(hidden))
    changed = [path for path in direction.changed if under(pattern, path)]
    is_covered = any(overlap(pattern, cover) for cover in direction.covers)
    if is_covered or not changed:
        origin = _functions_origin(direction, pattern)
        if origin:
            return origin
    if changed:
        outermost = min(changed, key=len)
        there = direction.translate(outermost)
        if there:
            return _Origin(path=show(outermost), at=show(there))
    # The nearest parent that the other version has a name for.
    path = before_wildcard(pattern)
    while path:
        there = before_wildcard(direction.translate(path) or ())
        if there:
            return _Origin(path=show(path), at=show(there))
        path = path[:-1]
    return _Origin()


def _functions_origin(direction: Direction, pattern: Path) -> _Origin | None:
    """All of the path's section, spec or status, that the step's functions may have read. None if they never see it."""
    if not any(overlap(pattern, given) for given in direction.given_to_functions):
        return None
    section = before_wildcard(pattern[:1])

    def common_parent(paths: tuple[Path, ...]) -> Path:
        within = [path for path in paths if overlap(path, section)]
        return max(before_wildcard(reduce(common, within)) if within else (), section, key=len)

    here, there = common_parent(direction.given_to_functions), common_parent(direction.back.given_to_functions)
    if not under(pattern, here):
        here = there = section
    return _Origin(path=show(here), at=show(there))


class _Carrier:
    """The object in the version that a record was saved for."""

    def __init__(self, version: VersionInfo, obj: Object) -> None:
        self._schema, self._obj = version.schema, obj
        self._prints: dict[Path, str] = {}

    def beside(self, pattern: str, at: str, entry: Entry, path: Path) -> str:
        """The entry, which is at `path` now, together with the value that its anchor points at."""
        below = entry.path[len(parse_pattern(pattern)) :]
        value = None if entry.value is UNSET else entry.value
        return fingerprint([self.fingerprint(_bound(pattern, at, path)), below, entry.op, value])

    def fingerprint(self, at: Path) -> str:
        """Defaults are left out, as the API server adds them, and a later release may add more."""
        if at not in self._prints:
            value = get(self._obj, at)
            if value is not MISSING:
                value = (self._schema.at(at) or ANY).undefaulted(clone(value))  # the clone decodes raw JSON
            if value is MISSING:
                self._prints[at] = str(shown_depth(self._obj, at))  # removing its parent is an edit too
            else:
                self._prints[at] = fingerprint(value)
        return self._prints[at]


def _bound(pattern: str, at: str, path: Path) -> Path:
    """`at`, in the same list items and map entries as `path`, which `pattern` matches."""
    source = parse_pattern(pattern)
    return rebase(path[: len(source)], source, parse_pattern(at))


def hidden_depth(record: Record, path: Path) -> int | None:
    """For a path that a rule hid, how many of its parents the other version showed. None for any other."""
    return next((depth for pattern, depth in record.hid.items() if is_below(path, pattern)), None)


def depends_on(record: Record, direction: Direction, path: Path) -> bool:
    """Whether restoring the record may need a value of the direction's source to come back exactly as it is."""
    if record.to == direction.target.name:
        return False
    if record.to != direction.source.name:  # its paths are in other terms, or release 0.1.0 wrote none
        return bool(record.anchors or record.lists or not record.to)
    if any(path[-1] in table.keys for table in record.lists):
        return True
    return any(overlap(path, parse_pattern(anchor.at)) for anchor in record.anchors)


def is_outdated(record: Record, direction: Direction) -> bool:
    """Whether the record was evidently saved by other rules than those of `direction`, which starts at its version."""
    if record.to and record.to != direction.target.name:
        return True
    return not all(_still_hidden(direction, pattern) for pattern in record.hid)


def is_within_reach(record: Record, route: Sequence[Direction]) -> bool:
    """Whether restoring the record takes only fields that the route's rules touch. One of another release may not."""
    direction = next((each for each in route if each.target.name == record.version), None)
    if direction is None:
        return False
    if record.state or not record.to or is_outdated(record, direction.back):
        return False
    paths = [entry.path for entry in record.entries] + [entry.source for entry in record.entries if entry.source]
    paths += [table.path for table in record.lists]
    anchors = [parse_pattern(anchor.at) for anchor in record.anchors]
    return all(_is_decoded(direction, path) for path in paths) and all(_is_reached(direction, at) for at in anchors)


@lru_cache(4096)
def _is_decoded(direction: Direction, path: Path) -> bool:
    """The server decodes all below a path that the rules touch, and from its first wildcard down."""
    return any(under(path, before_wildcard(touched)) for touched in direction.touched_both_ways)


@lru_cache(4096)
def _is_reached(direction: Direction, path: Path) -> bool:
    """Whether the server decodes the way to this path."""
    return any(overlap(path, before_wildcard(touched)) for touched in direction.touched_both_ways)


@lru_cache(4096)
def _still_hidden(direction: Direction, pattern: str) -> bool:
    return direction.hides(parse_pattern(pattern))


class Provenance:
    """Judges one record's entries, by the rules that lead from its version today."""

    def __init__(self, record: Record, direction: Direction, views: Views) -> None:
        self._record, self._direction = record, direction
        self._outdated = is_outdated(record, direction)
        view = views.get(record.to) if record.anchors else None
        self._carrier = _Carrier(*view) if view else None

    def is_now_visible(self, entry: Entry) -> bool:
        """Whether the entry's field was hidden, and the other version has a place for it now."""
        return self._outdated and self._was_hidden(entry) and not self._direction.hides(entry.path)

    def is_hidden_otherwise(self, entry: Entry) -> bool:
        """Whether the entry's field was plainly hidden, and now has a parent that shows or a function that sees it."""
        is_newly_read = self._direction.has_function and not self._record.has_function
        return (self._outdated or is_newly_read) and self._was_hidden(entry)

    def _was_hidden(self, entry: Entry) -> bool:
        return entry.op == "set" and hidden_depth(self._record, entry.path) is not None

    def unedited_anchor(self, entry: Entry, path: Path) -> Path | None:
        """If nobody has edited what the entry, now at `path`, was saved beside: today's name for that value."""
        for anchor, prints in self._anchors:
            if not self._carrier or not is_below(entry.path, anchor.path):
                continue
            if self._carrier.beside(anchor.path, anchor.at, entry, path) not in prints:
                continue
            if self._record.to == self._direction.target.name:
                return _bound(anchor.path, anchor.at, path)
            return self._direction.translate(path[: len(parse_pattern(anchor.path))])
        return None

    def is_unedited_list(self, path: Path) -> bool:
        """Whether the other version holds the list at this path as it did when the record was saved."""
        if not self._carrier:
            return False
        for anchor, prints in self._anchors:
            if is_below(path, anchor.path) and self._carrier.fingerprint(parse_pattern(anchor.at)) in prints:
                return True
        return False

    @cached_property
    def _anchors(self) -> list[tuple[SourceHash, set[str]]]:
        return [(anchor, set(anchor.was)) for anchor in self._record.anchors]


# The way that an object has come on one conversion.


class Way:
    """Restoring looks back along it, for what the object held before any entry was restored."""

    def __init__(self, steps: list[tuple[Direction, Object]]) -> None:
        """`steps` has each direction that the object has taken, and the object before that."""
        self.views = {direction.source.name: (direction.source, obj) for direction, obj in steps}
        """The object in each version that it has left."""
        self._directions: list[Direction] = []
        for direction, _ in steps:
            turns_back = bool(self._directions) and self._directions[-1] is direction.back
            self._directions = [direction] if turns_back else [*self._directions, direction]
        self._by_rules: dict[bool, Object] = {}

    def by_rules(self, *, defaults: bool) -> Object:
        """What the rules alone make of the object that set out, with or without the defaults that it held."""
        if defaults not in self._by_rules:
            version, obj = self.views[self._directions[0].source.name]
            if not defaults:
                obj = version.schema.undefaulted(obj)
            for direction in self._directions:
                obj = direction.apply(obj)
            self._by_rules[defaults] = obj
        return self._by_rules[defaults]

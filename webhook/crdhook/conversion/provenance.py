"""What a record remembers of how it was saved, so that a change of the app is not mistaken for a client's edit.

An entry that today's rules contradict was either overtaken by an edit or saved under other rules. It is the second if
the entry's field was hidden then and is not now, or if the fields that it was saved beside are as they were.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from crdhook.conversion.contradictions import contradictions
from crdhook.conversion.identity import fingerprint
from crdhook.conversion.leg import Leg
from crdhook.conversion.stash import Anchor, Entry, Record, Table, is_below, parse_hidden
from crdhook.jsondata import MISSING, Object, clone
from crdhook.schema.definition import VersionInfo
from crdhook.schema.paths import Path, Wildcard, get, overlap, show, under
from crdhook.schema.structural import ANY

Views = Mapping[str, tuple[VersionInfo, Object]]
"""The object in each version that it has been through on this conversion."""


class _Origin(NamedTuple):
    """Why entries at one path exist: a rule `hid` it, or the other version holds something else `at` its own path."""

    hid: str = ""
    path: tuple[Any, ...] = ()
    at: tuple[Any, ...] = ()


def stamped(leg: Leg, entries: list[Entry], tables: list[Table], converted: Object, returned: Object) -> Record:
    hid: dict[str, int] = {}
    anchored = {}
    for entry in entries:
        origin = _origin(leg, leg.source.schema.pattern(entry.path))
        if origin.hid:
            depth = shown_depth(returned, entry.path[: len(parse_hidden(origin.hid))])
            hid[origin.hid] = min(depth, hid.get(origin.hid, depth))
        elif origin.at:
            anchored[origin.path] = origin.at
    for table in tables:
        # Rules shape the content that identifies such items, so the list as the other version holds it is needed too.
        if table.traits and not table.keys and (origin := _origin(leg, leg.source.schema.pattern(table.path))).at:
            anchored[origin.path] = origin.at
    anchors = [Anchor(path, at, _fingerprint(leg.target, converted, at)) for path, at in anchored.items()]
    return Record(leg.source.name, entries, tables, leg.target.name, hid, anchors, seen=leg.has_function)


def with_sound_anchors(record: Record, leg: Leg, plain: Object, converted: Object, returned: Object) -> Record:
    """Without the anchors at values that came from the stash and that these very rules would contradict.

    Otherwise the contradiction would later pass for a change of the app. `plain` is `converted` by the rules alone.
    """
    if not record.anchors:
        return record
    defaulted = leg.target.schema.defaulted
    found = contradictions(leg.back, defaulted(plain), defaulted(converted), defaulted(leg.apply(returned)))
    outermost = {path[:depth] for path in found for depth in range(1, len(path) + 1)}
    return replace(record, anchors=[anchor for anchor in record.anchors if anchor.at not in outermost])


def shown_depth(obj: Object, path: Path) -> int:
    """How many of the path's parents the object has."""
    node: Any = obj
    for depth, segment in enumerate(path[:-1]):
        if (node := get(node, (segment,))) is MISSING:
            return depth
    return len(path) - 1


@lru_cache(4096)
def _origin(leg: Leg, pattern: Path) -> _Origin:
    for hidden in leg.hidden:
        if under(pattern, hidden):
            return _Origin(hid=show(hidden))
    changed = [path for path in leg.changed if under(pattern, path)]
    if leg.has_function and (not changed or any(overlap(pattern, cover) for cover in leg.context.covers)):
        # A function may have read any of spec, or of status.
        return _Origin(path=_plain(pattern[:1]), at=_plain(pattern[:1]))
    # All of a list counts, since values that stay in their positions may have changed items.
    path = _plain(min(changed, key=len, default=pattern))
    while path and not (at := _plain(leg.translate(path) or ())):
        path = path[:-1]
    return _Origin(path=path, at=at) if path else _Origin()


def _plain(path: Path) -> Path:
    """The path up to its first wildcard."""
    return path[: next((depth for depth, segment in enumerate(path) if isinstance(segment, Wildcard)), None)]


def _fingerprint(version: VersionInfo, obj: Object, at: Path) -> str:
    """Defaults are left out, as the API server adds them, and a later release may add more."""
    value = get(obj, at)
    if value is not MISSING:
        value = (version.schema.at(at) or ANY).undefaulted(clone(value))  # the clone decodes raw JSON
    # Removing the parent of an absent value is an edit too.
    return str(shown_depth(obj, at)) if value is MISSING else fingerprint(value)


def hidden_depth(record: Record, path: Path) -> int | None:
    """For a path that a rule hid, how many of its parents the other version showed. None for any other."""
    return next((depth for pattern, depth in record.hid.items() if is_below(path, pattern)), None)


def is_outdated(record: Record, leg: Leg) -> bool:
    """Whether the record was evidently saved by other rules than those of `leg`, which starts at its version."""
    if record.to and record.to != leg.target.name:
        return True
    return not all(_still_hidden(leg, pattern) for pattern in record.hid)


@lru_cache(4096)
def _still_hidden(leg: Leg, pattern: str) -> bool:
    return leg.hides(parse_hidden(pattern))


class Provenance:
    """Judges one record's entries, by the rules that lead from its version today."""

    def __init__(self, record: Record, leg: Leg, views: Views) -> None:
        self._record, self._leg, self._views = record, leg, views
        self._outdated = is_outdated(record, leg)
        self._unedited: dict[Path, bool] = {}

    def is_gained(self, entry: Entry) -> bool:
        """Whether the entry's field was hidden, and the other version has a place for it now."""
        return self._outdated and self._was_hidden(entry) and not self._leg.hides(entry.path)

    def is_newly_read(self, entry: Entry) -> bool:
        """Whether the entry's field was hidden from all code, and a function sees it now."""
        return self._leg.has_function and not self._record.seen and self._was_hidden(entry)

    def _was_hidden(self, entry: Entry) -> bool:
        return entry.op == "set" and hidden_depth(self._record, entry.path) is not None

    def unedited_anchor(self, path: Path) -> Path | None:
        """If nobody has edited what this path was saved beside, today's name for that in the other version."""
        for anchor in self._record.anchors:
            if under(path, anchor.path) and self._is_unedited(anchor):
                return anchor.at if self._record.to == self._leg.target.name else self._leg.translate(anchor.path)
        return None

    def _is_unedited(self, anchor: Anchor) -> bool:
        if anchor.path not in self._unedited:
            view = self._views.get(self._record.to)
            self._unedited[anchor.path] = view is not None and _fingerprint(*view, anchor.at) == anchor.was
        return self._unedited[anchor.path]

"""Judging one object on one trip: laws 1 to 5, and what the rules do beneath the stash."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.step.run import Run, within
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, find, get, show, under
from crdhook.jsontree.values import MISSING, Object, clone, encode, same
from crdhook.laws.client_edits import ClientEdit, stored
from crdhook.laws.edits_win import Merge, text
from crdhook.laws.generate import places
from crdhook.laws.round_trip import RoundTrip
from crdhook.schema.structural import ANY, ENVELOPE
from crdhook.schema.validation import prune, validate

FAULTS = {
    "round-trip": "law 1, round trip",
    "edits-win": "law 2, edits win",
    "absent": "law 3, absent in, absent out",
    "total": "law 4, total",
    "deterministic": "law 5, deterministic",
    "raised": "a rule raised on a valid value",
    "pruned": "a rule made what the target prunes",
    "rejected": "a rule made what the target rejects",
}
NOTES = {
    "stashed": "Fields that need the stash",
    "declined": "Values that a rule declines; they are stashed",
    "invalid": "Unchanged or missing values that the other version rejects; they can block its clients' edits",
    "partial": "Functions that raise on a partial object, so that a server-side apply can be refused",
}


@dataclass(frozen=True)
class Observation:
    kind: str
    """A key of FAULTS or NOTES."""
    version: str
    path: Path
    message: str
    rule: str = ""


@dataclass(frozen=True)
class Case:
    trip: RoundTrip
    obj: Object
    edits: tuple[ClientEdit, ...] = ()
    """Made in the target version, between the two legs."""


def judge(case: Case) -> list[Observation]:
    trip, obj = case.trip, case.obj
    try:
        found = list(_direct(trip, obj))
        if storable(trip, obj) and not any(finding.kind in FAULTS for finding in found):
            found += _through_the_server(trip, stored(trip.source.schema, obj), case.edits)
    except (Exception, SystemExit) as error:
        return [Observation("total", trip.source.name, (), f"conversion failed: {error!r}", trip.blame(()))]
    return found


def storable(trip: RoundTrip, obj: Object) -> bool:
    """Stored objects may predate any constraint but their types."""
    schema = trip.source.schema
    nulls = (schema.at(path) for path, value in places(obj) if value is None and type(path[-1]) is int)
    return schema.well_typed(obj) and all(node is None or node.nullable for node in nulls)


def _fault(trip: RoundTrip, kind: str, path: Path, message: str, *, there: bool = False) -> Observation:
    return Observation(kind, (trip.target if there else trip.source).name, path, message, trip.blame(path, there=there))


def _direct(trip: RoundTrip, obj: Object) -> Iterator[Observation]:
    """As server-side apply converts: nothing is pruned or defaulted in between."""
    given, events = encode(obj), list[Event]()
    converted = trip.there(obj, events)
    first = clone(converted)
    if encode(obj) != given:
        yield _fault(trip, "deterministic", (), "conversion changed its input")
    for again in (trip.there(obj), trip.there(_reversed(obj))):
        # The stash differs whenever a field does, and says less.
        for path in [*differing_paths(trip.bare(first), trip.bare(again)), *differing_paths(first, again)][:1]:
            message = f"is {text(get(first, path))} one time and {text(get(again, path))} the next"
            yield _fault(trip, "deterministic", path, message, there=True)
            return
    if encode(trip.there(obj)) != encode(first):
        yield _fault(trip, "deterministic", (), "the order of the keys changes from one time to the next")
    returned = trip.back(first)
    for path in differing_paths(obj, returned):
        if not _mistyped(trip, obj, path):
            message = f"went in as {text(get(obj, path))} and came back as {text(get(returned, path))}"
            yield _fault(trip, "round-trip", path, message)
    yield from _absent(trip, obj)
    if len(trip.directions) == 1:
        yield from _beneath(trip, obj, converted, events)


def _reversed(value: Any) -> Any:
    if type(value) is dict:
        return {key: _reversed(value[key]) for key in reversed(value)}
    return [*map(_reversed, value)] if type(value) is list else value


def _mistyped(trip: RoundTrip, obj: Object, path: Path) -> bool:
    """The first law's exception: a hidden value of the wrong JSON type, which the stash cannot be trusted with."""
    schema = trip.source.schema
    if path[0] in ENVELOPE:  # the stash that is left over when such a value stays behind
        return path[:2] == ("metadata", "annotations") and not schema.well_typed(obj)
    nodes = [(schema.at(path[:depth]) or ANY, get(obj, path[:depth])) for depth in range(1, len(path) + 1)]
    if any(value is not MISSING and not node.admits(value) for node, value in nodes):
        return True
    # Without what it read, users' code cannot give back what it wrote: its own value, or for a function, any.
    for _, kind, field in trip.named:
        for at, value in find(obj, field):
            wrote = kind == "function" or (kind == "transform" and under(path, at))
            if wrote and not (schema.at(at) or ANY).well_typed(value):
                return True
    # A value that the other version cannot see at all is kept, or refused, as a whole.
    seen = trip.plain_back(trip.there(obj))
    return any(
        value is not MISSING
        and not node.well_typed(value)
        and (depth == len(path) or get(seen, path[:depth]) is MISSING)
        for depth, (node, value) in enumerate(nodes, 1)
    )


def _absent(trip: RoundTrip, obj: Object) -> Iterator[Observation]:
    """With every value taken out, and every field that a rule reads, no value may come out."""
    hollow = {key: value if key in ENVELOPE else _hollow(value) for key, value in trip.bare(obj).items()}
    hollow = {key: value for key, value in hollow.items() if key in ENVELOPE or type(value) in (dict, list)}
    for _, _, path in trip.named:
        hollow = within(path, lambda *_: MISSING)(hollow, Run(hollow, []))
    for path, value in places(trip.there(hollow)):
        if type(value) not in (dict, list):
            message = f"is {text(value)}, even for an object that holds no values; leave defaults to the schema"
            yield _fault(trip, "absent", path, message, there=True)


def _hollow(value: Any) -> Any:
    if type(value) is dict:
        return {key: _hollow(child) for key, child in value.items() if type(child) in (dict, list)}
    return [_hollow(item) for item in value if type(item) in (dict, list)] if type(value) is list else value


def _beneath(trip: RoundTrip, obj: Object, converted: Object, events: list[Event]) -> Iterator[Observation]:
    """The stash would hide a rule that crashes or makes nonsense, so look at what the rules did."""
    source, target = trip.source.schema, trip.target.schema
    whole = stored(source, obj)
    if validate(source, whole) or any(value is None and get(whole, at) is not None for at, value in places(obj)):
        for event in events:
            if event.kind == "raised" and event.rule in trip.functions and _only_partial(trip, obj):
                yield Observation("partial", event.version, event.path, event.reason, event.rule)
        return
    if whole != obj:
        events = []
        converted = trip.there(whole, events)
    for event in events:
        if event.kind in ("raised", "declined") or (event.kind == "pruned" and event.rule):
            message = f"{event.reason} (the value is {text(event.value)})"
            yield Observation(event.kind, event.version, event.path, message, event.rule)
        elif event.kind == "saved":
            depth = min((len(each.path) for each in trip.named if under(event.path, each.path)), default=None)
            yield Observation("stashed", event.version, event.path[:depth], "")
    for path in prune(target, converted)[1]:
        yield _fault(trip, "pruned", path, f"{trip.target.name} has no such field", there=True)
    result = stored(target, converted)
    given = [value for _, value in places(whole)] + [path[-1] for path, _ in places(whole) if type(path[-1]) is str]
    for violation in validate(target, result):
        value, rule = get(result, violation.path), trip.blame(violation.path, there=True)
        made = value is not MISSING and type(value) not in (dict, list) and not any(same(value, v) for v in given)
        kind = "rejected" if made and rule else "invalid"
        yield Observation(kind, trip.target.name, violation.path, violation.message, rule)


def _only_partial(trip: RoundTrip, obj: Object) -> bool:
    return all(fault.reason == "FieldValueRequired" for fault in validate(trip.source.schema, obj))


def _through_the_server(trip: RoundTrip, obj: Object, edits: tuple[ClientEdit, ...]) -> Iterator[Observation]:
    """As a client reads and writes: pruned and defaulted in the other version, and then edited there."""
    source, target = trip.source.schema, trip.target.schema
    read = stored(target, clone(trip.there(obj)))
    full, before = trip.back(read), trip.plain_back(read)
    kept = stored(source, trip.bare(full))
    for path in differing_paths(trip.bare(obj), kept):
        # A default that only the other version has does come along.
        if get(obj, path) is not MISSING or not _defaulted(trip, obj, read, path, get(kept, path)):
            message = f"went in as {text(get(obj, path))} and, once stored, came back as {text(get(kept, path))}"
            yield _fault(trip, "round-trip", path, message)
            return
    written = read
    for change in edits:
        written = change.apply(written)
    written = stored(target, written)
    if same(written, read):
        return
    result = clone(trip.back(written))
    reread = stored(target, trip.there(stored(source, result)))
    after = trip.plain_back(written)
    defaults = trip.plain_there(stored(source, after))
    for path in differing_paths(trip.bare(written), trip.bare(reread)):
        # Again, a default that only the source has does come along.
        defaulted = get(written, path) is MISSING and get(trip.plain_there(after), path) is MISSING
        if not (defaulted and same(get(reread, path), get(defaults, path))):
            message = f"was written as {text(get(written, path))} and reads back as {text(get(reread, path))}"
            yield _fault(trip, "edits-win", path, message, there=True)
    yield from _visible(trip, written, result)
    for path, message in Merge(trip, before, after, result).faults(full, before, after, result):
        yield _fault(trip, "edits-win", path, message)


def _defaulted(trip: RoundTrip, obj: Object, read: Object, path: Path, value: Any) -> bool:
    undefaulted = trip.there(obj)
    return not same(undefaulted, read) and same(value, get(stored(trip.source.schema, trip.plain_back(read)), path))


def _visible(trip: RoundTrip, written: Object, result: Object) -> Iterator[Observation]:
    """An edit must reach the source's own fields, wherever the rules can take it there, and not just its stash."""
    seen, expressible = trip.plain_there(result), trip.plain_there(trip.plain_back(written))
    for path in differing_paths(seen, written):
        value = get(written, path)
        # A move drops the parent that it empties, so only the stash can hold that one.
        emptied = get(seen, path) is MISSING and type(value) is dict and same(value, _hollow(value))
        if path[0] not in ENVELOPE and same(get(expressible, path), value) and not emptied:
            message = f"was written as {text(value)}, but {trip.source.name} holds what means {text(get(seen, path))}"
            yield _fault(trip, "edits-win", path, message, there=True)


def where(finding: Observation, trip: RoundTrip) -> str:
    """The finding's field, with wildcards for items and map keys."""
    schema = trip.converter.definition.versions[finding.version].schema
    known = next(depth for depth in range(len(finding.path), -1, -1) if schema.at(finding.path[:depth]))
    if finding.path[:1] == ("metadata",):
        return show(finding.path)
    return show(schema.pattern(finding.path[:known]) + finding.path[known:])

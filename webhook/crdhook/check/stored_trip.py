"""Laws 1 and 2 as a client meets them: the API server prunes and defaults the object after each conversion."""

from collections.abc import Iterator
from typing import Any

from crdhook.check.client_edits import ClientEdit, stored
from crdhook.check.edits_win import Merge
from crdhook.check.observations import Observation, in_source, in_target, text
from crdhook.check.round_trip import RoundTrip, is_dropped_spelling
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, same
from crdhook.schema.structural import ENVELOPE


def judge_stored_trip(trip: RoundTrip, obj: Object, edits: tuple[ClientEdit, ...]) -> Iterator[Observation]:
    """The faults when a client of the target reads a stored object, and writes it back: as it is, and then edited."""
    source, target = trip.source.schema, trip.target.schema
    read = stored(target, clone(trip.there(obj)))
    full = trip.back(read)
    before = trip.plain_back(read)

    kept = stored(source, trip.bare(full))
    for path in differing_paths(trip.bare(obj), kept):
        if is_dropped_spelling(trip.directions, path, obj, kept):
            continue
        if not _is_target_default(trip, obj, read, path, get(kept, path)):
            message = f"went in as {text(get(obj, path))} and, once stored, came back as {text(get(kept, path))}"
            yield in_source(trip, "round-trip", path, message)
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
    yield from _edits_that_do_not_read_back(trip, written, reread, after)
    yield from _edits_that_only_the_stash_has(trip, written, result)
    for path, message in Merge(trip, before, after, result).faults(full, before, after, result):
        yield in_source(trip, "edits-win", path, message)


def _is_target_default(trip: RoundTrip, obj: Object, read: Object, path: Path, value: Any) -> bool:
    """Whether a value that the object gained is a default that only the target has. Those do come along."""
    converted = trip.there(obj)
    if same(converted, read):
        return False
    if get(obj, path) is not MISSING:
        # A string that is an object in the target, such as YAML, takes in the defaults of that object.
        there = trip.converter.translate(path, trip.source.name, trip.target.name)
        if type(value) is not str or not there or same(get(converted, there), get(read, there)):
            return False
    by_rules_alone = stored(trip.source.schema, trip.plain_back(read))
    return same(value, get(by_rules_alone, path))


def _edits_that_do_not_read_back(
    trip: RoundTrip, written: Object, reread: Object, after: Object
) -> Iterator[Observation]:
    """The client must read what it wrote, but for the defaults that only the source has."""
    with_defaults = trip.plain_there(stored(trip.source.schema, after))
    for path in differing_paths(trip.bare(written), trip.bare(reread)):
        left_out = get(written, path) is MISSING and get(trip.plain_there(after), path) is MISSING
        if left_out and same(get(reread, path), get(with_defaults, path)):
            continue
        if is_dropped_spelling(trip.back_directions, path, written, reread):
            continue
        if _took_in_defaults(trip, written, reread, with_defaults, path):
            continue
        message = f"was written as {text(get(written, path))} and reads back as {text(get(reread, path))}"
        yield in_target(trip, "edits-win", path, message)


def _took_in_defaults(trip: RoundTrip, written: Object, reread: Object, with_defaults: Object, path: Path) -> bool:
    """Whether a string that is an object in the source, such as YAML, reads back with that object's defaults."""
    value = get(reread, path)
    without_defaults = trip.plain_there(trip.plain_back(written))
    is_string = type(value) is type(get(written, path)) is str
    return is_string and same(value, get(with_defaults, path)) and not same(value, get(without_defaults, path))


def _edits_that_only_the_stash_has(trip: RoundTrip, written: Object, result: Object) -> Iterator[Observation]:
    """An edit must reach the source's own fields, wherever the rules can take it there."""
    meant = trip.plain_there(result)
    expressible = trip.plain_there(trip.plain_back(written))
    for path in differing_paths(meant, written):
        value = get(written, path)
        if path[0] in ENVELOPE or not same(get(expressible, path), value):
            continue
        if get(meant, path) is MISSING and type(value) is dict and same(value, without_scalars(value)):
            continue  # a move drops the parent that it empties, so only the stash can hold that one
        message = f"was written as {text(value)}, but {trip.source.name} holds what means {text(get(meant, path))}"
        yield in_target(trip, "edits-win", path, message)


def without_scalars(container: Any) -> Any:
    """Only the objects and lists of a value: {a: 1, b: {c: [2]}} gives {b: {c: []}}."""
    if type(container) is dict:
        return {key: without_scalars(child) for key, child in container.items() if type(child) in (dict, list)}
    return [without_scalars(item) for item in container if type(item) in (dict, list)]

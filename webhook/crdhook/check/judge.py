"""Judging one case by laws 1 to 5."""

from collections.abc import Iterator
from typing import Any

from crdhook.cel.validator import evaluate_rules
from crdhook.check.cases import Case, ClientEdit, storable, stored
from crdhook.check.edits_win import Merge
from crdhook.check.generate import places
from crdhook.check.round_trip import (
    FAULTS,
    NOTES,
    Observation,
    RoundTrip,
    in_source,
    in_target,
    is_dropped_spelling,
    text,
)
from crdhook.check.scopes import judge_scopes
from crdhook.conversion import Event
from crdhook.conversion.step.reshapes import Fill
from crdhook.conversion.step.run import Run, within
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, find, get, overlap, show, under
from crdhook.jsontree.values import MISSING, Object, clone, encode, same
from crdhook.schema.structural import ANY, ENVELOPE
from crdhook.schema.validation import prune, validate


def judge(case: Case) -> list[Observation]:
    """The faults and notes of a case. If conversion raises, that is the one fault, against law 4."""
    trip, obj = case.trip, case.obj
    try:
        found = list(_judge_direct_trip(trip, obj))
        if storable(trip, obj) and not any(observation.kind in FAULTS for observation in found):
            found += judge_stored_trip(trip, stored(trip.source.schema, obj), case.edits)
    except (Exception, SystemExit) as error:
        return [in_source(trip, "total", (), f"conversion failed: {error!r}")]
    return found


def _judge_direct_trip(trip: RoundTrip, obj: Object) -> Iterator[Observation]:
    """As server-side apply converts: nothing is pruned or defaulted in between."""
    given = encode(obj)
    events: list[Event] = []
    converted = trip.there(obj, events)
    first = clone(converted)

    if encode(obj) != given:
        yield in_source(trip, "deterministic", (), "conversion changed its input")
    for again in (trip.there(obj), trip.there(_with_keys_reversed(obj))):
        # Look at the fields first: the stash differs whenever a field does, and says less.
        paths = [*differing_paths(trip.bare(first), trip.bare(again)), *differing_paths(first, again)]
        if paths:
            message = f"is {text(get(first, paths[0]))} one time and {text(get(again, paths[0]))} the next"
            yield in_target(trip, "deterministic", paths[0], message)
            return
    if encode(trip.there(obj)) != encode(first):
        yield in_source(trip, "deterministic", (), "the order of the keys changes from one time to the next")

    returned = trip.back(first)
    for path in differing_paths(obj, returned):
        message = f"went in as {text(get(obj, path))} and came back as {text(get(returned, path))}"
        if is_dropped_spelling(trip.directions, path, obj, returned):
            yield in_source(trip, "respelled", path, message)
        elif not _lost_to_a_wrong_type(trip, obj, path):
            yield in_source(trip, "round-trip", path, message)

    yield from _values_from_nothing(trip, obj)
    if len(trip.directions) == 1:
        yield from judge_scopes(trip, obj)
        yield from judge_rules(trip, obj, converted, events)


def _with_keys_reversed(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_keys_reversed(value[key]) for key in reversed(value)}
    if type(value) is list:
        return [_with_keys_reversed(item) for item in value]
    return value


def _lost_to_a_wrong_type(trip: RoundTrip, obj: Object, path: Path) -> bool:
    """The first law's exception: a hidden value of the wrong JSON type, which the stash cannot be trusted with."""
    schema = trip.source.schema
    if path[0] in ENVELOPE:  # the stash that is left over when such a value stays behind
        return path[:2] == ("metadata", "annotations") and not schema.well_typed(obj)
    prefixes = [path[:depth] for depth in range(1, len(path) + 1)]
    present = [prefix for prefix in prefixes if get(obj, prefix) is not MISSING]
    if any(not (schema.at(prefix) or ANY).admits(get(obj, prefix)) for prefix in present):
        return True
    if _code_read_a_wrong_type(trip, obj, path):
        return True
    # A value that the other version cannot see at all is kept, or refused, as a whole.
    visible = trip.plain_back(trip.there(obj))
    kept_whole = [prefix for prefix in present if prefix == path or get(visible, prefix) is MISSING]
    return any(not (schema.at(prefix) or ANY).well_typed(get(obj, prefix)) for prefix in kept_whole)


def _code_read_a_wrong_type(trip: RoundTrip, obj: Object, path: Path) -> bool:
    """Without what it read, users' code cannot give back what it wrote: its own value, or for a function, any."""
    for _, kind, field in trip.named:
        for at, value in find(obj, field):
            may_write_path = kind == "function" or (kind == "transform" and under(path, at))
            if may_write_path and not (trip.source.schema.at(at) or ANY).well_typed(value):
                return True
    return False


def _values_from_nothing(trip: RoundTrip, obj: Object) -> Iterator[Observation]:
    """Law 3: with every value taken out, and every field that a rule reads, no value may come out."""
    empty: Object = {}
    for key, value in obj.items():
        if key == "metadata" and type(value) is dict:
            empty[key] = {name: value[name] for name in value if name not in ("labels", "annotations")}
        elif key in ENVELOPE:
            empty[key] = value
        elif type(value) in (dict, list):
            empty[key] = without_scalars(value)
    for field in trip.named:
        remove_field = within(field.path, lambda *_: MISSING)
        empty = remove_field(empty, Run(empty, []))
    for path, value in places(trip.there(empty)):
        if type(value) not in (dict, list) and not any(under(path, filled) for filled in trip.filled):
            declaration = f"absent_means({show(trip.target.schema.pattern(path))!r}, {value!r}{_going(trip)})"
            message = f"is {text(value)}, even for an object that holds no values; leave defaults to the schema, or say"
            yield in_target(trip, "absent", path, f"{message} {declaration}")
    for stage in trip.directions[0].stages(empty) if trip.filled else ():
        if isinstance(stage.op, Fill):
            for path, value in find(stage.before, stage.op.path):
                if not same(value, stage.op.value):
                    message = f"is {text(value)} for an object that holds no values, which is not what was declared"
                    yield in_target(trip, "absent", path, message)


def _going(trip: RoundTrip) -> str:
    return "" if trip.directions[-1].up else ", going='down'"


# What the rules of one step did. The stash would hide a rule that crashes or makes nonsense from the laws.


def judge_rules(trip: RoundTrip, obj: Object, converted: Object, events: list[Event]) -> Iterator[Observation]:
    """Faults and notes from the conversion of `obj`, which gave `converted` and `events`.

    Rules are held to account only for valid objects. A partial one can give a note, and any other nothing.
    """
    as_stored = stored(trip.source.schema, obj)
    null_was_replaced = any(value is None and get(as_stored, path) is not None for path, value in places(obj))
    if validate(trip.source.schema, as_stored) or null_was_replaced:
        yield from _raised_on_partial_object(trip, obj, events)
        return
    found = list(_on_valid_object(trip, obj, as_stored, converted, events))
    # CEL is slow beside the rest, so it is asked only where a fault is at stake.
    if all(each.kind in NOTES for each in found) or not evaluate_rules(trip.source.schema, as_stored).errors:
        yield from found


def _on_valid_object(
    trip: RoundTrip, obj: Object, as_stored: Object, converted: Object, events: list[Event]
) -> Iterator[Observation]:
    if as_stored != obj:
        events = []
        converted = trip.there(as_stored, events)
    yield from _from_events(trip, events)
    for path in prune(trip.target.schema, converted)[1]:
        yield in_target(trip, "pruned", path, f"{trip.target.name} has no such field")
    yield from _invalid_in_target(trip, as_stored, stored(trip.target.schema, converted), events)


def _raised_on_partial_object(trip: RoundTrip, obj: Object, events: list[Event]) -> Iterator[Observation]:
    for event in events:
        if event.kind == "raised" and event.rule in trip.functions and _only_lacks_required_fields(trip, obj):
            yield Observation("partial", event.version, event.path, event.reason, event.rule)


def _only_lacks_required_fields(trip: RoundTrip, obj: Object) -> bool:
    return all(violation.reason == "FieldValueRequired" for violation in validate(trip.source.schema, obj))


def _from_events(trip: RoundTrip, events: list[Event]) -> Iterator[Observation]:
    for event in events:
        if event.kind in ("raised", "declined", "unfit") or (event.kind == "pruned" and event.rule):
            message = f"{event.reason} (the value is {text(event.value)})"
            yield Observation(event.kind, event.version, event.path, message, event.rule)
        elif event.kind == "saved":
            # Name the field that the rule names, not each of the values inside it.
            depths = [len(field.path) for field in trip.named if under(event.path, field.path)]
            yield Observation("stashed", event.version, event.path[: min(depths, default=None)], "")


def _invalid_in_target(trip: RoundTrip, original: Object, result: Object, events: list[Event]) -> Iterator[Observation]:
    """What the target's schema rejects: a fault if a rule made the value, and a note if it was only carried over."""
    given = [value for _, value in places(original)]
    given += [path[-1] for path, _ in places(original) if type(path[-1]) is str]  # a map's key can become a value
    unfit = {event.rule for event in events if event.kind == "unfit"}
    noted = [field.path for field in trip.named_there if field.rule in unfit]
    for violation in validate(trip.target.schema, result):
        if any(under(violation.path, path) for path in noted):
            continue
        value = get(result, violation.path)
        is_scalar = value is not MISSING and type(value) not in (dict, list)
        is_new = is_scalar and not any(same(value, old) for old in given)
        kind = "rejected" if is_new and _is_authors_choice(trip, violation.path) else "invalid"
        yield in_target(trip, kind, violation.path, violation.message)


def _is_authors_choice(trip: RoundTrip, path: Path) -> bool:
    """Whether the app's own code or table made the target's value. A ready-made rule passes on what it is given."""
    for field in trip.named_there:  # the last rule to run comes first
        if overlap(path, field.path) and field.kind in ("transform", "function", "values", "fill"):
            return True
        if overlap(path, field.path) and field.kind in ("reshape", "split") and len(path) == len(field.path):
            return False
    return bool(trip.functions)


# Laws 1 and 2 as a client meets them: the API server prunes and defaults the object after each conversion.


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

"""Judging one case by laws 1 to 5."""

from collections.abc import Iterator
from typing import Any

from crdhook.check.cases import Case, storable
from crdhook.check.client_edits import stored
from crdhook.check.generate import places
from crdhook.check.observations import FAULTS, Observation, in_source, in_target, text
from crdhook.check.round_trip import RoundTrip, is_dropped_spelling
from crdhook.check.rule_faults import judge_rules
from crdhook.check.scopes import judge_scopes
from crdhook.check.stored_trip import judge_stored_trip, without_scalars
from crdhook.conversion.events import Event
from crdhook.conversion.step.fills import Fill
from crdhook.conversion.step.run import Run, within
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, find, get, show, under
from crdhook.jsontree.values import MISSING, Object, clone, encode, same
from crdhook.schema.structural import ANY, ENVELOPE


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

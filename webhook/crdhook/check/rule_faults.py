"""What the rules of one step did. The stash would hide a rule that crashes or makes nonsense from the laws."""

from collections.abc import Iterator

from crdhook.cel.validator import evaluate_rules
from crdhook.check.client_edits import stored
from crdhook.check.generate import places
from crdhook.check.observations import NOTES, Observation, in_target, text
from crdhook.check.round_trip import RoundTrip
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path, get, overlap, under
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema.validation import prune, validate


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

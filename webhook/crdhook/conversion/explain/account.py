"""The account of one object's conversion, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.explain.effect import Effect
from crdhook.conversion.explain.rule_effects import rule_effects
from crdhook.conversion.hidden import hidden_values
from crdhook.conversion.stash.format import Entry, Record, Stash
from crdhook.conversion.stash.restore import EDITED
from crdhook.conversion.stash.save import find_losses
from crdhook.conversion.step.direction import Direction
from crdhook.conversion.step.ops import Op
from crdhook.jsontree.paths import Path, get, overlap, show, under
from crdhook.jsontree.values import MISSING, Object


@dataclass(frozen=True)
class StepAccount:
    source: str
    target: str
    effects: list[Effect]


@dataclass(frozen=True)
class Account:
    steps: list[StepAccount]
    dropped: list[Effect]
    """The stash entries that were given up, on any step or before the first."""
    hidden: dict[str, dict[Path, Any]]
    """All that the result's stash holds."""


def account_of(converter: Converter, obj: Object, version: str) -> Account:
    """Raises ConversionError if the app lacks the version, or the object's."""
    route = converter.route_of(obj, version)
    events: list[Event] = []
    steps = []
    result = obj
    for direction in route:
        # From the start each time, so that the last result and its events are those of the real conversion.
        before, events = result, []
        result = converter.convert(obj, direction.target.name, events, storable=False)
        effects = _step_effects(converter, direction, before, result)
        steps.append(StepAccount(direction.source.name, direction.target.name, effects))
    if not route and converter.can_stash:
        converter.refreshed(obj, events)
    dropped = list(_dropped(converter, converter.stash.read(obj), events))
    return Account(steps, dropped, hidden_values(converter, result))


def _step_effects(converter: Converter, direction: Direction, before: Object, after: Object) -> list[Effect]:
    source, target = converter.stash.put(before, ""), converter.stash.put(after, "")
    effects = rule_effects(direction, source)
    # What the result has beyond the work of the rules came from the stash.
    restored = find_losses(direction.back, target, source, direction.apply(source), None)
    for entry in _entries(restored, direction.target.name):
        value, reason = _value_and_reason(entry)
        op = _blamed(direction.back, entry.path)
        effects.append(Effect("restored", direction.target.name, entry.path, after=value, op=op, reason=reason))
    for entry in _entries(converter.stash.read(after).records, direction.source.name):
        value, reason = _value_and_reason(entry)
        op = _blamed(direction, entry.path)
        if direction.source.schema.at(entry.path) is None:
            reason = "this app does not know the field"
        elif entry.op == "set" and entry.was:
            reason = f"converting back would give {_what_comes_back(direction, entry, source, target)}"
        effects.append(Effect("hidden", direction.source.name, entry.path, value, op=op, reason=reason))
    return effects


def _what_comes_back(direction: Direction, entry: Entry, source: Object, target: Object) -> str:
    returned = get(direction.back.apply(target), entry.path)
    if direction.is_respelling(entry.path, get(source, entry.path), returned):
        return "another spelling"
    return "another value"


def _entries(records: list[Record], version: str) -> Iterator[Entry]:
    for record in records:
        if record.version == version and record.state != "spare":
            yield from record.entries


def _value_and_reason(entry: Entry) -> tuple[Any, str]:
    """An entry's value; or, for one that has none, what it records."""
    if entry.op == "delete":
        return MISSING, "that the field is absent"
    if entry.op == "order":
        return MISSING, "the order of the items"
    if entry.op == "move":
        return MISSING, f"that this name was used, and not {show(entry.source or ())}"
    if entry.op == "copy":
        return MISSING, f"that this name was used, as well as {show(entry.source or ())}"
    return MISSING if entry.value is UNSET else entry.value, ""


def _blamed(direction: Direction, path: Path) -> Op | None:
    """The rule that makes a field of the direction's source need the stash: the one that names it most closely."""
    path = next((usual for usual, other in direction.aliases if under(path, other)), path)
    above = [field for field in direction.fields if under(path, field.path)]
    # A rename of a parent loses nothing by itself.
    above.sort(key=lambda field: (field.kind != "rename", len(field.path)), reverse=True)
    below = [field for field in direction.fields if overlap(path, field.path)]
    candidates = above or below
    return direction.op_of(candidates[0].rule) if candidates else None


def _dropped(converter: Converter, stash: Stash, events: list[Event]) -> Iterator[Effect]:
    """Paths are as they were saved, since what they led to may be gone."""
    for loss in stash.lost:
        yield Effect("dropped", loss.version, loss.path, reason=f"by an earlier conversion: {loss.reason}")
    entries: dict[tuple[str, Path], Entry] = {}
    for record in stash.records:
        entries |= {(record.version, entry.path): entry for entry in record.entries}
    annotation = ("metadata", "annotations", converter.stash.key)
    for event in events:
        if event.kind == "corrupt" and not event.path:
            yield Effect("dropped", event.version, annotation, reason=f"it is damaged ({event.reason})")
        elif event.kind in ("replaced", "dropped", "corrupt") and (event.version, event.path) in entries:
            value, _ = _value_and_reason(entries[event.version, event.path])
            yield Effect("dropped", event.version, event.path, value, reason=event.reason or EDITED)
        elif event.kind == "dropped":
            yield Effect("dropped", event.version, event.path, reason=event.reason)

"""What a conversion does to each field of one object, and why.

It is pieced together afterwards, from the objects and events of ordinary conversions, so the server records nothing.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import UNSET

from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.format import Entry, Record, Stash
from crdhook.conversion.stash.restore import EDITED
from crdhook.conversion.stash.save import find_losses
from crdhook.conversion.step.direction import Direction, Stage
from crdhook.conversion.step.functions import FunctionCall
from crdhook.conversion.step.ops import Hide, Move, Op
from crdhook.conversion.step.reshapes import Fill
from crdhook.conversion.step.run import Run
from crdhook.conversion.step.splits import Join, Split
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, find, get, overlap, show, under
from crdhook.jsontree.values import MISSING, Object, encode_sorted, same
from crdhook.schema.structural import unknown_fields

# The values that an object's stash holds, for people and programs that want to see them.


def hidden_values(converter: Converter, obj: Object) -> dict[str, dict[Path, Any]]:
    """Each value that a conversion would bring back, by version and path: {"v2": {("spec", "priority"): 7}}.

    Entries are saved anew first. That leaves out those that an edit has overtaken, and brings indexes up to date.
    """
    converter.version_of(obj)  # raises for another kind, or an unknown version
    if converter.can_stash:
        obj = converter.refreshed(obj, [])
        # The annotation has the status entries now, so a status note would only override them with older ones.
        obj = obj | {"metadata": _without_managed_fields(obj.get("metadata"))}
    found: dict[str, dict[Path, Any]] = {}
    for record in converter.stash.read(obj).records:
        if record.state == "spare":  # copies of values that the object shows
            continue
        for entry in record.entries:
            if entry.op in ("set", "insert") and entry.value is not UNSET:
                found.setdefault(record.version, {})[entry.path] = entry.value
    return found


def unknown_data(converter: Converter, obj: Object) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each thing in the stash that this app lacks: a version, a field or a format."""
    found = converter.stash.read(obj)
    if found.later:
        yield "a stash of a later format", found.later.encode()
    for record in found.records:
        version = converter.crd.versions.get(record.version)
        for entry in record.entries:
            schema = version.schema.at(entry.path) if version else None
            if schema is None:
                yield f"{show(entry.path)} of {show((record.version,))}", encode_sorted(entry)
                continue
            for path in unknown_fields(schema, entry.value):
                yield f"{show(entry.path + path)} of {record.version}", encode_sorted(get(entry.value, path))


def _without_managed_fields(metadata: Any) -> Object:
    if type(metadata) is not dict:
        return {}
    return {key: value for key, value in metadata.items() if key != "managedFields"}


# What became of one field.

Action = Literal[
    "renamed",  # a rule moved the value as it is
    "changed",  # a rule made, changed or removed the value
    "declined",  # a rule would not convert the value, or raised
    "pruned",  # a rule made what the target has no place for
    "restored",  # from the stash
    "hidden",  # into the stash
    "dropped",  # from the stash, for good
]


@dataclass(frozen=True)
class Effect:
    """`before` is the value at `path`, and `after` the one at `new_path`. Either may be MISSING."""

    action: Action
    version: str
    """The version that `path` belongs to."""
    path: Path
    before: Any = MISSING
    after: Any = MISSING
    new_path: Path | None = None
    """None if the field stays where it is."""
    op: Op | None = None
    """Of the rule that is behind it."""
    reason: str = ""


# What each rule of a step does to one object. Paths are as the rules before it leave them.


def rule_effects(direction: Direction, obj: Object) -> list[Effect]:
    """In the order in which the rules run. What they hide is left to the account of the stash."""
    effects: list[Effect] = []
    stages = list(direction.stages(obj))
    for position, stage in enumerate(stages):
        if isinstance(stage.op, Move):
            effects += _moves(direction, stage, stage.op)
        elif isinstance(stage.op, FunctionCall | Split | Join | Fill):
            effects += _edits(direction, stage, stages[position + 1 :])
        elif isinstance(stage.op, Hide) and direction.rules.get(stage.op.rule) != "function":
            effects += _implied(direction, obj, stage.op)
        else:
            effects += _failures(direction, stage.op, stage.events)
    return effects


def _implied(direction: Direction, obj: Object, op: Hide) -> Iterator[Effect]:
    """A hidden value that needs no stash, because `absent_means` gives it back."""
    returned = direction.back.apply(direction.apply(obj))
    is_filled = any(field.kind == "fill" for field in direction.back.fields)
    for path, value in find(obj, op.path) if is_filled else ():
        if same(get(returned, path), value):
            yield Effect("changed", direction.source.name, path, value, op=op, reason="absent means this value")


def _moves(direction: Direction, stage: Stage, op: Move) -> Iterator[Effect]:
    """The op is run on each list item or map entry by itself, since removing one item renumbers the others."""
    depth = len(stage.edit.path)
    removed: Counter[Path] = Counter()
    for parent, node in find(stage.before, stage.edit.path):
        before = get(node, op.old[depth:])
        if before is MISSING:
            continue
        run = Run(stage.source, [])
        edited = stage.edit.edit(node, run)
        path = parent + op.old[depth:]
        after = get(edited, op.new[depth:])
        new_path = parent + op.new[depth:]
        if parent and type(parent[-1]) is int:
            new_path = (*parent[:-1], parent[-1] - removed[parent[:-1]], *op.new[depth:])
            removed[parent[:-1]] += edited is MISSING

        reason = ""
        if run.events:
            reason = run.events[0].reason
        if run.events and after is MISSING:
            yield Effect("declined", direction.source.name, path, before, op=op, reason=reason)
        elif op.kind == "rename" and not same(before, after):
            reason = "both names are set, and the newer one wins"
            yield Effect("changed", direction.source.name, path, before, after, new_path, op, reason)
        elif op.old != op.new or not same(before, after):
            action: Action = "renamed" if same(before, after) else "changed"
            yield Effect(action, direction.source.name, path, before, after, new_path, op, reason)


def _edits(direction: Direction, stage: Stage, later: list[Stage]) -> Iterator[Effect]:
    """A function's edits. A cover that it leaves behind, for crdhook to take out, counts as removed by it."""
    if stage.events:
        yield from _failures(direction, stage.op, stage.events)
        return
    values: dict[Path, Any] = {path: get(stage.after, path) for path in differing_paths(stage.before, stage.after)}
    taken_out = [each.op.path for each in later if isinstance(each.op, Hide)]
    for cover in stage.op.fields():
        if cover not in taken_out:
            continue
        for path, _ in find(stage.before, cover):
            if not any(overlap(path, other) for other in values):
                values[path] = MISSING
    for path, after in values.items():
        before = get(stage.before, path)
        version = direction.target if before is MISSING else direction.source
        yield Effect("changed", version.name, path, before, after, op=stage.op)


def _failures(direction: Direction, op: Op, events: list[Event]) -> Iterator[Effect]:
    for event in events:
        if event.kind == "pruned":
            maker = direction.op_of(event.rule)
            yield Effect("pruned", event.version, event.path, event.value, op=maker, reason=event.reason)
        else:
            yield Effect("declined", event.version, event.path, event.value, op=op, reason=event.reason)


# The account of one object's conversion, step by step.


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
        result = converter.convert(obj, direction.target.name, events)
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

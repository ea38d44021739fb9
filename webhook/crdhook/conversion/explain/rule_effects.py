"""What each rule of a step does to one object. Paths are as the rules before it leave them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.explain.effect import Action, Effect
from crdhook.conversion.step.direction import Direction, Stage
from crdhook.conversion.step.fills import Fill
from crdhook.conversion.step.functions import FunctionCall
from crdhook.conversion.step.ops import Hide, Move, Op
from crdhook.conversion.step.run import Run
from crdhook.conversion.step.splits import Join, Split
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, find, get, overlap
from crdhook.jsontree.values import MISSING, Object, same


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

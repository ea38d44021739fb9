"""The check at load: every difference between two versions has a rule, and every rule a difference."""

from dataclasses import dataclass, field
from difflib import get_close_matches

from crdhook.conversion.step import flow
from crdhook.conversion.step.conform import Conform, HideNull
from crdhook.conversion.step.guesses import LikelyRule, Scaled, likely_moves, likely_rule, shape
from crdhook.conversion.step.ops import CompileContext, Hide, Op
from crdhook.jsontree.paths import Path, show
from crdhook.schema.structural import ANY, Schema


@dataclass
class Gaps:
    """How the schema that the rules leave differs from the target's."""

    only_here: list[tuple[Path, Schema]] = field(default_factory=list)
    retyped: list[tuple[Path, Schema, Schema]] = field(default_factory=list)
    closing: list[Op] = field(default_factory=list)
    """Ops for the differences that need no rule."""

    def compare(self, ours: Schema, target: Schema | None, path: Path = ()) -> None:
        if target is None:
            self.only_here += flow.leftovers(ours, path)
            self.closing.append(Hide("", path))
            return
        if ours is target or target is ANY:
            return
        if ours.nullable and not target.nullable:
            self.closing.append(HideNull("", path))
        if isinstance(ours, flow.Opaque):
            self.closing.append(Conform(ours.rule, path, target))
        elif _changes_type(ours, target):
            self.retyped.append((path, ours, target))
        else:
            for step, child in flow.children(ours):
                self.compare(child, target.child(step[0]), path + step)
            gains_type = ours is not ANY and ours.type == "any" and target.type != "any"
            if gains_type or (ours.preserve and not target.preserve):
                self.closing.append(Conform("", path, target))
            elif ours.preserve:
                typed = target.properties.keys() - ours.properties.keys()
                self.closing += [Conform("", (*path, name), target.properties[name]) for name in sorted(typed)]


def _changes_type(ours: Schema, target: Schema) -> bool:
    """A field without a type holds whatever the other side does. What does not fit the other side is stashed."""
    if "any" in (ours.type, target.type):
        return False
    return shape(ours, target) != shape(target, ours)


def explain(up: CompileContext, rising: Gaps, down: CompileContext, falling: Gaps, scaled: Scaled) -> list[str]:
    """One line for each fault of a step, with the likely fix."""
    lines = up.faults + down.faults
    for context in (up, down):
        for rule, path, schema in context.unknown:
            lines.append(f"{rule}: {show(path)} does not exist in {context.source}{_hint(path, schema)}")
    absent_in_newer = [(rule, path) for rule, path, _ in down.unknown_covers]
    for rule, path, schema in up.unknown_covers:
        if (rule, path) in absent_in_newer:
            lines.append(f"{rule}: {show(path)} exists in neither version{_hint(path, schema)}")
    for path, ours, theirs in rising.retyped:
        change = f"{show(path)} changes from {shape(ours)} to {shape(theirs)}"
        lines.append(f"{change}; likely {likely_rule(path, ours, path, theirs)}")
    if not rising.retyped:
        lines += [f"{show(path)} changes type; use transform()" for path, *_ in falling.retyped]
    older, newer = rising.only_here + up.lost, falling.only_here + down.lost
    moves = likely_moves(older, newer, scaled)
    for path, _ in older:
        lines.append(_one_sided(path, up.source, moves.get(path), "removed", scaled))
    taken = {target: rule for rule in moves.values() for target in rule.targets}
    for path, _ in newer:
        lines.append(_one_sided(path, down.source, taken.get(path), "added", scaled))
    return list(dict.fromkeys(lines))


def _one_sided(path: Path, version: str, move: LikelyRule | None, otherwise: str, scaled: Scaled) -> str:
    fault = f"{show(path)} is only in {version}"
    if move and path in scaled and scaled[1] in move.targets:
        return f"{fault}, and is what /scale writes; write {move}"
    return f"{fault}; likely {f'{move}, or else ' if move else ''}{otherwise}({show(path)!r})"


def _hint(path: Path, schema: Schema) -> str:
    """What to add to the message about a path that the schema lacks."""
    depth = next(depth for depth in range(len(path)) if flow.at(schema, path[: depth + 1]) is None)
    parent = flow.at(schema, path[:depth]) or schema
    if parent.items:
        return f"; {show(path[:depth])} is a list, whose items are {show(path[:depth])}[*]"
    for name in get_close_matches(str(path[depth]), parent.properties, 1):
        return f"; did you mean {show((*path[:depth], name, *path[depth + 1 :]))}?"
    return " (each rule sees the paths that the rules before it leave)"

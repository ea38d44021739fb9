"""The check at load: every difference between two versions has a rule, and every rule a difference."""

from dataclasses import dataclass, field
from difflib import SequenceMatcher, get_close_matches

from crdhook.conversion.step import flow
from crdhook.conversion.step.conform import Conform, HideNull
from crdhook.conversion.step.ops import CompileContext, Hide, Op
from crdhook.jsontree.paths import Path, Wildcard, common, show
from crdhook.schema.structural import ANY, Schema

_LIKELY = 0.7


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


def shape(schema: Schema, other: Schema | None = None) -> str:
    """The type as users think of it. An object that keeps unknown fields can stand in for a map."""
    return "map" if schema.values and not (other and other.preserve) else schema.type


def explain(up: CompileContext, rising: Gaps, down: CompileContext, falling: Gaps) -> list[str]:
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
        lines.append(f"{change}; likely {retype_rule(path, ours, theirs)}")
    if not rising.retyped:
        lines += [f"{show(path)} changes type; use transform()" for path, *_ in falling.retyped]
    older, newer = rising.only_here + up.lost, falling.only_here + down.lost
    moves = likely_moves(older, newer)
    for path, _ in older:
        rule = f"{moves[path][1]}, or else " if path in moves else ""
        lines.append(f"{show(path)} is only in {up.source}; likely {rule}removed({show(path)!r})")
    taken = dict(moves.values())
    for path, _ in newer:
        rule = f"{taken[path]}, or else " if path in taken else ""
        lines.append(f"{show(path)} is only in {down.source}; likely {rule}added({show(path)!r})")
    return list(dict.fromkeys(lines))


def retype_rule(path: Path, older: Schema, newer: Schema) -> str:
    name = {("map", "array"): "map_to_list", ("array", "map"): "list_to_map"}.get((shape(older), shape(newer)))
    if name:
        return f"{name}({show(path)!r}, key=..., value=...)"
    return f"transform({show(path)!r}, up=..., down=...)"


def likely_moves(older: list[tuple[Path, Schema]], newer: list[tuple[Path, Schema]]) -> dict[Path, tuple[Path, str]]:
    """Pair fields that only one side has by name, type and place: the newer path and the rule, by older path."""
    targets = [inner for found in newer for inner in _with_descendants(*found)]
    scored = []
    for old, ours in older:
        for new, theirs in targets:
            score = _likeness(old, ours, new, theirs)
            if score >= _LIKELY:
                scored.append((score, old, new, _move_rule(old, new, retyped=shape(ours) != shape(theirs))))
    moves: dict[Path, tuple[Path, str]] = {}
    for _, old, new, rule in sorted(scored, key=lambda found: -found[0]):
        if old not in moves and all(new != taken for taken, _ in moves.values()):
            moves[old] = new, rule
    return moves


def _likeness(old: Path, ours: Schema, new: Path, theirs: Schema) -> float:
    """About 1 for two fields that are surely one. It goes by their names, and then by type and place."""
    shared = len(common(old, new))
    if any(isinstance(segment, Wildcard) for segment in old[shared:] + new[shared:]):
        return 0  # no rule but a function moves a value out of its item
    names = ((old[-1:], new[-1:]), (old[shared:], new[shared:]))
    score = max(SequenceMatcher(None, _letters(left), _letters(right)).ratio() for left, right in names)
    is_same_shape = shape(ours) == shape(theirs)
    is_same_parent = old[:-1] == new[:-1]
    score += 0.15 * is_same_shape + 0.1 * is_same_parent - 0.3 * (shared == 0)
    if is_same_parent and str(new[-1]).startswith(str(old[-1])):
        score += 0.3  # a unit was added, as in ttlSeconds
    if not is_same_parent and bool(ours.properties) != bool(theirs.properties):
        score -= 0.4
    return score


def _move_rule(old: Path, new: Path, *, retyped: bool) -> str:
    if retyped:
        return f"transform({show(old)!r}, up=..., down=..., to={show(new)!r})"
    return f"rename({show(old)!r}, {show(new)!r})"


def _letters(path: Path) -> str:
    return show(path).replace(".", "").lower()


def _with_descendants(path: Path, schema: Schema) -> list[tuple[Path, Schema]]:
    inner = [found for name, child in schema.properties.items() for found in _with_descendants((*path, name), child)]
    return [(path, schema), *inner]


def _hint(path: Path, schema: Schema) -> str:
    """What to add to the message about a path that the schema lacks."""
    depth = next(depth for depth in range(len(path)) if flow.at(schema, path[: depth + 1]) is None)
    parent = flow.at(schema, path[:depth]) or schema
    if parent.items:
        return f"; {show(path[:depth])} is a list, whose items are {show(path[:depth])}[*]"
    for name in get_close_matches(str(path[depth]), parent.properties, 1):
        return f"; did you mean {show((*path[:depth], name, *path[depth + 1 :]))}?"
    return " (each rule sees the paths that the rules before it leave)"

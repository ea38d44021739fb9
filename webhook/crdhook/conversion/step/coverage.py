"""The check at load: every difference between two versions has a rule, and every rule a difference."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from crdhook.conversion import Event
from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Hide, Op
from crdhook.conversion.step.run import PlacedEdit, Run
from crdhook.jsontree.paths import Path, Wildcard, bind, common, get, show
from crdhook.jsontree.values import MISSING, children
from crdhook.schema.structural import ANY, Schema

# Holding the output of a step to the target's schema, so that the stash sees what the API server would prune.


@dataclass
class Conform(Op):
    """Leave out what the API server would prune, or store with the wrong type. With a `rule`, that is its fault."""

    path: Path
    schema: Schema
    changes_only: bool = False
    """Let through what the source object had already."""

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def compile(self, context: CompileContext) -> PlacedEdit:
        def conform(value: Any, schema: Schema | None, before: Any, path: Path, run: Run) -> Any:
            """`before` is what the source object had at this path."""
            if self.changes_only and (value is before or value == before):
                return value
            if schema is None or not schema.admits(value):
                if self.rule and value != before:
                    reason = f"{context.target} has no such field" if schema is None else f"is not {schema.type}"
                    run.events.append(Event("pruned", context.target, path, value, reason, self.rule, context.up))
                return MISSING
            if value is None and not schema.nullable:
                # The API server would prune this null. One that the source could not have stored either is passed on.
                is_passed_on = self.rule and (before is None or len(path) == len(self.path))
                return None if is_passed_on else MISSING
            if type(value) not in (dict, list) or schema.is_free_form:
                return value
            if type(value) is list and _all_fit(schema, [value]):
                return value
            kept, earlier = dict(children(value)), dict(children(before))
            for key, child in children(value):
                was = earlier.get(key, MISSING)
                if child is was and self.changes_only:
                    continue
                kept[key] = conform(child, schema.child(key), was, (*path, key), run)
                if kept[key] is MISSING:
                    del kept[key]
            return kept if type(value) is dict else list(kept.values())

        def start(value: Any, run: Run) -> Any:
            is_sound = value is get(run.source, self.path) if self.changes_only else _fits(self.schema, value)
            if is_sound:
                return value
            path = bind(self.path, run.bound)
            return conform(value, self.schema, get(run.source, path), path, run)

        return PlacedEdit(self.path, start)


def _fits(schema: Schema | None, value: Any) -> bool:
    """Whether there is surely nothing to leave out of the value, which is the usual case."""
    if schema is None or type(value) not in schema.python_types:
        return False
    if type(value) is dict and schema.properties:
        return all(map(_fits, map(schema.properties.get, value), value.values()))
    return type(value) not in (dict, list) or _all_fit(schema, [value])


def _all_fit(schema: Schema | None, values: list[Any]) -> bool:
    """The same for many values, one field at a time, so that the length of a list adds no Python calls."""
    if schema is None:
        return False
    types = set(map(type, values))
    if not types.issubset(schema.python_types):
        return False
    if schema.is_free_form:
        return True
    if list in types:
        items = [item for value in values if type(value) is list for item in value]
        if items and not _all_fit(schema.child(0), items):
            return False
    if dict in types:
        objects = [value for value in values if type(value) is dict]
        fields = set().union(*objects)
        return all(_all_fit(schema.child(key), [obj[key] for obj in objects if key in obj]) for key in fields)
    return True


@dataclass
class HideNull(Op):
    """The source allows null here and the target does not, so the API server would prune it."""

    path: Path

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def compile(self, context: CompileContext) -> PlacedEdit:
        return PlacedEdit(self.path, lambda value, _: MISSING if value is None else value)


# The rule that a difference between two schemas likely needs, for messages at load and for drafts.

Field = tuple[Path, Schema]
Scaled = tuple[Path | None, Path | None]
"""The field that /scale writes in the older version, and in the newer. They are one, whatever their names."""

_LIKELY = 0.7
_UNITS = {
    "Ki": "Ki?[Bb]|Ki",
    "Mi": "Mi?[Bb]|Mi",
    "Gi": "Gi?[Bb]|Gi",
    "Ti": "Ti?[Bb]|Ti",
    "m": "Milli(cores|s)?",
    "": "Bytes",
}
"""Each unit, and how a field's name that ends in it is spelled."""
_NOTATIONS = [
    ("address|addr|endpoint|server|host|listen|target|upstream|port", ":", ["host|hostname|address|ip", "port"]),
    ("image", ":", ["repository|repo|image|name", "tag"]),
    ("ref|reference|name", "/", ["namespace", "name"]),
    ("port", "/", ["port|number", "protocol"]),
    ("schedule|cron", " ", ["minute", "hour", "dayofmonth|day", "month", "dayofweek|weekday"]),
]
"""Strings with well-known parts: how the string's name ends, its separator, and how the name of each part ends."""


@dataclass(frozen=True)
class LikelyRule:
    """A call of a rule function. `...` stands for what no schema shows."""

    name: str
    arguments: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)
    targets: tuple[Path, ...] = ()
    """The newer version's fields that it accounts for."""

    @property
    def is_complete(self) -> bool:
        return ... not in self.options.values()

    def __str__(self) -> str:
        options = [f"{name}={'...' if value is ... else repr(value)}" for name, value in self.options.items()]
        return f"{self.name}({', '.join([*map(repr, self.arguments), *options])})"


def shape(schema: Schema, other: Schema | None = None) -> str:
    """The type as users think of it. An object that keeps unknown fields can stand in for a map."""
    return "map" if schema.values and not (other and other.preserve) else schema.type


def likely_rule(old: Path, ours: Schema, new: Path, theirs: Schema) -> LikelyRule:
    """The rule that makes one field of the other."""
    path, to = show(old), {} if old == new else {"to": show(new)}

    def rule(name: str, **options: Any) -> LikelyRule:
        return LikelyRule(name, (path,), options, (new,))

    if shape(ours) == shape(theirs) and to:
        return LikelyRule("rename", (path, show(new)), targets=(new,))
    if ours.items and shape(ours.items) == shape(theirs):
        return rule("list_to_item", **to)
    if theirs.items and shape(theirs.items) == shape(ours):
        return rule("item_to_list", **to)
    if {shape(ours), shape(theirs)} == {"map", "array"} and not to:
        return rule("map_to_list" if ours.values else "list_to_map", key=..., value=...)
    if ours.type in ("integer", "number") and theirs.type in ("string", "int-or-string"):
        unit = _name_and_unit(old)[1]
        if unit is not ... or "KMGTPE" in theirs.openapi.get("pattern", ""):
            return rule("number_to_quantity", **to, unit=unit)
    if ours.type == "string" and len(theirs.properties) > 1:
        parts = [((*new, name), child) for name, child in theirs.properties.items()]
        return _likely_split(old, parts) or rule("split", into=..., by=...)
    return rule("transform", up=..., down=..., **to)


def likely_moves(older: list[Field], newer: list[Field], scaled: Scaled) -> dict[Path, LikelyRule]:
    """Pair the fields that only one side has, by name, type and place. The rules are by older path."""
    targets = [inner for found in newer for inner in _with_descendants(*found)]
    candidates: list[tuple[float, Path, LikelyRule]] = []
    for old, ours in older:
        # No rule but a function moves a value out of its item.
        reachable = [(new, theirs) for new, theirs in targets if not _crosses_an_item(old, new)]
        if ours.type == "string" and (rule := _likely_split(old, reachable)):
            candidates.append((_LIKELY + 0.3, old, rule))
        for new, theirs in reachable:
            if nearness := math.inf if (old, new) == scaled else _nearness(old, ours, new, theirs):
                candidates.append((nearness, old, likely_rule(old, ours, new, theirs)))
    moves: dict[Path, LikelyRule] = {}
    taken: set[Path] = set()
    for _, old, rule in sorted(candidates, key=lambda found: -found[0]):
        if old not in moves and taken.isdisjoint(rule.targets):
            moves[old] = rule
            taken.update(rule.targets)
    return moves


def _crosses_an_item(old: Path, new: Path) -> bool:
    shared = len(common(old, new))
    return any(isinstance(segment, Wildcard) for segment in old[shared:] + new[shared:])


def _nearness(old: Path, ours: Schema, new: Path, theirs: Schema) -> float:
    """About 1 for two fields that are surely one, and 0 for two that are not likely to be."""
    rule = likely_rule(old, ours, new, theirs)
    if rule.name == "number_to_quantity":
        old = (*old[:-1], _name_and_unit(old)[0])
    shared = len(common(old[:-1], new[:-1]))
    by_name, by_path = (SequenceMatcher(None, _letters(old[at:]), _letters(new[at:])).ratio() for at in (-1, shared))
    is_same_parent = old[:-1] == new[:-1]
    mismatch = 0.4 * (not rule.is_complete and bool(ours.properties) != bool(theirs.properties))
    fit = 0.15 * rule.is_complete + 0.1 * is_same_parent - 0.3 * (shared == 0)
    # A longer name, as in ttlSeconds, makes a field worth a guess, but no better a guess than a nearer name.
    is_longer = is_same_parent and str(new[-1]).startswith(str(old[-1]))
    if max(by_name, by_path) + fit + 0.3 * is_longer - mismatch * (not is_same_parent) < _LIKELY:
        return 0
    return max(0.01, (max(by_name, by_path) + by_path) / 2 + fit - mismatch)


def _name_and_unit(path: Path) -> tuple[str, Any]:
    """`sizeGb` is a size in `Gi`. The unit is `...` if the name ends in none."""
    name = str(path[-1])
    for unit, spelling in _UNITS.items():
        if found := re.fullmatch(f"(.+?)(In)?({spelling})", name):
            return found[1], unit
    return name, ...


def _likely_split(old: Path, newer: list[Field]) -> LikelyRule | None:
    """If the string has a well-known notation, and fields of one parent have the names of its parts."""
    scalars = [path for path, schema in newer if schema.type in ("string", "integer", "int-or-string")]
    name = next(segment for segment in reversed(old) if isinstance(segment, str))
    for string, by, parts in _NOTATIONS:
        if not re.search(f"({string})(e?s)?$", name.lower()):
            continue
        for parent in dict.fromkeys(path[:-1] for path in scalars):
            siblings = [path for path in scalars if path[:-1] == parent]
            found = [next(_named(siblings, part), ()) for part in parts]
            if all(found) and len(set(found)) == len(found):
                return LikelyRule("split", (show(old),), {"into": list(map(show, found)), "by": by}, tuple(found))
    return None


def _named(paths: list[Path], endings: str) -> Iterator[Path]:
    """Those whose names end in one of these words, the shortest first."""
    by_length = sorted(paths, key=lambda path: len(str(path[-1])))
    return (path for path in by_length if re.search(f"({endings})$", str(path[-1]).lower()))


def _letters(path: Path) -> str:
    return show(path).replace(".", "").lower()


def _with_descendants(path: Path, schema: Schema) -> list[Field]:
    inner = [found for name, child in schema.properties.items() for found in _with_descendants((*path, name), child)]
    return [(path, schema), *inner]


# The gaps, and the message about them.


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

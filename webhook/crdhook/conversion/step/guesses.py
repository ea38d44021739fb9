"""The rule that a difference between two schemas likely needs, for messages at load and for drafts."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from crdhook.jsontree.paths import Path, Wildcard, common, show
from crdhook.schema.structural import Schema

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

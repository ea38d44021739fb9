"""What a version's stash entries hold: real data, or only the way that something was spelled.

`priority: 7` in a field that no other version has is data. `timeout: 60s`, where conversion would give `1m`, is not.
"""

import re
from collections.abc import Iterator
from typing import Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.format import Entry
from crdhook.conversion.step.direction import Direction
from crdhook.conversion.step.spellings import say_the_same
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import MISSING, Object, same

_NUMBER = re.compile(r"[-+.0-9]+([eE][-+]?[0-9]+)?")
_VALUE_OPS = ("set", "insert")
"""Other entries hold only a form: which of a field's names was used, a list's order, or that a field was absent."""


def stashed_versions(converter: Converter, obj: Object) -> set[str]:
    """The versions that the object's stash has entries for."""
    return {record.version for record in converter.stash.read(obj).records}


def real_data(converter: Converter, obj: Object, version: str) -> list[tuple[Path, Any]]:
    """The values that `version` would no longer show if its entries were dropped. What is in doubt counts."""
    entries: list[Entry] = []
    for record in converter.stash.read(obj).records:
        if record.version == version:
            entries += [entry for entry in record.entries if entry.op in _VALUE_OPS]
    if not entries:
        return []
    known = converter.crd.versions.get(version)
    found: list[tuple[Path, Any]] = []
    for entry in entries:
        # Fields that this app does not know are never restored, so comparing would miss them.
        if (known is None or known.schema.at(entry.path) is None) and not _holds_nothing(entry.value):
            found.append((entry.path, entry.value))
    if known is None:
        return found
    dropped = converter.stash.keeping(obj, lambda name, entry: name != version or entry.op not in _VALUE_OPS)
    views = (converter.convert(each, version, storable=False) | {"metadata": None} for each in (obj, dropped))
    full, bare = map(known.schema.defaulted, views)
    directions = [direction for direction in converter.directions if direction.source.name == version]
    return [*found, *_lost(directions, full, bare, ())]


def _lost(directions: list[Direction], full: Any, bare: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The values of `full` that `bare` lacks or changes, other than in spelling."""
    if same(full, bare) or _respelled(full, bare):
        return
    if any(direction.is_respelling(path, full, bare) for direction in directions):
        return
    if type(full) is dict and type(bare) is dict:
        for key in sorted({*full, *bare}):
            yield from _lost(directions, full.get(key, MISSING), bare.get(key, MISSING), (*path, key))
    elif type(full) is list and type(bare) is list and len(full) == len(bare):
        for index, (item, other) in enumerate(zip(full, bare, strict=True)):
            yield from _lost(directions, item, other, (*path, index))
    elif full is not MISSING and not (_holds_nothing(full) and _holds_nothing(bare)):
        yield path, full


def _holds_nothing(value: Any) -> bool:
    """True of MISSING, null, `[]`, `{}` and `{a: {}}`."""
    if type(value) is dict:
        return all(map(_holds_nothing, value.values()))
    return value is MISSING or value is None or value == []


def _respelled(left: Any, right: Any) -> bool:
    """Equal durations, quantities or YAML texts. Not bare numbers: "1.10" and "1.1" may well be versions."""
    pair = (left, right)
    if any(type(each) not in (str, int) for each in pair):
        return False
    are_numbers = all(_NUMBER.fullmatch(str(each)) for each in pair)
    return not are_numbers and bool(say_the_same(left, right))

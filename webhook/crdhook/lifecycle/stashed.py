"""What a version's stash entries hold: real data, or only the way that something was spelled."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crdhook import transforms
from crdhook.conversion.converter import Converter
from crdhook.errors import Unconvertible
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import MISSING, Object, same


def stashed_versions(converter: Converter, obj: Object) -> set[str]:
    return {record.version for record in converter.stash.read(obj).records}


def real_data(converter: Converter, obj: Object, version: str) -> list[tuple[Path, Any]]:
    """The values that `version` would no longer show if its entries were dropped. What is in doubt counts."""
    entries = [e for record in converter.stash.read(obj).records if record.version == version for e in record.entries]
    entries = [entry for entry in entries if entry.op not in ("move", "copy")]
    if not entries:
        return []
    known = converter.definition.versions.get(version)
    # Fields that this app does not know are never restored, so comparing would miss them.
    unknown = [entry for entry in entries if known is None or known.schema.at(entry.path) is None]
    found = [(entry.path, entry.value if entry.op in ("set", "insert") else MISSING) for entry in unknown]
    if known is None:
        return list(found)
    bare = converter.stash.keeping(obj, lambda name, entry: name != version or entry.op in ("move", "copy"))
    full, without = (converter.convert(each, version, storable=False) | {"metadata": None} for each in (obj, bare))
    return [*found, *_lost(full, without, ())]


def _lost(full: Any, bare: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if same(full, bare) or _respelled(full, bare):
        return
    if type(full) is dict and type(bare) is dict:
        for key in sorted({*full, *bare}):
            yield from _lost(full.get(key, MISSING), bare.get(key, MISSING), (*path, key))
    elif type(full) is list and type(bare) is list and len(full) == len(bare):
        for index, (item, other) in enumerate(zip(full, bare, strict=True)):
            yield from _lost(item, other, (*path, index))
    elif not _is_empty_parent(full, bare):
        yield path, full


def _is_empty_parent(full: Any, bare: Any) -> bool:
    def hollow(value: Any) -> bool:
        return value is MISSING or (type(value) is dict and all(map(hollow, value.values())))

    return hollow(full) and hollow(bare)


def _respelled(left: Any, right: Any) -> bool:
    """Equal durations or quantities. One of them needs a unit: "1.10" and "1.1" may well be versions."""
    pair = (left, right)
    if any(type(each) not in (str, int) for each in pair) or not any(str(each)[-1:].isalpha() for each in pair):
        return False
    for amount in (transforms.nanoseconds, transforms.quantity):
        with suppress(Unconvertible):
            return amount(left) == amount(right)
    return False

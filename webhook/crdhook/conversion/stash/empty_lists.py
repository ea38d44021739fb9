"""Keeping hidden fields through a server-side apply, where an empty list stands beside them.

To find what to remove, apply takes the object through the version of every manager, in random order, and in each drops
the parents that hold no field. An empty keyed list counts as no field. So `status: {message: a, workers: []}` loses
`status` in a version that hides `message`, unless a version visited before has put something else into it.

A record therefore notes such lists, and the server's conversion puts one back that has gone with its parent. A client
can still remove the parent: the guard drops the entries then, before the object is converted to be stored.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Raw

from crdhook.conversion.stash.format import Entry, Keys, Record
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import get, under
from crdhook.jsontree.values import MISSING, Object, decode
from crdhook.schema.managed_fields import is_granular
from crdhook.schema.structural import Schema


def empty_lists(schema: Schema, obj: Object, entries: list[Entry]) -> list[Keys]:
    """The empty keyed lists and sets in those of spec and status that have entries, but not inside a list or map."""
    found: list[Keys] = []
    for name, child in _ways_to_lists(schema):
        if any(entry.path[0] == name for entry in entries):
            found += _empty_lists(child, obj.get(name), (name,))
    return found


def _empty_lists(schema: Schema, value: Any, path: Keys) -> Iterator[Keys]:
    if type(value) is Raw and b"[]" in bytes(value):
        value = decode(value)
    if value == []:
        yield path
    elif type(value) is dict:
        for name, child in _ways_to_lists(schema):
            if name in value:
                yield from _empty_lists(child, value[name], (*path, name))


@lru_cache(4096)
def _ways_to_lists(schema: Schema) -> list[tuple[str, Schema]]:
    return [
        (name, child) for name, child in schema.properties.items() if is_granular([], child) or _ways_to_lists(child)
    ]


def with_pruned_parents(record: Record, direction: Direction, obj: Object) -> Object:
    """`obj`, from which `direction` leads to the record's version, with the noted lists whose parents hid entries."""
    for path in record.empty:
        parents = (path[:depth] for depth in range(1, len(path)))
        gone = next((parent for parent in parents if get(obj, parent) is MISSING), None)
        there = direction.translate(gone) if gone else None
        if there and any(under(entry.path, there) for entry in record.entries):
            obj = put(obj, path, [])
    return obj

"""Reading managedFields: which manager owns which fields of an object."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from crdhook.jsontree.paths import ITEMS, Path, Segment, get
from crdhook.jsontree.values import MISSING, Object, decode, encode_sorted, member

FieldSet = dict[str, Any]
"""A tree whose keys are `f:NAME`, `k:{KEYS}`, `v:VALUE`, `i:INDEX`, or `.` for the node itself."""


def entries(obj: Object | None) -> list[Object]:
    found = member(obj, "metadata", "managedFields")
    return [e for e in found if type(member(e, "fieldsV1")) is dict] if type(found) is list else []


def applied(obj: Object | None, manager: str, subresource: str) -> Object | None:
    """A manager's server-side apply entry."""
    wanted = manager, "Apply", subresource
    found = (e for e in entries(obj) if (e.get("manager"), e.get("operation"), e.get("subresource", "")) == wanted)
    return next(found, None)


def union(sets: Iterable[FieldSet]) -> FieldSet:
    merged: dict[str, list[FieldSet]] = {}
    for fields in sets:
        for key, child in fields.items():
            merged.setdefault(key, []).append(child if type(child) is dict else {})
    return {key: union(children) for key, children in merged.items()}


def selector(key: str) -> Any:
    """The JSON in a `k:`, `v:` or `i:` key."""
    try:
        return decode(key[2:])
    except msgspec.DecodeError:
        return None


def children(fields: FieldSet, node: Any) -> Iterator[tuple[str, Segment, Any]]:
    """Each key of the set with the segment and value that it selects: `[*]` and MISSING for an item that is gone."""
    indexes: dict[tuple[str, ...] | None, dict[bytes, int]] = {}
    items = node if type(node) is list else []
    for key in fields:
        segment: Segment = ITEMS
        if key.startswith("f:"):
            segment = key[2:]
        elif key.startswith("i:") and type(index := selector(key)) is int:
            segment = index
        elif key.startswith(("k:", "v:")):
            wanted = selector(key)
            names = tuple(sorted(wanted)) if key[0] == "k" and type(wanted) is dict else None
            if names not in indexes:
                shown = items if names is None else [{name: member(item, name) for name in names} for item in items]
                indexes[names] = {encode_sorted(item): index for index, item in enumerate(shown)}
            segment = indexes[names].get(encode_sorted(wanted), ITEMS)
        else:
            continue
        yield key, segment, get(node, (segment,))


def leaves(fields: FieldSet, node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The owned values. A branch that the object lacks counts as one leaf, with the value MISSING."""
    for key, segment, value in children(fields, node):
        if value is not MISSING and type(fields[key]) is dict and fields[key].keys() - {"."}:
            yield from leaves(fields[key], value, (*path, segment))
        else:
            yield (*path, segment), value

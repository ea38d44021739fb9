"""Finishing server-side apply's removals.

To remove what a manager has let go of, the API server goes through every manager's version. There the stash is one
field to it, kept whole, and so it brings back the fields that were to go. So does a string made of several fields.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from crdhook.admission.request import Write
from crdhook.conversion.converter import Converter
from crdhook.jsontree.bisect import sift
from crdhook.jsontree.diff import unlike_both
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet
from crdhook.schema.structural import ANY, Schema, locate


class _Released(NamedTuple):
    path: Path
    fields: FieldSet
    value: Any
    stored: Any


def finish_removals(converter: Converter, obj: Object, write: Write) -> Object:
    previous = managed_fields.applied(write.old, write.manager, write.subresource)
    # With no entries left, the client has reset managedFields rather than applied.
    if previous is None or write.old is None or not managed_fields.entries(obj):
        return obj
    names = {version.api_version: name for name, version in converter.definition.versions.items()}
    # The API server went through the caller's version, and through those of managers that this write has displaced.
    visited = (names.get(str(each.get("apiVersion"))) for each in (obj, *managed_fields.entries(write.old)))
    sets: dict[str, list[FieldSet]] = {name: [] for name in visited if name}
    for entry in managed_fields.entries(obj):
        if name := names.get(str(entry.get("apiVersion"))):
            sets.setdefault(name, []).append(entry["fieldsV1"])
    version = names.get(str(previous.get("apiVersion")))
    if version is None or not sets.keys() - {version}:
        return obj
    owned = {name: _content(managed_fields.union(found)) for name, found in sets.items()}
    view, stored = (converter.convert(each, version, storable=False) for each in (obj, write.old))
    kept = owned.pop(version, {})
    result = view
    # An entry that is gone altogether may have been deleted by hand, so then only what apply would revive may go.
    for blind in [""] if managed_fields.applied(obj, write.manager, write.subresource) else sorted(owned):
        released = list(_released(_content(managed_fields.union([previous["fieldsV1"]])), kept, result, stored, ()))
        result = _Removal(converter, result, blind, owned).carry_out(released) if released else result
    return obj if result is view else converter.convert(result, obj["apiVersion"], storable=False)


def _content(fields: FieldSet) -> FieldSet:
    return managed_fields.without_fields(fields, ["metadata"])


def _is_kept(schema: Schema, old: Any, new: Any) -> bool:
    """To own an object or a keyed list is to own that it exists. Its parts have owners of their own."""
    if managed_fields.is_granular(old, schema):
        return type(new) is type(old)
    return same(old, new)


def _is_scalar(value: Any) -> bool:
    return value is not MISSING and type(value) not in (dict, list)


def _released(before: FieldSet, now: FieldSet, node: Any, stored: Any, path: Path) -> Iterator[_Released]:
    """The outermost fields that were in the manager's set, are in no set of that version now, and are still there."""
    was = {key: value for key, _, value in managed_fields.children(before, stored)}
    for key, segment, value in managed_fields.children(before, node):
        if value is MISSING:
            continue
        if key in now:
            yield from _released(before[key], now[key], value, was[key], (*path, segment))
        else:
            # An item's keys go only with the item.
            fields = managed_fields.without_item_keys(key, before[key])
            yield _Released((*path, segment), fields, value, was[key])


class _Removal:
    """Removes what no manager in another version owns any of, and, if it is given, `blind` has no field for."""

    def __init__(self, converter: Converter, view: Object, blind: str, owned: dict[str, FieldSet]) -> None:
        self._converter, self._view, self._blind, self._owned = converter, view, blind, owned
        self._schema = converter.version_of(view).schema
        self._before = {version: self._seen(view, version) for version in owned}
        self._gone: list[Path] = []

    def carry_out(self, released: list[_Released]) -> Object:
        while released:
            unchanged = [each.path for each in released if same(each.value, each.stored)]
            self._gone += sift(unchanged, self._clashes, lambda path: locate(self._schema, path))[0]
            gone = set(self._gone)
            released = [
                inner
                for each in released
                if each.path not in gone
                for inner in _released(each.fields, {}, each.value, each.stored, each.path)
            ]
        return self._without(self._gone) if self._gone else self._view

    def _seen(self, obj: Object, version: str) -> Object:
        return self._converter.convert(obj, version, storable=False) | {"metadata": None}

    def _clashes(self, paths: list[Path]) -> set[Path]:
        trial = self._without(self._gone + paths)
        harmed: set[Path] = set()
        for version, before in self._before.items():
            after = self._seen(trial, version)
            owned = zip(*(managed_fields.leaves(self._owned[version], each) for each in (before, after)), strict=False)
            schema = self._converter.definition.versions[version].schema
            changed = [path for (path, old), (_, new) in owned if not _is_kept(schema.at(path) or ANY, old, new)]
            if version == self._blind:
                # A field or item that would go there too is one that a real apply would have removed by itself.
                changed += [path for path in unlike_both(after, before, before) if not _is_scalar(get(after, path))]
            harmed |= {locate(schema, path)[1] for path in changed}
        return harmed

    def _without(self, paths: list[Path]) -> Object:
        draft = Draft(self._view)
        # Inner fields and later items first, while the indexes still hold.
        for path in sorted(paths, key=lambda path: (len(path), path[-1] if type(path[-1]) is int else 0), reverse=True):
            if get(draft.root, path) is not MISSING:
                del draft.open(path[:-1])[path[-1]]
        return draft.root

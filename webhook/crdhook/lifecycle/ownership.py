"""Moving managedFields from one version to another.

It goes by value, so that it works for every rule, hand-written ones too: a manager owns in the new version whatever
changes there when one of its fields is taken out of the object.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import Path, get, overlap, rebase, under
from crdhook.jsontree.values import MISSING, Object, same
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet, Member, field_key
from crdhook.schema.structural import ANY, Schema


def moved_entries(converter: Converter, obj: Object, version: str) -> list[Object]:
    """The object's managedFields, with the entries of `version` rewritten in the version that the object is in."""
    old = converter.definition.versions[version].api_version
    mover = _Mover(converter, obj, version)
    merged: dict[tuple[Any, ...], Object] = {}
    for entry in managed_fields.entries(obj):
        if entry.get("apiVersion") == old:
            entry = entry | {"apiVersion": obj["apiVersion"], "fieldsV1": mover.move(entry["fieldsV1"])}
        # A manager has one Update entry for each version, and those become one.
        identity = managed_fields.identity(entry)
        if other := merged.get(identity):
            fields = managed_fields.union([other["fieldsV1"], entry["fieldsV1"]])
            entry = max(entry, other, key=lambda each: each.get("time", "")) | {"fieldsV1": fields}
        merged[identity] = entry
    return [entry for entry in merged.values() if entry["fieldsV1"]]


class _Mover:
    def __init__(self, converter: Converter, obj: Object, version: str) -> None:
        self._converter = converter
        self._source, self._target = converter.definition.versions[version], converter.version_of(obj)
        self._view = converter.convert(obj, version, storable=False)
        self._whole, self._failures = self._converted(self._view)
        route = converter.route(version, self._target.name)
        self._touched = {path for direction in route for path in direction.footprint}
        self._aliases = route[0].aliases
        # What the old version cannot see goes with the item or value that holds it, but was never its manager's.
        hidden = (
            converter.translate(entry.path, record.version, self._target.name)
            for record in converter.stash.read(self._view).records
            for entry in record.entries
            if record.version in converter.definition.versions and entry.op in ("set", "insert") and not entry.was
        )
        self._hidden = [path for path in hidden if path]

    def move(self, fields: FieldSet) -> FieldSet:
        owned = list(self._walk(fields, self._view, self._source.schema, (), ()))
        owned += managed_fields.members(managed_fields.below(fields, "metadata") or {}, (field_key("metadata"),))
        return managed_fields.from_members(keys for keys in owned if keys[-1] != field_key(self._converter.stash.key))

    def _walk(self, fields: FieldSet, node: Any, schema: Schema, path: Path, keys: Member) -> Iterator[Member]:
        for key, segment, _ in managed_fields.children(fields, node):
            at, child, below = self._respelled((*path, segment)), schema.child(segment) or ANY, fields[key]
            value = get(self._view, at)
            if self._is_untouched(at):
                yield from managed_fields.members({key: below}, keys)
            elif value is MISSING or segment == self._converter.stash.key:
                continue
            elif at[0] == "metadata" and at[1:2] not in ((), ("labels",), ("annotations",)):
                continue  # no rule can change these
            elif not managed_fields.parts(value, child):
                yield from self._by_value(at, value)
            else:
                names = [field_key(name) for name in schema.keys]
                if managed_fields.owns_itself(below) or any(name in below for name in names):
                    # An item that is nothing but its keys is a value, whatever shape the other version gives it.
                    bare = bool(names) and value.keys() <= set(schema.keys)
                    yield from self._changed(self._converted(_with(self._view, at, MISSING))[0], shells=not bare)
                rest = {name: fields for name, fields in below.items() if name not in names}
                yield from self._walk(rest, value, child, at, (*keys, key))

    def _is_untouched(self, path: Path) -> bool:
        if any(type(segment) is not str for segment in path) or any(overlap(path, each) for each in self._touched):
            return False
        before, after = self._source.schema.at(path), self._target.schema.at(path)
        return before is not None and after is not None and before.openapi == after.openapi

    def _by_value(self, path: Path, value: Any) -> list[Member]:
        without, failures = self._converted(_with(self._view, path, MISSING))
        if failures > self._failures and type(value) in (str, int, float, bool):
            # A function that needs this field gave up on all of its own. Another value shows what really depends on it.
            nudged = f"{value}0" if type(value) is str else not value if type(value) is bool else value + 1
            other, failures = self._converted(_with(self._view, path, nudged))
            if failures <= self._failures and (found := list(self._changed(other))):
                return found
        return list(self._changed(without)) or list(self._by_name(path, value))

    def _by_name(self, path: Path, value: Any) -> Iterator[Member]:
        """For a value that is there under two names, or that a rule fills in: taking it away changes nothing."""
        name = self._converter.translate(path, self._source.name, self._target.name)
        if name and same(get(self._whole, name), value):
            yield from self._changed(_with(self._whole, name, MISSING))

    def _respelled(self, path: Path) -> Path:
        """Where the old version has two names for a field, the object may show the one that the manager did not use."""
        for names in self._aliases:
            for one, other in (names, names[::-1]):
                if under(path, one) and get(self._view, path) is MISSING:
                    return rebase(path, one, other)
        return path

    def _converted(self, view: Object) -> tuple[Object, int]:
        events: list[Event] = []
        converted = self._converter.convert(view, self._target.name, events, storable=False)
        return self._converter.stash.put(converted, ""), sum(e.kind in ("declined", "raised") for e in events)

    def _changed(self, other: Object, *, shells: bool = False) -> Iterator[Member]:
        """What the whole object has and `other` lacks. With `shells`, only the outermost maps and items that do."""

        def compare(node: Any, rest: Any, schema: Schema, path: Path, keys: Member) -> Iterator[Member]:
            others = {key: value for key, _, value in managed_fields.parts(rest, schema)}
            for key, segment, value in managed_fields.parts(node, schema):
                at, here, child = (*path, segment), (*keys, key), schema.child(segment) or ANY
                left = others.get(key, MISSING)
                if same(value, left) or any(under(at, hidden) for hidden in self._hidden):
                    continue
                if not managed_fields.parts(value, child):
                    yield from () if shells else [here]
                    continue
                if left is MISSING and (
                    shells or managed_fields.is_keyed_item(key) or (schema.values and segment not in schema.properties)
                ):
                    yield here
                    yield from ((*here, field_key(name)) for name in schema.keys if name in value)
                if left is not MISSING or not shells:
                    yield from compare(value, left, child, at, here)

        return compare(self._whole, other, self._target.schema, (), ())


def _with(obj: Object, path: Path, value: Any) -> Object:
    draft = Draft(obj)
    if value is MISSING:
        del draft.open(path[:-1])[path[-1]]
    else:
        draft.set(path, value)
    return draft.root

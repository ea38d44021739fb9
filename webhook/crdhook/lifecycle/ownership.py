"""Moving managedFields from one version to another.

It goes by value, so that it works for every rule, hand-written ones too: a manager owns in the new version whatever
changes there when one of its fields is taken out of the object. Without v1's `address: db:80`, v2 has no `host` and no
`port`, so the owner of `address` becomes the owner of both.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from crdhook.cluster.client import ApiClient, ApiError, retry_on_conflict
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import Draft, without_paths
from crdhook.jsontree.paths import Path, get, overlap, rebase, under
from crdhook.jsontree.values import MISSING, Object, encode, same
from crdhook.lifecycle.report import name_of
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet, Member, field_key
from crdhook.schema.structural import ANY, Schema


def moved_entries(converter: Converter, obj: Object, version: str) -> list[Object]:
    """The object's managedFields, with the entries of `version` rewritten in the version that the object is in."""
    old = converter.crd.versions[version].api_version
    mover = _Mover(converter, obj, version)
    merged: dict[tuple[str, ...], Object] = {}
    for entry in managed_fields.entries(obj):
        if entry.get("apiVersion") == old:
            entry = entry | {"apiVersion": obj["apiVersion"], "fieldsV1": mover.move(entry["fieldsV1"])}
        # A manager has one Update entry for each version, and those become one.
        identity = managed_fields.identity(entry)
        other = merged.get(identity)
        if other:
            fields = managed_fields.union([other["fieldsV1"], entry["fieldsV1"]])
            latest = max(entry, other, key=lambda each: each.get("time", ""))
            entry = latest | {"fieldsV1": fields}
        merged[identity] = entry
    return [entry for entry in merged.values() if entry["fieldsV1"]]


class _Mover:
    """Translates field sets of one object from `version`, the source, to the version that it is in, the target."""

    def __init__(self, converter: Converter, obj: Object, version: str) -> None:
        self._converter = converter
        self._source, self._target = converter.crd.versions[version], converter.version_of(obj)
        self._in_source = converter.convert(obj, version)
        self._in_target, self._failures = self._converted(self._in_source)
        route = converter.route(version, self._target.name)
        self._touched: set[Path] = set()
        for direction in route:
            self._touched.update(direction.touched_paths)
        self._aliases = route[0].aliases
        self._hidden = list(self._hidden_paths())

    def move(self, fields: FieldSet) -> FieldSet:
        """The field set in the target version. It never owns the stash."""
        owned = list(self._walk(fields, self._in_source, self._source.schema, (), ()))
        metadata = managed_fields.below(fields, "metadata") or {}
        owned += managed_fields.members(metadata, (field_key("metadata"),))
        stash = field_key(self._converter.stash.key)
        return managed_fields.from_members(keys for keys in owned if keys[-1] != stash)

    def _hidden_paths(self) -> Iterator[Path]:
        """The target's values that the source cannot see. Its managers never owned them, even in their own items."""
        for record in self._converter.stash.read(self._in_source).records:
            if record.version not in self._converter.crd.versions:
                continue
            for entry in record.entries:
                if entry.op not in ("set", "insert") or entry.was:
                    continue
                path = self._converter.translate(entry.path, record.version, self._target.name)
                if path:
                    yield path

    def _walk(self, fields: FieldSet, node: Any, schema: Schema, path: Path, keys: Member) -> Iterator[Member]:
        """What `fields` owns in the target. It is the set for `node`, which the source has at `path`, or `keys`."""
        for key, segment, _ in managed_fields.children(fields, node):
            here = self._under_name_in_use((*path, segment))
            value, below = get(self._in_source, here), fields[key]
            child = schema.child(segment) or ANY
            if self._is_untouched(here):
                yield from managed_fields.members({key: below}, keys)
                continue
            if value is MISSING or segment == self._converter.stash.key or _is_beyond_rules(here):
                continue
            if not managed_fields.parts(value, child):
                yield from self._by_value(here, value)
                continue
            owns_a_key = any(managed_fields.below(below, name) is not None for name in schema.keys)
            if managed_fields.owns_itself(below) or owns_a_key:
                # An item that is nothing but its keys is a value, whatever shape the other version gives it.
                is_only_keys = bool(schema.keys) and value.keys() <= set(schema.keys)
                without, _ = self._converted(without_paths(self._in_source, [here]))
                yield from self._lacking_in(without, containers_only=not is_only_keys)
            yield from self._walk(managed_fields.without_fields(below, schema.keys), value, child, here, (*keys, key))

    def _is_untouched(self, path: Path) -> bool:
        """Whether the field is the same in both versions, so that its part of a field set can be copied."""
        if any(type(segment) is not str for segment in path):
            return False
        if any(overlap(path, each) for each in self._touched):
            return False
        before, after = self._source.schema.at(path), self._target.schema.at(path)
        return before is not None and after is not None and before.openapi == after.openapi

    def _by_value(self, path: Path, value: Any) -> list[Member]:
        """What in the target depends on this atomic value of the source."""
        without, failures = self._converted(without_paths(self._in_source, [path]))
        if failures > self._failures and type(value) in (str, int, float, bool):
            # A function that needs this field gave up on all of its own. Another value shows what really depends on it.
            draft = Draft(self._in_source)
            draft.set(path, _another(value))
            changed, failures = self._converted(draft.root)
            if failures <= self._failures:
                found = list(self._lacking_in(changed))
                if found:
                    return found
        return list(self._lacking_in(without)) or list(self._by_name(path, value))

    def _by_name(self, path: Path, value: Any) -> Iterator[Member]:
        """For a value that is there under two names, or that a rule fills in: taking it away changes nothing."""
        translated = self._converter.translate(path, self._source.name, self._target.name)
        if translated and same(get(self._in_target, translated), value):
            yield from self._lacking_in(without_paths(self._in_target, [translated]))

    def _under_name_in_use(self, path: Path) -> Path:
        """Where the source has two names for a field, the object may show the one that the manager did not use."""
        for names in self._aliases:
            for one, other in (names, names[::-1]):
                if under(path, one) and get(self._in_source, path) is MISSING:
                    return rebase(path, one, other)
        return path

    def _converted(self, obj: Object) -> tuple[Object, int]:
        """The object in the target version with no stash, and how many rules failed on the way."""
        events: list[Event] = []
        converted = self._converter.convert(obj, self._target.name, events)
        failures = sum(event.kind in ("declined", "raised") for event in events)
        return self._converter.stash.put(converted, ""), failures

    def _lacking_in(self, other: Object, *, containers_only: bool = False) -> Iterator[Member]:
        """What the real object has in the target, and `other` lacks or has another value for.

        With `containers_only`, just the outermost objects and items that it lacks, with the items' keys.
        """

        def compare(node: Any, other_node: Any, schema: Schema, path: Path, keys: Member) -> Iterator[Member]:
            other_parts = {key: value for key, _, value in managed_fields.parts(other_node, schema)}
            for key, segment, value in managed_fields.parts(node, schema):
                here, member = (*path, segment), (*keys, key)
                child = schema.child(segment) or ANY
                other_value = other_parts.get(key, MISSING)
                if same(value, other_value) or any(under(here, hidden) for hidden in self._hidden):
                    continue
                if not managed_fields.parts(value, child):
                    if not containers_only:
                        yield member
                    continue
                if other_value is MISSING:
                    # Apply gives an owner to a list item or map entry itself, but not to a struct's field.
                    is_map_entry = schema.values and segment not in schema.properties
                    if containers_only or is_map_entry or managed_fields.is_keyed_item(key):
                        yield member
                        yield from ((*member, field_key(name)) for name in schema.keys if name in value)
                    if containers_only:
                        continue
                yield from compare(value, other_value, child, here, member)

        return compare(self._in_target, other, self._target.schema, (), ())


def _is_beyond_rules(path: Path) -> bool:
    """Of metadata, conversion can change only labels and annotations."""
    return path[0] == "metadata" and len(path) > 1 and path[1] not in ("labels", "annotations")


def _another(value: str | float | bool) -> str | float | bool:
    """A different value of the same type."""
    if isinstance(value, str):
        return f"{value}0"
    if isinstance(value, bool):
        return not value
    return value + 1


# Keeping a write from erasing managedFields.
#
# To update managedFields, the API server converts the object to each manager's version. If that fails, it accepts the
# patch all the same, and erases every entry. So a dry run goes first, and entries that are lost anyway are put back.


class ConversionDown(CrdhookError):
    """Ends the run, since every further write would do harm."""


def require_conversion(api: ApiClient, objects: list[Object], dry_run: Callable[[Object], Object]) -> None:
    """Raises `ConversionDown` if writing would erase managedFields. Tries one object for each manager's version."""
    samples: dict[str, Object] = {}
    for obj in objects:
        for entry in managed_fields.entries(obj):
            samples[entry["apiVersion"]] = obj

    def try_on(obj: Object) -> None:
        _require_entries(dry_run(obj))

    for api_version, obj in samples.items():
        if api_version == obj["apiVersion"]:
            continue
        try:
            retry_on_conflict(partial(try_on, obj))
        except _Erased:
            raise ConversionDown(
                f"stopped: the API server cannot convert {name_of(obj)} to {api_version}, so a write would "
                "erase managedFields. See `crdhook doctor`, and run again"
            ) from None
        except ApiError:
            continue  # that object's own trouble, which its turn will show


def restore_owners(api: ApiClient, path: str, entries: list[Object], written: Object) -> Object:
    """Put back the entries that the write should have kept, if it lost them."""
    if not entries or managed_fields.entries(written):
        return written

    def put_back() -> Object:
        now = api.get(path)
        if managed_fields.entries(now):
            return now
        metadata = {"resourceVersion": now["metadata"]["resourceVersion"], "managedFields": entries}
        return _require_entries(api.patch(path, {"metadata": metadata}))

    try:
        return retry_on_conflict(put_back)
    except CrdhookError as error:
        raise ConversionDown(
            f"stopped: the API server erased the managedFields of {name_of(written)}, and they could not be put back "
            f"({error}). See `crdhook doctor`. They were: {encode(entries).decode()}"
        ) from error


class _Erased(ApiError):
    """A write came back with no managedFields. Counts as a server error, so that it is retried."""


def _require_entries(written: Object) -> Object:
    if not managed_fields.entries(written):
        raise _Erased(500, {"message": "conversion is failing"})
    return written

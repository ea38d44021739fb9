"""Mending what apply gets wrong because it sees the stash as one annotation."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from crdhook.admission.request import AdmissionRequest
from crdhook.conversion import last_applied
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.trials import sift
from crdhook.errors import ConversionError
from crdhook.jsontree.edit import Draft, unlike_both, without_paths
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, key_of, member, same
from crdhook.problems import Cause
from crdhook.schema import managed_fields
from crdhook.schema.managed_fields import FieldSet
from crdhook.schema.structural import ANY, ENVELOPE, Schema, locate

# Removing the fields that server-side apply meant to remove, and that the stash brought back.
#
# A v2 manager applied `priority: 7`, and now applies a manifest without it: it has released the field. To remove it,
# the API server converts the object to the version of every other manager. In v1 the field is inside the stash, which
# apply keeps whole, so `priority: 7` returns. The same goes for a `host` that v1 keeps inside the string `address`.
#
# Only what another version hides can return that way. If any other released field is still there, a mutating webhook
# has put it back as a default, and it stays. So does a hidden one that a webhook puts back after the guard removed it.


class _Released(NamedTuple):
    """A field or item that the manager no longer applies, and that is still in the object."""

    path: Path
    fields: FieldSet
    """What the manager owned below it."""
    value: Any
    stored: Any
    """Its value before this write."""


def finish_removals(converter: Converter, obj: Object, request: AdmissionRequest) -> Object:
    """The object without the fields that this write's manager has released and that no other manager owns."""
    previous = managed_fields.applied(request.old, request.manager, request.subresource)
    if previous is None or request.old is None:
        return obj
    if not managed_fields.entries(obj):
        return obj  # the client has reset managedFields rather than applied
    sets = _field_sets_by_version(converter, obj, request.old)
    version = _version_named_in(converter, previous)
    if version is None or not sets.keys() - {version}:
        return obj  # the API server went through no other version

    owned = {name: _owned_outside_metadata(found) for name, found in sets.items()}
    still_owned = owned.pop(version, {})
    once_owned = _owned_outside_metadata([previous["fieldsV1"]])
    view = converter.convert(obj, version)
    stored = converter.convert(request.old, version)

    if _is_reinvoked(request):
        sent = converter.convert(request.object, version)
        still_owned = managed_fields.union([still_owned, _present(once_owned, sent)])
    result = view
    for hidden_in in sorted(owned):
        released = list(_released(once_owned, still_owned, result, stored, ()))
        if released:
            result = _Removal(converter, result, owned, hidden_in).carry_out(released)
    if result is view:
        return obj
    return marked_as_finished(converter.convert(result, obj["apiVersion"]))


def marked_as_finished(obj: Object) -> Object:
    """The object without its generation, which an apply always has and the API server sets anew after admission.

    The guard is called again if a later webhook edits the object, and nothing in a review tells it so.
    """
    return obj | {"metadata": {key: value for key, value in obj["metadata"].items() if key != "generation"}}


def _is_reinvoked(request: AdmissionRequest) -> bool:
    return bool(member(request.old, "metadata", "generation")) and not member(request.object, "metadata", "generation")


def _present(fields: FieldSet, value: Any) -> FieldSet:
    """The part of the set that the value has."""
    found = managed_fields.children(fields, value)
    return {key: _present(fields[key], part) for key, _, part in found if part is not MISSING}


def _field_sets_by_version(converter: Converter, obj: Object, old: Object) -> dict[str, list[FieldSet]]:
    """The object's field sets, for each version that the API server went through. A version may have none left."""
    sets: dict[str, list[FieldSet]] = {}
    # It went through the caller's version, and through those of managers that this write has displaced.
    for each in (obj, *managed_fields.entries(old)):
        if version := _version_named_in(converter, each):
            sets[version] = []
    for entry in managed_fields.entries(obj):
        if version := _version_named_in(converter, entry):
            sets.setdefault(version, []).append(entry["fieldsV1"])
    return sets


def _version_named_in(converter: Converter, obj_or_entry: Object) -> str | None:
    """None if the `apiVersion` is not one of this app's."""
    for version in converter.crd.versions.values():
        if version.api_version == obj_or_entry.get("apiVersion"):
            return version.name
    return None


def _owned_outside_metadata(sets: list[FieldSet]) -> FieldSet:
    return managed_fields.without_fields(managed_fields.union(sets), ["metadata"])


def _is_kept(schema: Schema, old: Any, new: Any) -> bool:
    """Whether an owner still has its field. An object or keyed list need only exist: its parts have their own."""
    if managed_fields.is_granular(old, schema):
        return type(new) is type(old)
    return same(old, new)


def _is_in_atomic_value(schema: Schema, obj: Object, path: Path) -> bool:
    """Whether the path is at or below a value that apply keeps whole, such as a string or a list without keys."""
    for depth in range(1, len(path) + 1):
        value = get(obj, path[:depth])
        if value is not MISSING and not managed_fields.is_granular(value, schema.at(path[:depth]) or ANY):
            return True
    return False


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
    """Removes released fields from `view`, as far as that changes nothing that is owned in another version.

    `owned` has the other versions' field sets. Only the fields that the version `hidden_in` hides may go.
    """

    def __init__(self, converter: Converter, view: Object, owned: dict[str, FieldSet], hidden_in: str) -> None:
        self._converter, self._view, self._owned, self._hidden_in = converter, view, owned, hidden_in
        self._schema = converter.version_of(view).schema
        self._before = {version: self._content_in(view, version) for version in owned}
        self._gone: list[Path] = []

    def carry_out(self, released: list[_Released]) -> Object:
        """Works from the outside in: where a field must stay, its parts are tried next."""
        while released:
            unchanged = [each.path for each in released if same(each.value, each.stored)]
            removable, _ = sift(unchanged, self._clashes, partial(locate, self._schema))
            self._gone += removable
            gone = set(self._gone)
            staying = [each for each in released if each.path not in gone]
            released = []
            for each in staying:
                released += _released(each.fields, {}, each.value, each.stored, each.path)
        if not self._gone:
            return self._view
        return without_paths(self._view, self._gone)

    def _content_in(self, obj: Object, version: str) -> Object:
        return self._converter.convert(obj, version) | {"metadata": None}

    def _clashes(self, paths: list[Path]) -> set[Path]:
        """The places in other versions that removing these fields as well would harm, as `sift` wants them."""
        trial = without_paths(self._view, self._gone + paths)
        harmed: set[Path] = set()
        for version in self._owned:
            schema = self._converter.crd.versions[version].schema
            for path in self._harmed_in(version, schema, self._content_in(trial, version)):
                _, place = locate(schema, path)
                harmed.add(place)
        return harmed

    def _harmed_in(self, version: str, schema: Schema, after: Object) -> Iterator[Path]:
        before, owned = self._before[version], self._owned[version]
        pairs = zip(managed_fields.leaves(owned, before), managed_fields.leaves(owned, after), strict=False)
        for (path, old), (_, new) in pairs:
            if not _is_kept(schema.at(path) or ANY, old, new):
                yield path
        if version == self._hidden_in:
            # A field or item that would go there too is not hidden there. An atomic value may lose a part.
            for path in unlike_both(after, before, before):
                if not _is_in_atomic_value(schema, after, path):
                    yield path


# Mending the null that server-side apply leaves when it removes the last visible field of a parent.
#
# A v1 manager stops applying `tls.secret`, while a v2 manager owns `tls.issuer`, which v1 hides. The v1 object arrives
# with `tls: null`, which its schema would refuse. It must be `tls: {}`.


def without_emptied_nulls(converter: Converter, obj: Object, request: AdmissionRequest) -> Object:
    """The object with each such null made empty if it holds hidden data or has an owner, and removed if not."""
    if all(entry.get("apiVersion") == obj["apiVersion"] for entry in managed_fields.entries(request.old)):
        return obj  # a CRD with one version would get the same refusal
    own = converter.version_of(obj)
    emptied = list(_emptied_parents(own.schema, obj, request.old, ()))
    if not emptied:
        return obj
    # A parent that holds hidden data comes back from the version that shows the data.
    round_tripped = obj
    for version in converter.crd.versions:
        there = converter.convert(round_tripped, version)
        round_tripped = converter.convert(there, own.name)
    for path, empty in emptied:
        kept, removed = _with(obj, path, empty), _with(obj, path, MISSING)
        holds_hidden_data = get(round_tripped, path) is not None
        is_owned = _count_owned_but_absent(converter, removed) > _count_owned_but_absent(converter, kept)
        obj = kept if holds_hidden_data or is_owned else removed
    return obj


def _with(obj: Object, path: Path, value: Any) -> Object:
    draft = Draft(obj)
    draft.set(path, value)
    return draft.root


def _count_owned_but_absent(converter: Converter, obj: Object) -> int:
    """How many fields have an owner, in any version, and no value."""
    entries = managed_fields.entries(obj)
    count = 0
    for version in converter.crd.versions.values():
        sets = [entry["fieldsV1"] for entry in entries if entry.get("apiVersion") == version.api_version]
        if not sets:
            continue
        view = converter.convert(obj, version.name)
        owned = managed_fields.leaves(managed_fields.union(sets), view)
        count += sum(value is MISSING for _, value in owned)
    return count


def _emptied_parents(schema: Schema, value: Any, old: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each null that the schema forbids where `old` has an object or a list: its path, and `{}` or `[]`."""
    if value is None and not schema.nullable and type(old) in (dict, list):
        yield path, type(old)()
    elif type(value) is dict and type(old) is dict and value != old:
        for key in value.keys() & old.keys():
            yield from _emptied_parents(schema.child(key) or ANY, value[key], old[key], (*path, key))
    elif type(value) is list and type(old) is list and schema.keys and value != old:
        stored = {key_of(item, schema.keys): item for item in old}
        for index, item in enumerate(value):
            old_item = stored.get(key_of(item, schema.keys))
            yield from _emptied_parents(schema.items or ANY, item, old_item, (*path, index))


# Warning of fields that a client-side apply means to remove and cannot.
#
# The server converts the last-applied annotation so that it can. But a read in the storage version is not converted, so
# an object that an earlier release of crdhook stored may still show it in another version, as may one with no room.

_LEFTOVER = "last-applied"


def leftovers(converter: Converter, request: AdmissionRequest) -> Iterator[Cause]:
    """A warning for each field that the manifest before this one had, under another name, and that stays."""
    texts = [member(obj, "metadata", "annotations", last_applied.KEY) for obj in (request.old, request.object)]
    if texts[0] is None or texts[0] == texts[1]:
        return
    before, now = map(last_applied.read, texts)
    version = request.object["apiVersion"]
    if member(now, "apiVersion") != version or member(before, "apiVersion") in (version, None):
        return
    try:
        converted = converter.convert(before, version)
    except ConversionError:
        return
    for path in _left_out(converted, now, request.object, ()):
        message = f"was last applied in {before['apiVersion']} and is not in this manifest, but it stays"
        yield Cause(path, f"{message}; remove it with kubectl edit or kubectl patch", source=_LEFTOVER, warning=True)


def _left_out(before: Any, now: Any, live: Any, path: Path) -> Iterator[Path]:
    if not (type(before) is type(now) is type(live) is dict):
        return
    for key in before:
        if key not in live or (not path and key in (*ENVELOPE, "status")):
            continue
        if key in now:
            yield from _left_out(before[key], now[key], live[key], (*path, key))
        else:
            yield *path, key

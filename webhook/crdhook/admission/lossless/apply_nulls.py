"""Mending the nulls that server-side apply leaves where it takes the last visible field out of a parent that stays."""

from collections.abc import Iterator
from typing import Any

from crdhook.admission.request import Write
from crdhook.conversion.converter import Converter
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.fingerprints import key_of
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema import managed_fields
from crdhook.schema.structural import ANY, Schema


def without_emptied_nulls(converter: Converter, obj: Object, write: Write) -> Object:
    """Such a parent becomes empty if it holds hidden data or has an owner, and goes if not. A null would be refused.

    With managers in one version only, a CRD with no other version gets the same refusal, so that stays as it is.
    """
    if all(entry.get("apiVersion") == obj["apiVersion"] for entry in managed_fields.entries(write.old)):
        return obj
    own = converter.version_of(obj)
    emptied = list(_emptied(own.schema, obj, write.old, ()))
    if not emptied:
        return obj
    trip = obj
    for version in converter.definition.versions:
        trip = converter.convert(converter.convert(trip, version, storable=False), own.name, storable=False)
    for path, empty in emptied:
        kept, removed = _with(obj, path, empty), _with(obj, path, MISSING)
        holds_hidden_data = get(trip, path) is not None
        is_owned = _missing_fields(converter, removed) > _missing_fields(converter, kept)
        obj = kept if holds_hidden_data or is_owned else removed
    return obj


def _with(obj: Object, path: Path, value: Any) -> Object:
    draft = Draft(obj)
    draft.set(path, value)
    return draft.root


def _missing_fields(converter: Converter, obj: Object) -> int:
    """How many fields have an owner, in any version, and no value."""
    count = 0
    for version in converter.definition.versions.values():
        if sets := [
            entry["fieldsV1"] for entry in managed_fields.entries(obj) if entry.get("apiVersion") == version.api_version
        ]:
            view = converter.convert(obj, version.name, storable=False)
            count += sum(value is MISSING for _, value in managed_fields.leaves(managed_fields.union(sets), view))
    return count


def _emptied(schema: Schema, value: Any, old: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Each such parent, with the empty value of its type."""
    if value is None and not schema.nullable and type(old) in (dict, list):
        yield path, type(old)()
    elif type(value) is dict and type(old) is dict and value != old:
        for key in value.keys() & old.keys():
            yield from _emptied(schema.child(key) or ANY, value[key], old[key], (*path, key))
    elif type(value) is list and type(old) is list and schema.keys and value != old:
        stored = {key_of(item, schema.keys): item for item in old}
        for index, item in enumerate(value):
            yield from _emptied(schema.items or ANY, item, stored.get(key_of(item, schema.keys)), (*path, index))

"""Mending the nulls that server-side apply leaves where it takes the last visible field out of a parent that stays."""

from collections.abc import Iterator
from typing import Any

from crdhook.admission import fieldsets
from crdhook.admission.request import Write
from crdhook.conversion.converter import Converter
from crdhook.conversion.edits import Draft
from crdhook.conversion.identity import key_of
from crdhook.jsondata import MISSING, Object
from crdhook.schema.paths import Path, get
from crdhook.schema.structural import ANY, Schema


def without_emptied_nulls(converter: Converter, obj: Object, write: Write) -> Object:
    """Such a parent becomes empty if it holds hidden data, and goes if not. The API server would refuse the null.

    With managers in one version only, a CRD with no other version gets the same refusal, so that stays as it is.
    """
    if all(entry.get("apiVersion") == obj["apiVersion"] for entry in fieldsets.entries(write.old)):
        return obj
    own = converter.version_of(obj)
    paths = list(_emptied(own.schema, obj, write.old, ()))
    if not paths:
        return obj
    trip = obj
    for version in converter.definition.versions:
        trip = converter.convert(converter.convert(trip, version, storable=False), own.name, storable=False)
    draft = Draft(obj)
    for path in paths:
        draft.set(path, MISSING if get(trip, path) is None else get(trip, path))
    return draft.root


def _emptied(schema: Schema, value: Any, old: Any, path: Path) -> Iterator[Path]:
    if value is None and not schema.nullable and type(old) in (dict, list):
        yield path
    elif type(value) is dict and type(old) is dict and value != old:
        for key in value.keys() & old.keys():
            yield from _emptied(schema.child(key) or ANY, value[key], old[key], (*path, key))
    elif type(value) is list and type(old) is list and schema.keys and value != old:
        stored = {key_of(item, schema.keys): item for item in old}
        for index, item in enumerate(value):
            yield from _emptied(schema.items or ANY, item, stored.get(key_of(item, schema.keys)), (*path, index))

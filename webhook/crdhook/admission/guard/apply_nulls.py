"""Mending the null that server-side apply leaves when it removes the last visible field of a parent.

A v1 manager stops applying `tls.secret`, while a v2 manager owns `tls.issuer`, which v1 hides. The v1 object arrives
with `tls: null`, which its schema would refuse. It must be `tls: {}`.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.admission.request import AdmissionRequest
from crdhook.conversion.converter import Converter
from crdhook.jsontree.edit import Draft
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, key_of
from crdhook.schema import managed_fields
from crdhook.schema.structural import ANY, Schema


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
        there = converter.convert(round_tripped, version, storable=False)
        round_tripped = converter.convert(there, own.name, storable=False)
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
        view = converter.convert(obj, version.name, storable=False)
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

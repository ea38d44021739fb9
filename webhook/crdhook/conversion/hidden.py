"""The values that an object's stash holds, for people and programs that want to see them."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import Object, encode_sorted
from crdhook.schema.unknown import unknown_fields


def hidden_values(converter: Converter, obj: Object) -> dict[str, dict[Path, Any]]:
    """Each value that a conversion would bring back, by version and path: {"v2": {("spec", "priority"): 7}}.

    Entries are saved anew first. That leaves out those that an edit has overtaken, and brings indexes up to date.
    """
    converter.version_of(obj)  # raises for another kind, or an unknown version
    if converter.can_stash:
        obj = converter.refreshed(obj, [])
        # The annotation has the status entries now, so a status note would only override them with older ones.
        obj = obj | {"metadata": _without_managed_fields(obj.get("metadata"))}
    found: dict[str, dict[Path, Any]] = {}
    for record in converter.stash.read(obj).records:
        if record.state == "spare":  # copies of values that the object shows
            continue
        for entry in record.entries:
            if entry.op in ("set", "insert") and entry.value is not UNSET:
                found.setdefault(record.version, {})[entry.path] = entry.value
    return found


def unknown_data(converter: Converter, obj: Object) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each thing in the stash that this app lacks: a version, a field or a format."""
    found = converter.stash.read(obj)
    if found.later:
        yield "a stash of a later format", found.later.encode()
    for record in found.records:
        version = converter.crd.versions.get(record.version)
        for entry in record.entries:
            schema = version.schema.at(entry.path) if version else None
            if schema is None:
                yield f"{show(entry.path)} of {show((record.version,))}", encode_sorted(entry)
                continue
            for path in unknown_fields(schema, entry.value):
                yield f"{show(entry.path + path)} of {record.version}", encode_sorted(get(entry.value, path))


def _without_managed_fields(metadata: Any) -> Object:
    if type(metadata) is not dict:
        return {}
    return {key: value for key, value in metadata.items() if key != "managedFields"}

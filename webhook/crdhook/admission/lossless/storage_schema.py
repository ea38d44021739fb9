"""Holding a write to the storage version's schema, which the API server applies only to writes in that version."""

from functools import cache

from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import Path, overlap
from crdhook.jsontree.values import Object
from crdhook.schema.structural import ENVELOPE, Schema


@cache
def stricter_schema(converter: Converter, version: str) -> Schema:
    """The part of the storage version's schema that an object which is valid in `version` could break.

    Most fields are the same in both and no rule touches them. Leaving those out keeps the check quick.
    """
    definition = converter.definition
    touched: set[Path] = set()
    for direction in converter.route(version, definition.storage):
        touched.update(direction.footprint)

    def reduced(stored: Object, own: Object, path: Path) -> Object:
        properties = {}
        for name, child in (stored.get("properties") or {}).items():
            here, other = (*path, name), (own.get("properties") or {}).get(name, {})
            if not path and name in ENVELOPE:
                continue
            overlapping = [each for each in touched if overlap(each, here)]
            if any(len(each) <= len(here) for each in overlapping):  # a rule writes the whole field
                properties[name] = child
            elif overlapping or child != other:
                properties[name] = reduced(child, other, here)
        return stored | {"properties": properties}

    stored, own = (definition.versions[name].schema.openapi for name in (definition.storage, version))
    return Schema.read(reduced(stored, own, ()))


@cache
def has_stricter_replicas(converter: Converter) -> bool:
    """Whether a /scale through another version could break the storage version's schema."""
    definition = converter.definition
    storage = definition.versions[definition.storage]
    for version in definition.versions.values():
        if version is storage or not version.replicas:
            continue
        path = converter.translate(version.replicas, version.name, storage.name)
        stored = storage.schema.at(path) if path else None
        if stored and any(keyword in stored.openapi for keyword in ("minimum", "maximum", "enum", "multipleOf")):
            return True
    return False

"""The built-in validation: writes that conversion could not carry in full are refused while the client can act."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from crdhook.admission import fieldsets
from crdhook.admission.request import Write
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError
from crdhook.jsondata import MISSING, Object, encode_sorted, member
from crdhook.schema.paths import Path, overlap


class Refusal(NamedTuple):
    rule: str
    version: str
    path: Path
    message: str
    warning: bool = False
    """Tell the caller, but let the write through."""


def refusals(converter: Converter, write: Write, new: Views, old: Views | None) -> list[Refusal]:
    found: list[Refusal] = []
    for version in converter.definition.versions:
        if version == new.version:
            continue
        converted = new.json(version)
        if converter.stash_key in (member(converted, "metadata", "annotations") or ()):
            found += _no_room(converter, version, new, old)
        if new.events[version]:
            found += _unconvertible(converter, version, new, old)
    if converter.stash_key in (member(write.object, "metadata", "annotations") or ()):
        found += _no_room(converter, new.version, new, old)
        if old is None:
            found += _invalid_restored(converter, write.object, new)
    if write.manager and any(leg.context.covers for leg in converter.legs):
        found += _lost_in_apply(converter, write, new.version)
    return found


def _no_room(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Refusal]:
    try:
        converter.require_room(new.json(version), new.version)
    except ConversionError as error:
        # An object that is over already may be written, as long as that brings it no further from repair.
        if old is None or converter.annotation_bytes(new.json(version)) > converter.annotation_bytes(old.json(version)):
            yield Refusal("stash-room", new.version, ("metadata", "annotations"), str(error))


def _unconvertible(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Refusal]:
    definition = converter.definition
    if not (definition.versions[version].served or version == definition.storage):
        return

    def declined(views: Views) -> list[tuple[object, Event]]:
        views.json(version)
        events = [e for e in views.events.get(version, ()) if e.up and e.kind in ("declined", "raised")]
        return [((definition.versions[e.version].schema.pattern(e.path), encode_sorted(e.value)), e) for e in events]

    now = declined(new)
    known = Counter(key for key, _ in declined(old)) if now and old else Counter()
    for key, event in now:
        known[key] -= 1
        if known[key] < 0:
            yield Refusal("convertible", event.version, event.path, f"cannot be converted to {version}: {event.reason}")


def _invalid_restored(converter: Converter, obj: Object, new: Views) -> Iterator[Refusal]:
    """A client's stash is taken only on CREATE, and no schema has seen its values."""
    from crdhook.schema.validation import validate

    bare = Views(converter, converter.with_stash(obj, ""))
    for name in {record.version: None for record in converter.read_stash(obj).records}:
        if version := converter.definition.versions.get(name):
            known = set(validate(version.schema, bare.defaulted(version)))
            for violation in validate(version.schema, new.defaulted(version)):
                if violation not in known:
                    message = f"{violation.message} (from the annotation {converter.stash_key}; fix or remove it)"
                    yield Refusal("stash-values", name, violation.path, message)


def _lost_in_apply(converter: Converter, write: Write, version: str) -> Iterator[Refusal]:
    """Server-side apply converts parts of objects, and a function that needs the whole can lose a field there."""
    covered = [
        found
        for leg in converter.legs
        for path in leg.context.covers
        if (found := converter.translate(path, leg.source.name, version))
    ]

    def lost(obj: Object | None) -> list[Path]:
        entry = fieldsets.applied(obj, write.manager, write.subresource)
        if entry is None or entry.get("apiVersion") != write.object["apiVersion"]:
            return []
        return [path for path, value in fieldsets.leaves(entry["fieldsV1"], obj) if value is MISSING]

    before = set(lost(write.old))
    for path in lost(write.object):
        if path not in before and any(overlap(path, cover) for cover in covered):
            message = (
                "was applied, but is missing from the result. Leave it out rather than applying null; "
                "otherwise the function that converts it must accept partial objects"
            )
            yield Refusal("applied-fields", version, path, message)

"""The built-in validation: writes that conversion could not carry in full are refused while the client can act."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from crdhook.admission.lossless.guard import is_first_status
from crdhook.admission.lossless.ownership import with_note
from crdhook.admission.lossless.storage_schema import stricter_schema
from crdhook.admission.request import Write
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash.annotation import annotation_bytes
from crdhook.conversion.stash.status_note import noted_text
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path, overlap, show
from crdhook.jsontree.values import MISSING, Object, encode_sorted, member
from crdhook.schema import managed_fields
from crdhook.schema.structural import Schema
from crdhook.schema.validation import validate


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
        if converter.stash.key in (member(converted, "metadata", "annotations") or ()):
            found += _no_room(converter, version, new, old)
        if new.events[version]:
            found += _unconvertible(converter, version, new, old)
    if converter.stash.key in (member(write.object, "metadata", "annotations") or ()):
        found += _no_room(converter, new.version, new, old)
    if _brings_a_stash(converter, write):
        found += _invalid_restored(converter, write.object, new, old)
    if write.manager and (fragile := _fragile(converter, new.version)):
        found += _lost_in_apply(write, new.version, fragile)
    if new.version != converter.definition.storage:
        refused = {(refusal.version, refusal.path) for refusal in found}
        found += (each for each in unfit_for_storage(converter, new, old) if (each.version, each.path) not in refused)
    return found


def _brings_a_stash(converter: Converter, write: Write) -> bool:
    if write.old is None:
        return converter.stash.key in (member(write.object, "metadata", "annotations") or ())
    has_note = write.subresource == "status" and noted_text(write.object, converter.stash.key) is not None
    return has_note and is_first_status(converter, write.old)


def unfit_for_storage(converter: Converter, new: Views, old: Views | None) -> Iterator[Refusal]:
    """The API server validates a write in its own version only, and stores whatever conversion makes of it."""
    storage = converter.definition.versions[converter.definition.storage]
    schema = stricter_schema(converter, new.version)
    before = old.defaulted(storage) if old else MISSING
    violations = validate(schema, new.defaulted(storage), before)
    # The API server's own ratcheting goes by list position and by parent, and would repeat an old fault.
    known = (
        Counter((schema.pattern(v.path), v.message) for v in validate(schema, before))
        if violations and old
        else Counter()
    )
    for violation in violations:
        known[schema.pattern(violation.path), violation.message] -= 1
        if known[schema.pattern(violation.path), violation.message] < 0:
            message = (
                f"is stored as {show(violation.path)} of {storage.name}, where it {violation.message}. "
                f"Clients of {storage.name} may be unable to read or edit it"
            )
            yield Refusal("storage-schema", storage.name, violation.path, message, warning=True)


def _no_room(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Refusal]:
    try:
        converter.stash.require_room(new.json(version), new.version)
    except ConversionError as error:
        # An object that is over already may be written, as long as that brings it no further from repair.
        if old is None or annotation_bytes(new.json(version)) > annotation_bytes(old.json(version)):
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


def _invalid_restored(converter: Converter, obj: Object, new: Views, old: Views | None) -> Iterator[Refusal]:
    """A client's stash is taken only on CREATE and with the first status, and no schema has seen its values."""
    bare = Views(new.target, converter.stash.put(with_note(obj, None), ""))
    told: set[tuple[Path, str]] = set()
    for version in converter.definition.versions.values():
        known = {each for views in (bare, old) if views for each in validate(version.schema, views.defaulted(version))}
        for violation in validate(version.schema, new.defaulted(version)):
            if violation not in known and (violation.path, violation.message) not in told:
                told.add((violation.path, violation.message))  # several versions may have the field
                message = f"{violation.message} (from the annotation {converter.stash.key}; fix or remove it)"
                yield Refusal("stash-values", version.name, violation.path, message)


@cache
def _fragile(converter: Converter, version: str) -> list[Path]:
    """Where server-side apply can lose a field, by `version`'s names. It converts parts of objects.

    A function may need the whole. And where a parent is nullable, the null that apply leaves there reads as a client's.
    """
    found = []
    for direction in converter.directions:
        parents = [
            hidden[:depth]
            for hidden in direction.hidden
            for depth in range(1, len(hidden))
            if (there := direction.translate(hidden[:depth]))
            and (direction.target.schema.at(there) or Schema()).nullable
        ]
        found += [converter.translate(path, direction.source.name, version) for path in (*direction.covers, *parents)]
    return [path for path in found if path]


def _lost_in_apply(write: Write, version: str, fragile: list[Path]) -> Iterator[Refusal]:
    def lost(obj: Object | None) -> list[Path]:
        entry = managed_fields.applied(obj, write.manager, write.subresource)
        if entry is None or entry.get("apiVersion") != write.object["apiVersion"]:
            return []
        return [path for path, value in managed_fields.leaves(entry["fieldsV1"], obj) if value is MISSING]

    before = set(lost(write.old))
    for path in lost(write.object):
        if path not in before and any(overlap(path, cover) for cover in fragile):
            message = (
                "was applied, but is missing from the result. Leave it out rather than applying null; "
                "otherwise the function that converts it must accept partial objects, or its parent not be nullable"
            )
            yield Refusal("applied-fields", version, path, message)

"""The built-in checks: a write that conversion could not carry in full is refused while the client can act.

    stash-room      the stash would not fit in the annotations, in some version
    convertible     a rule cannot convert a value to a newer version
    stash-values    a stash that the client brought holds a value that breaks a schema or a CEL rule
    applied-fields  server-side apply has lost a field of the manifest, or another manager's
    storage-schema  only a warning: the object breaks the schema of the storage version
    legacy-room     only a warning: a legacy annotation would not fit, so a Go webhook would find nothing

A fault that the stored object has already is never refused, so that the object stays writable.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from crdhook.admission.lossless.apply_losses import lost_in_apply, lost_with_parent
from crdhook.admission.lossless.guard import is_first_status
from crdhook.admission.lossless.hidden_rules import broken_by_stash
from crdhook.admission.lossless.ownership import with_note
from crdhook.admission.lossless.storage_schema import stricter_schema
from crdhook.admission.request import Write
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.legacy.snapshot import encode_snapshot
from crdhook.conversion.legacy.stash import with_snapshot
from crdhook.conversion.stash.annotation import annotation_bytes
from crdhook.conversion.stash.status_note import noted_text
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import MISSING, Object, encode_sorted
from crdhook.schema.validation import validate


class Refusal(NamedTuple):
    rule: str
    version: str
    """The version that `path` is in."""
    path: Path
    message: str
    warning: bool = False
    """Tell the caller, but let the write through."""


def refusals(converter: Converter, write: Write, new: Views, old: Views | None) -> list[Refusal]:
    """What all of the built-in checks find in a create or an update."""
    found: list[Refusal] = []
    for version in converter.definition.versions:
        if version == new.version:
            continue
        if converter.stash.is_on(new.json(version)):
            found += _no_room(converter, version, new, old)
        if new.events[version]:
            found += _unconvertible(converter, version, new, old)
    if converter.stash.is_on(write.object):
        found += _no_room(converter, new.version, new, old)
    if brings_a_stash(converter, write):
        found += _invalid_stash_values(converter, write.object, new, old)
    if converter.writes_legacy and not write.subresource:
        found += _no_room_for_legacy(converter, new)
    if write.manager:
        for path, message in lost_in_apply(converter, write, new.version):
            found.append(Refusal("applied-fields", new.version, path, message))
    if write.manager and old:
        found += [Refusal("applied-fields", *lost) for lost in lost_with_parent(converter, write, old)]
    if new.version != converter.definition.storage:
        refused = {(refusal.version, refusal.path) for refusal in found}
        for warning in unfit_for_storage(converter, new, old):
            if (warning.version, warning.path) not in refused:
                found.append(warning)
    return found


def brings_a_stash(converter: Converter, write: Write) -> bool:
    """Whether the guard has taken stash entries from the client: it does on a create, and with the first status."""
    if write.old is None:
        return converter.stash.is_on(write.object)
    if write.subresource != "status":
        return False
    has_note = noted_text(write.object, converter.stash.note_key(write.object)) is not None
    return has_note and is_first_status(converter, write.old)


def unfit_for_storage(converter: Converter, new: Views, old: Views | None) -> Iterator[Refusal]:
    """A warning for each new way in which the object breaks the storage version's schema.

    The API server validates a write in its own version only, and stores whatever conversion makes of it.
    """
    storage = converter.definition.versions[converter.definition.storage]
    schema = stricter_schema(converter, new.version)
    before = old.defaulted(storage) if old else MISSING
    violations = validate(schema, new.defaulted(storage), before)
    if not violations:
        return
    # `validate` ratchets as the API server does, by list position and by parent. That can still repeat an old fault.
    known: Counter[tuple[Path, str]] = Counter()
    if old:
        known.update((schema.pattern(each.path), each.message) for each in validate(schema, before))
    for violation in violations:
        key = schema.pattern(violation.path), violation.message
        if known[key]:
            known[key] -= 1
            continue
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


def _no_room_for_legacy(converter: Converter, new: Views) -> Iterator[Refusal]:
    """The stash has the data, so the write may go through. It is the way back to the Go webhook that is lost."""
    for legacy in converter.legacy:
        if not legacy.write:
            continue
        text = encode_snapshot(new.json(legacy.version.name))
        for version in converter.definition.versions:
            view = new.json(version)
            if not legacy.belongs_on(view):
                continue
            if legacy.text_on(with_snapshot(view, converter.stash.key, legacy, text)) is None:
                message = (
                    f"has no room in {version}, so it is left out. Nothing is lost, unless the CRD is pointed back "
                    "at the Go webhook; shrink the object or its other annotations before that"
                )
                yield Refusal("legacy-room", new.version, legacy.path, message, warning=True)
                break


def _unconvertible(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Refusal]:
    """A refusal for each new value that does not go up to `version`. An older version need not express every value."""
    definition = converter.definition
    if not definition.versions[version].served and version != definition.storage:
        return

    def field_and_value(event: Event) -> tuple[Path, bytes]:
        return definition.versions[event.version].schema.pattern(event.path), encode_sorted(event.value)

    failures = _failures_going_up(new, version)
    known: Counter[tuple[Path, bytes]] = Counter()
    if failures and old:
        known.update(map(field_and_value, _failures_going_up(old, version)))
    for event in failures:
        key = field_and_value(event)
        if known[key]:
            known[key] -= 1
            continue
        yield Refusal("convertible", event.version, event.path, f"cannot be converted to {version}: {event.reason}")


def _failures_going_up(views: Views, version: str) -> list[Event]:
    views.json(version)  # converting is what records the events
    failures = ("declined", "raised", "unfit")
    return [event for event in views.events.get(version, ()) if event.up and event.kind in failures]


def _invalid_stash_values(converter: Converter, obj: Object, new: Views, old: Views | None) -> Iterator[Refusal]:
    """A refusal for each schema violation, in any version, that comes of the stash that the client brought."""
    without_stash = Views(new.target, converter.stash.put(with_note(obj, None), ""))
    reported: set[tuple[Path, str]] = set()  # several versions may have the field
    keys = " or ".join(converter.stash.keys)
    for version in converter.definition.versions.values():
        known = set(validate(version.schema, without_stash.defaulted(version)))
        if old:
            known.update(validate(version.schema, old.defaulted(version)))
        violations = validate(version.schema, new.defaulted(version))
        violations += broken_by_stash(version, new, without_stash, old)
        for violation in violations:
            if violation in known or (violation.path, violation.message) in reported:
                continue
            reported.add((violation.path, violation.message))
            message = f"{violation.message} (from the annotation {keys}; fix or remove it)"
            yield Refusal("stash-values", version.name, violation.path, message)

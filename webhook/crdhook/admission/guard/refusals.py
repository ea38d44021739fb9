"""The built-in checks: a write that conversion could not carry in full is refused while the client can act.

    stash-room      the stash would not fit in the annotations, in some version
    convertible     a rule cannot convert a value to a newer version
    hidden-fields   a stash that the client brought holds what this app cannot check
    applied-fields  server-side apply has lost a field of the manifest, or another manager's
    legacy-room     only a warning: a legacy annotation would not fit, so a Go webhook would find nothing

`changes` adds what the other versions' schemas refuse. A fault that the stored object has already is never
refused, so that the object stays writable.
"""

from collections import Counter
from collections.abc import Iterator

from crdhook.admission.guard.apply_losses import lost_in_apply, lost_with_parent
from crdhook.admission.guard.changes import invalid_changes
from crdhook.admission.guard.guard import is_first_status
from crdhook.admission.request import AdmissionRequest
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.hidden import unknown_data
from crdhook.conversion.legacy.snapshot import encode_snapshot
from crdhook.conversion.legacy.stash import with_snapshot
from crdhook.conversion.stash.annotation import annotation_bytes
from crdhook.conversion.stash.status_note import noted_text
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import encode_sorted
from crdhook.problems import Cause

_MOST_NAMED = 5


def refusals(converter: Converter, request: AdmissionRequest, new: Views, old: Views | None) -> list[Cause]:
    """What all of the built-in checks find in a create or an update."""
    found: list[Cause] = []
    for version in converter.crd.versions:
        if version == new.version:
            continue
        if converter.stash.is_on(new.json(version)):
            found += _no_room(converter, version, new, old)
        if new.events[version]:
            found += _unconvertible(converter, version, new, old)
    if converter.stash.is_on(request.object):
        found += _no_room(converter, new.version, new, old)
    brings_stash = _brings_a_stash(converter, request)
    if brings_stash:
        found += _cannot_be_checked(converter, request, new.version)
    # A value that does not convert is missing from the storage version. That needs no second refusal.
    storage = converter.crd.storage
    failed = {converter.translate(each.path, each.version, storage) for each in found if each.source == "convertible"}
    for refusal in invalid_changes(converter, new, old, brings_stash=brings_stash):
        if refusal.source != "storage-schema" or refusal.path not in failed:
            found.append(refusal)
    if converter.writes_legacy and not request.subresource:
        found += _no_room_for_legacy(converter, new)
    if request.manager:
        for path, message in lost_in_apply(converter, request, new.version):
            found.append(Cause(path, message, source="applied-fields"))
    if request.manager and old:
        for version, path, message in lost_with_parent(converter, request, old):
            found.append(Cause(path, message, version=version, source="applied-fields"))
    return found


def _brings_a_stash(converter: Converter, request: AdmissionRequest) -> bool:
    """Whether the stash may have entries from the client: on a create, with the first status, or with no guard."""
    if not converter.can_stash:
        return bool(converter.stash.read(request.object).records) or converter.stash.is_on(request.object)
    if request.old is None:
        return converter.stash.is_on(request.object)
    if request.subresource != "status":
        return False
    has_note = noted_text(request.object, converter.stash.note_key(request.object)) is not None
    return has_note and is_first_status(converter, request.old)


def _no_room(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Cause]:
    try:
        converter.stash.require_room(new.json(version), new.version)
    except ConversionError as error:
        # An object that is over already may be written, as long as that brings it no further from repair.
        if old is None or annotation_bytes(new.json(version)) > annotation_bytes(old.json(version)):
            yield Cause(("metadata", "annotations"), str(error), source="stash-room")


def _no_room_for_legacy(converter: Converter, new: Views) -> Iterator[Cause]:
    """The stash has the data, so the write may go through. It is the way back to the Go webhook that is lost."""
    for legacy in converter.legacy:
        if not legacy.write:
            continue
        text = encode_snapshot(new.json(legacy.version.name))
        for version in converter.crd.versions:
            view = new.json(version)
            if not legacy.belongs_on(view):
                continue
            if legacy.text_on(with_snapshot(view, converter.stash.key, legacy, text)) is None:
                message = (
                    f"has no room in {version}, so it is left out. Nothing is lost, unless the CRD is pointed back "
                    "at the Go webhook; shrink the object or its other annotations before that"
                )
                yield Cause(legacy.path, message, source="legacy-room", warning=True)
                break


def _unconvertible(converter: Converter, version: str, new: Views, old: Views | None) -> Iterator[Cause]:
    """A refusal for each new value that does not go up to `version`. An older version need not express every value."""
    crd = converter.crd
    if not crd.versions[version].served and version != crd.storage:
        return

    def field_and_value(event: Event) -> tuple[Path, bytes]:
        return crd.versions[event.version].schema.pattern(event.path), encode_sorted(event.value)

    failures = _failures_going_up(new, version)
    known: Counter[tuple[Path, bytes]] = Counter()
    if failures and old:
        known.update(map(field_and_value, _failures_going_up(old, version)))
    for event in failures:
        key = field_and_value(event)
        if known[key]:
            known[key] -= 1
            continue
        message = f"cannot be converted to {version}: {event.reason}"
        yield Cause(event.path, message, version=event.version, source="convertible")


def _failures_going_up(views: Views, version: str) -> list[Event]:
    views.json(version)  # converting is what records the events
    failures = ("declined", "raised", "unfit")
    return [event for event in views.events.get(version, ()) if event.up and event.kind in failures]


def _cannot_be_checked(converter: Converter, request: AdmissionRequest, version: str) -> Iterator[Cause]:
    """A refusal of new entries that only a later release would read, and which would then count as valid."""
    stash = converter.stash
    stored = set(unknown_data(converter, request.old or {}))
    names = dict.fromkeys(
        name for name, value in unknown_data(converter, request.object) if (name, value) not in stored
    )
    if names:
        message = (
            f"holds {', '.join(list(names)[:_MOST_NAMED])}, which this release does not have and cannot check. "
            f"Deploy the release that has it, take it out, or drop its version with the annotation {stash.forget_key}"
        )
        yield Cause(("metadata", "annotations", stash.key), message, version=version, source="hidden-fields")

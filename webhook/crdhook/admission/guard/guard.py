"""The guard: the built-in mutator that keeps clients from erasing, reverting or forging the stash.

a create                    may bring a stash, as a restored backup does, but not for status
an update                   gets the stored object's stash
the first write to /status  may bring the stash of status, which is how a restore ends
a later write to /status    gets the stored object's

The forget annotation drops versions from the part that the write is for: status, or all the rest.
"""

from crdhook.admission.guard import ownership
from crdhook.admission.guard.apply_leftovers import leftovers
from crdhook.admission.guard.apply_nulls import without_emptied_nulls
from crdhook.admission.guard.apply_removals import finish_removals, marked_as_finished
from crdhook.admission.guard.inheritance import inherit, refresh
from crdhook.admission.guard.losses import report_guarded
from crdhook.admission.guard.spellings import with_stored_spellings
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash import status_note
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import Object, member
from crdhook.problems import Cause

_STATUS_ON_CREATE = "a create cannot set status; to restore it, write the same export, annotations included, to /status"


def guard(converter: Converter, request: AdmissionRequest, response: AdmissionResponse) -> Object:
    """The object with the stash that it must have. The verdict gets what became of entries, and any warnings."""
    guard_write = _guard_status if request.subresource else _guard_object
    obj = guard_write(converter, request, response.events)
    report_guarded(converter, request, response)
    if not request.subresource:
        response.causes += _status_not_forgotten(converter, request.object, obj)
        response.causes += leftovers(converter, request)
    return obj


def _status_not_forgotten(converter: Converter, sent: Object, guarded: Object) -> list[Cause]:
    forgotten = _versions_to_forget(converter, sent)
    if not forgotten:
        return []
    kept = forgotten & {record.version for record in converter.stash.read(guarded).records}
    message = f"keeps its hidden values; to drop those too, send the annotation {converter.stash.forget_key} to /status"
    return [Cause(("status",), message, version=name, source="hidden-fields", warning=True) for name in sorted(kept)]


def _guard_object(converter: Converter, request: AdmissionRequest, events: list[Event]) -> Object:
    """Guard a create, or an update of the object itself."""
    has_status = converter.version_of(request.object).has_status
    obj = ownership.with_note(request.object, None)
    if has_status:
        # The status in the request will be discarded, so it must not count as an edit.
        obj = with_status(obj, request.old or {})
    forgotten = _versions_to_forget(converter, obj)
    obj = annotated(obj, converter.stash.forget_key, "")

    if request.old is None:
        obj = _guard_create(converter, obj, forgotten, events)
    else:
        obj = inherit(converter, request.old, obj, forgotten, events)
        obj = _mend_field_management(converter, obj, request)
        obj = with_stored_spellings(converter, obj, request.old)
    obj = ownership.with_stash_unowned(converter, obj)
    return with_status(obj, request.object) if has_status else obj


def with_legacy_written(converter: Converter, request: AdmissionRequest, obj: Object) -> Object:
    """The guarded and mutated object, with current snapshots for a Go webhook. /status cannot change them."""
    if request.subresource:
        return obj
    as_stored = obj
    if converter.version_of(obj).has_status:
        as_stored = with_status(obj, request.old or {})
    return converter.with_snapshots(obj, as_stored)


def _versions_to_forget(converter: Converter, obj: Object) -> set[str]:
    """The versions whose hidden fields the client asks to drop. The annotation is a list such as `v2, v3`."""
    text = member(obj, "metadata", "annotations", converter.stash.forget_key)
    if text is None:
        return set()
    return {name.strip() for name in str(text).split(",")}


def _mend_field_management(converter: Converter, obj: Object, request: AdmissionRequest) -> Object:
    """Mend what field management gets wrong because it sees the stash as one annotation."""
    obj = without_emptied_nulls(converter, obj, request)
    obj = ownership.restore_owners_of_kept_fields(converter, obj, request)
    return finish_removals(converter, obj, request)


def _guard_create(converter: Converter, obj: Object, forgotten: set[str], events: list[Event]) -> Object:
    """Keep what applies of the stash that a create brings. `refusals` then holds its values to their schemas."""
    if not converter.stash.is_on(obj):
        return obj
    obj = converter.stash.keeping(obj, lambda version, _: version not in forgotten, events)
    if converter.version_of(obj).has_status:
        obj = _without_hidden_status(converter, obj, events)
    return refresh(converter, obj, events)


def _without_hidden_status(converter: Converter, obj: Object, events: list[Event]) -> Object:
    """Drop the stash's entries for status, with an event for each value that is lost by it."""
    for record in stash_format.section(converter.stash.read(obj).records, status=True):
        if record.state == "spare":  # copies of values that the object shows
            continue
        for entry in record.entries:
            if entry.op in ("set", "insert"):
                events.append(Event("dropped", record.version, entry.path, reason=_STATUS_ON_CREATE))
    return converter.stash.keeping(obj, lambda _, entry: entry.path[0] != "status")


def _guard_status(converter: Converter, request: AdmissionRequest, events: list[Event]) -> Object:
    """Guard a write to /status.

    The API server keeps only its status and managedFields. So a change to the stash cannot go in the annotation, and
    goes in managedFields as a `status_note`.
    """
    sent, old = request.object, request.old or {}
    # What the API server would make of the write by itself.
    managed = {"managedFields": member(sent, "metadata", "managedFields") or []}
    unguarded = with_status(old, sent) | {"metadata": old["metadata"] | managed}
    unguarded = ownership.with_note(unguarded, None)

    forgotten = _versions_to_forget(converter, sent)
    obj = inherit(converter, old, unguarded, forgotten, events, status=True)
    if is_first_status(converter, old):
        obj = _with_restored_status(converter, obj, sent, forgotten, events)
    obj = _mend_field_management(converter, obj, request)

    note = None
    with_old_annotation = with_status(unguarded, obj)
    if _stored_status(converter, obj) != _stored_status(converter, with_old_annotation):
        note = status_note.note(old, converter.stash.note_key(old), _status_entries(converter, obj))
    obj = ownership.with_stash_unowned(converter, obj)
    obj = ownership.with_note(obj, note)

    metadata = sent["metadata"] | {"managedFields": obj["metadata"]["managedFields"]}
    if not metadata["managedFields"] and "managedFields" not in sent["metadata"]:
        del metadata["managedFields"]
    result = with_status(sent, obj) | {"metadata": metadata}
    return result if "generation" in obj["metadata"] else marked_as_finished(result)


def is_first_status(converter: Converter, old: Object) -> bool:
    """Whether the stored object has no status yet, hidden or not."""
    status = converter.version_of(old).schema.undefaulted(old).get("status")
    return not status and not _status_entries(converter, old)


def _with_restored_status(
    converter: Converter, obj: Object, sent: Object, forgotten: set[str], events: list[Event]
) -> Object:
    """The object with the status entries of the stash that the client sent added to its own."""
    brought = stash_format.section(converter.stash.read(ownership.with_note(sent, None)).records, status=True)
    brought = [record for record in brought if record.version not in forgotten]
    if not brought:
        return obj
    kept = converter.stash.read(obj)
    obj = converter.stash.put(obj, stash_format.write(kept.records + brought, kept.later))
    return refresh(converter, obj, events, status=True)


def _status_entries(converter: Converter, obj: Object) -> str:
    """The part of the stash that is about status, as text. Empty if there is none."""
    return stash_format.write(stash_format.section(converter.stash.read(obj).records, status=True))


def _stored_status(converter: Converter, obj: Object) -> tuple[object, str, int]:
    """All that etcd would hold of the object's status, and how many entries would be dropped on the way there."""
    events: list[Event] = []
    stored = converter.stored(obj, events)
    return stored.get("status"), _status_entries(converter, stored), sum(event.kind == "dropped" for event in events)


def with_status(obj: Object, source: Object) -> Object:
    """`obj` with the status of `source`, or with none if that has none."""
    result = obj | {"status": source.get("status")}
    if "status" not in source:
        del result["status"]
    return result

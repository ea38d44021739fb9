"""The guard: the built-in mutator that keeps clients from erasing, reverting or forging the stash.

a create                    may bring a stash, as a restored backup does, but not for status
an update                   gets the stored object's stash
the first write to /status  may bring the stash of status, which is how a restore ends
a later write to /status    gets the stored object's

The forget annotation drops versions from the part that the write is for: status, or all the rest.
"""

from functools import cache

from crdhook.admission.guard.apply import finish_removals, leftovers, marked_as_finished, without_emptied_nulls
from crdhook.admission.guard.inheritance import (
    inherit,
    is_first_status,
    refresh,
    restore_owners_of_kept_fields,
    status_entries,
    with_note,
    with_stash_unowned,
)
from crdhook.admission.guard.refusals import report_guarded
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.annotation import annotated, note_entry
from crdhook.jsontree.edit import Draft, differing_paths
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.problems import Cause
from crdhook.schema.structural import ENVELOPE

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
    obj = with_note(request.object, None)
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
    obj = with_stash_unowned(converter, obj)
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
    obj = restore_owners_of_kept_fields(converter, obj, request)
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
    goes in managedFields as a status note.
    """
    sent, old = request.object, request.old or {}
    # What the API server would make of the write by itself.
    managed = {"managedFields": member(sent, "metadata", "managedFields") or []}
    unguarded = with_status(old, sent) | {"metadata": old["metadata"] | managed}
    unguarded = with_note(unguarded, None)

    forgotten = _versions_to_forget(converter, sent)
    obj = inherit(converter, old, unguarded, forgotten, events, status=True)
    if is_first_status(converter, old):
        obj = _with_restored_status(converter, obj, sent, forgotten, events)
    obj = _mend_field_management(converter, obj, request)

    new_note = None
    with_old_annotation = with_status(unguarded, obj)
    if _stored_status(converter, obj) != _stored_status(converter, with_old_annotation):
        new_note = note_entry(old, converter.stash.note_key(old), status_entries(converter, obj))
    obj = with_stash_unowned(converter, obj)
    obj = with_note(obj, new_note)

    metadata = sent["metadata"] | {"managedFields": obj["metadata"]["managedFields"]}
    if not metadata["managedFields"] and "managedFields" not in sent["metadata"]:
        del metadata["managedFields"]
    result = with_status(sent, obj) | {"metadata": metadata}
    return result if "generation" in obj["metadata"] else marked_as_finished(result)


def _with_restored_status(
    converter: Converter, obj: Object, sent: Object, forgotten: set[str], events: list[Event]
) -> Object:
    """The object with the status entries of the stash that the client sent added to its own."""
    brought = stash_format.section(converter.stash.read(with_note(sent, None)).records, status=True)
    brought = [record for record in brought if record.version not in forgotten]
    if not brought:
        return obj
    kept = converter.stash.read(obj)
    obj = converter.stash.put(obj, stash_format.write(kept.records + brought, kept.later))
    return refresh(converter, obj, events, status=True)


def _stored_status(converter: Converter, obj: Object) -> tuple[object, str, int]:
    """All that etcd would hold of the object's status, and how many entries would be dropped on the way there."""
    events: list[Event] = []
    stored = converter.convert(obj, converter.crd.storage, events, in_cluster=True)
    return stored.get("status"), status_entries(converter, stored), sum(event.kind == "dropped" for event in events)


def with_status(obj: Object, source: Object) -> Object:
    """`obj` with the status of `source`, or with none if that has none."""
    result = obj | {"status": source.get("status")}
    if "status" not in source:
        del result["status"]
    return result


# Updates that only respell a value whose spelling is not kept.
#
# With keep_spelling=False, `90s` is stored as 90 and reads as `1m30s`. Applying the manifest with `90s` again would
# look like an edit: it would raise the generation, and be refused where the field is immutable.


def with_stored_spellings(converter: Converter, obj: Object, old: Object) -> Object:
    """The object with the old value wherever the new one would read back as that anyway."""
    if not _drops_spellings(converter, obj["apiVersion"]):
        return obj
    storage = converter.crd.versions[converter.crd.storage]
    changed = [path for path in differing_paths(obj, old) if path[0] not in ENVELOPE]
    if not changed:
        return obj
    stored = storage.schema.defaulted(converter.convert(obj, storage.name))
    reread = converter.convert(stored, obj["apiVersion"])
    draft = Draft(obj)
    for path in changed:
        before = get(old, path)
        is_replaced = before is not MISSING and get(obj, path) is not MISSING
        if is_replaced and same(get(reread, path), before):
            draft.set(path, before)
    return draft.root


@cache
def _drops_spellings(converter: Converter, api_version: str) -> bool:
    """Whether a rule on the way from this version to storage has keep_spelling=False."""
    route = converter.route(api_version.rpartition("/")[2], converter.crd.storage)
    return any(direction.drops_spellings for direction in route)

"""The built-in mutator that keeps clients from erasing, reverting or forging the stash."""

from crdhook.admission.lossless import ownership
from crdhook.admission.lossless.apply_nulls import without_emptied_nulls
from crdhook.admission.lossless.apply_removals import finish_removals
from crdhook.admission.lossless.inheritance import inherit, refresh
from crdhook.admission.lossless.losses import warnings
from crdhook.admission.request import Verdict, Write
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash import status_note
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.values import MISSING, Object, member

_STATUS_ON_CREATE = "a create cannot set status; to restore it, write the same export, annotations included, to /status"


def guard(converter: Converter, write: Write, verdict: Verdict) -> Object:
    """The object with the stash that it must have. The verdict gets what became of entries, and any warnings."""
    guard_write = _guard_status if write.subresource else _guard_object
    obj = guard_write(converter, write, verdict.events)
    verdict.warnings += warnings(converter, converter.version_of(obj).name, verdict.events)
    return obj


def _guard_object(converter: Converter, write: Write, events: list[Event]) -> Object:
    has_status = converter.version_of(write.object).has_status
    obj = ownership.with_note(write.object, None)
    if has_status:
        # The status in the request will be discarded, so it must not count as an edit.
        obj = _with_status(obj, write.old or {})
    forget = member(obj, "metadata", "annotations", converter.stash.forget_key)
    forgotten = set() if forget is None else {name.strip() for name in str(forget).split(",")}
    obj = annotated(obj, converter.stash.forget_key, "")

    if write.old is None:
        obj = _created(converter, obj, forgotten, events)
    else:
        obj = _as_with_one_version(converter, inherit(converter, write.old, obj, forgotten, events), write)
    obj = ownership.with_stash_unowned(converter, obj)
    return _with_status(obj, write.object) if has_status else obj


def _as_with_one_version(converter: Converter, obj: Object, write: Write) -> Object:
    """Mend what field management gets wrong because it sees the stash as one annotation."""
    obj = without_emptied_nulls(converter, obj, write)
    obj = ownership.restore_owners_of_kept_fields(converter, obj, write)
    return finish_removals(converter, obj, write)


def _created(converter: Converter, obj: Object, forgotten: set[str], events: list[Event]) -> Object:
    """A create brings its own stash, as a restored backup does. The validator holds its values to their schemas."""
    if member(obj, "metadata", "annotations", converter.stash.key) is None:
        return obj
    obj = converter.stash.keeping(obj, lambda version, _: version not in forgotten, events)
    if converter.version_of(obj).has_status:
        for record in stash_format.section(converter.stash.read(obj).records, status=True):
            values = (entry for entry in record.entries if entry.op in ("set", "insert") and record.state != "spare")
            events += (Event("dropped", record.version, entry.path, reason=_STATUS_ON_CREATE) for entry in values)
        obj = converter.stash.keeping(obj, lambda _, entry: entry.path[0] != "status")
    return refresh(converter, obj, events)


def _guard_status(converter: Converter, write: Write, events: list[Event]) -> Object:
    """Of this write the API server keeps only status and managedFields, so the stash changes by the status note."""
    sent, old = write.object, write.old or {}
    managed = {"managedFields": member(sent, "metadata", "managedFields") or []}
    unguarded = ownership.with_note(_with_status(old, sent) | {"metadata": old["metadata"] | managed}, None)

    obj = inherit(converter, old, unguarded, set(), events, status=True)
    if is_first_status(converter, old):
        obj = _with_restored_status(converter, obj, sent, events)
    obj = _as_with_one_version(converter, obj, write)

    note = None
    if _stored_status(converter, obj) != _stored_status(converter, _with_status(unguarded, obj)):
        note = status_note.note(old, converter.stash.key, _status_entries(converter, obj))
    obj = ownership.with_note(ownership.with_stash_unowned(converter, obj), note)
    metadata = sent["metadata"] | {"managedFields": obj["metadata"]["managedFields"]}
    if not metadata["managedFields"] and "managedFields" not in sent["metadata"]:
        del metadata["managedFields"]
    return _with_status(sent, obj) | {"metadata": metadata}


def is_first_status(converter: Converter, old: Object) -> bool:
    """Whether the stored object has no status yet, hidden or not."""
    status = converter.version_of(old).schema.undefaulted(old).get("status")
    return not status and not _status_entries(converter, old)


def _with_restored_status(converter: Converter, obj: Object, sent: Object, events: list[Event]) -> Object:
    """Whoever may write /status may bring hidden status with the first such write, which is how a restore ends."""
    key = converter.stash.key
    brought = stash_format.section(
        stash_format.read(member(sent, "metadata", "annotations", key), "", []).records, status=True
    )
    if not brought:
        return obj
    kept = converter.stash.read(obj)
    return refresh(
        converter, annotated(obj, key, stash_format.write(kept.records + brought, kept.later)), events, status=True
    )


def _status_entries(converter: Converter, obj: Object) -> str:
    return stash_format.write(stash_format.section(converter.stash.read(obj).records, status=True))


def _stored_status(converter: Converter, obj: Object) -> tuple[object, str, int]:
    """All that etcd would hold of the object's status, and how many entries would be dropped on the way there."""
    events: list[Event] = []
    stored = converter.convert(obj, converter.definition.storage, events, storable=False)
    return stored.get("status"), _status_entries(converter, stored), sum(event.kind == "dropped" for event in events)


def _with_status(obj: Object, source: Object) -> Object:
    return {
        key: value for key, value in (obj | {"status": source.get("status", MISSING)}).items() if value is not MISSING
    }

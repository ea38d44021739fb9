"""The built-in mutator that keeps clients from erasing, reverting or forging the stash."""

from crdhook.admission import fieldsets
from crdhook.admission.removals import finish_removals
from crdhook.admission.request import Verdict, Write
from crdhook.conversion.converter import Converter, annotated
from crdhook.conversion.events import Event
from crdhook.jsondata import MISSING, Object, member


def guard(converter: Converter, write: Write, verdict: Verdict) -> Object:
    obj, old, events = write.object, write.old, verdict.events
    has_status = converter.version_of(obj).has_status
    if old is not None:
        obj = converter.with_stash(obj, str(member(old, "metadata", "annotations", converter.stash_key) or ""))
    if write.subresource:
        # The API server discards changes of metadata here.
        finished = finish_removals(converter, obj, write)
        return write.object if finished is obj else finished | {"metadata": write.object["metadata"]}
    if old is None and has_status:
        obj = converter.keeping(obj, lambda _, entry: entry.path[0] != "status", events)
    forget = member(obj, "metadata", "annotations", converter.forget_key)
    if forget is not None:
        forgotten = {name.strip() for name in str(forget).split(",")}
        obj = converter.keeping(annotated(obj, converter.forget_key, ""), lambda version, _: version not in forgotten)
    # The status in the request will be discarded, so it must not count as an edit.
    settled = _with_status(obj, old or {}) if has_status else obj
    settled = finish_removals(converter, _refreshed(converter, settled, events), write)
    return _unowned(_with_status(settled, obj) if has_status else settled, converter)


def _with_status(obj: Object, source: Object) -> Object:
    return {
        key: value for key, value in (obj | {"status": source.get("status", MISSING)}).items() if value is not MISSING
    }


def _refreshed(converter: Converter, obj: Object, events: list[Event]) -> Object:
    """Only the entries that still apply, in their canonical form."""
    if member(obj, "metadata", "annotations", converter.stash_key) is None:
        return obj
    own, versions = converter.version_of(obj).name, converter.definition.versions
    stashed = {record.version for record in converter.read_stash(obj).records} & versions.keys()
    # A trip in any direction drops what is unreadable, and entries for the client's own version.
    trip = obj
    for version in sorted(stashed - {own}) or [name for name in versions if name != own][:1]:
        trip = converter.convert(converter.convert(trip, version, events, storable=False), own, storable=False)
    return converter.with_stash(obj, member(trip, "metadata", "annotations", converter.stash_key) or "")


def _unowned(obj: Object, converter: Converter) -> Object:
    """No manager owns the stash, or it would conflict with every other manager's apply."""
    keys = {f"f:{converter.stash_key}", f"f:{converter.forget_key}"}
    if not any(keys & _annotations(entry).keys() for entry in fieldsets.entries(obj)):
        return obj
    managed = []
    for entry in obj["metadata"]["managedFields"]:
        if keys & _annotations(entry).keys():
            rest = {key: child for key, child in _annotations(entry).items() if key not in keys}
            metadata = _replaced(entry["fieldsV1"]["f:metadata"], "f:annotations", rest if rest.keys() - {"."} else {})
            entry = entry | {"fieldsV1": _replaced(entry["fieldsV1"], "f:metadata", metadata)}
            if not entry["fieldsV1"]:
                continue
        managed.append(entry)
    return obj | {"metadata": obj["metadata"] | {"managedFields": managed}}


def _annotations(entry: Object) -> Object:
    found = member(entry, "fieldsV1", "f:metadata", "f:annotations")
    return found if type(found) is dict else {}


def _replaced(fields: Object, key: str, child: Object) -> Object:
    """An empty node would mean owning the whole field, so it goes."""
    return {name: value for name, value in (fields | {key: child}).items() if name != key or child}

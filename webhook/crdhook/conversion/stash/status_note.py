"""The status note: the stash's status entries, where a write to /status has changed them.

The API server discards every change of metadata on /status, except to managedFields. So the guard puts the entries in a
field set there, which owns no real field. The note overrides the annotation that it was written beside and no other,
and the next write to the object itself folds it into the annotation.

    fieldsV1: {"f:<annotation's key>": {"f:<fingerprint of its text>": {"f:<the status entries>": {}}}}
"""

from typing import Any

from msgspec import Raw

from crdhook.jsontree.values import Object, decode, fingerprint, member
from crdhook.schema.managed_fields import below, field_key, field_name, from_members

MANAGER = "crdhook-stash"
_EMPTY_STASH = '{"v":1}'


def note(obj: Object, key: str, text: str) -> Object:
    """The managedFields entry which says that `text` has the status entries of this object's annotation `key`."""
    names = key, _annotation_fingerprint(obj, key), text or _EMPTY_STASH
    return {
        "manager": MANAGER,
        "operation": "Apply",  # the API server merges old Update entries
        "subresource": "status",
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": from_members([tuple(map(field_key, names))]),
    }


def noted_text(obj: Object, key: str) -> str | None:
    """The text of the note that is in force, if there is one."""
    entries: Any = member(obj, "metadata", "managedFields")
    if type(entries) is Raw:
        # Conversion leaves managedFields undecoded, and few objects have a note.
        if MANAGER.encode() not in bytes(entries):
            return None
        entries = decode(entries)
    if type(entries) is not list:
        return None
    for entry in entries:
        if not is_note(entry) or entry.get("apiVersion") != obj["apiVersion"]:
            continue
        found = below(entry.get("fieldsV1"), key, _annotation_fingerprint(obj, key))
        if found and type(found) is dict:
            return field_name(next(iter(found)))
    return None


def is_note(entry: Any) -> bool:
    return type(entry) is dict and entry.get("manager") == MANAGER


def _annotation_fingerprint(obj: Object, key: str) -> str:
    return fingerprint(member(obj, "metadata", "annotations", key))

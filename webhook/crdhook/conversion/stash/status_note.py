"""The status note: the stash's status entries, where a write to /status has changed them.

The API server discards every change of metadata on /status, except to managedFields. So the guard puts the entries in a
field set there, which owns no real field. The note overrides the annotation that it was written beside and no other,
and the next write to the object itself folds it into the annotation.
"""

from typing import Any

from msgspec import Raw

from crdhook.jsontree.fingerprints import fingerprint
from crdhook.jsontree.values import Object, decode, member

MANAGER = "crdhook-stash"
_NOTHING = '{"v":1}'


def note(obj: Object, key: str, text: str) -> Object:
    """The managedFields entry which says that `text` has the status entries of this object's annotation `key`."""
    return {
        "manager": MANAGER,
        "operation": "Apply",  # the API server merges old Update entries
        "subresource": "status",
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {f"f:{key}": {_beside(obj, key): {f"f:{text or _NOTHING}": {}}}},
    }


def noted_text(obj: Object, key: str) -> str | None:
    """The text of the note that is in force, if there is one."""
    entries: Any = member(obj, "metadata", "managedFields")
    if type(entries) is Raw:
        entries = decode(entries) if MANAGER.encode() in bytes(entries) else None
    for entry in entries if type(entries) is list else ():
        if is_note(entry) and entry.get("apiVersion") == obj["apiVersion"]:
            found = member(entry, "fieldsV1", f"f:{key}", _beside(obj, key))
            if found and type(found) is dict:
                return str(next(iter(found))).removeprefix("f:")
    return None


def is_note(entry: Any) -> bool:
    return type(entry) is dict and entry.get("manager") == MANAGER


def _beside(obj: Object, key: str) -> str:
    return f"f:{fingerprint(member(obj, 'metadata', 'annotations', key))}"

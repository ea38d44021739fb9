"""The stash as an annotation of an object: reading it, putting it there, and the room that it has."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from crdhook.conversion import Event
from crdhook.conversion.stash import format as stash_format
from crdhook.conversion.stash.format import ANNOTATION_LIMIT, Entry, Loss, Record, Stash, section
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, decode, describe, fingerprint, member
from crdhook.schema.crd import Crd
from crdhook.schema.managed_fields import below, field_key, field_name, from_members

# The status note: the stash's status entries, where a write to /status has changed them.
#
# The API server discards every change of metadata on /status, except to managedFields. So the guard puts the entries in
# a field set there, which owns no real field. The note overrides the annotation that it was written beside and no
# other, and the next write to the object itself folds it into the annotation.
#
#     fieldsV1: {"f:<annotation's key>": {"f:<fingerprint of its text>": {"f:<the status entries>": {}}}}

MANAGER = "crdhook-stash"
_MANAGER_TEXT = MANAGER.encode()
_EMPTY_STASH = '{"v":1}'


def note_entry(obj: Object, key: str, text: str) -> Object:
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
        entries = decode(entries) if _MANAGER_TEXT in bytes(entries) else None  # conversion leaves them undecoded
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


# The annotation itself.

_FIELDS_NAMED = 5


class StashAnnotation:
    """One kind's annotation. No method changes the object that it is given."""

    def __init__(self, crd: Crd) -> None:
        self._crd = crd
        self.key = f"{crd.name}/stash"
        self.forget_key = f"{crd.name}/forget"
        self.keys: tuple[str, ...] = (self.key,)
        """Every annotation that can hold hidden fields."""

    def is_on(self, obj: Object) -> bool:
        annotations = member(obj, "metadata", "annotations")
        return type(annotations) is dict and not annotations.keys().isdisjoint(self.keys)

    def may_be_on(self, obj: Object) -> bool:
        """False if it has neither the annotation nor a status note, as most have not. Its metadata may be raw JSON."""
        metadata = obj.get("metadata")
        if type(metadata) is not dict:
            return False
        if "annotations" in metadata and self.is_on(obj):
            return True
        entries = metadata.get("managedFields")
        if type(entries) is list:
            return any(map(is_note, entries))
        return type(entries) is Raw and _MANAGER_TEXT in bytes(entries)

    def note_key(self, obj: Object) -> str:
        """The annotation that a status note on this object is tied to."""
        return self.key

    def read(self, obj: Object, events: list[Event] | None = None) -> Stash:
        """What the annotation holds, with the status entries of the status note if there is one."""
        events = [] if events is None else events
        text = member(obj, "metadata", "annotations", self.key)
        found = Stash(stash_format.FORMAT) if text is None else stash_format.read(text, "", events)
        noted = noted_text(obj, self.key)
        if noted is not None:
            status = section(stash_format.read(noted, "", events).records, status=True)
            found.records = section(found.records, status=False) + status
        return found

    def put(self, obj: Object, text: str) -> Object:
        """The object with this text as its stash, or with none if the text is empty."""
        return annotated(obj, self.key, text)

    def keeping(self, obj: Object, wanted: Callable[[str, Entry], bool], events: list[Event] | None = None) -> Object:
        """The object with only those stash entries that `wanted(version, entry)` accepts."""
        found = self.read(obj, events)
        records: list[Record] = []
        for record in found.records:
            records += record.part([entry for entry in record.entries if wanted(record.version, entry)])
        return self.put(obj, stash_format.write(records, found.later))

    def fitting_text(self, obj: Object, records: list[Record], later: str, lost: list[Loss] | None = None) -> str:
        """The stash of an object that has none. Where room is short, all else makes way for the entries."""
        room = ANNOTATION_LIMIT - annotation_bytes(obj) - len(self.key)
        text = stash_format.write(records, later, lost)
        if len(text.encode()) <= room:
            return text
        text = stash_format.write(records, later)
        if len(text.encode()) > room:
            records = [stash_format.without_list_aids(record) for record in records if record.state != "spare"]
            text = stash_format.write(records, later)
        if len(text.encode()) > room and is_from_cluster(obj):
            # It may have fitted under release 0.1.0, and must stay readable.
            text = stash_format.write([stash_format.without_provenance(record) for record in records], later)
        return text

    def require_room(self, obj: Object, source: str) -> None:
        """Raises ConversionError if the object, which came from the version `source`, has too large a stash."""
        size = annotation_bytes(obj)
        if size <= ANNOTATION_LIMIT:
            return
        crd = self._crd
        version = str(obj["apiVersion"]).rpartition("/")[2]
        others = annotation_bytes(self.put(obj, ""))
        fields = dict.fromkeys(show(entry.path[:2]) for record in self.read(obj).records for entry in record.entries)
        raise ConversionError(
            f"{describe(obj)} has no room for its stash in {version}: what {version} cannot express "
            f"({', '.join(list(fields)[:_FIELDS_NAMED])}) needs {size - others} bytes of annotations, the others take "
            f"{others}, and Kubernetes allows {ANNOTATION_LIMIT}. Nothing is lost. To repair it, "
            f"shrink those fields or remove a large annotation through {source}: "
            f"kubectl edit {crd.plural}.{source}.{crd.group} {member(obj, 'metadata', 'name') or 'NAME'}"
        )


def annotation_bytes(obj: Object) -> int:
    """The size of all annotations, as the API server counts it."""
    annotations = member(obj, "metadata", "annotations")
    size = 0
    if type(annotations) is dict:
        for key, value in annotations.items():
            size += len(f"{key}{value}".encode())
    return size


def annotated(obj: Object, key: str, text: str) -> Object:
    """The object with an annotation set, or removed if `text` is empty."""
    metadata = obj.get("metadata")
    if type(metadata) is not dict:
        metadata = {}
    annotations = metadata.get("annotations")
    if type(annotations) is not dict:
        annotations = {}
    if text:
        annotations = annotations | {key: text}
    elif key in annotations:
        annotations = annotations.copy()
        del annotations[key]
    else:
        return obj
    metadata = metadata | {"annotations": annotations}
    if not annotations:
        del metadata["annotations"]
    return obj | {"metadata": metadata}


def is_from_cluster(obj: Object) -> bool:
    """Whether an API server has had the object, as opposed to a manifest."""
    return member(obj, "metadata", "uid") is not None

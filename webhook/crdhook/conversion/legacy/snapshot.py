"""One legacy annotation, and its JSON: the whole object in one version, less its metadata.

    cluster.x-k8s.io/conversion-data: '{"spec":{"replicas":3,"priority":7},"status":{}}'

Go writes it on the way out of that version. Nothing updates it after that, so it may be older than the object.
"""

from dataclasses import dataclass
from typing import Any

import msgspec

from crdhook.conversion.events import Event
from crdhook.jsontree.edit import without_paths
from crdhook.jsontree.nesting import is_too_deep
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, clone, decode, encode_sorted, fingerprint, member
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.structural import ENVELOPE
from crdhook.schema.validation import prune, walk

UNREADABLE = (msgspec.DecodeError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True)
class LegacyAnnotation:
    """What `Resource.legacy_annotation` declares."""

    crd: Crd
    key: str
    version: VersionInfo
    write: bool

    @property
    def path(self) -> Path:
        return "metadata", "annotations", self.key

    def text_on(self, obj: Object) -> Any:
        """The annotation's value, or None."""
        return member(obj, "metadata", "annotations", self.key)

    def belongs_on(self, obj: Object) -> bool:
        """On an object in the snapshot's own version it is a leftover: the object itself is the truth there."""
        return bool(obj.get("apiVersion") != self.version.api_version)

    def fingerprint_on(self, obj: Object) -> str:
        """It changes whenever the Go webhook converts the object."""
        return fingerprint([obj.get("apiVersion"), self.text_on(obj)])

    def read(self, obj: Object, events: list[Event]) -> tuple[VersionInfo, Object] | None:
        """The snapshot's version, and the snapshot as an object of it. Junk is left out, with an event."""
        text = self.text_on(obj)
        if text is None or not self.belongs_on(obj):
            return None

        def note_junk(reason: str) -> None:
            events.append(Event("corrupt", str(obj["apiVersion"]).rpartition("/")[2], self.path, reason=reason))

        snapshot = decode_object(text)
        if snapshot is None:
            note_junk("it is not a JSON object")
            return None
        version = self._version_of(snapshot)
        if version is None or version.api_version == obj["apiVersion"]:
            note_junk(f"it is not a {self.crd.kind} of another version")
            return None
        content = without_envelope(snapshot)
        mistyped = [path for path, schema, value in walk(version.schema, content) if not schema.admits(value)]
        if mistyped:
            note_junk(f"its {show(mistyped[0])} is not of the field's type")
            content = without_paths(content, mistyped)
        # Go ignores unknown fields too, and writes null for some that are absent.
        content, _ = prune(version.schema, content)
        envelope = {"apiVersion": version.api_version, "kind": obj["kind"], "metadata": _metadata_for_rules(obj)}
        return version, content | envelope

    def _version_of(self, snapshot: Object) -> VersionInfo | None:
        """Most snapshots name no version. One that does may date from when another version was the hub."""
        if (snapshot.get("kind") or self.crd.kind) != self.crd.kind:
            return None  # a controller has copied its parent's annotations
        named = snapshot.get("apiVersion") or self.version.api_version
        return next((version for version in self.crd.versions.values() if version.api_version == named), None)


def decode_object(text: Any) -> Object | None:
    """None unless the text is a JSON object."""
    try:
        value = decode(text)
    except UNREADABLE:
        return None
    if type(value) is not dict or is_too_deep(text.encode()):  # Go could not read that either
        return None
    return value


def encode_snapshot(obj: Object) -> str:
    """The same object always gives the same text, so that a write which changes nothing stays one."""
    content = {key: value for key, value in obj.items() if key != "metadata"}
    return encode_sorted(content).decode()


def without_envelope(snapshot: Object) -> Object:
    return {key: value for key, value in snapshot.items() if key not in ENVELOPE}


def _metadata_for_rules(obj: Object) -> Any:
    """A rule may read the name or a label, which the snapshot lacks."""
    return clone({key: value for key, value in obj["metadata"].items() if key != "managedFields"})

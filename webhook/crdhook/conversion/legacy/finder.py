"""Noticing a Go webhook's annotation on objects, by its content: the JSON of the object in another version.

finder = LegacyFinder(definition)
for obj in objects:
    finder.note(obj)
for sighting in finder.sightings():
    print(sighting.line("deployment"))
"""

import json
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from crdhook.conversion.legacy.snapshot import decode_object, without_envelope
from crdhook.jsontree.paths import get
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.validation import prune

_CLIENTS_COPY = re.compile(r"last-?(applied|handled)|original", re.IGNORECASE)
"""kubectl, kopf, kapp and others also keep a copy of the object, in the version that they write."""
_TELLING_NAME = re.compile(r"conver", re.IGNORECASE)


class Sighting(NamedTuple):
    """An annotation that holds snapshots of objects in `version`."""

    key: str
    version: str

    def line(self, variable: str = "resource") -> str:
        """The line of Python that declares it, for the Resource in `variable`."""
        return f"{variable}.legacy_annotation({json.dumps(self.key)}, version={json.dumps(self.version)}, write=True)"


class LegacyFinder:
    """Collects the annotations that look like a Go webhook's. It needs the CRD alone, and no steps."""

    def __init__(self, crd: Crd) -> None:
        self._crd = crd
        self._fits: dict[str, Counter[str]] = defaultdict(Counter)
        """By key: how many of its snapshots each version could be the version of."""

    def note(self, obj: Object) -> list[str]:
        """Look at one object, and return the keys of such annotations on it. One of another kind has none."""
        annotations = member(obj, "metadata", "annotations")
        versions = self._crd.versions.values()
        own = next((version for version in versions if version.api_version == obj.get("apiVersion")), None)
        if own is None or obj.get("kind") != self._crd.kind or type(annotations) is not dict:
            return []
        keys = []
        for key, text in annotations.items():
            fitting = self._versions_of(str(key), text, own)
            if fitting:
                self._fits[key].update(fitting)
                keys.append(key)
        return keys

    def sightings(self) -> list[Sighting]:
        """Each annotation, with the version that fits most of its snapshots. The newest wins a tie, as hubs are."""
        found = []
        for key, fits in sorted(self._fits.items()):
            best = [version for version, count in fits.items() if count == max(fits.values())]
            found.append(Sighting(key, max(best, key=_newness)))
        return found

    def _versions_of(self, key: str, text: object, own: VersionInfo) -> list[str]:
        """The other versions that the annotation could be a snapshot in."""
        if not could_be_snapshot(key, text):
            return []
        snapshot = decode_object(text) or {}
        content = without_envelope(snapshot)
        if not content or (snapshot.get("kind") or self._crd.kind) != self._crd.kind:
            return []
        others = [version for version in self._crd.versions.values() if version is not own]
        if snapshot.get("apiVersion"):
            return [version.name for version in others if version.api_version == snapshot["apiVersion"]]
        if _fits(own, content) and not _TELLING_NAME.search(key):
            return []  # any controller's copy of the object would look the same
        return [version.name for version in others if _fits(version, content)]


def could_be_snapshot(key: str, text: object) -> bool:
    """A quick and generous test of an annotation, which junk under a telling name passes too."""
    if _CLIENTS_COPY.search(key):
        return False
    return str(text).lstrip().startswith("{") or bool(_TELLING_NAME.search(key))


def _fits(version: VersionInfo, content: Object) -> bool:
    """Go writes some empty values, such as `creationTimestamp: null`, that its own CRD lacks."""
    _, unknown = prune(version.schema, content)
    return version.schema.well_typed(content) and not any(get(content, path) for path in unknown)


def _newness(version: str) -> tuple[int, str, int]:
    """Sorts v1alpha1, v1beta1, v1 and v2alpha1 in that order."""
    parts = re.fullmatch(r"v(\d+)(?:(alpha|beta)(\d+))?", version)
    if parts is None:
        return 0, version, 0
    return int(parts[1]), parts[2] or "stable", int(parts[3] or 0)

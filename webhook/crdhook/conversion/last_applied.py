"""kubectl's last-applied annotation, which the server converts along with its object.

Client-side apply removes the fields that the annotation has and the new manifest lacks, by name. So a manifest that
moves to another version can drop a renamed field only if the annotation is read in that version too.

The manifest in it is converted as any object is, with a stash of its own. Back in the version that it was applied in,
it is the same text again, which is what makes kubectl say `unchanged`.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import msgspec

from crdhook.conversion.stash.annotation import annotated, annotation_bytes
from crdhook.conversion.stash.format import ANNOTATION_LIMIT
from crdhook.errors import ConversionError
from crdhook.jsontree.values import Object, decode, encode_sorted, member

KEY = "kubectl.kubernetes.io/last-applied-configuration"

_ESCAPED_BY_GO = "<>&\u2028\u2029"
_CACHED = 512
_LONGEST_CACHED = 8192


class LastApplied:
    """Converts the annotation of one kind. `convert` takes a manifest and a version."""

    def __init__(self, convert: Callable[[Object, str], Object], versions: Iterable[str]) -> None:
        self._convert, self._versions = convert, versions
        # One write to an object means up to a dozen conversions, and few writes change this text.
        self._cached_text = lru_cache(_CACHED)(self._text)

    def converted(self, obj: Object, version: str) -> Object:
        """The object, which is in `version` and has the annotation, with that in `version` too if there is room."""
        text = obj["metadata"]["annotations"][KEY]
        if type(text) is not str or not text:
            return obj
        convert = self._cached_text if len(text) <= _LONGEST_CACHED else self._text
        result = annotated(obj, KEY, convert(text, version))
        if annotation_bytes(result) <= ANNOTATION_LIMIT:
            return result
        # Admission saw that there is room with the text as it was applied, so there is with the shortest.
        texts = (convert(text, name).encode() for name in self._versions)
        return annotated(obj, KEY, min(texts, key=len).decode())

    def _text(self, text: str, version: str) -> str:
        """A text that kubectl did not write stays as it is, since it would not come back the same."""
        manifest = read(text)
        if type(member(manifest, "metadata", "annotations")) is not dict or _as_kubectl_writes(manifest) != text:
            return text
        try:
            converted = self._convert(manifest, version)
        except (ConversionError, RecursionError):  # of a version that has been retired, or of another kind
            return text
        return _as_kubectl_writes(converted | {"metadata": {"annotations": {}} | converted["metadata"]})


def read(text: Any) -> Any:
    """The manifest in the annotation's text. None if that is not JSON."""
    try:
        return decode(text)
    except (msgspec.DecodeError, TypeError, RecursionError):
        return None


def _as_kubectl_writes(manifest: Object) -> str:
    text = encode_sorted(manifest).decode()
    for character in _ESCAPED_BY_GO:
        if character in text:
            text = text.replace(character, f"\\u{ord(character):04x}")
    return text + "\n"

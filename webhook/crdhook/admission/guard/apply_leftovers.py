"""Warning of fields that a client-side apply means to remove and cannot.

The server converts the last-applied annotation so that it can. But a read in the storage version is not converted, so
an object that an earlier release of crdhook stored may still show it in another version, as may one with no room.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.admission.request import AdmissionRequest
from crdhook.conversion import last_applied
from crdhook.conversion.converter import Converter
from crdhook.errors import ConversionError
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import member
from crdhook.problems import Cause
from crdhook.schema.structural import ENVELOPE

SOURCE = "last-applied"


def leftovers(converter: Converter, request: AdmissionRequest) -> Iterator[Cause]:
    """A warning for each field that the manifest before this one had, under another name, and that stays."""
    texts = [member(obj, "metadata", "annotations", last_applied.KEY) for obj in (request.old, request.object)]
    if texts[0] is None or texts[0] == texts[1]:
        return
    before, now = map(last_applied.read, texts)
    version = request.object["apiVersion"]
    if member(now, "apiVersion") != version or member(before, "apiVersion") in (version, None):
        return
    try:
        converted = converter.convert(before, version, storable=False)
    except ConversionError:
        return
    for path in _left_out(converted, now, request.object, ()):
        message = f"was last applied in {before['apiVersion']} and is not in this manifest, but it stays"
        yield Cause(path, f"{message}; remove it with kubectl edit or kubectl patch", source=SOURCE, warning=True)


def _left_out(before: Any, now: Any, live: Any, path: Path) -> Iterator[Path]:
    if not (type(before) is type(now) is type(live) is dict):
        return
    for key in before:
        if key not in live or (not path and key in (*ENVELOPE, "status")):
            continue
        if key in now:
            yield from _left_out(before[key], now[key], live[key], (*path, key))
        else:
            yield *path, key

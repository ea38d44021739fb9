"""What judging a case gives back: faults, which fail `crdhook check`, and notes, which it only lists."""

from dataclasses import dataclass
from typing import Any

from crdhook.check.round_trip import RoundTrip
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import MISSING
from crdhook.schema.validation import shown

FAULTS = {
    "round-trip": "law 1, round trip",
    "edits-win": "law 2, edits win",
    "absent": "law 3, absent in, absent out",
    "total": "law 4, total",
    "deterministic": "law 5, deterministic",
    "raised": "a rule raised on a valid value",
    "scope": "a function needs more than its covers and reads",
    "pruned": "a rule made what the target prunes",
    "rejected": "a rule made what the target rejects",
}
"""The heading of each kind of fault."""

NOTES = {
    "stashed": "Fields that need the stash",
    "declined": "Values that a rule declines; they are stashed",
    "unfit": "Amounts outside the other version's bounds; admission refuses a new one if that version is the newer",
    "respelled": "Spellings that are not kept; see that nothing else is lost",
    "invalid": "Unchanged or missing values that the other version rejects; they can block its clients' edits",
    "partial": "Functions that raise on a partial object, so that a server-side apply can be refused",
}
"""The heading of each kind of note."""


@dataclass(frozen=True)
class Observation:
    """A fault or a note about one field of one version, with the rule that is likely behind it."""

    kind: str
    """A key of FAULTS or NOTES."""
    version: str
    path: Path
    message: str
    rule: str = ""


def in_source(trip: RoundTrip, kind: str, path: Path, message: str) -> Observation:
    """An observation about a field of the source version."""
    return Observation(kind, trip.source.name, path, message, trip.blame(path))


def in_target(trip: RoundTrip, kind: str, path: Path, message: str) -> Observation:
    """An observation about a field of the target version."""
    return Observation(kind, trip.target.name, path, message, trip.blame(path, there=True))


def text(value: Any) -> str:
    """A value for a message, where it may be MISSING."""
    return "absent" if value is MISSING else shown(value)


def where(observation: Observation, trip: RoundTrip) -> str:
    """The observation's field, with wildcards for items and map keys: `spec.tasks[*].name`."""
    path = observation.path
    if path[:1] == ("metadata",):
        return show(path)
    schema = trip.converter.crd.versions[observation.version].schema
    known = len(path)
    while schema.at(path[:known]) is None:
        known -= 1
    return show(schema.pattern(path[:known]) + path[known:])

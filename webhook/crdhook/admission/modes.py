"""Check modes: making a check deny, warn or not run, without a change to the app."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from crdhook.admission.request import AdmissionResponse

Mode = Literal["deny", "warn", "off"]
Modes = Mapping[str, Mode]
"""By the name of a check's function, or of a built-in check."""

ADJUSTABLE = ("convertible", "deprecated", "storage-schema")
"""The built-in checks that take any mode. What they object to is stored in full, and can be read back."""

UNKNOWN_KIND = "unknown-kind"


class Fixed(NamedTuple):
    mode: Mode
    why: str


_CANNOT_BE_CHECKED = Fixed("deny", "such a write cannot be checked, so it would get past every check")

FIXED = {
    "applied-fields": Fixed("deny", "an apply would lose fields of its manifest"),
    "caller": Fixed("deny", "any pod could have the server read the cluster for it"),
    "hidden-fields": Fixed("deny", "a client could get round a schema or a CEL rule, by way of the stash"),
    "internal": _CANNOT_BE_CHECKED,
    "legacy-room": Fixed("warn", "the stash has the data, and a refusal could leave an object unwritable"),
    "nesting": Fixed("deny", "one object that is nested too deeply breaks every LIST of its kind"),
    "scale": _CANNOT_BE_CHECKED,
    "stash-dropped": Fixed(
        "warn", "it is the only notice of lost data, and a refusal could leave an object unwritable"
    ),
    "stash-room": Fixed("deny", "one object with no room for its stash breaks every LIST in another version"),
    "timeout": _CANNOT_BE_CHECKED,
    "unknown-kind": _CANNOT_BE_CHECKED,
    "unknown-version": _CANNOT_BE_CHECKED,
}
"""The built-in checks that keep their mode, with what another would do."""


def apply_modes(response: AdmissionResponse, modes: Modes) -> None:
    """Sort the causes anew into denials and warnings, or drop them. For a verdict of built-in checks alone."""
    causes = [(cause, modes.get(cause.source, "deny")) for cause in response.denials]
    causes += [(cause, modes.get(cause.source, "warn")) for cause in response.warnings]
    response.denials = [cause for cause, mode in causes if mode == "deny"]
    response.warnings = [cause for cause, mode in causes if mode == "warn"]

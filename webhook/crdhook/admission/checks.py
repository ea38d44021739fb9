"""Running checks: which are due for a write, what each says, and the modes that `--check-mode` gives them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from crdhook.admission.hooks import Check
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.request import AdmissionRequest, Views
from crdhook.admission.updates import Update
from crdhook.errors import DefinitionError, Unconvertible
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import ITEMS, VALUES, Path, find, get, parse, show
from crdhook.jsontree.values import MISSING, Object, encode_sorted, key_of
from crdhook.problems import Cause, Problem
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import Schema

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
    "stash-dropped": Fixed("deny", "a write would lose hidden data that its caller cannot see"),
    "stash-room": Fixed("deny", "one object with no room for its stash breaks every LIST in another version"),
    "timeout": _CANNOT_BE_CHECKED,
    "unknown-kind": _CANNOT_BE_CHECKED,
    "unknown-version": _CANNOT_BE_CHECKED,
}
"""The built-in checks that keep their mode, with what another would do."""


def in_modes(causes: list[Cause], modes: Modes) -> list[Cause]:
    """The causes as denials or warnings, where `modes` names their source, and without those that it turns off."""
    kept = [cause for cause in causes if modes.get(cause.source) != "off"]
    return [replace(cause, warning=modes[cause.source] == "warn") if cause.source in modes else cause for cause in kept]


def is_ratcheted(check: Check, events: set[str], update: Update) -> bool:
    """Whether a check that has `ratchet=` is skipped on such an update. `events` are as in `on=`."""
    if type(check.ratchet) is tuple:
        return update.keeps(check.version, check.ratchet)
    if "STATUS" in events & check.on:  # every write to /status would be skipped
        return False
    return update.changes_only_metadata_or_status


def run_check(check: Check, request: AdmissionRequest, new: Views, old: Views | None) -> list[Cause]:
    """Call the check once. The paths are in its version."""
    problems: list[Any] = []
    stored = old.subject(check.version) if old and check.wants_old else None
    error = check.call(new.subject(check.version), stored, request, problems.append)
    if not problems and error is None:
        return []
    causes: list[Cause] = []
    cause_at = partial(Cause, version=check.version.name, source=check.name)
    for problem in problems:
        if not isinstance(problem, Problem) or not isinstance(problem.path, str):
            error = TypeError(f"a check yields Problem(path, message), not {type(problem).__name__}")
            break
        causes.append(cause_at(path_named(problem.path), str(problem.message), warning=problem.warning or check.warn))
    if error is None:
        return causes
    if isinstance(error, Unconvertible):  # as from `quantity()`, so the fault is the object's
        return [*causes, cause_at((), f"{check.label} met a value that {error}", warning=check.warn)]
    path: Path = ()
    message = check.describe_failure(error)
    if isinstance(error, TypeError | AttributeError | KeyError) and (absent := _absent_field(check.version, new)):
        path, message = absent, f"is required ({message})"
    return [*causes, cause_at(path, message, warning=check.warn, error=error, unjudged=True)]


def path_named(text: str) -> Path:
    """Text that does not parse is still worth showing, so it becomes a single name."""
    try:
        return parse(text.removeprefix(".")) if text else ()
    except DefinitionError:
        return (text,)


def _absent_field(version: VersionInfo, new: Views) -> Path | None:
    """A field that the check's version requires. Another version, or an older schema, may let an object lack it."""
    from crdhook.schema.validation import validate  # most apps load it late or never

    violations = validate(version.schema, new.defaulted(version), MISSING)
    return next((each.path for each in violations if each.reason == "FieldValueRequired"), None)


def on_update(cause: Cause, check: Check, update: Update) -> Cause:
    """A problem outside metadata, in an update of metadata alone, is one that the stored object has too."""
    if cause.warning or cause.path[:1] == ("metadata",) or not update.changes_only_metadata:
        return cause
    if update.is_deleting:
        return replace(cause, warning=True)
    if isinstance(cause.error, LookupFailed):
        return cause
    advice = f"to let such an update by, give {check.label} ratchet=[the paths it reads] or ratchet=True"
    return replace(cause, message=f"{cause.message} (only metadata changes here; {advice})")


def distinct(causes: list[Cause]) -> list[Cause]:
    """The causes, with each denial's field and message once."""
    denials = [cause for cause in causes if not cause.warning]

    def is_vague(cause: Cause) -> bool:
        return cause.error is not None or cause.source == "storage-schema"

    reported_fields = {cause.field for cause in denials if cause.path and not is_vague(cause)}
    kept: dict[tuple[str, str], Cause] = {}
    for cause in denials:
        # A check that tripped over a field, or another version's schema, adds nothing to a problem that names it.
        if not (is_vague(cause) and cause.field in reported_fields):
            kept.setdefault((cause.field, cause.message), cause)
    return [*kept.values(), *(cause for cause in causes if cause.warning)]


# Deprecated fields: the warning for a caller who sets one, and the note in the CRD.

DEPRECATED = "deprecated"


class Deprecation(NamedTuple):
    version: VersionInfo
    pattern: Path
    message: str
    """What to do instead. May be empty."""

    def is_of_field(self, other: "Deprecation") -> bool:
        """Whether both are about the same field."""
        return (self.version.name, self.pattern) == (other.version.name, other.pattern)

    @property
    def is_in_status(self) -> bool:
        """Whether only a write to /status can set the field."""
        return self.version.has_status and self.pattern[0] == "status"


def declare(version: VersionInfo, text: str, message: str, label: str) -> Deprecation:
    """Raises `DefinitionError` for a path that the version lacks."""
    if not isinstance(text, str) or not isinstance(message, str):
        raise DefinitionError(f"{label} takes a version, a path and a message, all strings")
    pattern = parse(text)
    version.require_path(pattern, label)
    for depth, segment in enumerate(pattern):
        if type(segment) is int:
            raise DefinitionError(f"{label}: an item's position can change; write {show(pattern[:depth])}[*]")
    return Deprecation(version, pattern, " ".join(message.split()))


def note_in_crd(crd: Object, deprecation: Deprecation) -> None:
    """Edits `crd`. Its schema is replaced and not edited, since fields may share their nodes."""
    for entry in crd["spec"]["versions"]:
        if entry["name"] == deprecation.version.name:
            entry["schema"] = {"openAPIV3Schema": _with_note(entry["schema"]["openAPIV3Schema"], deprecation)}


def _with_note(openapi: Object, deprecation: Deprecation) -> Object:
    """A version's schema, with "Deprecated: ..." as the last paragraph of the field's description.

    A field with no schema of its own, such as one key of a map, has no place for it. Nor has metadata.
    """
    place: list[str] = []
    for segment in deprecation.pattern:
        if segment is ITEMS:
            place.append("items")
        elif segment is VALUES:
            place.append("additionalProperties")
        else:
            place += ["properties", str(segment)]
    node = get(openapi, place)
    if type(node) is not dict or deprecation.pattern[0] == "metadata":
        return openapi
    note = f"Deprecated: {deprecation.message}" if deprecation.message else "Deprecated."
    description = node.get("description", "")
    if note in description:
        return openapi
    noted: Object = put(openapi, (*place, "description"), f"{description}\n\n{note}".lstrip())
    return noted


def deprecated_uses(deprecations: list[Deprecation], request: AdmissionRequest) -> Iterator[Cause]:
    """A cause for each field that the write sets or changes, and that the caller's version deprecates.

    The API server fills in defaults before any webhook sees the object, so a field at its default counts as not set.
    """
    if request.operation == "DELETE" or request.subresource == "scale":
        return
    relevant = [deprecation for deprecation in deprecations if _can_set(request, deprecation)]
    if not relevant:
        return
    schema = relevant[0].version.schema
    new, old = schema.undefaulted(request.object), schema.undefaulted(request.old or {})
    for deprecation in relevant:
        message = f"is deprecated: {deprecation.message}" if deprecation.message else "is deprecated"
        for path in _changed(schema, deprecation.pattern, new, old):
            yield Cause(path, message, source=DEPRECATED, warning=True)


def _can_set(request: AdmissionRequest, deprecation: Deprecation) -> bool:
    """Whether the write is in the field's version, as sent and as received, and to the subresource that has it."""
    version = deprecation.version
    if request.version != version.name or request.object.get("apiVersion") != version.api_version:
        return False
    return deprecation.is_in_status == (request.subresource == "status")


def _changed(schema: Schema, pattern: Path, new: Object, old: Object) -> Iterator[Path]:
    """Where `new` has a value that `old` has not. A list item may have moved."""
    stored = Counter(_identity(schema, old, path, value) for path, value in find(old, pattern))
    for path, value in find(new, pattern):
        identity = _identity(schema, new, path, value)
        if stored[identity]:
            stored[identity] -= 1
        elif value is not None:
            yield path


def _identity(schema: Schema, obj: Object, path: Path, value: Any) -> tuple[object, ...]:
    """The value and its path, in which a list item goes by its keys, if it has any, and not by its position."""
    parts: list[object] = [encode_sorted(value)]
    for depth, segment in enumerate(path):
        if type(segment) is not int:
            parts.append(segment)
            continue
        items = schema.at(path[:depth])
        if items and items.keys:
            parts.append(key_of(get(obj, path[: depth + 1]), items.keys))
    return tuple(parts)

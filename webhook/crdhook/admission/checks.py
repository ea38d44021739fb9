"""Running users' checks: which are due for a write, and what each says."""

from dataclasses import replace
from typing import Any, NamedTuple

from crdhook.admission.hooks import Check
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.request import AdmissionRequest, AdmissionResponse, Cause, Problem
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.jsontree.values import MISSING
from crdhook.schema.crd import VersionInfo


class CheckResult(NamedTuple):
    """One thing that a check said, at a path of its own version."""

    path: Path
    message: str
    warning: bool = False
    error: BaseException | None = None
    """What it raised, which leaves the write unjudged."""


def is_ratcheted(check: Check, events: set[str], update: Update) -> bool:
    """Whether the check's author has asked for it to be skipped on such an update. `events` are as in `on=`."""
    if not check.ratchet:
        return False
    if check.ratchet is not True:
        return update.keeps(check.version, check.ratchet)
    if "STATUS" in events & check.on:  # every write to /status would be skipped
        return False
    return update.changes_only_metadata_or_status


def run_check(check: Check, request: AdmissionRequest, new: Views, old: Views | None) -> list[CheckResult]:
    """Call the check once."""
    results: list[CheckResult] = []

    def note(problem: Any) -> None:
        if not isinstance(problem, Problem) or not isinstance(problem.path, str):
            raise TypeError(f"a check yields Problem(path, message), not {type(problem).__name__}")
        results.append(CheckResult(_path_of(problem), str(problem.message), problem.warning or check.warn))

    stored = old.subject(check.version) if old and check.wants_old else None
    error = check.call(new.subject(check.version), stored, request, note)
    if error is None:
        return results
    failure = CheckResult((), check.describe_failure(error), check.warn, error)
    if isinstance(error, TypeError | AttributeError | KeyError) and (absent := _absent_field(check.version, new)):
        failure = failure._replace(path=absent, message=f"is required ({failure.message})")
    return [*results, failure]


def _path_of(problem: Problem) -> Path:
    """Text that does not parse is still worth showing, so it becomes a single name."""
    try:
        return parse(problem.path.removeprefix(".")) if problem.path else ()
    except DefinitionError:
        return (problem.path,)


def _absent_field(version: VersionInfo, new: Views) -> Path | None:
    """A field that the check's version requires. Another version, or an older schema, may let an object lack it."""
    from crdhook.schema.validation import validate  # most apps load it late or never

    violations = validate(version.schema, new.defaulted(version), MISSING)
    return next((each.path for each in violations if each.reason == "FieldValueRequired"), None)


def record(response: AdmissionResponse, check: Check, result: CheckResult, field: str, update: Update | None) -> None:
    """Add the result to the verdict, as a denial or a warning. `field` is its path in the caller's names."""
    cause = Cause(field, result.message, check.name, result.error, unjudged=result.error is not None)
    # A problem outside metadata, in an update of metadata alone, is one that the stored object has too.
    is_old = update is not None and update.changes_only_metadata and result.path[:1] != ("metadata",)
    if result.warning or (is_old and update and update.is_deleting):
        response.warnings.append(cause)
    elif is_old and not isinstance(result.error, LookupFailed):
        advice = f"to let such an update by, give {check.label} ratchet=[the paths it reads] or ratchet=True"
        response.denials.append(replace(cause, message=f"{cause.message} (only metadata changes here; {advice})"))
    else:
        response.denials.append(cause)


def distinct(causes: list[Cause]) -> list[Cause]:
    """The causes, with each field and message once."""
    reported_fields = {cause.field for cause in causes if cause.field and cause.error is None}
    kept: dict[tuple[str, str], Cause] = {}
    for cause in causes:
        # A check that tripped over a missing field adds nothing to a problem that already names that field.
        if cause.error and cause.field in reported_fields:
            continue
        kept.setdefault((cause.field, cause.message), cause)
    return list(kept.values())

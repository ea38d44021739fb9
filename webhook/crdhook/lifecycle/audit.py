"""`crdhook audit`: try the local app on every live object, and compare it with the live webhook. Only reads."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from crdhook.admission.lossless import losses
from crdhook.admission.request import Write
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError, CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.paths import Path, show, under
from crdhook.jsontree.values import MISSING, Object, encode
from crdhook.lifecycle.api import Api, stored_versions
from crdhook.lifecycle.differences import differences, stored_candidates
from crdhook.lifecycle.legacy import LegacyCensus
from crdhook.lifecycle.report import Report, name_of
from crdhook.lifecycle.side_by_side import SideBySide
from crdhook.lifecycle.stashed import real_data, stashed_versions
from crdhook.lifecycle.writers import Writers, superseded
from crdhook.resource import Kind
from crdhook.schema.changes import Finding, Level
from crdhook.schema.definition import Definition, VersionInfo
from crdhook.schema.validation import prune, validate
from crdhook.text import counted

_COUNTS = {
    "convert": "unconvertible",
    "differs": "differing",
    "pruned": "pruned",
    "lost": "pruned",
    "schema": "invalid",
    "check": "invalid",
    "stash": "stashed",
}
"""For each check, the count in the report that an object with such a finding adds to."""
_LONGEST_VALUE = 400
_SAVE_AGAIN = "release this crdhook with the app that is live, run `crdhook migrate`, and audit again; or --allow it"


class _Issue(NamedTuple):
    """A `Finding` about one object, before it is given the object's name."""

    level: Level
    check: str
    message: str
    fix: str = ""


def audit(api: Api, kind: Kind, namespace: str | None, allowed: Sequence[Path] = ()) -> Report:
    """What would go wrong if this app were released. Differences at or below an `allowed` path are intended."""
    report = Report(kind.definition.name)
    counts, writers = report.counts, Writers()
    counts.update(objects=0, unconvertible=0, pruned=0, invalid=0, stashed=0)
    crd = api.client.find(f"{CRDS}/{report.resource}")
    if crd is None:
        report.summary = "The cluster does not have this CRD, so there is nothing to audit."
        return report
    live = Definition(crd)
    versions = _shared_versions(live, kind.definition)
    for name in stored_versions(live):
        if name not in versions:
            message = "may hold objects but cannot be read, so a change in how they convert would go unseen"
            report.add("warning", "read", name, message, "run `crdhook migrate` to a version that is served")

    def unreadable(subject: str, message: str) -> None:
        report.add("error", "read", subject, message, "see `crdhook doctor`; the audit needs the live webhook")

    census = LegacyCensus(kind.converter, live)
    for listed in SideBySide(api, live, versions, unreadable).objects(namespace):
        views = census.note(listed)
        obj = next(views[name] for name in versions if name in views)
        writers.note(obj)
        _record(report, obj, [*_object_issues(kind, obj), *_release_issues(kind.converter, live, views, allowed)])
    report.findings += census.findings()
    report.findings += _manager_findings(kind, writers)
    report.summary = (
        f"{counted(counts['objects'], 'object')}: {counts['unconvertible']:,} would not convert, "
        f"{counts['differing']:,} would read differently, {counts['pruned']:,} would lose a field, "
        f"{counts['invalid']:,} break a check or the schema, {counts['stashed']:,} depend on a stash."
    )
    return report


def _shared_versions(live: Definition, app: Definition) -> list[str]:
    """The versions that the cluster serves and the app has, the storage version first."""
    shared = [name for name in live.served if name in app.versions]
    if not shared:
        raise CrdhookError(f"the cluster serves no version of {app.name} that this app has; see `crdhook diff`")
    return sorted(shared, key=lambda name: name != live.storage)


def _record(report: Report, obj: Object, issues: list[_Issue]) -> None:
    """Report each distinct issue. The object adds one to a count at most, however many issues it has."""
    counts = {"objects"}
    for issue in dict.fromkeys(issues):
        report.add(issue.level, issue.check, name_of(obj), issue.message, issue.fix)
        if issue.level == "error" or issue.check == "stash":
            counts.add(_COUNTS[issue.check])
    report.counts.update(counts)


def _manager_findings(kind: Kind, writers: Writers) -> Iterator[Finding]:
    """The field managers that write in a version which is gone or going."""
    app = kind.definition
    for version, manager, text in writers:
        if version not in app.versions:
            fix = f"run `crdhook retire {app.name} {version}` with an app that still has {version}"
            yield Finding("error", "manager", manager, f"{text}, which this app lacks", fix)
        elif version in superseded(kind) or version not in app.served:
            yield Finding("warning", "manager", manager, text, f"move it to another version before {version} goes")


def _object_issues(kind: Kind, obj: Object) -> Iterator[_Issue]:
    """What this app makes of the object: its schemas, its conversions and its checks."""
    converter = kind.converter
    own = converter.version_of(obj)
    obj, unknown = prune(own.schema, obj)
    for path in unknown:
        message = f"{show(path)} is not in this app's {own.name}"
        yield _Issue("error", "pruned", message, "keep the field; see `crdhook diff`")
    obj = own.schema.defaulted(obj)
    yield from _stash_issues(converter, obj)
    for version in kind.definition.versions.values():
        yield from _conversion_issues(converter, obj, version)
    yield from _check_issues(kind, obj, "")
    if own.has_status:
        yield from _check_issues(kind, obj, "status")


def _conversion_issues(converter: Converter, obj: Object, version: VersionInfo) -> Iterator[_Issue]:
    own = converter.version_of(obj)
    events: list[Event] = []
    try:
        view = converter.convert(obj, version.name, events)
    except ConversionError as error:
        yield _Issue("error", "convert", str(error))
        return
    # Once the storage version has switched, a value that did not go up is in the stash of what was listed. It shows
    # only on going down and up again.
    for direction in converter.directions:
        goes_up_from_here = direction.up and direction.source is version
        if goes_up_from_here and direction not in converter.route(own.name, direction.target.name):
            events_going_up: list[Event] = []
            direction.run(view, events_going_up)
            yield from _unconverted(events_going_up, direction.target.name)
    yield from _unconverted(events, version.name)
    if version.name in (own.name, converter.definition.storage):
        for violation in validate(version.schema, version.schema.defaulted(view)):
            message = f"{show(violation.path)} {violation.message} in {version.name}"
            yield _Issue("error", "schema", message, "mend the object, or loosen the schema")


def _check_issues(kind: Kind, obj: Object, subresource: str) -> Iterator[_Issue]:
    """What the checks say of an update that changes nothing. Here a violation counts even if it is excused."""
    verdict = kind.admission.validate(Write(obj, obj, "UPDATE", subresource))
    for cause in (*verdict.denials, *verdict.excused):
        yield _Issue("error", "check", f"{cause} ({cause.source})", "mend the object, or loosen the check")
    for cause in verdict.warnings:
        if cause.source != losses.SOURCE:  # `_next_write_issues` has those
            yield _Issue("warning", "check", f"{cause} ({cause.source})")


def _unconverted(events: list[Event], version: str) -> Iterator[_Issue]:
    for event in events:
        # That an older version cannot express a value is legal.
        if event.kind in ("raised", "pruned") or (event.kind == "declined" and event.up):
            message = f"{show(event.path)} does not convert to {version}: {event.reason}"
            yield _Issue("error", "convert", message, f"mend the value, or {event.rule or 'the rule'}")


def _release_issues(
    converter: Converter, live: Definition, views: dict[str, Object], allowed: Sequence[Path]
) -> Iterator[_Issue]:
    """What would change for the object's clients if this app took over from the webhook that is live."""
    differing = set()
    for version, path, today, expected, assumed in differences(converter, live, views):
        differing.add(version)
        message = f"{show(path)} in {version} is {_shown(today)} today, and would be {_shown(expected)}"
        if assumed:
            message += f" if it is stored as {assumed}"
        if _is_allowed(path, allowed):
            yield _Issue("info", "allowed", message)
            continue
        pattern = shlex.quote(show(live.versions[version].schema.pattern(path)))
        yield _Issue("error", "differs", message, f"mend the rule; or, if that is intended, pass --allow {pattern}")
    candidates = stored_candidates(live, views) or list(views)
    yield from _next_write_issues(converter, views[candidates[0]], differing, allowed)


def _next_write_issues(
    converter: Converter, stored: Object, differing: set[str], allowed: Sequence[Path]
) -> Iterator[_Issue]:
    """What this app's guard would do to the stash. A loss in a `differing` version has been reported already."""
    if not converter.can_stash or not converter.stash.read(stored).records:
        return
    schema = converter.version_of(stored).schema
    events: list[Event] = []
    converter.refreshed(schema.defaulted(prune(schema, stored)[0]), events)
    for event in events:
        field = f"{show(event.path)} of {event.version}"
        if event.path[:1] == ("metadata",):
            continue  # junk in a legacy annotation, which `_stash_issues` has
        if event.kind == "moved":
            yield _Issue("info", "moves", f"the next write moves {field} out of the stash")
        elif event.kind in ("dropped", "corrupt") and event.path and event.version not in differing:
            level: Level = "info" if _is_allowed(event.path, allowed) else "error"
            yield _Issue(level, "lost", f"the next write drops {field}: {event.reason}", _SAVE_AGAIN)


def _is_allowed(path: Path, allowed: Sequence[Path]) -> bool:
    return any(under(path, each) for each in allowed)


def _shown(value: Any) -> str:
    if value is MISSING:
        return "absent"
    text = encode(value).decode()
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}..."
    return text


def _stash_issues(converter: Converter, obj: Object) -> Iterator[_Issue]:
    """The stash that the object has, and the one that it gets on being stored as this app would store it."""
    damage: list[Event] = []
    converter.stash.read(obj, damage)
    for event in damage:
        message = "has a stash that is unreadable, at least in part"
        if event.path:
            message = f"has junk in {show(event.path)}: {event.reason}"
        yield _Issue("warning", "stash", message, "the next update drops that part")
    for view in (obj, converter.convert(obj, converter.definition.storage, storable=False)):
        holder = converter.version_of(view).name
        for version in sorted(stashed_versions(converter, view)):
            paths = ", ".join(show(path) for path, _ in real_data(converter, view, version))
            yield _Issue("info", "stash", f"as {holder}, it stashes {paths or 'a spelling'} of {version}")

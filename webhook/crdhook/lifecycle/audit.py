"""The local app, tried on every live object and compared with the webhook that is live. Only reads."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from crdhook.admission.lossless import losses
from crdhook.admission.request import Write
from crdhook.conversion.events import Event
from crdhook.conversion.stash.status_note import is_note
from crdhook.errors import ConversionError, CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.paths import Path, show, under
from crdhook.jsontree.values import MISSING, Object, encode
from crdhook.lifecycle.api import Api, stored_versions
from crdhook.lifecycle.differences import differences, stored_candidates
from crdhook.lifecycle.report import Report, name_of
from crdhook.lifecycle.side_by_side import SideBySide
from crdhook.lifecycle.stashed import real_data, stashed_versions
from crdhook.resource import Kind
from crdhook.schema import managed_fields
from crdhook.schema.changes import Finding, Level
from crdhook.schema.definition import Definition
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
_LONGEST_VALUE = 400


@dataclass
class _Writer:
    objects: int = 0
    last: str = ""


class Writers:
    """Which field managers have entries in which version."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], _Writer] = {}

    def note(self, obj: Object) -> None:
        times: dict[tuple[str, str], str] = {}
        for entry in filterfalse(is_note, managed_fields.entries(obj)):
            key = managed_fields.version_name(entry), entry.get("manager", "")
            times[key] = max(times.get(key, ""), entry.get("time", ""))
        for key, time in times.items():
            writer = self._found.setdefault(key, _Writer())
            writer.objects, writer.last = writer.objects + 1, max(writer.last, time)

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        """Each version and manager, with a description."""
        for (version, manager), writer in sorted(self._found.items()):
            last = f", last at {writer.last}" if writer.last else ""
            yield version, manager, f"wrote {counted(writer.objects, 'object')} as {version}{last}"


def superseded(kind: Kind) -> set[str]:
    """The versions that have a newer one, or are deprecated."""
    deprecated = {entry["name"] for entry in kind.definition.crd["spec"]["versions"] if entry.get("deprecated")}
    return deprecated | {direction.source.name for direction in kind.converter.directions if direction.up}


def audit(api: Api, kind: Kind, namespace: str | None, allowed: Sequence[Path] = ()) -> Report:
    """Differences at or below an `allowed` path are intended."""
    app = kind.definition
    report = Report(app.name)
    counts, writers = report.counts, Writers()
    counts.update(dict.fromkeys(("objects", "unconvertible", "pruned", "invalid", "stashed"), 0))
    if (crd := api.client.find(f"{CRDS}/{app.name}")) is None:
        report.summary = "The cluster does not have this CRD, so there is nothing to audit."
        return report
    live = Definition(crd)
    shared = [
        name for name in dict.fromkeys((live.storage, *live.served)) if name in live.served and name in app.versions
    ]
    if not shared:
        raise CrdhookError(f"the cluster serves no version of {app.name} that this app has; see `crdhook diff`")
    for name in stored_versions(live):
        if name not in shared:
            message = "may hold objects but cannot be read, so a change in how they convert would go unseen"
            report.add("warning", "read", name, message, "run `crdhook migrate` to a version that is served")

    def unreadable(subject: str, message: str) -> None:
        report.add("error", "read", subject, message, "see `crdhook doctor`; the audit needs the live webhook")

    for views in SideBySide(api, live, shared, unreadable).objects(namespace):
        obj = next(views[name] for name in shared if name in views)
        writers.note(obj)
        faults = (*_faults(kind, obj), *_release(kind, live, views, allowed))
        found = dict.fromkeys(Finding(level, check, name_of(obj), text, fix) for level, check, text, fix in faults)
        report.findings += found
        counts.update({"objects", *(_COUNTS[f.check] for f in found if f.level == "error" or f.check == "stash")})
    for version, manager, text in writers:
        if version not in app.versions:
            fix = f"run `crdhook retire {app.name} {version}` with an app that still has {version}"
            report.add("error", "manager", manager, f"{text}, which this app lacks", fix)
        elif version in superseded(kind) or version not in app.served:
            report.add("warning", "manager", manager, text, f"move it to another version before {version} goes")
    report.summary = (
        f"{counted(counts['objects'], 'object')}: {counts['unconvertible']:,} would not convert, "
        f"{counts['differing']:,} would read differently, {counts['pruned']:,} would lose a field, "
        f"{counts['invalid']:,} break a check or the schema, {counts['stashed']:,} depend on a stash."
    )
    return report


_Fault = tuple[Level, str, str, str]


def _faults(kind: Kind, obj: Object) -> Iterator[_Fault]:
    converter, app = kind.converter, kind.definition
    own = converter.version_of(obj)
    obj, unknown = prune(own.schema, obj)
    for path in unknown:
        yield "error", "pruned", f"{show(path)} is not in this app's {own.name}", "keep the field; see `crdhook diff`"
    obj = own.schema.defaulted(obj)
    yield from _stash(kind, obj)
    for version in app.versions.values():
        events: list[Event] = []
        try:
            view = converter.convert(obj, version.name, events)
        except ConversionError as error:
            yield "error", "convert", str(error), ""
            continue
        # Once the storage version has switched, a value that did not go up is in the stash of what was listed.
        for direction in converter.directions:
            if (
                direction.up
                and direction.source is version
                and direction not in converter.route(own.name, direction.target.name)
            ):
                met: list[Event] = []
                direction.run(view, met)
                yield from _unconverted(met, direction.target.name)
        yield from _unconverted(events, version.name)
        if version.name in (own.name, app.storage):
            for violation in validate(version.schema, version.schema.defaulted(view)):
                message = f"{show(violation.path)} {violation.message} in {version.name}"
                yield "error", "schema", message, "mend the object, or loosen the schema"
    for subresource in ("", "status") if own.has_status else ("",):
        verdict = kind.admission.validate(Write(obj, obj, "UPDATE", subresource))
        for broken in (*verdict.denials, *verdict.excused):
            yield "error", "check", f"{broken} ({broken.source})", "mend the object, or loosen the check"
        for warned in (each for each in verdict.warnings if each.source != losses.SOURCE):
            yield "warning", "check", f"{warned} ({warned.source})", ""


def _unconverted(events: list[Event], version: str) -> Iterator[_Fault]:
    for event in events:
        # That an older version cannot express a value is legal.
        if event.kind in ("raised", "pruned") or (event.kind == "declined" and event.up):
            message = f"{show(event.path)} does not convert to {version}: {event.reason}"
            yield "error", "convert", message, f"mend the value, or {event.rule or 'the rule'}"


def _release(kind: Kind, live: Definition, views: dict[str, Object], allowed: Sequence[Path]) -> Iterator[_Fault]:
    """What would change for the object's clients if this app took over from the webhook that is live."""

    def level(path: Path) -> Level:
        return "info" if any(under(path, each) for each in allowed) else "error"

    differing = set()
    for version, path, today, expected, assumed in differences(kind.converter, live, views):
        differing.add(version)
        message = f"{show(path)} in {version} is {_value(today)} today, and would be {_value(expected)}"
        message += f" if it is stored as {assumed}" if assumed else ""
        if level(path) == "error":
            pattern = shlex.quote(show(live.versions[version].schema.pattern(path)))
            yield "error", "differs", message, f"mend the rule; or, if that is intended, pass --allow {pattern}"
        else:
            yield "info", "allowed", message, ""
    stored = views[next(iter(stored_candidates(live, views) or views))]
    if not kind.converter.can_stash or not kind.converter.stash.read(stored).records:
        return
    schema, events = kind.converter.version_of(stored).schema, list[Event]()
    kind.converter.refreshed(schema.defaulted(prune(schema, stored)[0]), events)
    for event in events:
        field = f"{show(event.path)} of {event.version}"
        if event.kind == "moved":
            yield "info", "moves", f"the next write moves {field} out of the stash", ""
        elif event.kind in ("dropped", "corrupt") and event.path and event.version not in differing:
            fix = (
                "release this crdhook with the app that is live, run `crdhook migrate`, and audit again; or --allow it"
            )
            yield level(event.path), "lost", f"the next write drops {field}: {event.reason}", fix


def _value(value: Any) -> str:
    text = "absent" if value is MISSING else encode(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _stash(kind: Kind, obj: Object) -> Iterator[_Fault]:
    """The stash that the object has, and the one that it gets on being stored as this app would store it."""
    converter, events = kind.converter, list[Event]()
    converter.stash.read(obj, events)
    if events:
        yield "warning", "stash", "has a stash that is unreadable, at least in part", "the next update drops that part"
    for view in (obj, converter.convert(obj, kind.definition.storage, storable=False)):
        for version in sorted(stashed_versions(converter, view)):
            paths = ", ".join(show(path) for path, _ in real_data(converter, view, version))
            holder = converter.version_of(view).name
            yield "info", "stash", f"as {holder}, it stashes {paths or 'a spelling'} of {version}", ""

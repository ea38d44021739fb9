"""The local app, tried on every live object. Only reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from crdhook.admission import fieldsets
from crdhook.admission.request import Write
from crdhook.cluster.lifecycle.api import Api
from crdhook.cluster.lifecycle.report import Report, name_of
from crdhook.cluster.lifecycle.stashed import real_data, stashed_versions
from crdhook.cluster.names import CRDS
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError, CrdhookError
from crdhook.jsondata import Object
from crdhook.plurals import counted
from crdhook.resource import Kind
from crdhook.schema.changes import Finding, Level
from crdhook.schema.definition import Definition
from crdhook.schema.paths import show
from crdhook.schema.validation import prune, validate

_COUNTS = {"convert": "unconvertible", "pruned": "pruned", "schema": "invalid", "check": "invalid", "stash": "stashed"}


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
        for entry in fieldsets.entries(obj):
            key = entry.get("apiVersion", "").rpartition("/")[2], entry.get("manager", "")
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
    return deprecated | {leg.source.name for leg in kind.converter.legs if leg.up}


def audit(api: Api, kind: Kind, namespace: str | None) -> Report:
    app = kind.definition
    report = Report(app.name)
    counts, writers = report.counts, Writers()
    counts.update(dict.fromkeys(("objects", *_COUNTS.values()), 0))
    if (crd := api.client.find(f"{CRDS}/{app.name}")) is None:
        report.summary = "The cluster does not have this CRD, so there is nothing to audit."
        return report
    live = Definition(crd)
    shared = [name for name in (live.storage, *live.served) if name in live.served and name in app.versions]
    if not shared:
        raise CrdhookError(f"the cluster serves no version of {app.name} that this app has; see `crdhook diff`")
    for obj in api.objects(live, shared[0], namespace):
        writers.note(obj)
        found = [Finding(level, check, name_of(obj), text, fix) for level, check, text, fix in _faults(kind, obj)]
        report.findings += dict.fromkeys(found)
        counts.update({"objects", *(_COUNTS[f.check] for f in found if f.level == "error" or f.check == "stash")})
    for version, manager, text in writers:
        if version not in app.versions:
            fix = f"run `crdhook retire {app.name} {version}` with an app that still has {version}"
            report.add("error", "manager", manager, f"{text}, which this app lacks", fix)
        elif version in superseded(kind) or version not in app.served:
            report.add("warning", "manager", manager, text, f"move it to another version before {version} goes")
    report.summary = (
        f"{counted(counts['objects'], 'object')}: {counts['unconvertible']:,} would not convert, "
        f"{counts['pruned']:,} would lose a field, {counts['invalid']:,} break a check or the schema, "
        f"{counts['stashed']:,} depend on a stash."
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
        for event in events:
            # That an older version cannot express a value is legal.
            if event.kind in ("raised", "pruned") or (event.kind == "declined" and event.up):
                message = f"{show(event.path)} does not convert to {version.name}: {event.reason}"
                yield "error", "convert", message, f"mend the value, or {event.rule or 'the rule'}"
        if version.name in (own.name, app.storage):
            for violation in validate(version.schema, version.schema.defaulted(view)):
                message = f"{show(violation.path)} {violation.message} in {version.name}"
                yield "error", "schema", message, "mend the object, or loosen the schema"
    for subresource in ("", "status") if own.has_status else ("",):
        verdict = kind.admission.validate(Write(obj, obj, "UPDATE", subresource))
        for broken in (*verdict.denials, *verdict.excused):
            yield "error", "check", f"{broken} ({broken.source})", "mend the object, or loosen the check"
        for warned in verdict.warnings:
            yield "warning", "check", f"{warned} ({warned.source})", ""


def _stash(kind: Kind, obj: Object) -> Iterator[_Fault]:
    """The stash that the object has, and the one that it gets on being stored as this app would store it."""
    converter, events = kind.converter, list[Event]()
    converter.read_stash(obj, events)
    if events:
        yield "warning", "stash", "has a stash that is unreadable, at least in part", "the next update drops that part"
    for view in (obj, converter.convert(obj, kind.definition.storage, storable=False)):
        for version in sorted(stashed_versions(converter, view)):
            paths = ", ".join(show(path) for path, _ in real_data(converter, view, version))
            holder = converter.version_of(view).name
            yield "info", "stash", f"as {holder}, it stashes {paths or 'a spelling'} of {version}", ""

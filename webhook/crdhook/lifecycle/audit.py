"""`crdhook audit`: try the local app on every live object, and compare it with the live webhook. Only reads."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from crdhook.admission.checks import Modes
from crdhook.admission.guard.refusals import STASH_DROPPED
from crdhook.admission.lookups import LookupKind, LookupReader, Query
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.lookups import LiveReader
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.annotation import annotated
from crdhook.errors import ConversionError, CrdhookError, PermissionDenied
from crdhook.install.names import CRDS, OWN_NAMESPACE, path_of, storage_key
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object
from crdhook.lifecycle.audit_writes import (
    Allowance,
    Difference,
    WriteComparison,
    differences,
    shown_value,
    stored_candidates,
)
from crdhook.lifecycle.legacy import LegacyCensus
from crdhook.lifecycle.report import Report, Writers, name_of, superseded
from crdhook.lifecycle.retire import real_data, stashed_versions
from crdhook.problems import Cause, Finding, Level, counted
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.validation import prune, validate

# Reading every object in several versions at once, one page of each at a time.

_REREADS = 5
_OUTAGE = 12  # this many failed reads in a row mean that the webhook is down, not that the objects are bad


class SideBySide:
    """Gives each object as a dict by version, all at one resourceVersion. A version that cannot be read is left out."""

    def __init__(self, api: ApiClient, live: Crd, versions: list[str], unreadable: Callable[[str, str], None]) -> None:
        """`unreadable` is told the object, or the version, that could not be read, and why."""
        self._api, self._live, self._versions, self._unreadable = api, live, versions, unreadable
        self._failed_lists: dict[str, ApiError] = {}
        self._failures_in_a_row = Counter[str]()

    def objects(self, namespace: str | None) -> Iterator[dict[str, Object]]:
        """Merges one list for each version. They come in the same order, so only a page of each is held."""
        lists = [self._listed(version, namespace) for version in self._versions]
        for _, group in groupby(heapq.merge(*lists, key=_key), key=_key):
            views = dict(group)
            if len(views) < len(self._versions) or not _is_one_revision(views):
                views = self._read_again(views)
            if views:
                yield views
        for version, error in self._failed_lists.items():
            self._unreadable(version, f"cannot be listed: {error}")

    def _listed(self, version: str, namespace: str | None) -> Iterator[tuple[str, Object]]:
        try:
            for obj in self._api.objects(self._live, version, namespace):
                yield version, obj
        except ApiError as error:
            self._failed_lists[version] = error
            if isinstance(error, PermissionDenied) or len(self._failed_lists) == len(self._versions):
                raise

    def _read_again(self, listed: dict[str, Object]) -> dict[str, Object]:
        """Get the object in each version, since the lists disagree on it or lack it. Empty if it has been deleted."""
        first_version, obj = next(iter(listed.items()))
        versions = [version for version in self._versions if self._failures_in_a_row[version] < _OUTAGE]
        if listed.keys() >= set(versions) and _is_one_revision(listed):
            return listed  # it lacks only the versions that have been given up on
        for _ in range(_REREADS):
            views = self._get(obj, versions)
            if _is_one_revision(views):
                return views
            versions = list(views)  # a version that has failed is not tried, or reported, again
        self._unreadable(name_of(obj), f"changed on each of {_REREADS} reads, so its versions were not compared")
        return {first_version: obj}

    def _get(self, obj: Object, versions: list[str]) -> dict[str, Object]:
        """The object in those of the versions that can be read. Empty if it has been deleted."""
        views = {}
        for version in versions:
            try:
                views[version] = self._api.get(path_of(self._live, version, obj))
                self._failures_in_a_row[version] = 0
            except ApiError as error:
                if error.status == 404:
                    return {}
                if error.status < 500:
                    raise
                self._failures_in_a_row[version] += 1
                self._unreadable(name_of(obj), f"cannot be read as {version}: {error}")
        return views


def _key(listed: tuple[str, Object]) -> str:
    return storage_key(listed[1])


def _is_one_revision(views: dict[str, Object]) -> bool:
    return len({obj["metadata"]["resourceVersion"] for obj in views.values()}) <= 1


# What an app's checks and mutators say of stored objects, with look-ups made as the user.

_REMEMBERED = 16


class _Remembering(LookupReader):
    """Keeps the last few answers, since most objects ask the same."""

    def __init__(self, reader: LookupReader) -> None:
        self._reader = reader
        self._read = lru_cache(_REMEMBERED)(lambda query: reader.read(query, None))

    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool | None:
        return self._reader.is_namespaced(kind, deadline)

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        return self._read(query)


class StoredObjectChecks:
    def __init__(self, client: ApiClient, kind: Kind, modes: Modes) -> None:
        self._kind = kind
        self._admission = kind.admission.configured(_Remembering(LiveReader(client)), modes)

    def findings(self, obj: Object) -> Iterator[Finding]:
        """An error for each reason to refuse an update of its metadata or status. A warning if none is refused."""
        yield from self._findings(obj, "")
        if self._kind.crd.version_of(obj).has_status:
            yield from self._findings(obj, "status")

    def _findings(self, obj: Object, subresource: str) -> Iterator[Finding]:
        response = self._touch(obj, subresource)
        # The update's own messages end in advice for whoever made it, and a check with `ratchet=` gave none at all.
        plain = []
        if response.denials or response.ratcheted:
            plain = self._admission.inspect(AdmissionRequest(obj, obj, "UPDATE", subresource, dry_run=True)).denials
        for source in dict.fromkeys(cause.source for cause in response.denials):
            causes = [cause for cause in plain if cause.source == source]
            for cause in causes or [cause for cause in response.denials if cause.source == source]:
                yield self._refusal(obj, cause, subresource)
        tolerated = [cause for cause in plain if cause.source in response.ratcheted]
        for cause in (*tolerated, *response.warnings):
            if cause.source != STASH_DROPPED:  # the audit has those by itself
                yield Finding("warning", "check", name_of(obj), f"{cause} ({cause.source})")

    def _touch(self, obj: Object, subresource: str) -> AdmissionResponse:
        """The answer to an update that takes an annotation away, so that the checks see the object as it is."""
        request = AdmissionRequest(obj, annotated(obj, "crdhook/audit", "true"), "UPDATE", subresource, dry_run=True)
        mutated = self._admission.mutate(request)
        if not mutated.allowed:
            return mutated
        request.object = mutated.object or obj
        return self._admission.validate(request)

    def _refusal(self, obj: Object, cause: Cause, subresource: str) -> Finding:
        is_check = any(check.name == cause.source for check in self._admission.checks)
        if cause.unjudged:
            fix = "mend the code; for a look-up, get the permission to read that kind"
            if is_check:
                fix += f"; or pass --skip {cause.source}"
            return Finding("error", "unjudged", name_of(obj), str(cause), fix)
        fix = f"an update that changes only {subresource or 'metadata'} would be refused; mend the object"
        if is_check:
            fix += f", or give the check {cause.source} ratchet=[the paths it reads]"
            fix += "" if subresource else " or ratchet=True"
        return Finding("error", "check", name_of(obj), f"{cause} ({cause.source})", fix)


# The audit.

_COUNTS = {
    "convert": "unconvertible",
    "differs": "differing",
    "pruned": "pruned",
    "lost": "pruned",
    "schema": "invalid",
    "check": "invalid",
    "unjudged": "unjudged",
    "stash": "stashed",
}
"""For each check, the count in the report that an object with such a finding adds to."""
_SAVE_AGAIN = "release this crdhook with the app that is live, run `crdhook migrate`, and audit again; or --allow it"

Examples = Callable[[Kind, str, str], Iterable[tuple[str, Object]]]
"""Objects of a kind in one version, to convert to another. Each comes with a name for findings."""


@dataclass(frozen=True)
class AuditOptions:
    namespace: str | None = None
    allowance: Allowance = field(default_factory=Allowance)
    modes: Modes = field(default_factory=dict)
    examples: Examples | None = None
    """Without them, writes are not compared."""


def audit(api: ApiClient, kind: Kind, options: AuditOptions) -> Report:
    """What would go wrong if this app were released."""
    report = Report(kind.crd.name)
    report.counts.update(objects=0, unconvertible=0, pruned=0, invalid=0, stashed=0)
    if not kind.converter:
        _audit_admission(api, kind, options, report)
    elif crd := api.find(f"{CRDS}/{report.resource}"):
        _audit_all(api, kind, Crd(crd), options, report)
    else:
        report.summary = "The cluster does not have this CRD, so there is nothing to audit."
    if report.counts["unjudged"]:
        report.summary += f" {report.counts['unjudged']:,} could not be judged."
    return report


def _audit_admission(api: ApiClient, kind: Kind, options: AuditOptions, report: Report) -> None:
    """For a kind that the app only checks and mutates. Each version's hooks see the objects in that version."""
    checks = StoredObjectChecks(api, kind, options.modes)
    counts = report.counts
    versions = kind.admitted_versions()
    for version in versions:
        envelope = {"apiVersion": kind.crd.versions[version].api_version, "kind": kind.crd.kind}
        try:
            for obj in api.objects(kind.crd, version, options.namespace):
                if not (not kind.crd.is_custom and obj["metadata"].get("namespace") == OWN_NAMESPACE):
                    _record(report, checks.findings(envelope | obj))  # built-in kinds' items lack the envelope
        except ApiError as error:
            if error.status != 404:
                raise
            report.add("warning", "read", version, "is not served, so its checks do not run")
    objects = counted(counts["objects"], "object" if len(versions) == 1 else "read")
    report.summary = f"{objects}: {counts['invalid']:,} break a check."


def _audit_all(api: ApiClient, kind: Kind, live: Crd, options: AuditOptions, report: Report) -> None:
    versions = _shared_versions(live, kind.crd)
    for name in live.stored_versions:
        if name not in versions:
            message = "may hold objects but cannot be read, so a change in how they convert would go unseen"
            report.add("warning", "read", name, message, "run `crdhook migrate` to a version that is served")

    def unreadable(subject: str, message: str) -> None:
        report.add("error", "read", subject, message, "see `crdhook doctor`; the audit needs the live webhook")

    converter, writers = kind.require_converter(), Writers()
    census = LegacyCensus(converter, live)
    checks = StoredObjectChecks(api, kind, options.modes)
    writes = WriteComparison(api, converter, live, options.allowance)
    for listed in SideBySide(api, live, versions, unreadable).objects(options.namespace):
        views = census.note(listed)
        obj = next(views[name] for name in versions if name in views)
        writers.note(obj)
        schema = converter.version_of(obj).schema
        in_reads = list(differences(converter, live, views))
        findings = [*_object_findings(kind, obj)]
        findings += _release_findings(converter, live, views, in_reads, options.allowance)
        _record(report, [*findings, *checks.findings(schema.defaulted(prune(schema, obj)[0]))])
        if options.examples:
            writes.try_live(views, in_reads)
    if options.examples:
        for source, target in writes.ways:
            for subject, example in options.examples(kind, source, target):
                writes.try_object(subject, example)
    report.findings += census.findings()
    report.findings += _manager_findings(kind, writers)
    counts = report.counts
    report.summary = (
        f"{counted(counts['objects'], 'object')}: {counts['unconvertible']:,} would not convert, "
        f"{counts['differing']:,} would read differently, {counts['pruned']:,} would lose a field, "
        f"{counts['invalid']:,} break a check or the schema, {counts['stashed']:,} depend on a stash."
    )
    if options.examples and writes.ways:
        report.findings += writes.findings()
        report.summary += f" {writes.summary()}"


def _shared_versions(live: Crd, app: Crd) -> list[str]:
    """The versions that the cluster serves and the app has, the storage version first."""
    shared = [name for name in live.served if name in app.versions]
    if not shared:
        raise CrdhookError(f"the cluster serves no version of {app.name} that this app has; see `crdhook diff`")
    return sorted(shared, key=lambda name: name != live.storage)


def _record(report: Report, findings: Iterable[Finding]) -> None:
    """Report each distinct finding about one object. It adds one to a count at most, however many it has."""
    distinct = dict.fromkeys(findings)
    report.findings += distinct
    counted_in = {_COUNTS[each.check] for each in distinct if each.level == "error" or each.check == "stash"}
    report.counts.update({"objects", *counted_in})


def _manager_findings(kind: Kind, writers: Writers) -> Iterator[Finding]:
    """The field managers that write in a version which is gone or going."""
    app = kind.crd
    for version, manager, text in writers:
        if version not in app.versions:
            fix = f"run `crdhook retire {app.name} {version}` with an app that still has {version}"
            yield Finding("error", "manager", manager, f"{text}, which this app lacks", fix)
        elif version in superseded(kind) or version not in app.served:
            yield Finding("warning", "manager", manager, text, f"move it to another version before {version} goes")


def _object_findings(kind: Kind, obj: Object) -> Iterator[Finding]:
    """What this app makes of the object: its schemas and its conversions."""
    converter = kind.require_converter()
    own = converter.version_of(obj)
    obj, unknown = prune(own.schema, obj)
    for path in unknown:
        message = f"{show(path)} is not in this app's {own.name}"
        yield Finding("error", "pruned", name_of(obj), message, "keep the field; see `crdhook diff`")
    obj = own.schema.defaulted(obj)
    yield from _stash_findings(converter, obj)
    for version in kind.crd.versions.values():
        yield from _conversion_findings(converter, obj, version)


def _conversion_findings(converter: Converter, obj: Object, version: VersionInfo) -> Iterator[Finding]:
    own = converter.version_of(obj)
    events: list[Event] = []
    try:
        view = converter.convert_to_store(obj, version.name, events)
    except ConversionError as error:
        yield Finding("error", "convert", name_of(obj), str(error))
        return
    # Once the storage version has switched, a value that did not go up is in the stash of what was listed. It shows
    # only on going down and up again.
    for direction in converter.directions:
        goes_up_from_here = direction.up and direction.source is version
        if goes_up_from_here and direction not in converter.route(own.name, direction.target.name):
            events_going_up: list[Event] = []
            direction.run(view, events_going_up)
            yield from _unconverted(obj, events_going_up, direction.target.name)
    yield from _unconverted(obj, events, version.name)
    if version.name in (own.name, converter.crd.storage):
        for violation in validate(version.schema, version.schema.defaulted(view)):
            message = f"{show(violation.path)} {violation.message} in {version.name}"
            yield Finding("error", "schema", name_of(obj), message, "mend the object, or loosen the schema")


def _unconverted(obj: Object, events: list[Event], version: str) -> Iterator[Finding]:
    for event in events:
        # That an older version cannot express a value is legal.
        if event.kind in ("raised", "pruned") or (event.kind == "declined" and event.up):
            message = f"{show(event.path)} does not convert to {version}: {event.reason}"
            yield Finding("error", "convert", name_of(obj), message, f"mend the value, or {event.rule or 'the rule'}")


def _release_findings(
    converter: Converter, live: Crd, views: dict[str, Object], in_reads: list[Difference], allowance: Allowance
) -> Iterator[Finding]:
    """What would change for the object's clients if this app took over from the webhook that is live."""
    obj = views[(stored_candidates(live, views) or list(views))[0]]
    differing = set()
    for difference in in_reads:
        differing.add(difference.version)
        today, expected = shown_value(difference.live), shown_value(difference.app)
        message = f"{show(difference.path)} in {difference.version} is {today} today, and would be {expected}"
        if difference.assumed:
            message += f" if it is stored as {difference.assumed}"
        if allowance.covers(difference):
            yield Finding("info", "allowed", name_of(obj), message)
        else:
            yield Finding("error", "differs", name_of(obj), message, difference.fix)
    yield from _next_write_findings(converter, obj, differing, allowance)


def _next_write_findings(
    converter: Converter, stored: Object, differing: set[str], allowance: Allowance
) -> Iterator[Finding]:
    """What this app's guard would do to the stash. A loss in a `differing` version has been reported already."""
    if not converter.can_stash or not converter.stash.read(stored).records:
        return
    schema = converter.version_of(stored).schema
    events: list[Event] = []
    converter.refreshed(schema.defaulted(prune(schema, stored)[0]), events)
    for event in events:
        field = f"{show(event.path)} of {event.version}"
        if event.path[:1] == ("metadata",):
            continue  # junk in a legacy annotation, which `_stash_findings` has
        if event.kind == "moved":
            yield Finding("info", "moves", name_of(stored), f"the next write moves {field} out of the stash")
        elif event.kind in ("dropped", "corrupt") and event.path and event.version not in differing:
            level: Level = "info" if allowance.covers_path(event.path) else "error"
            yield Finding(level, "lost", name_of(stored), f"the next write drops {field}: {event.reason}", _SAVE_AGAIN)


def _stash_findings(converter: Converter, obj: Object) -> Iterator[Finding]:
    """The stash that the object has, and the one that it gets on being stored as this app would store it."""
    damage: list[Event] = []
    converter.stash.read(obj, damage)
    for event in damage:
        message = "has a stash that is unreadable, at least in part"
        if event.path:
            message = f"has junk in {show(event.path)}: {event.reason}"
        yield Finding("warning", "stash", name_of(obj), message, "the next update drops that part")
    for view in (obj, converter.convert(obj, converter.crd.storage)):
        holder = converter.version_of(view).name
        for version in sorted(stashed_versions(converter, view)):
            paths = ", ".join(show(path) for path, _ in real_data(converter, view, version))
            yield Finding(
                "info", "stash", name_of(obj), f"as {holder}, it stashes {paths or 'a spelling'} of {version}"
            )

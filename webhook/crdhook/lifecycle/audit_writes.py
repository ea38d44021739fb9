"""What the live webhook stores for a write in another version, beside what an app would store.

Reads do not show this. A rule that drops a field on the way to the storage version finds nothing to drop in a stored
object, and the field is lost only once a client of the old version creates one.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import msgspec

from crdhook.cluster.client import ApiClient
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.legacy.finder import LegacyFinder
from crdhook.conversion.legacy.snapshot import without_envelope
from crdhook.conversion.stash.annotation import annotated
from crdhook.errors import ConversionError, CrdhookError
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import Object, decode, encode, member
from crdhook.lifecycle.audit_webhook import LiveWebhook, NotConverted
from crdhook.lifecycle.differences import LAST_APPLIED, Allowance, Difference, comparable, shown_value
from crdhook.lifecycle.report import name_of
from crdhook.problems import Finding, Level
from crdhook.schema.crd import Crd
from crdhook.schema.validation import prune
from crdhook.text import counted

WRITES = "writes"
"""The name of this comparison, in findings and for `--skip`."""
GENERATED = "a generated object"

_OUTAGE = 30  # this many failures and no success mean that the webhook is down, not that the objects are bad
_UNREACHED = (
    "for a Service, get the permission to create services/proxy in its namespace; for a URL, run where that can be "
    f"reached; or pass --skip {WRITES}"
)


class _Way(NamedTuple):
    source: str
    target: str


class _Example(NamedTuple):
    """An object that shows a difference. Of two, the lesser `rank` makes the better example."""

    rank: tuple[bool, int]
    finding: Finding


class WriteComparison:
    """Sends objects to both converters, and reports each field that differs once, with the best example of it."""

    def __init__(self, client: ApiClient, converter: Converter, live: Crd, allowance: Allowance) -> None:
        self._converter, self._live, self._allowance = converter, live, allowance
        self._webhook = LiveWebhook(client, live)
        self._legacy = LegacyFinder(live)
        app = converter.crd
        shared = [name for name in live.versions if name in app.versions]
        targets = [name for name in shared if name in (live.storage, app.storage)]
        self.ways = [_Way(name, to) for name in shared if name in live.served for to in targets if name != to]
        self._converted, self._failed = Counter[_Way](), Counter[_Way]()
        self._first_failure: dict[_Way, str] = {}
        self._unreachable: CrdhookError | None = None
        self._examples: dict[tuple[_Way, Path, Level], _Example] = {}
        self._reported: set[tuple[str, Path, Level]] = set()
        self._objects: Counter[tuple[_Way, Path, Level]] = Counter()

    def try_live(self, views: dict[str, Object], in_reads: list[Difference]) -> None:
        """An object as each version's clients would write it anew, and as kubectl last applied it.

        A field of `in_reads` has been reported already, and is not again unless a write shows worse.
        """
        for each in in_reads:
            self._reported.add((each.version, each.pattern, "info" if self._allowance.covers(each) else "error"))
        for view in views.values():
            self.try_object(name_of(view), view)
            with suppress(msgspec.DecodeError):
                applied = decode(member(view, "metadata", "annotations", LAST_APPLIED) or "")
                if member(applied, "apiVersion") == view["apiVersion"]:
                    self.try_object(f"{name_of(view)} as last applied", applied)

    def try_object(self, subject: str, obj: Object) -> None:
        for way in self.ways:
            is_down = self._unreachable or (self._failed[way] >= _OUTAGE and not self._converted[way])
            if not is_down and obj.get("apiVersion") == self._live.versions[way.source].api_version:
                self._compare(way, subject, self._as_created(obj, way.source))

    def findings(self) -> Iterator[Finding]:
        if self._unreachable:
            message = f"cannot be asked what it stores, so writes were not compared: {self._unreachable}"
            yield Finding("error", WRITES, "the live webhook", message, _UNREACHED)
        for way, failure in self._first_failure.items():
            objects = f"{self._failed[way]:,} of {counted(self._failed[way] + self._converted[way], 'object')}"
            message = f"failed on {objects} from {way.source} to {way.target}, which were not compared; on {failure}"
            if self._converted[way]:
                yield Finding("warning", WRITES, "the live webhook", message)
            else:
                yield Finding("error", WRITES, "the live webhook", message, f"see `crdhook doctor`, or --skip {WRITES}")
        for (way, pattern, level), (_, finding) in self._examples.items():
            if (way.target, pattern, level) in self._reported:
                continue
            others = self._objects[way, pattern, level] - 1
            yield replace(finding, message=f"{finding.message}; likewise {others:,} more") if others else finding

    def summary(self) -> str:
        fields = {(way, pattern) for way, pattern, level in self._examples if level == "error"}
        writes = counted(self._converted.total(), "write")
        return f"In {writes}, {counted(len(fields), 'field')} would be stored differently."

    def _as_created(self, obj: Object, version: str) -> Object:
        """As the API server would send a new object: pruned, defaulted, and with nothing hidden in annotations."""
        for crd in (self._converter.crd, self._live):
            obj = prune(crd.versions[version].schema, obj)[0]
        metadata = {"name": member(obj, "metadata", "name") or "example"}
        if self._live.namespaced:
            metadata["namespace"] = member(obj, "metadata", "namespace") or "default"
        for key in ("labels", "annotations"):
            if type(member(obj, "metadata", key)) is dict:
                metadata[key] = obj["metadata"][key]
        created: Object = self._live.versions[version].schema.defaulted(obj | {"metadata": metadata})
        return self._bare(created)

    def _bare(self, obj: Object) -> Object:
        """Without the stash, or a Go webhook's like of it."""
        for key in self._legacy.note(obj):
            obj = annotated(obj, key, "")
        return comparable(self._converter, obj)

    def _taken_over(self, converted: Object) -> Object:
        """A release may store openly what the live webhook stashes. It would move that into old objects as well."""
        if not self._converter.stash.is_on(converted):
            return converted
        return self._converter.refreshed(converted, [])

    def _as_stored(self, converted: Object, sent: Object, version: str) -> Object:
        """As the API server would read a converter's answer back. Of its metadata, it takes these two fields."""
        schema = self._converter.crd.versions[version].schema
        metadata = {key: member(converted, "metadata", key) or {} for key in ("labels", "annotations")}
        # Go's structs give `status: {}` for no status.
        obj: Object = {"spec": {}, "status": {}} | converted | {"kind": sent["kind"], "metadata": metadata}
        obj = self._bare(prune(self._live.versions[version].schema, schema.defaulted(prune(schema, obj)[0]))[0])
        return obj | {"metadata": {key: member(obj, "metadata", key) or {} for key in metadata}}

    def _ask(self, way: _Way, subject: str, obj: Object) -> Object | None:
        try:
            converted = self._webhook.convert(obj, way.target)
        except NotConverted as error:
            self._failed[way] += 1
            self._first_failure.setdefault(way, f"{subject}: {error}")
            return None
        except CrdhookError as error:
            self._unreachable = error
            return None
        self._converted[way] += 1
        return converted

    def _compare(self, way: _Way, subject: str, obj: Object) -> None:
        converted = self._ask(way, subject, obj)
        if converted is None:
            return
        events: list[Event] = []
        try:
            expected = self._converter.convert(obj, way.target, events)
        except ConversionError as error:
            self._keep(way, (), obj, Finding("error", WRITES, subject, f"would not be stored: {error}"))
            return
        today = self._as_stored(self._taken_over(converted), obj, way.target)
        expected = self._as_stored(expected, obj, way.target)
        schema = self._converter.crd.versions[way.target].schema
        # Nobody writes what was generated: neither its spelling matters, nor nonsense that admission would refuse.
        is_nonsense = subject == GENERATED and any(event.kind == "declined" and event.up for event in events)
        for path in differing_paths(today, expected):
            difference = Difference(way.target, path, get(today, path), get(expected, path), "", schema)
            if subject == GENERATED and difference.is_equal:
                continue
            message = (
                f"{show(path)} is stored in {way.target} as {shown_value(difference.live)} today, and would be "
                f"{shown_value(difference.app)}, for {way.source} {shown_value(without_envelope(obj))}"
            )
            finding = Finding("warning" if is_nonsense else "error", WRITES, subject, message, difference.fix)
            if self._allowance.covers(difference):
                finding = Finding("info", "allowed", subject, message)
            self._keep(way, difference.pattern, obj, finding)

    def _keep(self, way: _Way, pattern: Path, obj: Object, finding: Finding) -> None:
        """An object that someone wrote is a better example than a generated one, and a small one than a large one."""
        key = way, pattern, finding.level
        rank = finding.subject == GENERATED, len(encode(obj))
        self._objects[key] += 1
        if key not in self._examples or rank < self._examples[key].rank:
            self._examples[key] = _Example(rank, finding)

"""What the live webhook and an app would store for a write, and which of their differences count."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.wiring import bundle_of
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.conversion.legacy import LegacyFinder, without_envelope
from crdhook.conversion.stash.annotation import annotated
from crdhook.errors import ConversionError, CrdhookError, Unconvertible
from crdhook.install.names import Service
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import VALUES, Path, get, show, under
from crdhook.jsontree.values import MISSING, Object, decode, encode, member, same
from crdhook.lifecycle.report import name_of
from crdhook.problems import Finding, Level, counted
from crdhook.schema.amounts import nanoseconds
from crdhook.schema.crd import Crd
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import prune
from crdhook.transforms import quantity

# Where the webhook that is live and an app differ, and which of those differences are accepted.

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_LONGEST_VALUE = 400
_GO_ZEROS: tuple[Any, ...] = (None, False, 0, "", [], {}, "0", "0s")
"""What Go writes for a field that nobody set. The last two are a Quantity's and a Duration's."""


class Difference(NamedTuple):
    version: str
    path: Path
    live: Any
    """MISSING where the field is absent."""
    app: Any
    assumed: str
    """The version that the object was taken to be stored in, where the API server leaves that open."""
    schema: Schema
    """Of the whole object."""

    @property
    def pattern(self) -> Path:
        """With wildcards for items and map keys, but not for the keys of labels and annotations."""
        return self.path if self.path[:1] == ("metadata",) else self.schema.pattern(self.path)

    @property
    def is_equal(self) -> bool:
        """Whether the two are one value in two spellings. An absent field with a default is that, and not a zero."""
        schema = self.schema.at(self.path) or ANY
        live, app = schema.defaulted(self.live), schema.defaulted(self.app)
        if live is not MISSING and app is not MISSING:
            return same(live, app) or _is_respelt(schema, live, app)
        is_map_entry = self.schema.pattern(self.path)[-1] is VALUES  # which counts, whatever it holds
        return not is_map_entry and any(same(app if live is MISSING else live, zero) for zero in _GO_ZEROS)

    @property
    def fix(self) -> str:
        if self.is_equal:
            return "the two are equal in value; to accept all such differences, pass --allow-equal"
        return f"mend the rule; or, if that is intended, pass --allow {shlex.quote(show(self.pattern))}"


def _is_respelt(schema: Schema, left: Any, right: Any) -> bool:
    """`1Gi` and `1024Mi`, `4` and `"4"`, `10m` and `10m0s`, or one time in two zones."""
    are_plain_numbers = all(type(each) is str and re.fullmatch(r"[0-9.]+", each) for each in (left, right))
    if are_plain_numbers and schema.type != "int-or-string":
        return False  # such as the versions 1.1 and 1.10
    for parse in (quantity, nanoseconds, datetime.fromisoformat):
        with suppress(Unconvertible, TypeError, ValueError):
            if parse(left) == parse(right):
                return True
    return False


class Allowance(NamedTuple):
    """The differences that the user has accepted."""

    paths: Sequence[Path] = ()
    """Any at or below one of these."""
    equal: bool = False
    """Any between equal values."""

    def covers_path(self, path: Path) -> bool:
        return any(under(path, each) for each in self.paths)

    def covers(self, difference: Difference) -> bool:
        return self.covers_path(difference.path) or (self.equal and difference.is_equal)


def shown_value(value: Any) -> str:
    if value is MISSING:
        return "absent"
    text = encode(value).decode()
    if len(text) > _LONGEST_VALUE:
        return f"{text[:_LONGEST_VALUE]}..."
    return text


def comparable(converter: Converter, obj: Object) -> Object:
    """Without the annotations that each webhook writes in its own way."""
    return annotated(converter.stash.put(obj, ""), LAST_APPLIED, "")


def stored_candidates(live: Crd, views: dict[str, Object]) -> list[str]:
    """The versions that etcd may hold the object in, the storage version first. The API server does not tell."""
    names = dict.fromkeys(name for name in (live.storage, *live.stored_versions) if name in views)
    # Only a read in the stored version is defaulted, so one that lacks a default was converted.
    return [name for name in names if same(live.versions[name].schema.defaulted(views[name]), views[name])]


def differences(converter: Converter, live: Crd, views: dict[str, Object]) -> Iterator[Difference]:
    """Where clients would read one object differently. `views` has it by version, as the cluster gives it today.

    Fields that only the app's schema has are no difference: no client reads them today.
    """
    candidates = stored_candidates(live, views)
    reported = set()
    for source in candidates or list(views)[:1]:
        assumed = source if len(candidates) > 1 else ""
        for version, today, expected in _reads(converter, live, views, source, is_stored=bool(candidates)):
            for path in differing_paths(today, expected):
                if (version, path) not in reported:
                    reported.add((version, path))
                    schema = live.versions[version].schema
                    yield Difference(version, path, get(today, path), get(expected, path), assumed, schema)


def _reads(
    converter: Converter, live: Crd, views: dict[str, Object], source: str, *, is_stored: bool
) -> Iterator[tuple[str, Object, Object]]:
    """Each version, with what it reads today and what the app would convert from `source`, both without the stash."""
    app = converter.crd
    pruned = prune(app.versions[source].schema, views[source])[0]
    decoded = pruned
    if is_stored:  # the API server defaults what it reads from etcd
        decoded = app.versions[source].schema.defaulted(pruned)
    for version, today in views.items():
        try:
            expected = converter.follow(decoded, converter.route(source, version), [])
        except ConversionError:
            continue  # the audit reports this by itself
        for crd in (app, live):
            expected = prune(crd.versions[version].schema, expected)[0]
        if version == source:
            today = pruned  # the audit names the fields that the app prunes by itself
        # Go's structs give `status: {}` for no status. Allowing that difference would allow every other in status.
        expected = {key: {} for key in ("spec", "status") if key in today} | expected
        yield version, comparable(converter, today), comparable(converter, expected)


# Asking the webhook that a CRD names to convert an object, as the API server does. Nothing is stored.

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # as long as the API server waits


class NotConverted(CrdhookError):
    """The webhook failed on this object. It may convert others."""


class LiveWebhook:
    """Goes through the API server's proxy for a Service, and dials a URL or an ExternalName itself."""

    def __init__(self, client: ApiClient, live: Crd) -> None:
        self._client, self._live = client, live
        self._stanza = member(live.manifest, "spec", "conversion", "webhook")
        self._post: Callable[[Object], Any] | None = None

    def convert(self, obj: Object, version: str) -> Object:
        """Raises `NotConverted`, or another CrdhookError if no object would get through."""
        api_version = self._live.versions[version].api_version
        if not self._live.has_webhook:
            return obj | {"apiVersion": api_version}
        self._post = self._post or self._connect()
        review_version = next(name for name in self._stanza["conversionReviewVersions"] if name in ("v1", "v1beta1"))
        request = {"uid": "crdhook-audit", "desiredAPIVersion": api_version, "objects": [obj]}
        review = {"apiVersion": f"apiextensions.k8s.io/{review_version}", "kind": "ConversionReview"}
        response = member(self._post(review | {"request": request}), "response")
        match response:
            case {"result": {"status": "Success"}, "convertedObjects": [dict() as converted]}:
                return converted
        raise NotConverted(str(member(response, "result", "message") or "its answer holds no converted object"))

    def _connect(self) -> Callable[[Object], Any]:
        config = self._stanza["clientConfig"]
        if config.get("url"):
            return self._direct(config["url"], urlsplit(config["url"]).hostname)
        reference = config["service"]
        service = Service.from_reference(reference)
        services, path = service.collection("services"), reference.get("path", "/")
        # The proxy knows only pods. A user who may not read the Service may still be allowed its proxy.
        if external := member(self._client.find_if_allowed(f"{services}/{service.name}"), "spec", "externalName"):
            return self._direct(f"https://{external}:{service.port}{path}", service.host)
        return partial(self._through_proxy, f"{services}/https:{service.name}:{service.port}/proxy{path}")

    def _through_proxy(self, path: str, review: Object) -> Object:
        try:
            return self._client.request("POST", path, review)
        except ApiError as error:
            if error.status in (401, 403, 404):
                raise
            raise NotConverted(str(error)) from error

    def _direct(self, url: str, certified_name: str | None) -> Callable[[Object], Any]:
        """It is sent no credentials, and must have a certificate that the CRD's caBundle trusts."""
        import urllib3  # slow to import, and so not at the top
        from urllib3.exceptions import HTTPError, ProtocolError

        pool = urllib3.PoolManager(
            ca_cert_data=bundle_of(self._stanza).decode(errors="replace") or None,
            server_hostname=certified_name,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=_ANSWER_SECONDS),
            retries=False,
        )

        def post(review: Object) -> Any:
            try:
                response = pool.request("POST", url, body=encode(review), headers={"Content-Type": "application/json"})
                return decode(response.data)
            except ProtocolError as error:  # Go closes the connection after a panic
                raise NotConverted(str(error)) from error
            except msgspec.DecodeError:
                raise NotConverted(f"HTTP {response.status}: {response.data[:200]!r}") from None
            except HTTPError as error:
                raise CrdhookError(f"cannot reach {url} from here: {error.__cause__ or error}") from error

        return post


# What the live webhook stores for a write in another version, beside what an app would store.
#
# Reads do not show this. A rule that drops a field on the way to the storage version finds nothing to drop in a stored
# object, and the field is lost only once a client of the old version creates one.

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
            expected = self._converter.convert_to_store(obj, way.target, events)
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

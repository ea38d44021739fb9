"""Prometheus metrics of reviews. Every label value comes from the app or from a fixed list, never from a caller.

A worker names what it counts in a journal, which goes to the server with each reply. Most calls have the same journal,
so the server only notes each one's duration, and does the counting later.
"""

import collections
import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

UNKNOWN = "unknown"
"""The label value for whatever a caller names that the app does not have."""
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

_journal: list[bytes] = []
_durations: dict[bytes, list[float]] = collections.defaultdict(list)
"""Of the calls that are still to be counted, by their journals."""
_metrics: dict[str, "Metric"] = {}


class _Series:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.counts = dict.fromkeys((*bounds, math.inf), 0)
        """How many calls took at most this many seconds."""
        self.seconds = 0.0

    def add(self, ordered: list[float], times: int) -> None:
        self.seconds += times * sum(ordered)
        for bound in self.counts:
            self.counts[bound] += times * bisect_right(ordered, bound)


class Metric(Collector):
    """A counter, or with `buckets` a histogram of calls' durations, that workers may add to."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...], buckets: tuple[float, ...] = ()) -> None:
        self._name, self._text, self._labels, self._buckets = name, text, labels, buckets
        self._series: dict[tuple[str, ...], _Series] = {}
        _metrics[name] = self
        REGISTRY.register(self)

    @cache  # noqa: B019  (a metric lives as long as the process)
    def counter(self, *labels: str) -> Callable[[], None]:
        """What counts once for these label values. Asking for it in the server exports a zero."""
        self.series(*labels)
        return partial(_journal.append, json.dumps([self._name, *labels]).encode())

    def count(self, *labels: str) -> None:
        self.counter(*labels)()

    def series(self, *labels: str) -> _Series:
        return self._series.get(labels) or self._series.setdefault(labels, _Series(self._buckets))

    def collect(self) -> Iterator[CounterMetricFamily | HistogramMetricFamily]:
        count_calls()
        histogram = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        counter = CounterMetricFamily(self._name, self._text, labels=self._labels)
        for labels, series in self._series.items():
            buckets = [(floatToGoString(bound), count) for bound, count in series.counts.items()]  # type: ignore[no-untyped-call]
            histogram.add_metric(labels, buckets, series.seconds)
            counter.add_metric(labels, series.counts[math.inf])
        yield histogram if self._buckets else counter


def take_journal() -> bytes:
    taken = b"\n".join(_journal)
    _journal.clear()
    return taken


def note_call(journal: bytes, seconds: float) -> None:
    _durations[journal].append(seconds)


def count_calls() -> None:
    """Bring the registry up to date."""
    while _durations:
        journal, durations = _durations.popitem()
        durations.sort()
        for line, times in collections.Counter(journal.splitlines()).items():
            name, *labels = json.loads(line)
            _metrics[name].series(*labels).add(durations, times)


OPERATIONS = Metric("crd_operations", "Writes that reached admission.", ("verb", "resource"))
OPERATION_LATENCY = Metric(
    "crd_operations_latency_seconds", "Time to answer an AdmissionReview.", ("verb", "resource", "webhook"), _BUCKETS
)
WRITES = Metric("crdhook_writes", "Writes that reached admission, by the caller's version.", ("resource", "version"))
WARNINGS = Metric("crdhook_warnings", "Writes that got a warning, by check.", ("resource", "check"))
DENIALS = Metric("crdhook_denials", "Denied writes, by check.", ("resource", "check"))
EXCUSED = Metric("crdhook_excused", "Updates for which its ratchet skipped this check.", ("resource", "check"))
CONVERSIONS = Metric("crdhook_conversions", "Objects sent for conversion.", ("resource", "from", "to", "result"))
STASH_EVENTS = Metric(
    "crdhook_stash_events", "What conversion did with values and stash entries.", ("resource", "event")
)
CONVERSION_LATENCY = Metric("crdhook_conversion_latency_seconds", "Time to answer a ConversionReview.", (), _BUCKETS)

# Only the server itself sets these.
READY = Gauge("crdhook_ready", "1 while /readyz passes.", registry=REGISTRY)
MEMORY = Gauge("crdhook_memory_bytes", "Memory of the server and its workers.", registry=REGISTRY)
WORKERS = Gauge("crdhook_workers", "Workers at work on a review.", ("resource", "state"), registry=REGISTRY)
STUCK = Counter("crdhook_stuck_calls", "Reviews whose worker was stopped.", ("resource",), registry=REGISTRY)
REJECTED = Counter("crdhook_rejected_requests", "Requests that got no review back.", ("code",), registry=REGISTRY)
RELEASE_PENDING = Gauge("crdhook_release_pending", "1 until the cluster has the release.", registry=REGISTRY)
RELEASE_BLOCKED = Gauge("crdhook_release_blocked", "1 while a release needs a person.", registry=REGISTRY)

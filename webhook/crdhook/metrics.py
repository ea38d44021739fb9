"""Prometheus metrics of reviews. Every label value comes from the app or from a fixed list, never from a caller.

A worker keeps a journal of what it counts, and sends that to the server with each reply.
"""

from collections.abc import Callable
from functools import cache

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

UNKNOWN = "unknown"
"""The label value for whatever a caller names that the app does not have."""
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

_by_name: dict[str, Counter | Histogram] = {}
_journal: list[tuple[str, float]] | None = None


class Series:
    """A metric with values for its labels. `key` is its name and those values, a line for each."""

    def __init__(self, key: str) -> None:
        self._key, self._add = key, _adder(key)

    def inc(self, amount: float = 1) -> None:
        if _journal is None:
            self._add(amount)
        else:
            _journal.append((self._key, amount))

    observe = inc


class Metric:
    """A counter, or with `buckets` a histogram, that workers may add to."""

    def __init__(self, name: str, text: str, labels: tuple[str, ...], buckets: tuple[float, ...] = ()) -> None:
        self._name = name
        if buckets:
            _by_name[name] = Histogram(name, text, labels, buckets=buckets, registry=REGISTRY)
        else:
            _by_name[name] = Counter(name, text, labels, registry=REGISTRY)

    def labels(self, *values: str) -> Series:
        return Series("\n".join((self._name, *values)))


def keep_journal() -> None:
    """From now on, count in the journal."""
    global _journal
    _journal = []


def take_journal() -> bytes:
    assert _journal is not None
    taken = msgspec.msgpack.encode(_journal)
    _journal.clear()
    return taken


def replay(journal: bytes | memoryview) -> None:
    for key, amount in msgspec.msgpack.decode(journal):
        _adder(key)(amount)


@cache
def _adder(key: str) -> Callable[[float], None]:
    name, *values = key.split("\n")
    series = _by_name[name].labels(*values)
    return series.inc if isinstance(series, Counter) else series.observe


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

# Only the server itself sets these.
CONVERSION_LATENCY = Histogram(
    "crdhook_conversion_latency_seconds", "Time to answer a ConversionReview.", buckets=_BUCKETS, registry=REGISTRY
)
READY = Gauge("crdhook_ready", "1 while /readyz passes.", registry=REGISTRY)
MEMORY = Gauge("crdhook_memory_bytes", "Memory of the server and its workers.", registry=REGISTRY)
WORKERS = Gauge("crdhook_workers", "Workers at work on a review.", ("resource", "state"), registry=REGISTRY)
STUCK = Counter("crdhook_stuck_calls", "Reviews whose worker was stopped.", ("resource",), registry=REGISTRY)
REJECTED = Counter("crdhook_rejected_requests", "Requests that got no review back.", ("code",), registry=REGISTRY)
RELEASE_PENDING = Gauge("crdhook_release_pending", "1 until the cluster has the release.", registry=REGISTRY)
RELEASE_BLOCKED = Gauge("crdhook_release_blocked", "1 while a release needs a person.", registry=REGISTRY)

"""Prometheus metrics of reviews. Every label value comes from the app or from a fixed list, never from a caller."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

UNKNOWN = "unknown"
"""The label value for whatever a caller names that the app does not have."""
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

OPERATIONS = Counter("crd_operations", "Writes that reached admission.", ("verb", "resource"), registry=REGISTRY)
OPERATION_LATENCY = Histogram(
    "crd_operations_latency_seconds",
    "Time to answer an AdmissionReview.",
    ("verb", "resource", "webhook"),
    buckets=_BUCKETS,
    registry=REGISTRY,
)
WRITES = Counter(
    "crdhook_writes",
    "Writes that reached admission, by the caller's version.",
    ("resource", "version"),
    registry=REGISTRY,
)
WARNINGS = Counter("crdhook_warnings", "Writes that got a warning, by check.", ("resource", "check"), registry=REGISTRY)
DENIALS = Counter("crdhook_denials", "Denied writes, by check.", ("resource", "check"), registry=REGISTRY)
EXCUSED = Counter(
    "crdhook_excused", "Writes with a violation that ratcheting excused.", ("resource", "check"), registry=REGISTRY
)
CONVERSIONS = Counter(
    "crdhook_conversions", "Objects sent for conversion.", ("resource", "from", "to", "result"), registry=REGISTRY
)
CONVERSION_LATENCY = Histogram(
    "crdhook_conversion_latency_seconds", "Time to answer a ConversionReview.", buckets=_BUCKETS, registry=REGISTRY
)
STASH_EVENTS = Counter(
    "crdhook_stash_events",
    "What conversion did with values and stash entries.",
    ("resource", "event"),
    registry=REGISTRY,
)
WORKERS = Gauge("crdhook_workers", "Threads at work on a review.", ("resource", "state"), registry=REGISTRY)
STUCK = Counter("crdhook_stuck_calls", "Reviews that got stuck.", ("resource",), registry=REGISTRY)
REJECTED = Counter("crdhook_rejected_requests", "Requests that got no review back.", ("code",), registry=REGISTRY)

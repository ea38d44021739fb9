"""The metrics and the log entries of admission."""

import logging
from collections.abc import Callable
from functools import cache

from crdhook import metrics
from crdhook.admission import deprecations
from crdhook.admission.guard import losses
from crdhook.admission.lookups import LookupFailed
from crdhook.admission.pipeline import Admission
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.app.kind import Kind
from crdhook.jsontree.values import describe
from crdhook.server.admission_reply import MOST_CAUSES
from crdhook.server.faults import report, report_always

_SETTLED_BY_GUARD = ("moved", "replaced", "dropped", "corrupt")
"""Events that admission counts, because the conversion that follows it will not meet them."""


def record_verdict(verdict: AdmissionResponse, write: AdmissionRequest, uid: str, resource: str) -> None:
    """Count and log what was denied, warned of, skipped or lost."""
    for event in verdict.events:
        if event.kind in _SETTLED_BY_GUARD:
            metrics.STASH_EVENTS.labels(resource, event.kind).inc()
    for check in verdict.ratcheted:
        metrics.EXCUSED.labels(resource, check).inc()
    if not (verdict.denials or verdict.warnings):
        return
    name = describe(write.object)
    checks = sorted({cause.source for cause in verdict.denials})
    for check in checks:
        metrics.DENIALS.labels(resource, check).inc()
    if checks:
        report(logging.INFO, "denied", uid, name, operation=write.operation, checks=",".join(checks))
    warned = sorted({cause.source for cause in verdict.warnings})
    for check in warned:
        metrics.WARNINGS.labels(resource, check).inc()
    if warned:
        report(logging.INFO, "warned", uid, name, operation=write.operation, checks=",".join(warned))
    lost = [cause.field for cause in verdict.warnings if cause.source == losses.SOURCE]
    if lost and not (checks or write.dry_run):
        report_always(logging.WARNING, "a write dropped hidden data", uid, name, field=", ".join(lost[:MOST_CAUSES]))
    for cause in (*verdict.denials, *verdict.warnings):
        if isinstance(cause.error, LookupFailed):
            report(logging.ERROR, "a look-up failed", uid, name, cause.error, check=cause.source, kind=cause.error.kind)
        elif cause.error:
            report(logging.ERROR, "a check or mutator raised", uid, name, cause.error, check=cause.source)


def start_counters(kind: Kind, admission: Admission) -> None:
    """Export zeros for the counters that people watch for silence. Without one, `increase()` misses the first count."""
    resource = kind.crd.name
    if kind.admission.validates() or kind.admission.mutates():
        for version in kind.crd.served:
            metrics.WRITES.labels(resource, version)
    for check in admission.checks:
        if check.warn:
            metrics.WARNINGS.labels(resource, check.name)
    if admission.deprecations:
        metrics.WARNINGS.labels(resource, deprecations.SOURCE)


@cache
def instruments(
    operation: str, resource: str, version: str, webhook: str
) -> tuple[Callable[[], None], Callable[[], None], Callable[[float], None]]:
    """What counts the operation, what counts the write by its version, and what takes its latency."""
    labels = operation.lower(), resource
    return (
        metrics.OPERATIONS.labels(*labels).inc,
        metrics.WRITES.labels(resource, version).inc,
        metrics.OPERATION_LATENCY.labels(*labels, webhook).observe,
    )

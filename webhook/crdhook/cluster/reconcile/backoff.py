"""Pauses: after a failure, and in a fight with another writer, since every change of a CRD ends its watches."""

import logging
import random
import time

from prometheus_client import Counter

from crdhook.install.names import FIELD_MANAGER
from crdhook.jsontree.values import Object, member
from crdhook.metrics import REGISTRY

_log = logging.getLogger(__name__)
_CONFLICTS = Counter(
    "crdhook_wiring_conflicts",
    "Repairs delayed because another writer keeps undoing them.",
    ["object"],
    registry=REGISTRY,
)
_FREE_REPAIRS = 5
_LONGEST_SECONDS = 60
_FORGET_SECONDS = 120
LONGEST_RETRY_SECONDS = 5


def retry_seconds(failures: int) -> float:
    """A pause that doubles with each failure in a row, with jitter so that replicas fall out of step."""
    return min(0.05 * 2.0 ** min(failures, 10), LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)


class Backoff:
    """Counts repeated writes of the same value to one object. A new value, as in a rotation, starts afresh."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._value: object = None
        self._repairs = 0
        self._last_write = 0.0
        self._reported = False
        _CONFLICTS.labels(label)  # shows the series at 0, so that its first increase can be seen

    def wait(self, value: object, live: Object | None) -> float:
        """Seconds until this value may be written again; it does not sleep. `live` serves to name the other writer.

        The first five writes are free. Then they are 2, 4, 8... seconds apart, up to a minute.
        """
        idle = time.monotonic() - self._last_write
        if value != self._value or idle > _FORGET_SECONDS:
            self._value, self._repairs = value, 0
        if self._repairs < _FREE_REPAIRS:
            return 0
        doublings = min(self._repairs - _FREE_REPAIRS + 1, 10)
        interval = min(2.0**doublings, _LONGEST_SECONDS)
        seconds = max(0.0, interval - idle)
        if seconds and not self._reported:
            self._reported = True
            self._report_conflict(live, seconds)
        return seconds

    def wrote(self) -> None:
        """Call after each write that succeeded."""
        self._repairs += 1
        self._last_write = time.monotonic()
        self._reported = False

    def _report_conflict(self, live: Object | None, seconds: float) -> None:
        _CONFLICTS.labels(self._label).inc()
        managers = {entry.get("manager", "") for entry in member(live, "metadata", "managedFields") or ()}
        fields = {
            "object": self._label,
            "managers": sorted(managers - {FIELD_MANAGER, "kube-apiserver"}),
            "retrySeconds": round(seconds, 1),
        }
        _log.warning(
            "another writer keeps undoing repairs; backing off. Make it ignore caBundle and spec.conversion",
            extra={"fields": fields},
        )

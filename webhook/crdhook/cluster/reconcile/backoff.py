"""Notice a fight with another writer, and stop feeding it: every change of a CRD ends its watches."""

import logging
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


class Backoff:
    """Counts repeated writes of the same value to one object. A new value, as in a rotation, starts afresh."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._value: object = None
        self._repairs = 0
        self._last = 0.0
        self._reported = False
        _CONFLICTS.labels(label)

    def wait(self, value: object, live: Object | None) -> float:
        """Seconds until this value may be written again."""
        idle = time.monotonic() - self._last
        if value != self._value or idle > _FORGET_SECONDS:
            self._value, self._repairs = value, 0
        if self._repairs < _FREE_REPAIRS:
            return 0
        seconds = max(0.0, min(2.0 ** min(self._repairs - _FREE_REPAIRS + 1, 10), _LONGEST_SECONDS) - idle)
        if seconds and not self._reported:
            self._reported = True
            _CONFLICTS.labels(self._label).inc()
            managers = {entry.get("manager", "") for entry in member(live, "metadata", "managedFields") or ()}
            _log.warning(
                "another writer keeps undoing repairs; backing off. Make it ignore caBundle and spec.conversion",
                extra={
                    "fields": {
                        "object": self._label,
                        "managers": sorted(managers - {FIELD_MANAGER, "kube-apiserver"}),
                        "retrySeconds": round(seconds, 1),
                    }
                },
            )
        return seconds

    def wrote(self) -> None:
        self._repairs += 1
        self._last = time.monotonic()
        self._reported = False

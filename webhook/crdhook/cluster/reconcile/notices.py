"""Log a state when it begins, not on every pass."""

import logging

from prometheus_client import Counter

from crdhook.metrics import REGISTRY

_log = logging.getLogger(__name__)
WIRING_ERRORS = Counter("crdhook_wiring_errors", "Passes and token rotations that failed.", registry=REGISTRY)


class Notices:
    def __init__(self) -> None:
        self._last: dict[str, str] = {}

    def say(self, topic: str, message: str, level: int = logging.WARNING) -> None:
        if message != self._last.get(topic):
            _log.log(level, "%s", message)
        self._last[topic] = message

    def resolved(self, topic: str) -> None:
        """The state has ended, so `say` reports it again if it returns."""
        self._last.pop(topic, None)

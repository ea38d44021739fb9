"""Keeping the event loop alive, although rules run on it: a thread would cost more than a small conversion does."""

import signal
import sys
from collections.abc import Callable
from time import monotonic
from types import FrameType
from typing import TypeVar

from crdhook.conversion.step.calling import Interrupted
from crdhook.server.stuck.last_resort import LastResort
from crdhook.server.stuck.naming import Review, Stuck, announce, culprit, stack_of, users_call

_Result = TypeVar("_Result")

_TICK = 0.05
# Limits count ticks, not seconds: a process that gets no CPU misses its ticks, and so does not blame a rule.
_PATIENT_TICKS = 40
_SUSPECT_TICKS = 3
_SUSPECT_SECONDS = 600
_HOPELESS_TICKS = 100
"""By now the code has caught many interruptions, and will not give the loop back."""


class LoopGuard:
    """A timer signal interrupts users' code on the loop, be it looping, asleep, locked or in a regular expression."""

    def __init__(self) -> None:
        self._review: Review | None = None
        self._ticks = 0
        self._stuck: Stuck | None = None
        self._suspects: dict[tuple[str, str], float] = {}
        """Until when a rule that got stuck has the short limit, so that more such objects cost little."""
        self._last_resort = LastResort()
        self.show_life = self._last_resort.put_off

    def start(self) -> None:
        self._last_resort.arm()
        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, self._tick)
            signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)

    def stop(self) -> None:
        self._last_resort.expect_exit()
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)

    def run(self, review: Review, work: Callable[[], _Result]) -> _Result:
        """Raises Stuck if the work was interrupted, even if users' code caught that and gave a result."""
        self._ticks, self._stuck, self._review = 0, None, review
        try:
            return work()
        finally:
            self._review = None
            if self._stuck:
                self.show_life()
                raise self._stuck from None

    def _tick(self, _: int, frame: FrameType | None) -> None:
        review = self._review
        if review is None or users_call(frame) is None:
            return
        self._ticks += 1
        if self._ticks >= _HOPELESS_TICKS:
            self._last_resort.go_off()
        if self._stuck is None:
            self._review = None  # the next tick must not come into the middle of this one
            try:
                self._stuck = self._judge(review, frame)
            finally:
                self._review = review
        if self._stuck:
            raise Interrupted

    def _judge(self, review: Review, frame: FrameType | None) -> Stuck | None:
        running = culprit(review, frame)
        suspect = review.lane.resource, running
        is_suspect = suspect in self._suspects and monotonic() < self._suspects[suspect]
        if self._ticks < (_SUSPECT_TICKS if is_suspect else _PATIENT_TICKS):
            return None
        if not is_suspect:
            self._suspects[suspect] = monotonic() + _SUSPECT_SECONDS
        announce(review, running, stack_of(frame))
        return Stuck(f"{running} did not finish within {self._ticks * _TICK:.3g} s", running)

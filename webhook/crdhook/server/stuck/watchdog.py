"""Watching reviews on threads: one that is stuck is named, makes way for others, and is interrupted at last."""

import ctypes
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from time import monotonic
from types import FrameType
from typing import Any, TypeVar

from crdhook import metrics
from crdhook.conversion.step.calling import Interrupted
from crdhook.server.stuck.async_hooks import AsyncHooks
from crdhook.server.stuck.naming import CONVERT, Lane, Review, Stuck, announce, culprit, stack_of, users_call
from crdhook.server.threads import Job, Workers

_Result = TypeVar("_Result")

MOST_STUCK = 64
"""Threads that one lane may lose. Then its calls are refused, and the replica asks to be restarted."""
_STUCK_SECONDS = 5
_GRACE_SECONDS = 0.5
"""From the deadline to the interruption. An async hook is cancelled before that, which is gentler."""


class Watched(Job[_Result]):
    """A job that runs users' code."""

    __slots__ = ("aside", "call", "interrupt_at", "review", "stuck", "timeout", "workers")

    def __init__(self, work: Callable[[], _Result], review: Review, workers: Workers, timeout: float) -> None:
        super().__init__(work)
        self.review, self.workers, self.timeout = review, workers, timeout
        self.interrupt_at = math.inf
        """Set once nobody waits for the result, so that an interrupted job decides nothing."""
        self.aside = self.stuck = False
        self.call: FrameType | None = None
        """The call of users' code that the last inspection saw."""


class Watchdog:
    """All of it runs on the event loop, except `require_thread`."""

    def __init__(self, resources: Iterable[str]) -> None:
        self._jobs: set[Watched[Any]] = set()
        self._async = AsyncHooks()
        self._aside: Counter[Lane] = Counter()
        self._stuck: Counter[Lane] = Counter()
        self._gauges = {}
        for resource in (*resources, metrics.UNKNOWN):
            metrics.STUCK.labels(resource)  # an alert on its increase needs the zero
            for state in ("busy", "stuck"):
                self._gauges[resource, state] = metrics.WORKERS.labels(resource, state)

    async def run(self, job: Watched[_Result]) -> _Result:
        """Raises Stuck if the job has not ended by its deadline."""
        self._jobs.add(job)
        try:
            return await job.workers.run(job, job.timeout)
        except TimeoutError:
            raise self._give_up(job) from None
        finally:
            job.interrupt_at = monotonic() + _GRACE_SECONDS
            if job.ended:
                self._jobs.discard(job)

    def require_thread(self, lane: Lane) -> None:
        """Raises Stuck rather than lose one more thread to this lane."""
        if self._aside[lane] >= MOST_STUCK:
            raise Stuck(f"{_jam(lane)}, which the webhook's log names")

    def unhealthy(self) -> str | None:
        """What this replica cannot serve until it is restarted, or until users' code returns."""
        if self._async.silence() > _STUCK_SECONDS:
            return "an async check or mutator does not await, and so holds up all the others"
        return next((_jam(lane) for lane, count in self._stuck.items() if count >= MOST_STUCK), None)

    def inspect(self) -> None:
        """To be called several times a second."""
        self._jobs = {job for job in self._jobs if not job.is_over()}
        if self._jobs:
            self._async.ping()
        # The thread that waited for an async hook moves on at the deadline, whatever the hook does.
        if isinstance(holder := self._async.holder(), Watched):
            self._jobs.add(holder)
        running = [job for job in self._jobs if job.thread]
        for job in running:
            self._inspect(job)
        self._aside = Counter(job.review.lane for job in running if job.aside)
        self._stuck = Counter(job.review.lane for job in running if job.stuck)
        states = Counter((job.review.lane.resource, "stuck" if job.stuck else "busy") for job in running)
        for labels, gauge in self._gauges.items():
            gauge.set(states[labels])

    def _inspect(self, job: Watched[Any]) -> None:
        call = users_call(self._frame(job))
        # Conversions of all kinds share few threads, so these do not wait to see whether a rule is really stuck.
        if call and call is job.call and job.review.lane.work == CONVERT:
            self._set_aside(job)
        job.call = call
        if monotonic() > job.began + _STUCK_SECONDS:
            self._declare_stuck(job)
        if monotonic() < job.interrupt_at:
            return
        # Again at each inspection, since users' code may catch it, and the next check may be stuck too.
        if job is self._async.holder():
            _interrupt(self._async.thread)
        elif call and job.aside and job.thread and not job.is_over():
            _interrupt(job.thread.ident or 0)

    def _give_up(self, job: Watched[Any]) -> Stuck:
        running = ""
        if job.thread:
            running = culprit(job.review, self._frame(job))
            self._declare_stuck(job)
        late = f"did not finish within {job.timeout:.3g} s"
        if running:
            return Stuck(f"{running} {late}", running)
        if job.thread:
            return Stuck(f"the review {late}")
        return Stuck(f"the review {late}, as slow calls hold all of its threads")

    def _declare_stuck(self, job: Watched[Any]) -> None:
        if job.stuck:
            return
        job.stuck = True
        self._set_aside(job)
        frame = self._frame(job)
        stack = stack_of(frame)
        if job is not self._async.holder():
            stack = list(self._async.stack(job)) or stack
        announce(job.review, culprit(job.review, frame), stack)

    @staticmethod
    def _set_aside(job: Watched[Any]) -> None:
        job.aside = job.aside or job.workers.set_aside(job)

    def _frame(self, job: Watched[Any]) -> FrameType | None:
        if job is self._async.holder():
            return sys._current_frames().get(self._async.thread)
        if job.thread is None or job.is_over():
            return None
        return sys._current_frames().get(job.thread.ident or 0)


def _jam(lane: Lane) -> str:
    return f"{MOST_STUCK} calls to {lane.work} of {lane.resource} are stuck"


def _interrupt(thread: int) -> None:
    """Takes effect when the thread next runs Python code, so not while it sleeps or waits for a lock."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Interrupted))

"""Threads for work that must not hold the event loop: users' checks, and large reviews."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from time import monotonic
from typing import Any, Generic, TypeVar

from crdhook.conversion.step.calling import Interrupted

_Result = TypeVar("_Result")


class Job(Generic[_Result]):
    """Work for a thread, and what has become of it."""

    __slots__ = ("began", "ended", "error", "result", "thread", "wake", "work")
    result: _Result

    def __init__(self, work: Callable[[], _Result]) -> None:
        self.work: Callable[[], _Result] | None = work
        self.error: BaseException | None = None
        self.wake: Callable[[], object] | None = None
        self.thread: threading.Thread | None = None
        """None while it waits for one."""
        self.began = 0.0
        self.ended = False

    def is_over(self) -> bool:
        return self.ended or (self.thread is not None and not self.thread.is_alive())


current_job: ContextVar[Job[Any] | None] = ContextVar("current_job", default=None)
"""Tasks inherit it, which tells whose async check a task is."""


class Workers:
    """Unlike a ThreadPoolExecutor's, these threads are daemons, so a stuck check cannot keep the process alive."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._jobs: SimpleQueue[Job[Any]] = SimpleQueue()
        self._threads = 0
        self._unfinished: set[Job[Any]] = set()

    async def run(self, job: Job[_Result], timeout: float | None = None) -> _Result:
        """Raises TimeoutError if the job has not ended in time. One that has begun is left to run on."""
        ended = asyncio.Event()
        job.wake = partial(asyncio.get_running_loop().call_soon_threadsafe, ended.set)
        self._unfinished.add(job)
        self._hire()
        self._jobs.put(job)
        try:
            async with asyncio.timeout(timeout):
                await ended.wait()
        finally:
            job.work = job.wake = None  # nobody waits any more, so a job that has not begun need not
        if job.error is not None:
            raise job.error
        return job.result

    def set_aside(self, job: Job[Any]) -> bool:
        """Leave a job that has begun to its thread, which ends with it, and go on with a new one. False if too late."""
        if not self._claim(job):
            return False
        self._threads -= 1
        self._hire()
        return True

    def _claim(self, job: Job[Any]) -> bool:
        """A job is either finished by its thread or set aside by the loop. True for whichever comes first."""
        try:
            self._unfinished.remove(job)
        except KeyError:
            return False
        return True

    def _hire(self) -> None:
        """Start a thread if there is a job for one more, and room."""
        if self._threads < min(len(self._unfinished), self._most):
            self._threads += 1
            threading.Thread(target=self._work, name=f"crdhook-{self._name}", daemon=True).start()

    def _work(self) -> None:
        # Only a thread that is set aside gets interrupted, so an interruption that comes late hits no other job.
        with suppress(Interrupted):
            while self._do(self._jobs.get()):
                pass

    def _do(self, job: Job[Any]) -> bool:
        """False if the thread has been replaced meanwhile."""
        job.began, job.thread = monotonic(), threading.current_thread()
        current_job.set(job)
        try:
            work, job.work = job.work, None
            if work:
                job.result = work()
        except BaseException as error:
            job.error = error
        current_job.set(None)
        job.ended = True
        stays = self._claim(job)
        wake = job.wake
        if wake:
            with suppress(RuntimeError):  # the loop has closed
                wake()
        return stays

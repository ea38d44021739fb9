"""Threads for work that must not hold the event loop: users' checks, and large reviews."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_QUICK = 0.002
"""Most jobs end well within this. Blocking for them is cheaper than being woken through the loop."""


class _Job:
    __slots__ = ("done", "error", "result", "wake", "work")

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work: Callable[[], Any] | None = work
        self.result: Any = None
        self.error: BaseException | None = None
        self.wake: Callable[[], object] | None = None
        self.done = threading.Lock()
        self.done.acquire()


class Workers:
    """Unlike a ThreadPoolExecutor's, these threads are daemons, so a stuck check cannot keep the process alive."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._threads = 0
        self._unfinished: set[_Job] = set()

    async def run(self, work: Callable[[], _Result], timeout: float | None = None) -> _Result:
        """Raises TimeoutError if the work has not ended in time. Work that has begun is left to run on."""
        job = _Job(work)
        self._unfinished.add(job)
        unfinished = len(self._unfinished)
        if self._threads < min(unfinished, self._most):
            self._threads += 1
            threading.Thread(target=self._work, name=f"crdhook-{self._name}", daemon=True).start()
        self._jobs.put(job)
        if unfinished > 1 or not job.done.acquire(True, _QUICK):
            await self._wait(job, timeout)
        if job.error is not None:
            raise job.error
        result: _Result = job.result
        return result

    @staticmethod
    async def _wait(job: _Job, timeout: float | None) -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        job.wake = lambda: loop.call_soon_threadsafe(ended.set)
        try:
            if not job.done.acquire(False):
                async with asyncio.timeout(timeout):
                    await ended.wait()
        finally:
            job.work = job.wake = None

    def _work(self) -> None:
        while True:
            self._do(self._jobs.get())

    def _do(self, job: _Job) -> None:
        try:
            work, job.work = job.work, None
            job.result = work() if work else None
        except BaseException as error:
            job.error = error
        self._unfinished.discard(job)
        job.done.release()
        if wake := job.wake:
            with suppress(RuntimeError):  # the loop has closed
                wake()

"""Watching the event loop that async checks and mutators share. One that does not await holds up all the others."""

import asyncio
import threading
from collections.abc import Iterator
from time import monotonic
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from crdhook.admission import hooks
from crdhook.server.threads import Job, current_job

_HELD_SECONDS = 0.5


class AsyncHooks:
    def __init__(self) -> None:
        self._loop = hooks.shared_loop()
        self._loop.set_task_factory(self._make_task)
        self._owners: WeakKeyDictionary[asyncio.Task[Any], Job[Any]] = WeakKeyDictionary()
        self._awaited: dict[Job[Any], asyncio.Task[Any]] = {}
        self._asked: float | None = None
        self.thread = 0

    def ping(self) -> None:
        if self._asked is None:
            self._asked = monotonic()
            self._loop.call_soon_threadsafe(self._answer)

    def silence(self) -> float:
        """For how many seconds the loop has left a ping unanswered."""
        asked = self._asked
        return 0 if asked is None else monotonic() - asked

    def holder(self) -> Job[Any] | None:
        """The job whose hook keeps the loop from turning."""
        task = asyncio.current_task(self._loop)
        return self._owners.get(task) if task and self.silence() > _HELD_SECONDS else None

    def stack(self, job: Job[Any]) -> Iterator[FrameType]:
        """Where the job's hook awaits, outermost first."""
        task = self._awaited.get(job)
        coroutine: Any = task.get_coro() if task else None
        while frame := getattr(coroutine, "cr_frame", None):
            yield frame
            coroutine = coroutine.cr_await

    def _answer(self) -> None:
        self._asked = None

    def _make_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        self.thread = threading.get_ident()
        task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
        if job := current_job.get():
            self._owners[task] = job
            if asyncio.current_task(loop) is None and job not in self._awaited:  # not one that the hook has made
                self._awaited[job] = task
                task.add_done_callback(lambda _: self._awaited.pop(job))
        return task

"""The server's side of its workers: which call runs when, and which is stopped. All of it runs on the event loop."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from msgspec import msgpack

from crdhook import metrics
from crdhook.workers.child import TICK, Clock, Stopped
from crdhook.workers.handle import NEW_WORKER, Body, WorkerHandle
from crdhook.workers.worker import SLOTS, Answer, Board, Spawner

_QUICK_SECONDS = 0.05
"""A call counts against the cores for this long at most. After that the next one starts beside it."""
_LOOKUP_SECONDS = 5
"""A call that looks up is left alone for this long, so that a slow API server is not asked twice."""
_SLOW_TICK = 0.2
"""Between two inspections while no call takes long."""
_IDLE_SECONDS = 60
_BLOATED = 32 << 20
"""Python keeps much of the memory that it frees, so a worker that has grown past this is replaced."""
_USABLE = 0.8
"""Of the memory that the server leaves. The rest is for what workers take between two measurements."""


class Call(ABC):
    """Work for a worker. Unless it is withdrawn, it ends in `finish` or in `fail`."""

    __slots__ = ("body", "displaced", "queue", "queued", "seconds", "task")
    queue: "Queue"
    queued: float

    def __init__(self, task: bytes, body: Body, seconds: float) -> None:
        self.task, self.body, self.seconds = task, body, seconds
        self.displaced: Stopped | None = None
        """What it was running when it had to make way."""

    @abstractmethod
    def finish(self, status: int, reply: Body, journal: bytes) -> None: ...

    @abstractmethod
    def fail(self, stopped: Stopped) -> None: ...

    def withdraw(self) -> None:
        """Drop it, unless it is running."""
        for calls in (self.queue.new, self.queue.displaced):
            with suppress(ValueError):
                calls.remove(self)


class _Worker(WorkerHandle):
    call: Call | None = None
    began = 0.0
    """When its call began, or its last one ended."""
    has_core = False


@dataclass(eq=False)
class Queue:
    """Calls that take turns with each other, and never wait for those of another queue.

    When slow calls hold all of its workers, the youngest of them makes way for a new call, and starts again later.
    """

    most_workers: int
    patience: float
    """How long a call runs, and a new one waits, before that happens."""
    bundler: "Bundler | None" = None
    new: deque[Call] = field(default_factory=deque)
    displaced: deque[Call] = field(default_factory=deque)
    workers: list[_Worker] = field(default_factory=list)
    """Those at work, the oldest call first."""
    cores_taken: int = 0


class Pool:
    """Make it before any thread starts, as it forks."""

    def __init__(self, answer: Answer, board: Board, queues: list[Queue], cores: int, memory: int) -> None:
        self._spawner = Spawner(answer, board)
        self._board, self._queues, self._memory = board, queues, memory
        self._cores = cores + cores // 2  # so that no core idles while this process hands out the next call
        self._free_slots = deque(range(SLOTS))
        self._idle: list[_Worker] = []
        self._clock = Clock()
        self._process = psutil.Process()
        self._room = 0.0
        """The memory that workers may still take."""
        self._timer: asyncio.TimerHandle | None = None
        self._is_resting = True
        self._last_call = self._inspected = -_SLOW_TICK
        self._endings: set[asyncio.Task[None]] = set()

    def submit(self, queue: Queue, call: Call) -> None:
        if self._is_resting:
            self._tick(expects_work=True)
        call.queue = queue
        call.queued = self._last_call = self._clock.now
        queue.new.append(call)
        self._start_calls(queue)

    def at_work(self) -> list[tuple[Call, float]]:
        """Each running call, and for how long it has run."""
        return [(each.call, self._clock.now - each.began) for each in self._busy() if each.call]

    def memory_used(self) -> int:
        """By the server and its workers, counting once what they share."""
        return self._process.memory_info().rss + sum(worker.memory for worker in self._idle + self._busy())

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for worker in self._idle + self._busy():
            worker.stop_listening()
            worker.kill()
        self._spawner.close()

    def _busy(self) -> list[_Worker]:
        return [worker for queue in self._queues for worker in queue.workers]

    def _start_calls(self, queue: Queue) -> None:
        while (calls := queue.new or queue.displaced) and queue.cores_taken < self._cores:
            # Calls that are known to be slow leave one worker for new ones.
            if len(queue.workers) >= queue.most_workers - (calls is queue.displaced):
                return
            worker = self._idle.pop() if self._idle else self._hire(queue)
            if worker is None:
                return
            now = self._clock.now
            call = (queue.bundler and queue.bundler.bundle(queue, now)) or calls.popleft()
            worker.send(call.task, call.body, call.queued + call.seconds - now)
            worker.call, worker.began, worker.has_core = call, now, True
            queue.workers.append(worker)
            queue.cores_taken += 1

    def _hire(self, queue: Queue) -> _Worker | None:
        if not self._free_slots or (queue.workers and self._room < NEW_WORKER):
            return None
        try:
            worker = _Worker(self._spawner, self._board, self._free_slots[0], self._finish, self._stop)
        except OSError:  # out of descriptors, perhaps; the next tick tries again
            return None
        self._free_slots.popleft()
        self._room -= NEW_WORKER
        return worker

    def _release(self, worker: _Worker, call: Call) -> None:
        call.queue.workers.remove(worker)
        call.queue.cores_taken -= worker.has_core
        worker.call, worker.began = None, self._clock.now

    def _finish(self, worker: _Worker, status: int, reply: Body, journal: bytes) -> None:
        call = worker.call
        if call is None:  # the user's code has written to the pipe
            self._stop(worker)
            return
        self._release(worker, call)
        self._idle.append(worker)
        if worker.memory > _BLOATED:
            self._stop(worker)
        self._start_calls(call.queue)
        call.finish(status, reply, journal)

    def _tick(self, expects_work: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        self._clock.advance()
        now, busy = self._clock.now, self._busy()
        is_waiting = any(queue.new or queue.displaced for queue in self._queues)
        self._is_resting = not (busy or is_waiting or expects_work or now - self._last_call < _SLOW_TICK)
        self._timer = asyncio.get_running_loop().call_later(_SLOW_TICK if self._is_resting else TICK, self._tick)
        # Most calls end before they are worth a look. A call's time counts from the tick before it.
        has_slow_call = any(now - worker.began >= 2 * TICK for worker in busy)
        is_stalled = is_waiting and not busy
        if has_slow_call or is_stalled or now - self._inspected >= _SLOW_TICK:
            self._supervise()

    def _supervise(self) -> None:
        self._inspected = self._clock.now
        metrics.count_calls()
        for worker in self._idle + self._busy():
            with suppress(psutil.NoSuchProcess):  # its pipe tells of that
                self._inspect(worker)
        self._limit_memory()
        for queue in self._queues:
            self._expire(queue)
            self._start_calls(queue)
            self._make_way(queue)

    def _inspect(self, worker: _Worker) -> None:
        now, call = self._clock.now, worker.call
        age = now - worker.began
        worker.measure_sharing(now, now if call else worker.began)
        if call is None:
            if age > _IDLE_SECONDS or worker.memory > _BLOATED:
                self._stop(worker)
        elif now > call.queued + call.seconds:
            self._stop(worker, f"did not finish within {call.seconds:.3g} s")
        elif age > TICK and worker.child:
            worker.measure()
            if worker.has_core and (age > _QUICK_SECONDS or worker.child.process.status() == psutil.STATUS_SLEEPING):
                call.queue.cores_taken -= 1
                worker.has_core = False
            if fault := worker.child.overrun():
                self._stop(worker, fault)

    def _limit_memory(self) -> None:
        """Idle workers go first, and then the largest."""
        workers = [*sorted(self._busy(), key=lambda each: each.memory), *self._idle]
        self._room = (self._memory - self._process.memory_info().rss) * _USABLE - sum(each.memory for each in workers)
        while workers and self._room < 0:
            worker = workers.pop()
            self._room += worker.memory
            limit = f"the replica's {self._memory >> 20} MiB"
            self._stop(worker, f"took {worker.memory >> 20} MiB of memory, for which {limit} had no room")

    def _expire(self, queue: Queue) -> None:
        for calls in (queue.new, queue.displaced):
            for call in [call for call in calls if self._clock.now > call.queued + call.seconds]:
                calls.remove(call)
                call.fail(call.displaced or Stopped(f"had no worker free for {call.seconds:.3g} s"))

    def _make_way(self, queue: Queue) -> None:
        now = self._clock.now
        if not queue.new or queue.cores_taken >= self._cores or now - queue.new[0].queued < queue.patience:
            return
        for worker in reversed(queue.workers[1:]):  # the oldest goes on, so that slow calls end too
            patience = _LOOKUP_SECONDS if self._board.looked_up[worker.slot] else queue.patience
            if worker.call and now - worker.began > patience:
                self._stop(worker, f"did not finish within {worker.call.seconds:.3g} s", again=True)
                return

    def _stop(self, worker: _Worker, fault: str | None = None, *, again: bool = False) -> None:
        """End a worker. Its call fails with the fault, or with `again` waits to start anew."""
        call = worker.call
        if call:
            self._release(worker, call)
        else:
            self._idle.remove(worker)

        async def end() -> None:
            stopped = await worker.end(fault)
            self._free_slots.append(worker.slot)
            if call and again:
                call.displaced = stopped
                call.queue.displaced.append(call)
            elif call:
                call.fail(stopped)

        worker.stop_listening()
        ending = asyncio.create_task(end())
        self._endings.add(ending)
        ending.add_done_callback(self._endings.discard)
        if call:
            self._start_calls(call.queue)


# Short calls that wait together go to one worker together, which saves up to a tenth of their time.
#
# A bundle has a short deadline. If it fails in any way, its calls start again singly, so each is judged by itself.

BUNDLE = b"bundle"
_MOST_CALLS = 8
_LARGEST_BODY = 16384
_BUNDLE_SECONDS = 0.2
_PAUSE_SECONDS = 60
"""After one has failed, there are none for this long."""


class Bundler:
    """For the calls of one task, which must do no harm if they run twice."""

    def __init__(self, task: bytes) -> None:
        self._task, self.paused_until = task, 0.0

    def bundle(self, queue: Queue, now: float) -> Call | None:
        waiting = queue.new
        if len(waiting) < 3 or now < self.paused_until:
            return None
        calls: list[Call] = []
        for _ in range(min(len(waiting) - 1, _MOST_CALLS)):  # the last is for another core
            if waiting[0].task == self._task and len(waiting[0].body) <= _LARGEST_BODY:
                calls.append(waiting.popleft())
        return _Bundle(self, calls, now) if calls else None


class _Bundle(Call):
    def __init__(self, bundler: Bundler, calls: list[Call], now: float) -> None:
        super().__init__(BUNDLE, msgpack.encode([call.body for call in calls]), _BUNDLE_SECONDS)
        self._bundler, self._calls = bundler, calls
        self.queue, self.queued = calls[0].queue, now

    def finish(self, status: int, reply: Body, journal: bytes) -> None:
        for call, answer in zip(self._calls, msgpack.decode(reply), strict=True):
            call.finish(*answer)

    def fail(self, stopped: Stopped) -> None:
        self._bundler.paused_until = self.queued + _PAUSE_SECONDS
        self.queue.new.extendleft(reversed(self._calls))


def answer_bundle(body: Body, answer: Callable[[bytes], tuple[int, list[bytes]]]) -> list[bytes]:
    """The worker's side."""
    answers = []
    for each in msgpack.decode(body):
        status, parts = answer(each)
        answers.append((status, b"".join(parts), metrics.take_journal()))
    return [msgpack.encode(answers)]

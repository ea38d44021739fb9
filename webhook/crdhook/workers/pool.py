"""The server's side of its workers: which call runs when, and which is stopped. All of it runs on the event loop."""

import asyncio
import math
import mmap
import os
import signal
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from crdhook import metrics
from crdhook.workers.child import LAST_WORDS_TICKS, TICK, Child, Clock, Stopped
from crdhook.workers.worker import CALL, REPLY, SLOTS, Answer, Board, Spawner

Body = bytes | memoryview

_QUICK_SECONDS = 0.05
"""A call counts against the cores for this long at most. After that the next one starts beside it."""
_LOOKUP_SECONDS = 5
"""A call that looks up is left alone for this long, so that a slow API server is not asked twice."""
_IDLE_TICK = 0.2
_SHARING_SECONDS = 1
_READ = 1 << 16
_IDLE_SECONDS = 60
_NEW_WORKER = 8 << 20
_BLOATED = 32 << 20
"""Python keeps much of the memory that it frees, so a worker that has grown past this is replaced."""
_USABLE = 0.8
"""Of the memory that the server leaves. The rest is for what workers take between two measurements."""


@dataclass(slots=True, eq=False)
class Call:
    task: bytes
    body: Body
    seconds: float
    on_reply: Callable[[int, Body], None]
    on_stop: Callable[[Stopped], None]
    deadline: float = 0
    queued: float = 0
    displaced: Stopped | None = None
    """What it was running when it had to make way."""


@dataclass(eq=False)
class Queue:
    """Calls that take turns with each other, and never wait for those of another queue.

    When slow calls hold all of its workers, the youngest of them makes way for a new call, and starts again later.
    """

    most_workers: int
    patience: float
    """How long a call runs, and a new one waits, before that happens."""
    new: deque[Call] = field(default_factory=deque)
    displaced: deque[Call] = field(default_factory=deque)
    workers: list["_Worker"] = field(default_factory=list)
    """Those at work, the oldest call first."""
    cores_taken: int = 0


class Pool:
    """Make it before any thread starts, as it forks."""

    def __init__(self, answer: Answer, board: Board, queues: list[Queue], cores: int, memory: int) -> None:
        self._spawner = Spawner(answer, board)
        self._board, self._queues, self._cores, self._memory = board, queues, cores, memory
        self._free_slots = deque(range(SLOTS))
        self._idle: list[_Worker] = []
        self._clock = Clock()
        self._process = psutil.Process()
        self._room = 0.0
        """The memory that workers may still take."""
        self._timer: asyncio.TimerHandle | None = None
        self._is_resting = True
        self._endings: set[asyncio.Task[None]] = set()

    def submit(self, queue: Queue, call: Call) -> None:
        """One of the call's two callbacks will be called."""
        if self._is_resting:
            self._tick(expects_work=True)
        call.queued = self._clock.now
        call.deadline = call.queued + call.seconds
        queue.new.append(call)
        self._start_calls(queue)

    def withdraw(self, queue: Queue, call: Call) -> None:
        """Drop a call that nobody waits for any more, unless it is running."""
        for calls in (queue.new, queue.displaced):
            with suppress(ValueError):
                calls.remove(call)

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

    def _busy(self) -> list["_Worker"]:
        return [worker for queue in self._queues for worker in queue.workers]

    def _start_calls(self, queue: Queue) -> None:
        while queue.cores_taken < self._cores:
            # Calls that are known to be slow leave one worker for new ones.
            calls, most = (queue.new, queue.most_workers) if queue.new else (queue.displaced, queue.most_workers - 1)
            if not calls or len(queue.workers) >= most:
                return
            worker = self._idle.pop() if self._idle else self._hire(queue)
            if worker is None:
                return
            worker.begin(queue, calls.popleft(), self._clock.now)

    def _hire(self, queue: Queue) -> "_Worker | None":
        if not self._free_slots or (queue.workers and self._room < _NEW_WORKER):
            return None
        try:
            worker = _Worker(self._spawner, self._board, self._free_slots[0], self._finish, self._stop)
        except OSError:  # out of descriptors, perhaps; the next tick tries again
            return None
        self._free_slots.popleft()
        self._room -= _NEW_WORKER
        return worker

    def _finish(self, worker: "_Worker", status: int, reply: Body, journal: Body) -> None:
        queue, call = worker.queue, worker.release(self._clock.now)
        assert queue and call
        self._idle.append(worker)
        if worker.memory > _BLOATED:
            self._stop(worker)
        self._start_calls(queue)
        call.on_reply(status, reply)
        metrics.replay(journal)

    def _tick(self, expects_work: bool = False) -> None:
        if self._timer:
            self._timer.cancel()
        self._clock.advance()
        has_work = any(queue.workers or queue.new or queue.displaced for queue in self._queues)
        self._is_resting = not (has_work or expects_work)
        self._timer = asyncio.get_running_loop().call_later(_IDLE_TICK if self._is_resting else TICK, self._tick)
        for worker in self._idle + self._busy():
            with suppress(psutil.NoSuchProcess):  # its socket tells of that
                self._inspect(worker)
        self._limit_memory()
        for queue in self._queues:
            self._expire(queue)
            self._start_calls(queue)
            self._make_way(queue)

    def _inspect(self, worker: "_Worker") -> None:
        now = self._clock.now
        age = now - worker.began
        worker.measure_sharing(now)
        if worker.call is None:
            if age > _IDLE_SECONDS or worker.memory > _BLOATED:
                self._stop(worker)
        elif now > worker.call.deadline:
            self._stop(worker, f"did not finish within {worker.call.seconds:.3g} s")
        elif age > TICK and worker.child:  # most calls end before they are worth a look
            worker.measure()
            if worker.has_core and (age > _QUICK_SECONDS or worker.child.process.status() == psutil.STATUS_SLEEPING):
                worker.give_up_core()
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
            for call in [call for call in calls if self._clock.now > call.deadline]:
                calls.remove(call)
                call.on_stop(call.displaced or Stopped(f"had no worker free for {call.seconds:.3g} s"))

    def _make_way(self, queue: Queue) -> None:
        now = self._clock.now
        if not queue.new or queue.cores_taken >= self._cores or now - queue.new[0].queued < queue.patience:
            return
        for worker in reversed(queue.workers[1:]):  # the oldest goes on, so that slow calls end too
            patience = _LOOKUP_SECONDS if self._board.looked_up[worker.slot] else queue.patience
            if worker.call and now - worker.began > patience:
                self._stop(worker, f"did not finish within {worker.call.seconds:.3g} s", again=True)
                return

    def _stop(self, worker: "_Worker", fault: str | None = None, *, again: bool = False) -> None:
        """End a worker. Its call fails with the fault, or with `again` waits to start anew."""
        queue, call = worker.queue, worker.release(self._clock.now)
        if call is None:
            self._idle.remove(worker)

        async def end() -> None:
            stopped = await worker.end(fault)
            self._free_slots.append(worker.slot)
            if queue and call and again:
                call.displaced = stopped
                queue.displaced.append(call)
            elif call:
                call.on_stop(stopped)

        worker.stop_listening()
        ending = asyncio.create_task(end())
        self._endings.add(ending)
        ending.add_done_callback(self._endings.discard)
        if queue:
            self._start_calls(queue)


class _Worker:
    """One process, the socket to it, and the call that it has."""

    def __init__(
        self,
        spawner: Spawner,
        board: Board,
        slot: int,
        on_reply: Callable[["_Worker", int, Body, Body], None],
        on_end: Callable[["_Worker"], None],
    ) -> None:
        self.slot = slot
        self.queue: Queue | None = None
        self.call: Call | None = None
        self.began = 0.0
        """When its call began, or its last one ended."""
        self.has_core = False
        self.memory = _NEW_WORKER
        """What it does not share with other processes."""
        self._board, self._on_reply, self._on_end = board, on_reply, on_end
        self._child: Child | None = None
        self._shared = 0
        self._measured_at = -math.inf
        self._sending: asyncio.Task[Any] | None = None
        self._reply: memoryview | None = None
        self._received = 0
        self._loop = asyncio.get_running_loop()
        board.pids[slot] = 0
        self._socket, theirs = socket.socketpair()
        self._pipe, their_pipe = os.pipe()
        with theirs, open(their_pipe, "wb"):
            spawner.spawn(slot, theirs.fileno(), their_pipe)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._receive)

    @property
    def child(self) -> Child | None:
        """None until the process has started."""
        if self._child is None and (pid := self._board.pids[self.slot]):
            with suppress(psutil.NoSuchProcess):
                self._child = Child(pid, self._board.page(self.slot), self._pipe)
        return self._child

    def begin(self, queue: Queue, call: Call, now: float) -> None:
        self.queue, self.call, self.began, self.has_core = queue, call, now, True
        queue.workers.append(self)
        queue.cores_taken += 1
        head = CALL.pack(call.deadline - now, len(call.task), len(call.body)) + call.task
        try:
            sent = self._socket.sendmsg((head, call.body))
        except OSError:  # it has ended, which `_receive` will find
            return
        if sent < len(head) + len(call.body):
            self._sending = asyncio.create_task(
                self._send(head[sent:], memoryview(call.body)[max(sent - len(head), 0) :])
            )

    def give_up_core(self) -> None:
        if self.queue and self.has_core:
            self.queue.cores_taken -= 1
        self.has_core = False

    def release(self, now: float) -> Call | None:
        """Take its call away, if it has one."""
        self.give_up_core()
        if self.queue:
            self.queue.workers.remove(self)
        call, self.queue, self.call, self.began = self.call, None, None, now
        return call

    def measure(self) -> None:
        if self.child:
            self.memory = self.child.process.memory_info().rss - self._shared

    def measure_sharing(self, now: float) -> None:
        """Finding out which pages are its own takes a millisecond, so it is done seldom, and only after work."""
        has_worked = self.call or self.began >= self._measured_at
        if has_worked and now - self._measured_at > _SHARING_SECONDS and self.child:
            self._measured_at = now
            try:
                usage = self.child.process.memory_full_info()
                self.memory, self._shared = usage.uss, usage.rss - usage.uss
            except psutil.AccessDenied:  # macOS
                self._shared = self._shared or self.child.process.memory_info().rss

    def stop_listening(self) -> None:
        self._loop.remove_reader(self._socket)
        if self._sending:
            self._sending.cancel()

    async def end(self, fault: str | None) -> Stopped:
        if self.child:
            self.child.ask_for_stack()
        for _ in range(LAST_WORDS_TICKS):
            await asyncio.sleep(TICK)
            if self.child is None or self.child.has_ended():
                break
        return self.kill(fault)

    def kill(self, fault: str | None = None) -> Stopped:
        stopped = Stopped(fault or "could not start a worker")
        if self.child:
            stopped = self.child.kill(fault)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.child.process.pid, signal.SIGKILL)
        self._board.looked_up[self.slot] = 0
        self._socket.close()
        os.close(self._pipe)
        return stopped

    async def _send(self, *parts: Body) -> None:
        with suppress(OSError):
            for part in parts:
                await self._loop.sock_sendall(self._socket, part)

    def _receive(self) -> None:
        try:
            if self._reply is None:
                self._receive_start()
            else:
                self._receive_more(self._reply)
        except BlockingIOError:
            pass
        except (EOFError, OSError):
            self._on_end(self)

    def _receive_start(self) -> None:
        """A worker writes the head of its reply in one piece, and usually the rest with it."""
        start = self._socket.recv(_READ)
        if len(start) < REPLY.size or self.call is None:
            raise EOFError
        size = REPLY.size + sum(REPLY.unpack_from(start)[1:])
        if len(start) == size:
            self._deliver(start)
            return
        # These pages are taken as they fill, and go back to the system as soon as the reply has been sent.
        self._reply = memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
        self._reply[: len(start)], self._received = start, len(start)

    def _receive_more(self, reply: memoryview) -> None:
        size = self._socket.recv_into(reply[self._received :])
        if not size:
            raise EOFError
        self._received += size
        if self._received == len(reply):
            self._reply = None
            self._deliver(reply)

    def _deliver(self, reply: Body) -> None:
        status, size, _ = REPLY.unpack_from(reply)
        end = REPLY.size + size
        self._on_reply(self, status, reply[REPLY.size : end], reply[end:])

"""The server's hold on one worker: its pipes, its memory and its end."""

import asyncio
import math
import mmap
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

import psutil

from crdhook.workers.child import LAST_WORDS_TICKS, TICK, Child, Stopped, post_mortem
from crdhook.workers.worker import CALL, REPLY, Board, Spawner

Body = bytes | memoryview

NEW_WORKER = 8 << 20
"""The memory that one is taken to have until it is measured."""
_SHARING_SECONDS = 1
_READ = 1 << 16


class WorkerHandle:
    """Pipes, since a call takes 20 µs longer through a socket."""

    def __init__(
        self,
        spawner: Spawner,
        board: Board,
        slot: int,
        on_reply: Callable[[Self, int, Body, bytes], None],
        on_end: Callable[[Self], None],
    ) -> None:
        self.slot = slot
        self.memory = NEW_WORKER
        """What it does not share with other processes."""
        self._board, self._on_reply, self._on_end = board, on_reply, on_end
        self._child: Child | None = None
        self._shared = 0
        self._measured_at = -math.inf
        self._unsent: list[Body] = []
        self._reply: memoryview | None = None
        self._received = 0
        self._loop = asyncio.get_running_loop()
        board.pids[slot] = 0
        with ExitStack() as ours, ExitStack() as theirs:
            calls, self._calls = _pipe(theirs, ours)
            self._replies, replies = _pipe(ours, theirs)
            self._last_words, last_words = _pipe(ours, theirs)
            spawner.spawn(slot, [calls, replies, last_words])
            self._close = ours.pop_all().close
        os.set_blocking(self._calls, False)
        os.set_blocking(self._replies, False)
        self._loop.add_reader(self._replies, self._receive)

    @property
    def child(self) -> Child | None:
        """None until the process has started."""
        if self._child is None and (pid := self._board.pids[self.slot]):
            with suppress(psutil.NoSuchProcess):
                self._child = Child(pid, self._board.page(self.slot), self._last_words)
        return self._child

    def send(self, task: bytes, body: Body, seconds: float) -> None:
        head = CALL.pack(seconds, len(task), len(body)) + task
        try:
            sent = os.writev(self._calls, (head, body))
        except OSError:  # it has ended, which `_receive` will find
            return
        if sent < len(head) + len(body):
            self._unsent = [head[sent:], memoryview(body)[max(sent - len(head), 0) :]]
            self._loop.add_writer(self._calls, self._send_rest)

    def measure(self) -> None:
        if self.child:
            self.memory = self.child.process.memory_info().rss - self._shared

    def measure_sharing(self, now: float, worked_until: float) -> None:
        """Finding out which pages are its own takes a millisecond, so it is done seldom, and only after work."""
        if worked_until >= self._measured_at and now - self._measured_at > _SHARING_SECONDS and self.child:
            self._measured_at = now
            try:
                usage = self.child.process.memory_full_info()
                self.memory, self._shared = usage.uss, usage.rss - usage.uss
            except psutil.AccessDenied:  # macOS
                self._shared = self._shared or self.child.process.memory_info().rss

    def stop_listening(self) -> None:
        self._loop.remove_reader(self._replies)
        self._stop_sending()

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
        if self.child:  # its code may have left the group
            with suppress(psutil.NoSuchProcess):
                self.child.process.kill()
        if pid := self._board.pids[self.slot]:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            stopped = post_mortem(self._board.page(self.slot), self._last_words, fault)
        self._board.looked_up[self.slot] = 0
        self._close()
        return stopped

    def _send_rest(self) -> None:
        head, body = self._unsent
        try:
            sent = os.writev(self._calls, self._unsent)
        except BlockingIOError:
            return
        except OSError:
            sent = len(head) + len(body)
        self._unsent = [head[sent:], body[max(sent - len(head), 0) :]]
        if not any(self._unsent):
            self._stop_sending()

    def _stop_sending(self) -> None:
        self._loop.remove_writer(self._calls)
        self._unsent = []

    def _receive(self: Self) -> None:
        try:
            reply = self._read_start() if self._reply is None else self._read_more(self._reply)
        except BlockingIOError:
            return
        except (EOFError, OSError):
            self._on_end(self)
            return
        if reply:
            status, journal_size, _ = REPLY.unpack_from(reply)
            end = REPLY.size + journal_size
            self._on_reply(self, status, reply[end:], bytes(reply[REPLY.size : end]))

    def _read_start(self) -> Body | None:
        """The reply, if it is whole. A worker writes its head in one piece, and usually the rest with it."""
        start = os.read(self._replies, _READ)
        if len(start) < REPLY.size:
            raise EOFError
        _, journal_size, body_size = REPLY.unpack_from(start)
        size = REPLY.size + journal_size + body_size
        if len(start) == size:
            return start
        # These pages are taken as they fill, and go back to the system as soon as the reply has been sent.
        self._reply = memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
        self._reply[: len(start)], self._received = start, len(start)
        return None

    def _read_more(self, reply: memoryview) -> Body | None:
        size = os.readv(self._replies, [reply[self._received :]])
        if not size:
            raise EOFError
        self._received += size
        if self._received < len(reply):
            return None
        self._reply = None
        return reply


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """A pipe, with who is to close each end."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends

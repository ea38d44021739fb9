"""A worker's own side: it is forked, and then answers calls from its pipe, one at a time.

Workers are forked from a spawner, which the server forks once the app has loaded. So they share the app's memory and
start in milliseconds, but inherit none of the server's threads, connections or keys.
"""

import mmap
import os
import signal
import socket
import struct
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

from crdhook import metrics, running
from crdhook.errors import CrdhookError
from crdhook.workers.child import supervised

CALL = struct.Struct("dQQ")
"""The seconds that are left, and the sizes of the task and the body, which follow."""
REPLY = struct.Struct("QQQ")
"""The status, and the sizes of the metrics' journal and the body, which follow."""

Answer = Callable[[bytes, bytes | memoryview, float], tuple[int, list[bytes]]]
"""Takes a task, a body and the seconds that are left. Gives an HTTP status, and the reply in parts."""

SLOTS = 256

_SLOT = struct.Struct("Q")
_SMALL_LOOKUPS = 1 << 17
"""A review that has read less than this never waits for the budget."""
_POLL_SECONDS = 0.005
_LARGE_BODY = 1 << 20
_SLICE = 1 << 16


class Board:
    """Memory that the server and all workers share, with a slot for each worker. Only that worker writes to it."""

    def __init__(self, lookup_budget: int) -> None:
        self.pids = memoryview(mmap.mmap(-1, SLOTS * 8)).cast("q")
        self.looked_up = memoryview(mmap.mmap(-1, SLOTS * 8)).cast("q")
        """The bytes that each worker's review has read from the cluster."""
        self.own_slot = 0
        self._pages = memoryview(mmap.mmap(-1, SLOTS * running.PAGE_BYTES))
        self._lookup_budget = lookup_budget

    def page(self, slot: int) -> memoryview:
        return self._pages[slot * running.PAGE_BYTES : (slot + 1) * running.PAGE_BYTES]

    def take_for_lookup(self, size: int, deadline: float | None) -> None:
        """Count bytes that this worker has read, and wait while all workers together hold more than the budget.

        The one that holds the most never waits, so some review always gets to its end and frees its share.
        """
        self.looked_up[self.own_slot] += size
        while self.looked_up[self.own_slot] > _SMALL_LOOKUPS:
            held = self.looked_up.tolist()
            if sum(held) <= self._lookup_budget or held.index(max(held)) == self.own_slot:
                return
            if deadline is not None and time.monotonic() > deadline:
                raise CrdhookError("other large look-ups held the memory for them; try again, or look up less")
            time.sleep(_POLL_SECONDS)


class Spawner:
    """Forks a worker on request."""

    def __init__(self, answer: Answer, board: Board) -> None:
        self._answer, self._board = answer, board
        self._apps_files = _open_files()
        self._start()

    def spawn(self, slot: int, pipes: list[int]) -> None:
        """Does not wait. The pipes are for calls, replies and last words. The worker puts its id on the board."""
        try:
            socket.send_fds(self._requests, [_SLOT.pack(slot)], pipes)
        except ConnectionError:  # someone has killed the spawner
            self.close()
            self._start()
            socket.send_fds(self._requests, [_SLOT.pack(slot)], pipes)

    def close(self) -> None:
        self._requests.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair()
        self._pid = _fork(lambda: self._serve(theirs))
        theirs.close()

    def _serve(self, requests: socket.socket) -> None:
        for inherited in _open_files() - self._apps_files - {requests.fileno()}:
            os.close(inherited)
        signal.set_wakeup_fd(-1)
        # A signal to the whole group of processes is meant for the server, which still needs workers while it drains.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps them
        while self._spawn_next(requests):
            pass

    def _spawn_next(self, requests: socket.socket) -> bool:
        """False once the server has gone."""
        message, files, *_ = socket.recv_fds(requests, _SLOT.size, 3)
        if not message:
            return False

        def work() -> None:
            requests.close()
            _work(self._answer, self._board, *_SLOT.unpack(message), *files)

        with suppress(OSError):  # such as the limit on processes; the server sees a worker that has ended
            _fork(work)
        for file in files:
            os.close(file)
        return True


def _work(answer: Answer, board: Board, slot: int, calls: int, replies: int, last_words: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # so that any program that it starts can be killed with it
    for pipe in (calls, replies, last_words):
        os.set_inheritable(pipe, False)
    with suppress(OSError):  # should the kernel have to kill for memory, it takes a worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    running.write_to(board.page(slot))
    # Its last words must be said before the replies end, on which the server kills it.
    with open(calls, "rb", _SLICE) as source, open(replies, "wb", _SLICE) as out, supervised(last_words):
        board.own_slot, board.pids[slot] = slot, os.getpid()
        while head := source.read(CALL.size):
            seconds, task_size, body_size = CALL.unpack(head)
            running.clear()
            status, parts = answer(source.read(task_size), _read_body(source, body_size), seconds)
            board.looked_up[slot] = 0
            journal = metrics.take_journal()
            out.write(REPLY.pack(status, len(journal), sum(map(len, parts))) + journal)
            parts.reverse()
            while parts:  # each part of a large reply is freed as it is sent
                out.write(parts.pop())
            out.flush()


def _read_body(source: BinaryIO, size: int) -> bytes | memoryview:
    """A large one gets pages of its own, since malloc would keep them after the call."""
    if size <= _LARGE_BODY:
        return source.read(size)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    while pages.write(source.read(min(size - pages.tell(), _SLICE))):
        pass
    return memoryview(pages)


def _fork(work: Callable[[], None]) -> int:
    sys.stdout.flush()
    return os.fork() or _live_and_die(work)


def _live_and_die(work: Callable[[], None]) -> NoReturn:
    """A forked process must not return into its parent's code, nor run its exit handlers."""
    try:
        with suppress(ConnectionError):
            work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _open_files() -> set[int]:
    listed = map(int, os.listdir("/dev/fd"))
    return {file for file in listed if os.path.exists(f"/dev/fd/{file}")}  # less the listing's own

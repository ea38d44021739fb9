"""A forked process that runs users' code: how it starts, and how its supervisor measures it and ends it."""

import faulthandler
import fcntl
import math
import mmap
import os
import select
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

import psutil

from crdhook import running
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import describe, encode
from crdhook.problems import printable

CPU_SECONDS = 5
"""For one run of a rule, check or mutator."""
MEMORY = 512 << 20
"""The limit of the manifests' pods."""
TICK = 0.005
"""Between two measurements. Memory fills at a few GB a second, so this is what it can overshoot by."""
LAST_WORDS_TICKS = 40
"""How long a process gets to print its stack before it is killed."""

_LONGEST_STEP = 0.25
_OUT_OF_MEMORY = "MemoryError\n"


def container_memory() -> float:
    """The limit of this process's container in bytes, or infinity."""
    [limit] = _read_cgroup("memory.max") or _read_cgroup("memory/memory.limit_in_bytes") or [math.inf]
    return limit


def container_cores() -> float:
    """The CPU limit of this process's container, or infinity."""
    older = _read_cgroup("cpu/cpu.cfs_quota_us") + _read_cgroup("cpu/cpu.cfs_period_us")
    quota, period = _read_cgroup("cpu.max") or older or [math.inf, 1]
    return quota / period


def _read_cgroup(name: str) -> list[float]:
    """The numbers in a file of cgroup v2 or v1, which write `max` and `-1` for no limit."""
    try:
        return [
            float(word) if word.isdecimal() else math.inf for word in Path("/sys/fs/cgroup", name).read_text().split()
        ]
    except OSError:
        return []


class Stopped(CrdhookError):
    """Work was given up. The message names the code and the limit, as in `check quota did not finish within 8.5 s`."""

    def __init__(self, fault: str, note: running.Note | None = None, stack: str = "") -> None:
        self.label = note.label if note else ""
        """The user's function that ran last, if any did."""
        self.subject = note.subject if note else ""
        self.stack = stack
        culprit = self.label or "crdhook"
        if note and note.label and not note.run and not stack.startswith(_OUT_OF_MEMORY):
            culprit = f"crdhook, after {note.label},"
        super().__init__(f"{culprit} {fault}")


class Clock:
    """Seconds during which this process ran. A pause, by a debugger or a frozen node, is held against nobody."""

    def __init__(self) -> None:
        self.now = 0.0
        self._read_at = monotonic()

    def advance(self) -> None:
        """Call it several times a second."""
        before, self._read_at = self._read_at, monotonic()
        self.now += min(self._read_at - before, _LONGEST_STEP)


class Child:
    """The supervisor's side of a process that has entered `supervised`."""

    def __init__(self, pid: int, page: memoryview | mmap.mmap, pipe: int) -> None:
        """`pipe` is the end to read. Raises psutil.NoSuchProcess, as its methods may."""
        self.process = psutil.Process(pid)
        self._page, self._pipe = page, pipe
        self._run, self._cpu_before_run = 0, 0.0

    @property
    def note(self) -> running.Note:
        return running.read(self._page)

    def overrun(self) -> str | None:
        """The fault, once one run of the user's code has computed for too long."""
        run = self.note.run
        times = self.process.cpu_times()
        cpu = times.user + times.system
        if run != self._run:
            self._run, self._cpu_before_run = run, cpu
        if run and cpu - self._cpu_before_run > CPU_SECONDS:
            return f"did not finish within {CPU_SECONDS} s of CPU time"
        return None

    def ask_for_stack(self) -> None:
        """It prints its stack and dies, whatever it is doing, unless its code has taken over the signal."""
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(signal.SIGUSR1)

    def has_ended(self, wait: float = 0) -> bool:
        return _is_closed(self._pipe, wait)

    def kill(self, fault: str | None) -> Stopped:
        """Make sure of its end, and say what happened. Without a `fault`, it has ended by itself."""
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        return post_mortem(self._page, self._pipe, fault)


def post_mortem(page: memoryview | mmap.mmap, pipe: int, fault: str | None) -> Stopped:
    """What a process has left behind, even one that ended before anyone looked at it."""
    os.set_blocking(pipe, False)
    stack = ""
    with suppress(BlockingIOError):
        stack = os.read(pipe, 1 << 16).decode(errors="replace")
    if stack.startswith(_OUT_OF_MEMORY):
        fault = "ran out of memory"
    return Stopped(fault or "crashed or ended its process", running.read(page), stack)


@contextmanager
def supervised(pipe: int) -> Iterator[None]:
    """Around all that a child does. It dies with whoever reads the pipe, and prints its stack there if it is stopped.

    Neither needs the GIL, so they hold in the middle of any call into C.
    """
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)  # SIGIO, which is fatal, comes when the other end closes
    if _is_closed(pipe):
        os.kill(os.getpid(), signal.SIGKILL)
    faulthandler.enable(pipe, all_threads=False)
    faulthandler.register(signal.SIGUSR1, pipe, all_threads=False, chain=True)
    try:
        yield
    except MemoryError as error:
        stack = "".join(traceback.format_tb(error.__traceback__, limit=-100))
        os.write(pipe, (_OUT_OF_MEMORY + stack).encode())
        os.kill(os.getpid(), signal.SIGKILL)


def _is_closed(pipe: int, wait: float = 0) -> bool:
    """Whether its other end is."""
    events = select.poll()
    events.register(pipe, select.POLLHUP)
    return bool(events.poll(wait * 1000))


# The server's limits on users' code, for a command: all of it runs in one child, which this process watches.

_SECONDS = 30
"""For one run that waits. The API server gives no call longer."""
_GROWTH = 3
_LONGEST_ARGUMENT = 400
_STACK_LINES = 4


@contextmanager
def limited() -> Iterator[None]:
    """The block runs in a child. This process ends as that does, or with an error that names code and object."""
    page = mmap.mmap(-1, running.PAGE_BYTES)
    pipe, childs_pipe = os.pipe()
    pid = os.fork()
    if pid:
        os.close(childs_pipe)
        os._exit(_supervise(Child(pid, page, pipe)))
    os.close(pipe)
    running.write_to(page, _describe)
    with supervised(childs_pipe):
        yield


def _describe(obj: Any, argument: Any) -> str:
    name = f" on {describe(obj)}" if obj else ""
    if argument is None:
        return name
    return f"{name}, given {encode(argument)[:_LONGEST_ARGUMENT].decode(errors='ignore')}"


def _supervise(child: Child) -> int:
    """Returns the exit code."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: _forward(child, number))
    outcome = _watch(child)
    if isinstance(outcome, str):
        child.ask_for_stack()
        child.has_ended(wait=LAST_WORDS_TICKS * TICK)
    elif outcome >= 0 and not child.note.run:
        return outcome
    elif -outcome in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        return 128 - outcome
    stopped = child.kill(outcome if isinstance(outcome, str) else None)
    advice = "A server would fail this call too. Fix the code, or bound the values that it takes"
    lines = [*stopped.stack.splitlines()[:_STACK_LINES], f"Error: {stopped}{stopped.subject}. {advice}"]
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
    return 1


def _forward(child: Child, number: int) -> None:
    """A terminal has sent its Ctrl-C to the child too."""
    if number != signal.SIGINT or not (os.isatty(0) or os.isatty(2)):
        with suppress(psutil.NoSuchProcess):
            child.process.send_signal(number)


def _watch(child: Child) -> int | str:
    """The child's exit code, or the limit that it has passed."""
    clock = Clock()
    run, began, most_memory = 0, 0.0, MEMORY
    while True:
        with suppress(psutil.TimeoutExpired):
            return int(child.process.wait(0) or 0)
        time.sleep(TICK)
        clock.advance()
        note = child.note
        if note.run != run:
            run, began = note.run, clock.now
        with suppress(psutil.ZombieProcess):
            memory = child.process.memory_info().rss
            if not note.label:  # large files take memory before any of the user's code has run, and so will the results
                most_memory = max(MEMORY, _GROWTH * memory)
            elif memory > most_memory:
                return f"took more than {most_memory >> 20} MiB of memory"
            if fault := child.overrun():
                return fault
        if run and clock.now - began > _SECONDS:
            return f"did not finish within {_SECONDS} s"

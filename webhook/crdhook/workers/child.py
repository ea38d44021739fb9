"""A forked process that runs users' code: how it starts, and how its supervisor measures it and ends it."""

import faulthandler
import fcntl
import math
import mmap
import os
import select
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

import psutil

from crdhook import running
from crdhook.errors import CrdhookError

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
        os.set_blocking(pipe, False)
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
        stack = ""
        with suppress(BlockingIOError):
            stack = os.read(self._pipe, 1 << 16).decode(errors="replace")
        if stack.startswith(_OUT_OF_MEMORY):
            fault = "ran out of memory"
        return Stopped(fault or "crashed or ended its process", self.note, stack)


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

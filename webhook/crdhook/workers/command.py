"""The server's limits on users' code, for a command: all of it runs in one child, which this process watches."""

import mmap
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from crdhook import running
from crdhook.jsontree.values import describe, encode
from crdhook.text import printable
from crdhook.workers.child import LAST_WORDS_TICKS, MEMORY, TICK, Child, Clock, supervised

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

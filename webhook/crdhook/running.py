"""Which of the user's functions is running, written where another process can read it.

A process that is killed for its time or its memory cannot say what it was doing, so it says so in advance.
"""

import mmap
import struct
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

_RUN = struct.Struct("Q")
_HEAD = struct.Struct("Q248s")
_SUBJECT = struct.Struct("768s")
PAGE_BYTES = _HEAD.size + _SUBJECT.size
_BLANK = bytes(PAGE_BYTES)

Describe = Callable[[Any, Any], str]
"""Takes the object and the argument that a function is about to get."""


class Note(NamedTuple):
    """What a page says."""

    run: int
    """Another number for each run of the user's code, and 0 once that has returned."""
    label: str
    """Such as `check quota`. It stays until the next run."""
    subject: str


class Interrupted(BaseException):
    """This process must not do the work at hand, so it is left to a worker. It is no failure of a rule."""


_page: memoryview | mmap.mmap | bytearray = bytearray(PAGE_BYTES)
_describe: Describe | None = None
_is_server = False
_runs = count(1)
_IDLE = (0, b"")
_current = _IDLE


def enter(label: str, obj: Any = None, argument: Any = None) -> tuple[int, bytes]:
    """Say that the user's code begins on this object. Pass the result to `leave`, in a `finally`."""
    global _current
    if _is_server:
        raise Interrupted
    if _describe:
        set_subject(_describe(obj, argument))
    outer = _current
    _current = outer[0] or next(_runs), label.encode()  # a rule that a check calls is part of the check's run
    _HEAD.pack_into(_page, 0, *_current)
    return outer


def leave(outer: tuple[int, bytes]) -> None:
    global _current
    _current = outer
    if outer is _IDLE:
        _RUN.pack_into(_page, 0, 0)
    else:
        _HEAD.pack_into(_page, 0, *outer)


def clear() -> None:
    """Forget the last run, as new work begins."""
    _page[:] = _BLANK


def set_subject(subject: str) -> None:
    _SUBJECT.pack_into(_page, _HEAD.size, subject.encode(errors="replace"))


def write_to(page: memoryview | mmap.mmap, describe: Describe | None = None) -> None:
    """From now on, keep the note in this shared memory. Without `describe`, it has no subject."""
    global _page, _describe, _is_server
    _page, _describe, _is_server = page, describe, False


def become_server() -> None:
    """From now on, raise `Interrupted` in place of any of the user's code, and of other work that may be long."""
    global _is_server
    _is_server = True


def require_worker() -> None:
    if _is_server:
        raise Interrupted


def read(page: memoryview | mmap.mmap) -> Note:
    run, label = _HEAD.unpack_from(page)
    [subject] = _SUBJECT.unpack_from(page, _HEAD.size)
    return Note(run, *(text.rstrip(b"\0").decode(errors="replace") for text in (label, subject)))

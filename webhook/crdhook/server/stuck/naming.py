"""Users' code that does not return: finding it on a stack, naming it, and remembering on which object."""

import logging
import traceback
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any, NamedTuple, Protocol

import msgspec

from crdhook import metrics
from crdhook.admission.hooks import Hook
from crdhook.conversion.step.calling import call_rule
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, describe, encode, member
from crdhook.server.faults import report
from crdhook.server.logs import MOST_FRAMES
from crdhook.server.threads import Job

CONVERT = "convert"
_REMEMBER_SECONDS = 60


class Lane(NamedTuple):
    """Calls that run the same code of the user's, and so get stuck together. Never made of a caller's words."""

    resource: str
    work: str
    """`convert`, or a webhook and an event, such as `validate UPDATE`."""


class Review(Protocol):
    """A review that is being answered."""

    @property
    def uid(self) -> str: ...

    @property
    def lane(self) -> Lane: ...

    @property
    def object(self) -> Object:
        """The object at hand. Its fields may still be undecoded."""

    @property
    def running(self) -> str:
        """The check or mutator at work, if any."""


class Stuck(CrdhookError):
    """The server has given up on a review. The message is for the caller."""

    def __init__(self, message: str, culprit: str = "") -> None:
        super().__init__(message)
        self.culprit = culprit
        """The rule, check or mutator, as in `check quota`."""


def users_call(frame: FrameType | None) -> FrameType | None:
    """The frame on this stack that called a rule, a check or a mutator."""
    while frame and frame.f_code is not call_rule.__code__ and frame.f_code is not Hook.call.__code__:
        frame = frame.f_back
    return frame


def culprit(review: Review, frame: FrameType | None) -> str:
    """What is running on this stack: `rule transform('spec.size')`, `check quota`, or nothing of the user's."""
    call = users_call(frame)
    if call and call.f_code is call_rule.__code__:
        return f"rule {call.f_locals['rule']}"
    return review.running


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """Outermost first."""
    return [each for each, _ in traceback.walk_stack(frame)][::-1] if frame else []


def announce(review: Review, running: str, stack: Iterable[FrameType]) -> None:
    metrics.STUCK.labels(review.lane.resource).inc()
    lines = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in list(stack)[-MOST_FRAMES:]).format()
    name = name_of(review.object)
    report(logging.ERROR, "a call is stuck", review.uid, name, running=running or "crdhook", stack="".join(lines))


def name_of(obj: Object) -> str:
    """`describe` for an object that is partly undecoded, and that another thread is working on."""
    metadata = {key: _text(member(obj, "metadata", key)) for key in ("name", "generateName", "namespace")}
    return describe({"kind": _text(obj.get("kind")), "metadata": metadata})


def _text(value: Any) -> str:
    if type(value) is msgspec.Raw:
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(value, type=str)
    return value if type(value) is str else ""


class _Entry(NamedTuple):
    reason: str
    until: float
    job: Job[Any] | None


class Quarantine:
    """Objects on which a rule got stuck. The API server asks for them again and again, and is refused at once."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def add(self, obj: Object, desired: str, reason: str, job: Job[Any] | None = None) -> None:
        """For a minute, and for as long as `job` holds its thread: one object must not take thread after thread."""
        self._entries[_fingerprint(obj, desired)] = _Entry(reason, monotonic() + _REMEMBER_SECONDS, job)

    def expire(self) -> None:
        for key, entry in list(self._entries.items()):
            if entry.job and entry.job.is_over():
                self._entries[key] = entry._replace(job=None)  # it holds the whole review in memory
            elif entry.job is None and entry.until < monotonic():
                del self._entries[key]

    def refuse(self, obj: Object, desired: str) -> None:
        """Raises Stuck for the very same object and version. An edit of the object gets it a new try."""
        if self._entries and (entry := self._entries.get(_fingerprint(obj, desired))):
            raise Stuck(entry.reason)


def _fingerprint(obj: Object, desired: str) -> int:
    return hash((encode(obj), desired))

"""Running a check again, on any object, to learn what each of its violations depends on."""

import sys
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from crdhook.admission.hooks import Check, require_problem
from crdhook.admission.ratchet.reads import Reads
from crdhook.admission.ratchet.stand_ins import WatchedRequest, watched
from crdhook.admission.request import Problem, Request, Write
from crdhook.admission.views import instantiate
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, get, parse
from crdhook.jsontree.values import MISSING, Object

# How many levels get stand-ins, tried in turn: all; the top one, so that `spec` is read whole; none.
_LEVELS = (sys.maxsize, 1, 0)


class OutOfTime(Exception):
    """The server has answered already, so no more of the user's code should run."""


class Complaint(NamedTuple):
    """A problem that is no warning, or an exception, in a form that compares between runs."""

    path: Path
    message: str
    raised: bool = False


def complaints(problems: list[Problem], error: BaseException | None) -> list[Complaint]:
    """The complaints of one run, in order. An exception comes last."""
    found = [Complaint(path_of(problem), str(problem.message)) for problem in problems if not problem.warning]
    if error is not None:
        found.append(Complaint((), type(error).__name__, raised=True))  # its text often holds an address or a time
    return found


def path_of(problem: Problem) -> Path:
    """The problem's path, parsed. Text that does not parse is still worth showing, so it becomes a single name."""
    try:
        return parse(problem.path.removeprefix(".")) if problem.path else ()
    except DefinitionError:
        return (problem.path,)


@dataclass
class Trace:
    """One run of a check on `obj`, with what it read."""

    obj: Object
    reads: Reads
    faults: list["Fault"] = field(default_factory=list)


@dataclass(eq=False)
class Fault:
    """A complaint, and the moment of its trace at which the check made it."""

    complaint: Complaint
    trace: Trace
    moment: int

    @cached_property
    def items(self) -> list[Path]:
        """The list items and map entries that the complaint is about, from the outermost in."""
        path, trace = self.complaint.path, self.trace
        prefixes = (path[:end] for end in range(1, len(path) + 1))
        return [prefix for prefix in prefixes if trace.reads.is_item(prefix) and get(trace.obj, prefix) is not MISSING]

    @property
    def depends_on_outside(self) -> bool:
        """Whether the check had asked who is writing, or looked anything up, when it complained."""
        read_at = self.trace.reads.outside_read_at
        return read_at is not None and read_at < self.moment


class Tracer:
    """Runs one check as for one write, but on other objects. They are JSON in the check's version, with defaults."""

    def __init__(self, check: Check, write: Write, stored: Object | None) -> None:
        self.check, self._write, self._stored = check, write, stored

    def run(self, obj: Object) -> list[Complaint]:
        """What the check says of `obj`. No reads are recorded."""
        return self._call(self._subject(obj), self._stored, self._write.request)[0]

    def run_as_create(self, obj: Object) -> list[Complaint]:
        """What the check would say if the same user created `obj`."""
        request = replace(self._write.request, operation="CREATE", subresource="")
        return self._call(self._subject(obj), None, request)[0]

    def trace(self, obj: Object, expected: list[Complaint] | None = None) -> Trace:
        """Run the check on `obj`, and record what it reads. `expected` is what `run(obj)` gives, if that is known.

        A record is believed only if the check said the same of the stand-ins as of the real object.
        """
        if expected is None:
            expected = self.run(obj)
        if not expected:
            return Trace(obj, Reads(obj, self.check.version.schema))
        for levels in _LEVELS:
            reads = Reads(obj, self.check.version.schema)
            subject = watched(self._subject(obj), reads, levels)
            found, moments = self._call(subject, self._stored, WatchedRequest(self._write.request, reads), reads)
            if found == expected:
                return _trace(obj, reads, found, moments)
        # The check does not repeat itself, so it may have read anything.
        reads = Reads(obj, self.check.version.schema)
        reads.note_value((), obj)
        if self.check.wants_request or self.check.looks_up:
            reads.note_outside()
        return _trace(obj, reads, expected, [len(reads.log)] * len(expected))

    def _subject(self, obj: Object) -> Any:
        """Built afresh for each run, in case the check edits it."""
        return instantiate(self.check.version, obj, {})

    def _call(
        self, subject: Any, old: Object | None, request: Request | WatchedRequest, reads: Reads | None = None
    ) -> tuple[list[Complaint], list[int]]:
        """The complaints, and the moment of each."""
        if self._write.deadline is not None and time.monotonic() > self._write.deadline:
            raise OutOfTime
        log = reads.log if reads else []
        problems: list[Problem] = []
        moments: list[int] = []

        def note(item: Any) -> None:
            if not require_problem(item).warning:
                problems.append(item)
                moments.append(len(log))

        stored = self._subject(old) if old and self.check.wants_old else None
        on_lookup = reads.note_outside if reads else None
        error = self.check.call(subject, stored, self._write, note, request=request, on_lookup=on_lookup)
        if error is not None:
            moments.append(len(log))
        return complaints(problems, error), moments


def _trace(obj: Object, reads: Reads, found: list[Complaint], moments: list[int]) -> Trace:
    trace = Trace(obj, reads)
    trace.faults = [Fault(complaint, trace, moment) for complaint, moment in zip(found, moments, strict=True)]
    return trace

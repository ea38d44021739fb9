"""Running one check, and excusing those of its violations that are old faults of the stored object."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from crdhook.admission.hooks import Check, require_problem
from crdhook.admission.ratchet.masked import masked_faults
from crdhook.admission.ratchet.pairing import unpaired
from crdhook.admission.ratchet.traces import Fault, OutOfTime, Trace, Tracer, complaints
from crdhook.admission.request import Problem, Write
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import get, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema.structural import Schema


@dataclass
class CheckResult:
    problem: Problem
    error: BaseException | None = None
    excused: bool = False


def run_check(check: Check, write: Write, new: Views, old: Views | None, update: Update | None) -> list[CheckResult]:
    problems: list[Problem] = []
    stored = old.subject(check.version) if old and check.wants_old else None
    error = check.call(new.subject(check.version), stored, write, lambda item: problems.append(require_problem(item)))
    if not problems and error is None:
        return []
    outcomes = [CheckResult(problem) for problem in problems]
    if error is not None:
        outcomes.append(CheckResult(Problem("", f"{check.label} raised {type(error).__name__}: {error}"), error))
    violations = [outcome for outcome in outcomes if not outcome.problem.warning]
    if not violations:
        return outcomes

    # Watching reads is slow, so only a check that found something is run again that way.
    before = old.defaulted(check.version) if old else None
    tracer, found = Tracer(check, write, before), complaints(problems, error)
    trace = cache(lambda: tracer.trace(new.defaulted(check.version), found))
    with suppress(OutOfTime):
        if update and before and not check.warn:
            if _leaves_alone(update, check):
                excused = [True] * len(violations)
            elif _is_ratcheted(check, update, error):
                excused = _Ratchet(tracer, update).excused(trace(), before)
            else:
                excused = [False] * len(violations)
            for outcome, is_excused in zip(violations, excused, strict=True):
                outcome.excused = is_excused
        if isinstance(error, TypeError | AttributeError | KeyError):
            outcomes[-1].problem = _name_absent_field(check, outcomes[-1].problem, trace())
    return outcomes


def _leaves_alone(update: Update, check: Check) -> bool:
    """True of an update that changes nothing, and of one that only drops fields that the check cannot see."""
    return update.changes_only_the_stash() and update.changes_nothing_in(check.version)


def _is_ratcheted(check: Check, update: Update, error: BaseException | None) -> bool:
    if isinstance(error, DefinitionError):  # a fault of the check, not of the object
        return False
    if update.changes_only_the_stash():
        return True
    if check.ratchet is None:
        return "CREATE" in check.on
    return check.ratchet


class _Ratchet:
    def __init__(self, tracer: Tracer, update: Update) -> None:
        self._tracer, self._update = tracer, update
        # Dropping stash entries must get past a freeze, but not past a check that objects to their going.
        self._any_fault = bool(tracer.check.ratchet) or update.changes_only_the_stash()

    def excused(self, now: Trace, stored: Object) -> list[bool]:
        """For each fault of the trace, whether the stored object has it too."""
        before = self._tracer.trace(stored)
        candidates = list(filter(self._may_be_excused, now.faults))
        old = set(candidates).difference(unpaired(self._tracer, candidates, self._faults_of_the_object(before)))
        # A write that is refused anyway need not be searched further.
        if len(old) == len(now.faults) and self._masks_a_new_fault(now, before):
            old = set()
        return [fault in old for fault in now.faults]

    def _may_be_excused(self, fault: Fault) -> bool:
        # Whatever the check would have read next is unknown.
        if fault.complaint.raised and not self._changes_no_field():
            return False
        if self._any_fault:
            return True
        read_something = fault.moment > 0
        return read_something and not fault.depends_on_writer

    def _changes_no_field(self) -> bool:
        return self._update.changes_only_metadata() or self._update.changes_only_the_stash()

    def _faults_of_the_object(self, before: Trace) -> list[Fault]:
        """Those that creating it would meet. The others come of `old` or the operation, so they are about the write."""
        check = self._tracer.check
        if self._any_fault or not before.faults or not (check.wants_old or check.wants_request):
            return before.faults
        on_create = set(self._tracer.run_as_create(before.obj))
        return [fault for fault in before.faults if fault.complaint in on_create]

    def _masks_a_new_fault(self, now: Trace, before: Trace) -> bool:
        if now.faults[-1].complaint.raised:
            return False  # excused only where no field changed
        masked = masked_faults(self._tracer, now)
        if masked is None:
            return True
        if not masked:
            return False
        if not self._any_fault and any(fault.depends_on_writer for fault in masked):
            return True
        return bool(unpaired(self._tracer, masked, masked_faults(self._tracer, before) or []))


def _name_absent_field(check: Check, raised: Problem, trace: Trace) -> Problem:
    """Another version, or an older schema, may let in an object without a field that this one requires."""
    for path, _ in trace.reads.log:
        parent = check.version.schema.at(path[:-1]) or Schema()
        if path and path[-1] in parent.openapi.get("required", ()) and get(trace.obj, path) is MISSING:
            return Problem(show(path), f"is required ({raised.message})")
    return raised

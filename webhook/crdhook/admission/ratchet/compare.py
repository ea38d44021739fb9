"""Running one check, and excusing those of its violations that are old faults of the stored object."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from crdhook.admission.hooks import Check, require_problem
from crdhook.admission.lookup.query import LookupFailed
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
    """One thing that a check found. If the check raised, `error` is the exception and `problem` describes it."""

    problem: Problem
    error: BaseException | None = None
    excused: bool = False


def run_check(check: Check, write: Write, new: Views, old: Views | None, update: Update | None) -> list[CheckResult]:
    """Run a check, and mark which of its violations are excused. `update` is None for a create or a delete."""
    problems: list[Problem] = []
    stored = old.subject(check.version) if old and check.wants_old else None
    error = check.call(new.subject(check.version), stored, write, lambda item: problems.append(require_problem(item)))
    if not problems and error is None:
        return []
    results = [CheckResult(problem) for problem in problems]
    if error is not None:
        results.append(CheckResult(Problem("", check.describe_failure(error)), error))
    violations = [result for result in results if not result.problem.warning]
    if not violations:
        return results

    # Recording reads is slow, so the trace is made only if it is needed, and only once.
    before = old.defaulted(check.version) if old else None
    tracer, found = Tracer(check, write, before), complaints(problems, error)
    trace = cache(lambda: tracer.trace(new.defaulted(check.version), found))
    with suppress(OutOfTime):
        if update and before and not check.warn:
            if _changes_nothing_for(check, update):
                excused = [True] * len(violations)
            elif _is_ratcheted(check, update, error):
                excused = _Ratchet(tracer, update).excused(trace(), before)
            else:
                excused = [False] * len(violations)
            for result, is_excused in zip(violations, excused, strict=True):
                result.excused = is_excused
        if isinstance(error, TypeError | AttributeError | KeyError):
            results[-1].problem = _name_absent_field(check, results[-1].problem, trace())
    return results


def _changes_nothing_for(check: Check, update: Update) -> bool:
    """True of an update that changes nothing, and of one that only drops fields that the check cannot see."""
    return update.changes_only_the_stash() and update.changes_nothing_in(check.version)


def _is_ratcheted(check: Check, update: Update, error: BaseException | None) -> bool:
    """By default a check is ratcheted if it runs on CREATE too: then it is about the object, not the change."""
    if isinstance(error, DefinitionError | LookupFailed):  # a fault of the check or the cluster, not of the object
        return False
    if update.changes_only_the_stash():
        return True
    if check.ratchet is None:
        return "CREATE" in check.on
    return check.ratchet


class _Ratchet:
    """Decides which violations of one check are excused, for one update."""

    def __init__(self, tracer: Tracer, update: Update) -> None:
        self._tracer, self._update = tracer, update
        # Normally only faults of the object are excused, and not those of the write, such as who made it. But `retire`
        # must get past a check that refuses every write, unless that check objects to the very fields being dropped.
        self._excuses_faults_of_writes = bool(tracer.check.ratchet) or update.changes_only_the_stash()

    def excused(self, now: Trace, stored: Object) -> list[bool]:
        """For each fault of the trace, whether the stored object has it too."""
        before = self._tracer.trace(stored)
        candidates = list(filter(self._may_be_excused, now.faults))
        new = unpaired(self._tracer, candidates, self._faults_of_the_object(before))
        old = set(candidates).difference(new)
        # A write that is refused anyway need not be searched further.
        if len(old) == len(now.faults) and self._masks_a_new_fault(now, before):
            old = set()
        return [fault in old for fault in now.faults]

    def _may_be_excused(self, fault: Fault) -> bool:
        # After an exception, nobody knows what the check would have read next.
        if fault.complaint.raised and not self._changes_no_field():
            return False
        if self._excuses_faults_of_writes:
            return True
        read_something = fault.moment > 0
        return read_something and not fault.depends_on_outside

    def _changes_no_field(self) -> bool:
        return self._update.changes_only_metadata() or self._update.changes_only_the_stash()

    def _faults_of_the_object(self, before: Trace) -> list[Fault]:
        """The stored object's faults that a create would have too. The rest come of `old` or of the operation."""
        check = self._tracer.check
        if self._excuses_faults_of_writes or not before.faults or not (check.wants_old or check.wants_request):
            return before.faults
        on_create = set(self._tracer.run_as_create(before.obj))
        return [fault for fault in before.faults if fault.complaint in on_create]

    def _masks_a_new_fault(self, now: Trace, before: Trace) -> bool:
        """Whether a new fault may hide behind the old ones, because the check stops at the first that it finds."""
        if now.faults[-1].complaint.raised:
            return False  # excused only where no field changed
        masked = masked_faults(self._tracer, now)
        if masked is None:  # too many to tell
            return True
        if not masked:
            return False
        if not self._excuses_faults_of_writes and any(fault.depends_on_outside for fault in masked):
            return True
        masked_before = masked_faults(self._tracer, before) or []
        return bool(unpaired(self._tracer, masked, masked_before))


def _name_absent_field(check: Check, raised: Problem, trace: Trace) -> Problem:
    """Turn the exception of a check that read an absent required field into "is required" for that field.

    Another version, or an older schema, may let in an object without a field that this one requires.
    """
    for path, _ in trace.reads.log:
        parent = check.version.schema.at(path[:-1]) or Schema()
        if path and path[-1] in parent.openapi.get("required", ()) and get(trace.obj, path) is MISSING:
            return Problem(show(path), f"is required ({raised.message})")
    return raised

"""Running one check, and telling its new violations from those that the stored object has too."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from crdhook.admission.hooks import Check, require_problem
from crdhook.admission.reads import Read, watched
from crdhook.admission.request import Problem, Write
from crdhook.admission.views import Views, instantiate
from crdhook.errors import DefinitionError
from crdhook.jsondata import same
from crdhook.schema.paths import Path, parse, show
from crdhook.schema.structural import Schema


@dataclass
class Outcome:
    problem: Problem
    error: BaseException | None = None
    excused: bool = False


def run_check(check: Check, write: Write, new: Views, old: Views | None) -> list[Outcome]:
    problems: list[Problem] = []
    stored = old.subject(check.version) if old and check.wants_old else None
    error = check.call(new.subject(check.version), stored, write, lambda item: problems.append(require_problem(item)))
    if not problems and error is None:
        return []
    outcomes = [Outcome(problem) for problem in problems]
    ratcheted = old is not None and write.operation == "UPDATE" and not check.warn
    if error is None and (not ratcheted or all(problem.warning for problem in problems)):
        return outcomes
    # Watching reads is slow, so only a check that found something is run again that way.
    trace = _Trace(check, write, new, stored)
    if error is not None:
        outcomes.append(Outcome(_explain(check, error, trace.read), error))
    if ratcheted and old:
        violations = [outcome for outcome in outcomes if not outcome.problem.warning]
        if len(trace.violations) == len(violations) and type(trace.error) is type(error):
            known = Counter(_Trace(check, write, old, stored).violations)
            for outcome, violation in zip(violations, trace.violations, strict=True):
                outcome.excused = known[violation] > 0
                known[violation] -= 1
        else:
            # The check acts differently on stand-ins, so all but metadata has to count as its input.
            before, after = (views.json(check.version.name) | {"metadata": None} for views in (old, new))
            unchanged = same(before, after) and bool(_Trace(check, write, old, stored).violations)
            for outcome in violations:
                outcome.excused = unchanged
    return outcomes


class _Trace:
    """A check's violations, each as its path and the values read before it."""

    def __init__(self, check: Check, write: Write, views: Views, stored: Any) -> None:
        obj = views.defaulted(check.version)
        self.read = read = Read(obj)
        reported: list[tuple[Path, int]] = []

        def note(item: Any) -> None:
            if not require_problem(item).warning:
                reported.append((path_of(item), next(read.clock)))

        self.error = check.call(watched(instantiate(check.version, obj, {}), read), stored, write, note)
        if self.error is not None:
            reported.append(((type(self.error).__name__,), next(read.clock)))
        self.violations = [read.inputs(path, until) for path, until in reported]


def path_of(problem: Problem) -> Path:
    """A path that does not parse is still worth showing, as one name."""
    try:
        return parse(problem.path.removeprefix(".")) if problem.path else ()
    except DefinitionError:
        return (problem.path,)


def _explain(check: Check, error: BaseException, read: Read) -> Problem:
    raised = f"{check.label} raised {type(error).__name__}: {error}"
    # Another version, or an older schema, may let in an object without a field that this one requires.
    for path in read.absent():
        parent = check.version.schema.at(path[:-1]) or Schema()
        if isinstance(error, TypeError | AttributeError | KeyError) and path[-1] in parent.openapi.get("required", ()):
            return Problem(show(path), f"is required ({raised})")
    return Problem("", raised)

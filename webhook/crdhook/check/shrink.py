"""Cutting a case that breaks a law down to a few lines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import indent

from crdhook.check.cases import Case
from crdhook.check.client_edits import ClientEdit
from crdhook.check.generate import places
from crdhook.check.judge import judge
from crdhook.check.observations import FAULTS, Observation
from crdhook.files.emit import dump
from crdhook.jsontree.paths import get, show
from crdhook.jsontree.values import MISSING, Object

_Simplification = int | ClientEdit
"""The index of an edit to leave out of a case, or a change to its object."""


@dataclass
class Counterexample:
    """A fault, and a case that shows it. `str()` gives the report that a user reads."""

    finding: Observation
    case: Case

    def __str__(self) -> str:
        finding, trip = self.finding, self.case.trip
        heading = f"{FAULTS[finding.kind]}, from {trip.source.name} to {trip.target.name}"
        place = f"{show(finding.path)} in {finding.version}: " if finding.path else ""
        lines = [place + finding.message]
        if finding.rule:
            lines.append(f"rule: {finding.rule}")
        lines += ["object:", indent(dump(self.case.obj), "  ").rstrip()]
        lines += [f"edit in {trip.target.name}: {change}" for change in self.case.edits]
        return "\n".join([heading, *lines])


def shrink(fault: Counterexample, trials: int) -> Counterexample:
    """The simplest case with a fault of the same kind and rule that judging at most `trials` cases can find."""
    while trials > 0:
        at_start = fault
        for simplification in list(_simplifications(fault.case)):
            case = _simplified(fault.case, simplification)
            if case != fault.case and trials > 0:
                trials -= 1
                fault = _same_fault(fault.finding, case) or fault
        if fault is at_start:
            break
    return fault


def _same_fault(wanted: Observation, case: Case) -> Counterexample | None:
    for found in judge(case):
        if (found.kind, found.rule) == (wanted.kind, wanted.rule):
            return Counterexample(found, case)
    return None


def _simplifications(case: Case) -> Iterator[_Simplification]:
    yield from reversed(range(len(case.edits)))
    yield from object_simplifications(case.obj)


def object_simplifications(obj: Object) -> Iterator[ClientEdit]:
    """Subtrees to remove, largest first, and then plainer values."""
    for name in ("labels", "annotations", "namespace"):
        yield ClientEdit("remove", ("metadata", name))
    last_first = [path for path, _ in places(obj)][::-1]  # so that the indexes of the other items hold
    for path in sorted(last_first, key=len):
        yield ClientEdit("remove", path)
    for path, value in places(obj):
        if type(value) is str and value != "a":
            yield ClientEdit("set", path, "a")
        elif type(value) is int and value != 1:
            yield ClientEdit("set", path, 1)


def _simplified(case: Case, step: _Simplification) -> Case:
    if isinstance(step, int):
        return replace(case, edits=case.edits[:step] + case.edits[step + 1 :])
    if get(case.obj, step.path) is MISSING:
        return case
    # A stash describes the object that it came with, and no other.
    return replace(case, obj=step.apply(case.trip.bare(case.obj)))

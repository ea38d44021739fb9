"""Searching for objects that break the laws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, permutations
from random import Random
from textwrap import indent

from crdhook.check.cases import Case, ClientEdit, generate_case
from crdhook.check.generate import Generator, Unsatisfiable, places
from crdhook.check.judge import judge
from crdhook.check.round_trip import FAULTS, Observation, RoundTrip, where
from crdhook.conversion.converter import Converter
from crdhook.files.scalars import dump
from crdhook.jsontree.paths import get, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.schema.validation import prune

# Cutting a case that breaks a law down to a few lines.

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


# The search.

_MOST_FAULTS = 10
_SHRINK_TRIALS = 1500


@dataclass
class SearchResult:
    """What a search tried, and what it found."""

    objects: int = 0
    edited: int = 0
    """How many of the objects were also edited in the other version."""
    faults: list[Counterexample] = field(default_factory=list)
    """The first for each kind of fault and rule, shrunk."""
    notes: dict[tuple[str, str, str], Observation] = field(default_factory=dict)
    """The first of each kind, by kind, version and field."""
    skipped: dict[str, None] = field(default_factory=dict)
    """Why some objects could not be generated."""


def search(converter: Converter, count: int, seed: int, samples: Sequence[Object] = ()) -> SearchResult:
    """Judge the samples on every route from their version, and then `count` objects that the seed decides.

    Raises `Unsatisfiable` if not one object could be generated.
    """
    # The API server prunes unknown fields before any conversion.
    samples = [prune(converter.version_of(sample).schema, sample)[0] for sample in samples]
    if converter.legacy:  # such an annotation comes back as a stash
        samples = [converter.refreshed(sample, []) for sample in samples]
    trips = [RoundTrip(converter, *ends) for ends in permutations(converter.crd.versions, 2)]
    result = SearchResult()
    for sample in samples:
        for trip in trips:
            if sample["apiVersion"] == trip.source.api_version:
                _judge_into(result, Case(trip, sample))
    from_samples = result.objects

    generator = Generator(Random(seed).randrange)
    for trip in islice(_in_turn(trips), count):
        try:
            case = generate_case(generator, trip, samples)
        except Unsatisfiable as error:
            result.skipped[str(error)] = None
        else:
            _judge_into(result, case)
    if result.skipped and result.objects == from_samples:
        raise Unsatisfiable(f"{converter.crd.kind}: {next(iter(result.skipped))}")
    return result


def _in_turn(trips: list[RoundTrip]) -> Iterator[RoundTrip]:
    """The trips without end. In each round a single step comes twice, and three times if it has rules."""
    single_steps = [trip for trip in trips if len(trip.directions) == 1]
    with_rules = [trip for trip in single_steps if trip.directions[0].rules]
    return cycle(single_steps + with_rules + trips)


def _judge_into(result: SearchResult, case: Case) -> None:
    result.objects += 1
    result.edited += bool(case.edits)
    for found in judge(case):
        if found.kind not in FAULTS:
            result.notes.setdefault((found.kind, found.version, where(found, case.trip)), found)
            continue
        known = [(fault.finding.kind, fault.finding.rule) for fault in result.faults]
        if (found.kind, found.rule) not in known and len(known) < _MOST_FAULTS:
            result.faults.append(shrink(Counterexample(found, case), _SHRINK_TRIALS))

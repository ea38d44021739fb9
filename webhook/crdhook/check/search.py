"""Searching for objects that break the laws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice, permutations
from random import Random

from crdhook.check.cases import Case, generate_case
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.judge import judge
from crdhook.check.observations import FAULTS, Observation, where
from crdhook.check.round_trip import RoundTrip
from crdhook.check.shrink import Counterexample, shrink
from crdhook.conversion.converter import Converter
from crdhook.jsontree.values import Object
from crdhook.schema.validation import prune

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

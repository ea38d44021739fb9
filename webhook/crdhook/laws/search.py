"""Searching for objects that break the laws, and shrinking one to a few lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice, permutations
from random import Random
from textwrap import indent
from typing import Any

from crdhook.conversion.converter import Converter
from crdhook.files.emit import dump
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, clone
from crdhook.laws.client_edits import ClientEdit, damaged, edit, stored
from crdhook.laws.generate import Generator, Unsatisfiable, places
from crdhook.laws.judge import FAULTS, Case, Observation, judge, storable, where
from crdhook.laws.round_trip import RoundTrip
from crdhook.schema.validation import prune

_DAMAGE: list[list[Any]] = [[], [], [], [], [MISSING], [MISSING], [MISSING, None], ["x", 7, True, [], {}, [7]]]
_MOST_FAULTS = 10
_SHRINK_TRIALS = 1500


@dataclass
class Counterexample:
    finding: Observation
    case: Case

    def __str__(self) -> str:
        finding, trip = self.finding, self.case.trip
        place = f"{show(finding.path)} in {finding.version}: " if finding.path else ""
        lines = [f"{FAULTS[finding.kind]}, from {trip.source.name} to {trip.target.name}", place + finding.message]
        lines += [f"rule: {finding.rule}"] if finding.rule else []
        lines += ["object:", indent(dump(self.case.obj), "  ").rstrip()]
        lines += [f"edit in {trip.target.name}: {change}" for change in self.case.edits]
        return lines[0] + "\n" + indent("\n".join(lines[1:]), "  ")


@dataclass
class SearchResult:
    objects: int = 0
    edited: int = 0
    faults: list[Counterexample] = field(default_factory=list)
    notes: dict[tuple[str, str, str], Observation] = field(default_factory=dict)
    """The first of each kind, by kind, version and field."""
    skipped: dict[str, None] = field(default_factory=dict)
    """Why some objects could not be generated."""


def search(converter: Converter, count: int, seed: int, samples: Sequence[Object] = ()) -> SearchResult:
    """Judge `count` objects, half of them on single steps and the rest on every route. The seed decides them all."""
    report, seen = SearchResult(), set[tuple[str, str]]()
    # The API server prunes unknown fields before any conversion.
    samples = [prune(converter.version_of(sample).schema, sample)[0] for sample in samples]
    trips = [RoundTrip(converter, *ends) for ends in permutations(converter.definition.versions, 2)]
    steps = [trip for trip in trips if len(trip.directions) == 1]
    ruled = [trip for trip in steps if trip.directions[0].rules]
    generator = Generator(Random(seed).randrange)
    given = [Case(trip, obj) for obj in samples for trip in trips if obj["apiVersion"] == trip.source.api_version]
    plan: list[Case | RoundTrip] = [*given, *islice(cycle(steps + ruled + trips), count)]
    for planned in plan:
        try:
            case = planned if isinstance(planned, Case) else _case(generator, planned, samples)
        except Unsatisfiable as error:
            report.skipped[str(error)] = None
            continue
        report.objects += 1
        report.edited += bool(case.edits)
        for finding in judge(case):
            if finding.kind not in FAULTS:
                report.notes.setdefault((finding.kind, finding.version, where(finding, case.trip)), finding)
            elif (finding.kind, finding.rule) not in seen and len(seen) < _MOST_FAULTS:
                seen.add((finding.kind, finding.rule))
                report.faults.append(shrink(Counterexample(finding, case)))
    if report.skipped and report.objects == len(given):
        raise Unsatisfiable(f"{converter.definition.kind}: {next(iter(report.skipped))}")
    return report


def _case(generator: Generator, trip: RoundTrip, samples: Sequence[Object]) -> Case:
    here, there = _focus(generator, trip)
    obj = _whole(generator, trip, here, there, samples)
    if replacements := generator.pick(_DAMAGE):
        obj = damaged(generator, trip.bare(obj), replacements)
    generator.focus(trip.target.schema, there)
    edits: list[ClientEdit] = []
    if not storable(trip, obj):
        return Case(trip, obj)
    try:
        current = stored(trip.target.schema, trip.there(stored(trip.source.schema, obj)))
    except (Exception, SystemExit):
        return Case(trip, obj)  # for the judge to report
    for _ in range(generator.pick((1, 1, 1, 2, 3))):
        edits.append(edit(generator, trip.target.schema, current, there))
        current = edits[-1].apply(current)
    return Case(trip, obj, tuple(edits))


def _focus(generator: Generator, trip: RoundTrip) -> tuple[list[Path], list[Path]]:
    """A few of the fields that rules name, in each version, so that objects are small and still meet the rules."""
    here, there = (
        [generator.pick(named).path for _ in range(generator.pick((1, 3, 6)))] if named else []
        for named in (trip.named, trip.named_there)
    )
    return here + _nearest(trip, there, back=True), there + _nearest(trip, here)


def _nearest(trip: RoundTrip, paths: list[Path], *, back: bool = False) -> list[Path]:
    """The other version's names for the fields, or for their closest parents."""
    ends = (trip.target.name, trip.source.name) if back else (trip.source.name, trip.target.name)
    found: list[Path] = []
    for path in paths:
        names = (trip.converter.translate(path[:depth], *ends) for depth in range(len(path), 0, -1))
        found += islice(filter(None, names), 1)
    return found


def _whole(
    generator: Generator, trip: RoundTrip, here: list[Path], there: list[Path], samples: Sequence[Object]
) -> Object:
    """Some objects start as a sample or in another version, and so have a stash and values that the rules expect."""
    converter, origin = trip.converter, generator.below(7)
    if origin < 2 or (origin == 2 and samples):
        generator.focus(trip.target.schema, there)
        version = generator.pick([*converter.definition.versions]) if origin else trip.target.name
        other = generator.pick(samples) if origin == 2 else generator.object(converter.definition, version)
        try:
            return dict(clone(converter.convert(other, trip.source.name)))
        except (Exception, SystemExit):
            pass  # the opposite trip reports it
    generator.focus(trip.source.schema, here)
    return generator.object(converter.definition, trip.source.name)


def shrink(fault: Counterexample) -> Counterexample:
    trials, wanted = 0, (fault.finding.kind, fault.finding.rule)
    progress = True
    while progress and trials < _SHRINK_TRIALS:
        progress = False
        for step in list(_steps(fault.case)):
            case = _smaller(fault.case, step)
            if case == fault.case or (trials := trials + 1) > _SHRINK_TRIALS:
                continue
            if finding := next((found for found in judge(case) if (found.kind, found.rule) == wanted), None):
                fault, progress = Counterexample(finding, case), True
    return fault


def _steps(case: Case) -> Iterator[int | ClientEdit]:
    """Edits to leave out, subtrees to remove, largest first, and plainer values."""
    yield from reversed(range(len(case.edits)))
    yield from (ClientEdit("remove", ("metadata", name)) for name in ("labels", "annotations", "namespace"))
    last_first = [path for path, _ in places(case.obj)][::-1]  # so that the indexes of the other items hold
    yield from (ClientEdit("remove", path) for path in sorted(last_first, key=len))
    for path, value in places(case.obj):
        if type(value) in (str, int) and value not in ("a", 1):
            yield ClientEdit("set", path, "a" if type(value) is str else 1)


def _smaller(case: Case, step: int | ClientEdit) -> Case:
    if isinstance(step, int):
        return replace(case, edits=case.edits[:step] + case.edits[step + 1 :])
    # A stash describes the object that it came with, and no other.
    return case if get(case.obj, step.path) is MISSING else replace(case, obj=step.apply(case.trip.bare(case.obj)))

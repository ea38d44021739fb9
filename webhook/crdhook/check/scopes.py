"""The `reads` of a `function`: verifying a list that is given, and suggesting one where there is none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from random import Random

from crdhook.check.cases import generate_case
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.observations import Observation, text
from crdhook.check.round_trip import RoundTrip
from crdhook.check.tracing import Uses
from crdhook.conversion.converter import Converter
from crdhook.conversion.step import flow
from crdhook.conversion.step.functions import Invocation
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get, overlap, show, under
from crdhook.jsontree.values import Object

_ALWAYS_GIVEN: tuple[Path, ...] = (("apiVersion",), ("kind",))
_OBJECTS = 150
"""For a suggestion, in each direction."""


def judge_scopes(trip: RoundTrip, obj: Object) -> Iterator[Observation]:
    """A function with `reads` looks up nothing else, and gives what it would give with the whole object."""
    if not trip.functions:
        return
    for invocation in trip.directions[0].invocations(obj):
        call = invocation.call
        if call.reads is None:
            continue
        uses = Uses()
        uses.record(invocation)
        outside = [path for path in _existing(uses, [invocation]) if not _overlaps(path, call.paths() + _ALWAYS_GIVEN)]
        if outside:
            path = max(outside, key=lambda each: (len(each), show(each)))
            message = f"the function uses {show(path)}, and is not given it; add it to reads"
        else:
            message = _difference(invocation, call.reads)
        if message:
            yield Observation("scope", trip.source.name, (), message, call.rule)


def suggested_reads(converter: Converter, seed: int, samples: Sequence[Object] = ()) -> dict[str, list[str]]:
    """For each function without `reads`, by its rule, a list with which it gave the same results as without."""
    generator = Generator(Random(seed).randrange)
    tried: dict[str, list[Invocation]] = defaultdict(list)
    for direction in converter.directions:
        if () not in direction.given_to_functions:
            continue
        trip = RoundTrip(converter, direction.source.name, direction.target.name)
        for _ in range(_OBJECTS):
            with suppress(Unsatisfiable):
                for invocation in direction.invocations(generate_case(generator, trip, samples).obj):
                    if invocation.call.reads is None:
                        tried[invocation.call.rule].append(invocation)
    suggestions = {}
    for rule, invocations in tried.items():
        reads = _verified_reads(invocations)
        if reads is not None:
            suggestions[rule] = sorted(map(show, reads))
    return suggestions


def _verified_reads(invocations: list[Invocation]) -> tuple[Path, ...] | None:
    """The paths that were used, cut shorter until every result is the same. None if it needs the whole object."""
    uses = Uses()
    for invocation in invocations:
        uses.record(invocation)
    used = _existing(uses, invocations)
    given = invocations[0].call.covers + _ALWAYS_GIVEN
    # A value that was only the way to others is not needed whole.
    ways = {path[:depth] for path in (*used, *given) for depth in range(len(path))}
    needed = {path for path in used if path in uses.whole or path not in ways}
    needed = {path for path in needed if not any(under(path, each) for each in given)}
    if () in needed:
        return None
    deepest = max(map(len, needed), default=1)
    candidates = [{path[:depth] for path in needed} for depth in range(deepest, 0, -1)]
    # Some uses leave no trace, such as `len(spec)`.
    candidates.append({path[:1] for path in (*needed, *invocations[0].call.covers)})
    for reads in map(_outermost, candidates):
        if not any(_difference(invocation, reads) for invocation in invocations):
            return reads
    return None


def _existing(uses: Uses, invocations: list[Invocation]) -> set[Path]:
    """The used paths that an object can have."""
    schemas = {invocation.schema for invocation in invocations}
    return {path for path in uses.looked_up | uses.whole if any(flow.at(schema, path) for schema in schemas)}


def _overlaps(path: Path, others: Iterable[Path]) -> bool:
    return any(overlap(path, other) for other in others)


def _outermost(paths: set[Path]) -> tuple[Path, ...]:
    return tuple(path for path in paths if not any(path != other and under(path, other) for other in paths))


def _difference(invocation: Invocation, reads: tuple[Path, ...]) -> str:
    """How the result with these reads differs from the one with the whole object. Empty if it does not."""
    whole, scoped = invocation.outcome(None), invocation.outcome(reads)
    fix = "add what it uses to reads"
    if isinstance(whole, BaseException):
        if isinstance(scoped, BaseException):
            return ""
        return f"the function raises {whole!r} on the whole object, and not on its covers and reads; {fix}"
    if isinstance(scoped, BaseException):
        return f"the function raises {scoped!r} on its covers and reads, and not on the whole object; {fix}"
    for path in differing_paths(whole, scoped):
        made = f"the function makes {show(path)} {text(get(scoped, path))} from its covers and reads"
        return f"{made}, and {text(get(whole, path))} from the whole object; {fix}"
    return ""

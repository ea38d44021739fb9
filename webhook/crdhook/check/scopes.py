"""The `reads` of a `function`: verifying a list that is given, and suggesting one where there is none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any

from crdhook.check.cases import generate_case
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.round_trip import Observation, RoundTrip, text
from crdhook.conversion.converter import Converter
from crdhook.conversion.step import flow
from crdhook.conversion.step.functions import Invocation
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import ITEMS, Path, get, overlap, show, under
from crdhook.jsontree.values import Object
from crdhook.schema.structural import Schema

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


def _existing(uses: "Uses", invocations: list[Invocation]) -> set[Path]:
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


# Finding out which fields a `function` uses, by giving it an object that takes notes.

_OF_ONE_KEY = ("__getitem__", "__contains__", "get", "setdefault")
_CHANGING_ONE_KEY = ("__setitem__", "__delitem__", "pop")
_OPERATORS = ("__iter__", "__eq__", "__ne__", "__or__", "__ror__", "__repr__", "__reduce_ex__")
_OF_ALL_KEYS = (*_OPERATORS, "keys", "values", "items", "copy", "clear", "popitem")


@dataclass
class Uses:
    """Paths, with `[*]` for list items. The key of a map is data, so a path ends at the map."""

    looked_up: set[Path] = field(default_factory=set)
    """`obj["spec"].get("size")` gives spec and spec.size, whether or not there is a size."""
    whole: set[Path] = field(default_factory=set)
    """Values that were replaced, moved, compared or iterated."""

    def record(self, invocation: Invocation) -> None:
        """Call the function once more. A result would not be reliable, so it is thrown away, as is any failure."""
        with suppress(Exception, SystemExit):
            invocation.call.function(_traced(invocation.obj, (), invocation.schema, self))


class _TracedDict(dict[str, Any]):
    path: Path
    schema: Schema
    uses: Uses

    def path_of(self, key: Any) -> Path:
        is_map = self.schema.values is not None or (self.schema.preserve and self.path != ("metadata",))
        if type(key) is not str or (is_map and key not in self.schema.properties):
            self.uses.whole.add(self.path)
            return self.path
        return (*self.path, key)

    def update(self, *others: Any, **fields: Any) -> None:
        for key, value in dict(*others, **fields).items():
            self[key] = value

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self


def _noting(name: str) -> Callable[..., Any]:
    """dict's method of this name, after a note of what it uses."""

    def method(self: _TracedDict, *arguments: Any) -> Any:
        if name in _OF_ONE_KEY:
            self.uses.looked_up.add(self.path_of(arguments[0]))
        elif name in _CHANGING_ONE_KEY:
            self.uses.whole.add(self.path_of(arguments[0]))
        else:
            self.uses.whole.add(self.path)
        # A value that is put somewhere else takes all of its fields along.
        self.uses.whole.update(each.path for each in arguments if type(each) is _TracedDict)
        return getattr(dict, name)(self, *arguments)

    return method


for _name in (*_OF_ONE_KEY, *_CHANGING_ONE_KEY, *_OF_ALL_KEYS):
    setattr(_TracedDict, _name, _noting(_name))


def _traced(value: Any, path: Path, schema: Schema | None, uses: Uses) -> Any:
    """A copy of the value. Below a map or a free-form field nothing more is noted."""
    if type(value) is list:
        return [_traced(item, (*path, ITEMS), schema and flow.at(schema, (ITEMS,)), uses) for item in value]
    if type(value) is not dict:
        return value
    properties = schema.properties if schema else {}
    fields = {key: _traced(value[key], (*path, key), properties.get(key), uses) for key in sorted(value)}
    if schema is None:
        return fields
    traced = _TracedDict(fields)
    traced.path, traced.schema, traced.uses = path, schema, uses
    return traced

"""Finding rules that are slow enough to hold up a LIST, which runs them once for each object."""

from collections.abc import Iterator, Sequence
from random import Random
from time import perf_counter

from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.conversion.converter import Converter
from crdhook.conversion.step.direction import Direction, Stage
from crdhook.jsontree.values import Object

_SLOW = 0.005
_OBJECTS = 10
_ATTEMPTS = 5


def slow_rules(converter: Converter, seed: int, samples: Sequence[Object]) -> list[tuple[str, str]]:
    """The rule and a message, for each direction of one that takes over 5 ms for a sample or a generated object."""
    generator = Generator(Random(seed).randrange)
    lines: list[tuple[str, str]] = []
    for direction in converter.directions:
        if not {"transform", "function"} & set(direction.rules.values()):
            continue
        slow: dict[str, str] = {}
        for obj in _objects(converter, direction, generator, samples):
            for stage in direction.stages(obj):
                op = stage.op
                if op.kind not in ("transform", "function") or op.rule in slow:
                    continue
                seconds = _best_time(stage)
                if seconds > _SLOW:
                    way = f"from {direction.source.name} to {direction.target.name}"
                    slow[op.rule] = f"{op.rule} at {op.place} takes {seconds * 1000:.0f} ms for one object {way}"
        lines += slow.items()
    return lines


def _objects(
    converter: Converter, direction: Direction, generator: Generator, samples: Sequence[Object]
) -> Iterator[Object]:
    """Objects in the direction's source version. The samples come first, as they have real sizes."""
    for sample in samples:
        yield converter.convert(sample, direction.source.name, storable=False)
    # What the other direction makes is in the format that this one parses.
    for start in (direction, direction.back):
        generator.focus(start.source.schema, [field.path for field in start.fields if field.kind != "note"])
        for _ in range(_OBJECTS):
            try:
                obj = generator.object(converter.crd, start.source.name)
            except Unsatisfiable:
                continue
            yield converter.convert(obj, direction.source.name, storable=False)


def _best_time(stage: Stage) -> float:
    """The least of several times, so that neither a busy machine nor a first import makes a rule look slow."""
    times = []
    for _ in range(_ATTEMPTS):
        start = perf_counter()
        stage.repeat()
        times.append(perf_counter() - start)
        if times[-1] <= _SLOW:
            break
    return min(times)

"""Finding the fields in which one version shows a coarser value than a client of another wrote."""

from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.observations import text
from crdhook.check.round_trip import RoundTrip
from crdhook.conversion.converter import Converter
from crdhook.conversion.step.spellings import say_the_same
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING

_OBJECTS = 60
_FRACTIONS = ["1500Mi", "1500m", "1.5s", "90s", "1.5", 1.5, 1500, 90]


class Rounding(NamedTuple):
    path: Path
    """In the version that rounds."""
    exact_version: str
    example: str


def roundings(converter: Converter, version: str, seed: int) -> list[Rounding]:
    """Those of `version`. Showing only the first item of a list is one too."""
    crd = converter.crd
    generator = Generator(Random(seed).randrange)
    generator.constants = _FRACTIONS
    found: dict[Path, Rounding] = {}
    for source in [name for name in crd.served if name != version]:
        trip = RoundTrip(converter, source, version)
        changed = [field.path for field in trip.named if field.kind in ("transform", "reshape", "function")]
        for _ in range(_OBJECTS if changed else 0):
            generator.focus(trip.source.schema, [generator.pick(changed) for _ in range(6)])
            with suppress(Unsatisfiable):
                obj = trip.source.schema.defaulted(generator.object(crd, source))
                seen = trip.plain_there(obj)
                returned = trip.plain_back(seen)
                for path in differing_paths(obj, returned):
                    there = converter.translate(path, source, version)
                    if not there or get(seen, there) is MISSING:
                        continue
                    if _is_rounded(get(obj, path), get(returned, path), get(seen, there)):
                        pattern = trip.target.schema.pattern(there)
                        example = f"{text(get(obj, path))} in {source} is {text(get(seen, there))} there"
                        found.setdefault(pattern, Rounding(pattern, source, example))
    return list(found.values())


def _is_rounded(written: Any, returned: Any, seen: Any) -> bool:
    if type(written) is type(returned) is list:
        return len(written) > len(returned) == 1 and type(seen) is not list
    are_scalars = {type(written), type(returned)} <= {str, int, float}
    return are_scalars and say_the_same(written, returned) is False

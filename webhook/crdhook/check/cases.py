"""The cases to judge, made at random but close to the fields that the rules name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crdhook.check.client_edits import ClientEdit, damaged, edit, stored
from crdhook.check.generate import Generator, places
from crdhook.check.round_trip import RoundTrip
from crdhook.conversion.step.direction import RuleField
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import MISSING, Object, clone

_DAMAGE: list[list[Any]] = [[], [], [], [], [MISSING], [MISSING], [MISSING, None], ["x", 7, True, [], {}, [7]]]
"""What to put in place of some fields. Half of the objects stay valid; the others are partial or wrongly typed."""

_ORIGINS = ("target", "any version", "sample", "source", "source", "source", "source")


@dataclass(frozen=True)
class Case:
    """An object in the trip's source version, and what a client of the target version does to it."""

    trip: RoundTrip
    obj: Object
    edits: tuple[ClientEdit, ...] = ()
    """Made in the target version, before the object is converted back."""


def storable(trip: RoundTrip, obj: Object) -> bool:
    """Whether the API server could hold this object. Stored objects may predate any constraint but their types."""
    schema = trip.source.schema
    # A null field is pruned, but a null list item is refused.
    null_items = (schema.at(path) for path, value in places(obj) if value is None and type(path[-1]) is int)
    return schema.well_typed(obj) and all(item is None or item.nullable for item in null_items)


def generate_case(generator: Generator, trip: RoundTrip, samples: Sequence[Object]) -> Case:
    """An object, perhaps damaged, with one to three edits if it can be stored and converted."""
    source_focus, target_focus = _focus(generator, trip)
    obj = _converted_object(generator, trip, target_focus, samples)
    if obj is None:
        generator.focus(trip.source.schema, source_focus)
        obj = generator.object(trip.converter.crd, trip.source.name)
    replacements = generator.pick(_DAMAGE)
    if replacements:
        obj = damaged(generator, trip.bare(obj), replacements)

    generator.focus(trip.target.schema, target_focus)
    if not storable(trip, obj):
        return Case(trip, obj)
    try:
        current = stored(trip.target.schema, trip.there(stored(trip.source.schema, obj)))
    except (Exception, SystemExit):
        return Case(trip, obj)  # for the judge to report
    edits = []
    for _ in range(generator.pick((1, 1, 1, 2, 3))):
        change = edit(generator, trip.target.schema, current, target_focus)
        current = change.apply(current)
        edits.append(change)
    return Case(trip, obj, tuple(edits))


def _focus(generator: Generator, trip: RoundTrip) -> tuple[list[Path], list[Path]]:
    """A few of the fields that rules name, in the source and in the target, so that small objects meet the rules."""
    in_source = _some_paths(generator, trip.named)
    in_target = _some_paths(generator, trip.named_there)
    source, target = trip.source.name, trip.target.name
    return (
        in_source + _translated(trip, in_target, target, source),
        in_target + _translated(trip, in_source, source, target),
    )


def _some_paths(generator: Generator, fields: list[RuleField]) -> list[Path]:
    if not fields:
        return []
    count = generator.pick((1, 3, 6))
    return [generator.pick(fields).path for _ in range(count)]


def _translated(trip: RoundTrip, paths: list[Path], from_version: str, to_version: str) -> list[Path]:
    """The other version's names for the fields, or for their closest parents."""
    found = []
    for path in paths:
        for depth in range(len(path), 0, -1):
            translated = trip.converter.translate(path[:depth], from_version, to_version)
            if translated:
                found.append(translated)
                break
    return found


def _converted_object(
    generator: Generator, trip: RoundTrip, target_focus: list[Path], samples: Sequence[Object]
) -> Object | None:
    """Now and then, an object that began as a sample or in another version. Otherwise None.

    Such an object has a stash, and the values that the rules expect.
    """
    crd = trip.converter.crd
    origin = generator.pick(_ORIGINS)
    if origin == "source" or (origin == "sample" and not samples):
        return None
    generator.focus(trip.target.schema, target_focus)
    version = trip.target.name
    if origin != "target":
        version = generator.pick(list(crd.versions))  # unused for a sample, but every seed depends on it
    original = generator.pick(samples) if origin == "sample" else generator.object(crd, version)
    try:
        return dict(clone(trip.back(original)))
    except (Exception, SystemExit):
        return None  # the opposite trip reports it

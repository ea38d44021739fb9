"""Where an API meets a limit of lossless conversion, as far as its schemas and steps show."""

from collections.abc import Iterator

from crdhook.conversion.converter import Converter
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import MISSING, same
from crdhook.schema.structural import Schema

_REQUIRED = "Required in only one version, with no default; the other can create objects that this one cannot edit"
_DEFAULT = "A default in only one version; a PUT that changes nothing can still write"
_SPLIT = "One field in one version and several in the other; in server-side apply, its parts have no separate owners"


def limits(converter: Converter) -> Iterator[tuple[str, str]]:
    """A heading, and one case of it."""
    definition = converter.definition
    if definition.storage not in definition.served:
        yield "The storage version is not served, so no client sees objects as they are stored", definition.storage
    for name in definition.versions:
        if (
            name not in definition.served
            and sum(direction.source.name == name for direction in converter.directions) > 1
        ):
            yield "Not served, but between other versions; only one at an end of the steps can be deleted", name
    for direction in converter.directions:
        if direction.source.served and direction.target.served:
            yield from _fields(direction, direction.source.schema, ())


def _fields(direction: Direction, parent: Schema, at: Path) -> Iterator[tuple[str, str]]:
    for step, node in flow.children(parent):
        path = at + step
        there = direction.translate(path)
        other = direction.target.schema.at(there) if there else None
        holder = direction.target.schema.at(there[:-1]) if there else None
        case = f"{show(path)} in {direction.source.name}"
        if node.default is not MISSING:
            if other is None or other.default is MISSING or (there == path and not same(node.default, other.default)):
                yield _DEFAULT, case
        elif _requires(parent, path) and not (other and (_requires(holder, there) or other.default is not MISSING)):
            yield _REQUIRED, case
        if other and node.type == "string" and other.properties:
            yield _SPLIT, case
        if other and other.type == node.type:
            yield from _fields(direction, node, path)


def _requires(holder: Schema | None, path: Path | None) -> bool:
    return bool(holder and path and path[-1] in (holder.openapi.get("required") or ()))

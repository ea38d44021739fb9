"""The lists that hold hidden data, and whose items nothing is declared to identify."""

from collections.abc import Collection, Iterator

from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.list_identity import NATURAL_KEYS, list_shape
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import ITEMS, Path, overlap, show, under
from crdhook.problems import Finding

_UNDECLARED = (
    "A list with hidden data and no declared identity; an edit that leaves one of its items in doubt is refused"
)


def undeclared_lists(converter: Converter, stashed: Collection[tuple[str, Path]]) -> list[Finding]:
    """A warning for each. `stashed` has the version and path of fields that the search saw go into the stash."""
    found: dict[Path, Finding] = {}
    for direction in converter.directions:
        seen = [path for version, path in stashed if version == direction.source.name]
        changed = [path for path in seen if any(overlap(path, rule) for rule in direction.changed + direction.covers)]
        for field in (*direction.hidden, *map(direction.source.schema.pattern, changed)):
            for path in _lists_around(direction, field):
                older = path if direction.up else direction.translate(path) or path
                found.setdefault(older, _finding(direction, older))
    return list(found.values())


def _lists_around(direction: Direction, field: Path) -> Iterator[Path]:
    for depth, segment in enumerate(field[:-1]):
        path = field[:depth]
        if segment is not ITEMS or any(under(path, hidden) for hidden in direction.hidden):
            continue
        shape = list_shape(direction, path)
        if not shape.keys and not shape.by_position:
            yield path


def _finding(direction: Direction, path: Path) -> Finding:
    """`path` is the older version's, by which a step's first rule names the list."""
    older, newer = (direction.source, direction.target) if direction.up else (direction.target, direction.source)
    item = older.schema.at((*path, ITEMS))
    key = next((name for name in NATURAL_KEYS if item and name in item.properties), "KEY")
    name = show(path)
    fix = f"begin step({older.name!r}, {newer.name!r}) with keyed_by({name!r}, {key!r}) or by_position({name!r})"
    return Finding("warning", "list-identity", f"{name} in {older.name}", _UNDECLARED, fix)

"""One route between two versions, with and without the stash, and how to compare what comes of it."""

from collections.abc import Iterator
from typing import Any

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.step import flow
from crdhook.conversion.step.compile import Direction
from crdhook.jsontree.paths import ITEMS, Path, get, overlap
from crdhook.jsontree.values import MISSING, Object, same


class RoundTrip:
    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter = converter
        self.source, self.target = (converter.definition.versions[name] for name in (source, target))
        self.directions, self.back_directions = converter.route(source, target), converter.route(target, source)
        self.named = self._named(self.directions)
        """Each rule with a field that it reads, by the source's name for it."""
        self.named_there = self._named(self.back_directions)

    @staticmethod
    def _named(directions: tuple[Direction, ...]) -> list[tuple[str, Path]]:
        found: list[tuple[str, Path | None]] = []
        for direction in reversed(directions):
            found = [*direction.named(), *((rule, path and direction.back.translate(path)) for rule, path in found)]
        return [(rule, path) for rule, path in found if path]

    def there(self, obj: Object, events: list[Event] | None = None) -> Object:
        return self.converter.convert(obj, self.target.name, events)

    def back(self, obj: Object, events: list[Event] | None = None) -> Object:
        return self.converter.convert(obj, self.source.name, events)

    def bare(self, obj: Object) -> Object:
        """Without the stash."""
        return self.converter.with_stash(obj, "")

    def plain_there(self, obj: Object) -> Object:
        """By the rules alone, as the target's clients would see it."""
        seen: Object = self.target.schema.defaulted(self._plain(self.directions, obj))
        return seen

    def plain_back(self, obj: Object) -> Object:
        return self._plain(self.back_directions, obj)

    def _plain(self, directions: tuple[Direction, ...], obj: Object) -> Object:
        obj = self.bare(obj)
        for direction in directions:
            obj = direction.apply(obj)
        return obj

    def keys(self, path: Path) -> list[tuple[str, ...]]:
        """The keys that the versions on the way give a list, by the source's names."""
        schemas = self.source.schema.at(path), flow.at(self.directions[0].back.outcome, path)
        found = [schema.keys for schema in schemas if schema and schema.keys]
        declared = self.directions[0].declared_keys.get(self.source.schema.pattern(path))
        found += [declared] if declared and not found else []
        item = self.source.schema.at((*path, ITEMS))
        for direction in self.directions[1:] if item else ():
            fields = {}
            for name in item.properties if item else ():
                there = self.converter.translate((*path, ITEMS, name), self.source.name, direction.target.name)
                holder = direction.target.schema.at(there[:-2]) if there else None
                fields[name] = bool(there and holder and there[-1] in holder.keys)
            found += [tuple(filter(fields.get, fields))] if any(fields.values()) else []
        return found

    def blame(self, path: Path, *, there: bool = False) -> str:
        """The rules that name a path, or else the functions, which may touch any."""
        named = self.named_there if there else self.named
        rules = [rule for rule, field in named if path and overlap(path, field)]
        functions = [
            repr(rule)
            for direction in self.directions
            for rule in direction.rules
            if repr(rule).startswith("function(")
        ]
        return " or ".join(dict.fromkeys(rules or functions))


def differences(left: Any, right: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths at which two values differ. A missing object counts as an empty one, if that tells more."""
    if same(left, right):
        return
    kinds = {type(left), type(right)}
    if kinds == {dict} or (kinds == {dict, type(MISSING)} and left and right):
        keys: Any = {key: None for side in (left, right) if type(side) is dict for key in side}
    elif kinds == {list} and len(left) == len(right):
        keys = range(len(left))
    else:
        yield path
        return
    for key in keys:
        yield from differences(get(left, (key,)), get(right, (key,)), (*path, key))

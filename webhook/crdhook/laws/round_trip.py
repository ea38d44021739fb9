"""One route between two versions, with and without the stash, and how to compare what comes of it."""

from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.routes import Route
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import RuleField
from crdhook.jsontree.paths import ITEMS, Path, overlap
from crdhook.jsontree.values import Object


class RoundTrip:
    def __init__(self, converter: Converter, source: str, target: str) -> None:
        self.converter = converter
        self.source, self.target = (converter.definition.versions[name] for name in (source, target))
        self.directions, self.back_directions = converter.route(source, target), converter.route(target, source)
        self.named = self._named(self.directions)
        """Each rule with a field that it reads, by the source's name for it."""
        self.named_there = self._named(self.back_directions)
        self.functions = [rule for each in self.directions for rule, kind in each.rules.items() if kind == "function"]

    @staticmethod
    def _named(route: Route) -> list[RuleField]:
        found: list[RuleField] = []
        for direction in reversed(route):
            later = [each._replace(path=direction.back.translate(each.path) or ()) for each in found]
            found = [*direction.fields, *(each for each in later if each.path)]
        return found

    def there(self, obj: Object, events: list[Event] | None = None) -> Object:
        return self.converter.convert(obj, self.target.name, events)

    def back(self, obj: Object, events: list[Event] | None = None) -> Object:
        return self.converter.convert(obj, self.source.name, events)

    def bare(self, obj: Object) -> Object:
        """Without the stash."""
        return self.converter.stash.put(obj, "")

    def plain_there(self, obj: Object) -> Object:
        """By the rules alone, as the target's clients would see it."""
        seen: Object = self.target.schema.defaulted(self._plain(self.directions, obj))
        return seen

    def plain_back(self, obj: Object) -> Object:
        return self._plain(self.back_directions, obj)

    def _plain(self, directions: Route, obj: Object) -> Object:
        obj = self.bare(obj)
        for direction in directions:
            obj = direction.apply(obj)
        return obj

    def keys(self, path: Path) -> list[tuple[str, ...]]:
        """The keys that the versions on the way give a list, by the source's names."""
        schemas = self.source.schema.at(path), flow.at(self.directions[0].target_schema_by_source_names, path)
        found = [schema.keys for schema in schemas if schema and schema.keys]
        declared = self.directions[0].declared_keys(self.source.schema.pattern(path))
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
        rules = [each.rule for each in named if path and overlap(path, each.path)]
        return " or ".join(dict.fromkeys(rules or self.functions))

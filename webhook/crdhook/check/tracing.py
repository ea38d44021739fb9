"""Finding out which fields a `function` uses, by giving it an object that takes notes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.functions import Invocation
from crdhook.jsontree.paths import ITEMS, Path
from crdhook.schema.structural import Schema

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

"""The way that an object has come on one conversion."""

from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.values import Object
from crdhook.schema.crd import VersionInfo


class Way:
    """Restoring looks back along it, for what the object held before any entry was restored."""

    __slots__ = ("_directions", "views")

    def __init__(self) -> None:
        self._directions: list[Direction] = []
        self.views: dict[str, tuple[VersionInfo, Object]] = {}
        """The object in each version that it has left."""

    def go(self, direction: Direction, obj: Object) -> None:
        self.views[direction.source.name] = direction.source, obj
        turns_back = bool(self._directions) and self._directions[-1] is direction.back
        if turns_back:
            self._directions = []
        self._directions.append(direction)

    def by_rules(self, *, defaults: bool) -> Object:
        """What the rules alone make of the object that set out, with or without the defaults that it held."""
        version, obj = self.views[self._directions[0].source.name]
        if not defaults:
            obj = version.schema.undefaulted(obj)
        for direction in self._directions:
            obj = direction.apply(obj)
        return obj

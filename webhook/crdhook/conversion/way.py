"""The way that an object has come on one conversion."""

from crdhook.conversion.leg import Leg
from crdhook.jsondata import Object
from crdhook.schema.definition import VersionInfo


class Way:
    __slots__ = ("_legs", "views")

    def __init__(self) -> None:
        self._legs: list[Leg] = []
        self.views: dict[str, tuple[VersionInfo, Object]] = {}
        """The object in each version that it has left."""

    def go(self, leg: Leg, obj: Object) -> None:
        self.views[leg.source.name] = leg.source, obj
        turns_back = bool(self._legs) and self._legs[-1] is leg.back
        self._legs = [leg] if turns_back else [*self._legs, leg]

    def by_rules(self, *, defaults: bool) -> Object:
        """What the rules alone make of the object that set out, with or without the defaults that it held."""
        version, obj = self.views[self._legs[0].source.name]
        obj = obj if defaults else version.schema.undefaulted(obj)
        for leg in self._legs:
            obj = leg.apply(obj)
        return obj

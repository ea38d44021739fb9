"""The tree of steps between a kind's versions."""

from collections.abc import Sequence
from dataclasses import replace

from crdhook.conversion.rules import Rule
from crdhook.conversion.step.compile import compile_step
from crdhook.conversion.step.direction import Direction, Step
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, Path
from crdhook.schema.crd import Crd

Route = tuple[Direction, ...]
"""The directions that lead from one version to another. It is empty from a version to itself."""


class Routes:
    def __init__(self, crd: Crd) -> None:
        self._crd = crd
        self._steps: list[Step] = []
        self.directions: list[Direction] = []
        self._routes: dict[tuple[str, str], Route] = {}
        self._use([])

    def add_step(self, older: str, newer: str, rules: Sequence[Rule]) -> None:
        kind = self._crd.kind
        ends = self._crd.version(older), self._crd.version(newer)
        if (older, newer) in self._routes:
            raise DefinitionError(
                f"{kind}: step({older!r}, {newer!r}) joins versions that are joined already. "
                "Steps form a tree, so that each pair of versions has one route; remove one"
            )
        self._use([*self._steps, compile_step(kind, *ends, rules)])
        # The new routes tell each version's names for the keys, which the directions then have to know.
        keys = self._declared_keys()
        self._use([replace(step, keys=keys) for step in self._steps])

    def find(self, source: str, target: str) -> Route | None:
        """None if no steps join the two, or if the app lacks one of them."""
        return self._routes.get((source, target))

    def between(self, source: str, target: str) -> Route:
        route = self._routes.get((source, target))
        if route is None:
            raise DefinitionError(
                f"{self._crd.kind}: no steps lead from {source} to {target}. Every version needs a step, "
                "served or not: add step(OLDER, NEWER), with no rules if the schemas are the same"
            )
        return route

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        """The name that a field of `source` has in `target`, or None if it has none there."""
        for direction in self.between(source, target):
            translated = direction.translate(path)
            if translated is None:
                return None
            path = translated
        return path

    def _use(self, steps: list[Step]) -> None:
        self._steps = steps
        self.directions = [direction for step in steps for direction in (step.up, step.down)]
        self._routes = {}
        for name in self._crd.versions:
            self._explore(name, name, ())

    def _explore(self, start: str, here: str, route: Route) -> None:
        self._routes[start, here] = route
        for direction in self.directions:
            if direction.source.name == here and (start, direction.target.name) not in self._routes:
                self._explore(start, direction.target.name, (*route, direction))

    def _declared_keys(self) -> dict[tuple[str, Path], tuple[str, ...]]:
        """A `keyed_by` or `by_position` in one step holds in every version that has the list and its keys."""
        declared = [
            (version.name, fields)
            for step in self._steps
            for version, program in ((step.older, step.upward), (step.newer, step.downward))
            for fields in program.key_fields
        ]
        keys = {}
        for source, fields in declared:
            for target in self._crd.versions:
                if (source, target) not in self._routes:
                    continue
                item, *paths = (self.translate(path, source, target) or () for path in fields)
                if item[-1:] == (ITEMS,) and all(path[:-1] == item for path in paths):
                    keys[target, item[:-1]] = tuple(str(path[-1]) for path in paths)
        return keys

"""Trying entries on the whole object, to find those that go together without contradicting what a client wrote."""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple, TypeVar

from crdhook.conversion.stash.list_identity import contradictions, is_as_written
from crdhook.conversion.stash.locate import Located, applied
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object
from crdhook.schema.structural import locate

TRIALS = 64
"""Keeps the cost linear in the object's size. Changes still in doubt after this many trials are left out."""

_Change = TypeVar("_Change")


class Taken(NamedTuple):
    obj: Object
    changes: list[Located]
    undecided: list[Located]


class Source:
    """What a step was given, against which each trial is judged."""

    def __init__(self, direction: Direction, written: Object, plain: Object) -> None:
        self.direction, self.written = direction, written
        self.plain = plain
        """`written` converted by the rules alone."""
        self._last: tuple[Object, Object] | None = None

    def returned(self, obj: Object) -> Object:
        """The object converted back by the rules alone."""
        if self._last is None or self._last[0] is not obj:
            self._last = obj, self.direction.back.apply(obj)
        return self._last[1]

    def contradictions(self, candidate: Object) -> list[Path]:
        """Where the client would read back something else than it wrote, were this the result."""
        if is_as_written(self.returned(candidate), self.written):
            return []
        defaulted = self.direction.source.schema.defaulted
        got, written = defaulted(self.returned(candidate)), defaulted(self.written)
        if is_as_written(got, written):
            return []
        return contradictions(self.direction, got, written, self._baseline)

    def take(self, start: Object, before: Taken, changes: list[Located], harm: Callable[[Object], list[Path]]) -> Taken:
        """Apply to `start`, beside the changes that were taken before, those that do no harm."""
        result = before.obj

        def clashes(trial: list[Located]) -> set[Path]:
            nonlocal result
            candidate = applied(start, before.changes + trial)
            harmed = {locate(self.direction.source.schema, path)[1] for path in harm(candidate)}
            if not harmed:
                result = candidate
            return harmed

        # A function may need a field back before it can do without another.
        changes = sorted(changes, key=lambda change: change.entry.op == "delete")
        kept, undecided = sift(changes, clashes, lambda change: locate(self.direction.target.schema, change.path))
        return Taken(result, kept, undecided)

    @cached_property
    def _baseline(self) -> Any:
        """What the client would read back with no entry restored."""
        return self.direction.source.schema.defaulted(self.direction.back.apply(self.plain))


def sift(
    changes: list[_Change],
    clashes: Callable[[list[_Change]], set[Path]],
    where: Callable[[_Change], tuple[Path, Path]],
) -> tuple[list[_Change], list[_Change]]:
    """As many changes as go together without a clash, and those that were still undecided when the trials ran out.

    `clashes` tries some changes and returns the places that they harm. A place is the list indexes and map keys of
    a path, and `where` gives a change's field and place: `tasks[2].name` is the field `tasks[*].name` at the place 2.

    A failed group is split by place, which sorts out any number of list items at once, then by field, and only then
    blindly.
    """
    kept: list[_Change] = []
    groups = deque([changes] if changes else [])
    for _ in range(TRIALS):
        if not groups:
            break
        group = groups.popleft()
        harmed = clashes(kept + group)
        if harmed:
            groups += _split(group, harmed, [where(change) for change in group])
        else:
            kept += group
    return kept, list(chain.from_iterable(groups))


def _split(group: list[_Change], harmed: set[Path], located: list[tuple[Path, Path]]) -> list[list[_Change]]:
    """The two parts of a failed group to try next, or none if each of its changes is known to do harm."""
    fields = [field for field, _ in located]
    places = [place for _, place in located]
    suspects = _near_harm(places, harmed)
    if all(suspects) or not any(suspects):
        if len(group) == 1 or _each_harms_its_own_place(fields, places, harmed):
            return []
        suspects = _later_half(fields)
    others = [change for change, suspect in zip(group, suspects, strict=True) if not suspect]
    return [others, list(compress(group, suspects))]


def _near_harm(places: list[Path], harmed: set[Path]) -> list[bool]:
    """For each place, whether it is at, above or below a harmed one."""
    at_or_above: set[Path] = set()
    for place in harmed:
        at_or_above.update(place[:depth] for depth in range(len(place) + 1))
    return [place in at_or_above or _is_below(place, harmed) for place in places]


def _is_below(place: Path, harmed: set[Path]) -> bool:
    return any(place[:depth] in harmed for depth in range(1, len(place)))


def _each_harms_its_own_place(fields: list[Path], places: list[Path], harmed: set[Path]) -> bool:
    """Whether the changes are to one field of different items, and every one of those items was harmed."""
    return len(set(fields)) == 1 and len(set(places)) == len(places) and harmed.issuperset(places)


def _later_half(fields: list[Path]) -> list[bool]:
    """For each change, whether it is in the later half: of the fields, or if there is only one, of the changes."""
    distinct = list(dict.fromkeys(fields))
    if len(distinct) == 1:
        return [2 * index >= len(fields) for index in range(len(fields))]
    later = set(distinct[len(distinct) // 2 :])
    return [field in later for field in fields]

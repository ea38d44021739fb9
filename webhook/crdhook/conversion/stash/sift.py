"""Finding the changes that do no harm, with a bounded number of trials of the whole object."""

from collections import deque
from collections.abc import Callable
from itertools import chain, compress
from typing import TypeVar

from crdhook.jsontree.paths import Path

TRIALS = 64
"""Keeps the cost linear in the object's size. Changes still in doubt after this many trials are left out."""

_Change = TypeVar("_Change")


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

"""Finding the changes that do no harm, with a bounded number of trials of the whole object."""

from collections import deque
from collections.abc import Callable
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
    a path. `where` gives a change's field and place. A failed group is split by place, which sorts out any number
    of list items at once, then by field, and only then blindly.
    """
    kept: list[_Change] = []
    groups = deque([changes] if changes else [])
    for _ in range(TRIALS):
        if not groups:
            break
        group = groups.popleft()
        if harmed := clashes(kept + group):
            groups += _split(group, harmed, [where(change) for change in group])
        else:
            kept += group
    return kept, [change for group in groups for change in group]


def _split(group: list[_Change], harmed: set[Path], located: list[tuple[Path, Path]]) -> list[list[_Change]]:
    around = {place[:depth] for place in harmed for depth in range(len(place) + 1)}
    suspect = [place in around or any(place[:n] in harmed for n in range(1, len(place))) for _, place in located]
    if all(suspect) or not any(suspect):
        fields = list(dict.fromkeys(field for field, _ in located))
        places = {place for _, place in located}
        if len(group) == 1 or (len(fields) == 1 and len(places) == len(group) and places <= harmed):
            return []
        later = set(fields[len(fields) // 2 :])
        suspect = [field in later if len(fields) > 1 else 2 * n >= len(group) for n, (field, _) in enumerate(located)]
    return [[change for change, flag in zip(group, suspect, strict=True) if flag is side] for side in (False, True)]

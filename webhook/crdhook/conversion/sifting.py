"""Finding the changes that do no harm, with a bounded number of trials of the whole object."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from crdhook.jsondata import MISSING, same
from crdhook.schema.paths import Path, Wildcard, get
from crdhook.schema.structural import Schema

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


def unlike_both(got: Any, first: Any, second: Any, path: Path = ()) -> Iterator[Path]:
    """The paths at which `got` agrees with neither of the others."""
    if same(got, first) or same(got, second):
        return
    alike = [other for other in (first, second) if type(other) is type(got)]
    if type(got) is dict and alike:
        keys: Any = {key: None for node in (got, *alike) for key in node}
    elif type(got) is list and any(len(other) == len(got) for other in alike):
        # A list of another length says nothing about any one item, but an absent list lacks all of their fields.
        aligned = next(other for other in alike if len(other) == len(got))
        first, second = (
            other if other is MISSING or (type(other) is list and len(other) == len(got)) else aligned
            for other in (first, second)
        )
        keys = range(len(got))
    else:
        yield path
        return
    for key in keys:
        yield from unlike_both(get(got, (key,)), get(first, (key,)), get(second, (key,)), (*path, key))


def locate(schema: Schema, path: Path) -> tuple[Path, Path]:
    """The field and the place of a path."""
    pattern = schema.pattern(path)
    return pattern, tuple(actual for actual, part in zip(path, pattern, strict=True) if isinstance(part, Wildcard))

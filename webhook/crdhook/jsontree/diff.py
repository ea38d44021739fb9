"""Where JSON values differ."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, same


def unlike_both(got: Any, first: Any, second: Any, path: Path = ()) -> Iterator[Path]:
    """The paths at which `got` agrees with neither of the others.

    {a: 1, b: 2, c: 3} is unlike both {a: 1, b: 0, c: 0} and {a: 0, b: 2, c: 0} at c alone. An object that only one
    side has is named as a whole, where `differing_paths` names the fields in it.
    """
    if same(got, first) or same(got, second):
        return
    alike = [other for other in (first, second) if type(other) is type(got)]
    if type(got) is dict and alike:
        keys: Any = dict.fromkeys(chain(got, *alike))
    elif type(got) is list and any(len(other) == len(got) for other in alike):
        if not _speaks_of_items(first, got):
            first = second
        elif not _speaks_of_items(second, got):
            second = first
        keys = range(len(got))
    else:
        yield path
        return
    for key in keys:
        yield from unlike_both(get(got, (key,)), get(first, (key,)), get(second, (key,)), (*path, key))


def _speaks_of_items(other: Any, items: list[Any]) -> bool:
    """A list of another length says nothing about any one item, but an absent list lacks all of their fields."""
    return other is MISSING or (type(other) is list and len(other) == len(items))


def differing_paths(left: Any, right: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths at which two values differ. An absent object counts as an empty one, if that tells more.

    {a: {b: 1, c: [1]}} and {a: {b: 2, c: [1, 2]}} differ at a.b and a.c: lists of unlike lengths differ as a whole.
    """
    if same(left, right):
        return
    present = [side for side in (left, right) if side is not MISSING]
    if all(type(side) is dict for side in present) and any(present):
        keys: Any = sorted(set().union(*present))
    elif type(left) is type(right) is list and len(left) == len(right):
        keys = range(len(left))
    else:
        yield path
        return
    for key in keys:
        yield from differing_paths(get(left, (key,)), get(right, (key,)), (*path, key))

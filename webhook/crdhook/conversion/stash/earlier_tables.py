"""Finding the edited items of a list in a table that release 0.1.0 or 0.2.0 stored.

Those releases guessed, and so could store a table that no longer fits its list exactly. Such a stash must open as it
did then. No client's edit is matched this way, since the guard first saves the stored object's stash anew.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from crdhook.conversion.stash.format import ListIndex
from crdhook.jsontree.paths import ITEMS
from crdhook.jsontree.values import fingerprint, same
from crdhook.schema.structural import Schema

_WIDTH = 4
"""The characters of one trait."""
_NO_TRAITS = frozenset({""})
"""What items that hold only empty values and defaults have in common."""
_MOST_HOLDERS = 64
"""A trait that more items than this have leads to none of them, which keeps the search linear."""


def by_place(contents: dict[int, str], after: list[int], items: list[Any]) -> dict[int, int]:
    """Release 0.1.0: where no more than one item has changed, each is where it was."""
    if len(contents) != len(after):
        return {}
    pairs = dict(zip(contents, after, strict=True))
    changed = sum(contents[index] != fingerprint(items[place]) for index, place in pairs.items())
    return pairs if changed <= 1 else {}


def by_traits(table: ListIndex, before: list[int], after: dict[int, Any], schemas: Sequence[Schema]) -> dict[int, int]:
    """Release 0.2.0: an item has kept half of its values, and if it lost any, one that no other item had."""
    equals = defaultdict(list)
    for index in before:
        if index < len(table.traits):
            equals[table.traits[index]].append(index)
    owners = Counter(trait for text in equals for trait in _unpacked(text))
    now = {place: frozenset(_traits(item, schemas, "")) or _NO_TRAITS for place, item in after.items()}
    holders = defaultdict(list)
    for place, traits in now.items():
        for trait in traits:
            holders[trait].append(place)

    offers = defaultdict(list)
    for text in equals:
        had = _unpacked(text)
        for place in {place for trait in had if len(holders[trait]) <= _MOST_HOLDERS for place in holders[trait]}:
            kept, lost = had & now[place], had - now[place]
            if not lost or (len(kept) >= len(lost) and any(owners[trait] == 1 for trait in kept)):
                offers[place].append((len(kept) - len(lost), text))
    chosen = defaultdict(list)
    for place in sorted(offers):
        best, *others = sorted(offers[place], reverse=True)
        if not others or others[0][0] < best[0]:
            chosen[best[1]].append(place)
    pairs: dict[int, int] = {}
    for text, places in chosen.items():
        if len(places) == len(equals[text]):
            pairs.update(zip(equals[text], places, strict=True))
    return pairs


def _traits(value: Any, schemas: Sequence[Schema], name: str) -> Iterator[str]:
    """A short fingerprint of each value that is neither empty nor a default."""
    if not value or any(same(schema.default, value) for schema in schemas):
        return
    if type(value) is dict:
        for key, child in value.items():
            yield from _traits(child, [found for schema in schemas if (found := schema.child(key))], f"{name}.{key}")
    elif type(value) is list:
        inner = [found for schema in schemas if (found := schema.child(ITEMS))]
        for child in value:
            yield from _traits(child, inner, name)
    else:
        yield fingerprint([name, value])[:_WIDTH]


def _unpacked(text: str) -> frozenset[str]:
    return frozenset(text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)) or _NO_TRAITS

"""Recognising an edited list item that has no key, by the values that it still has."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from crdhook.jsontree.fingerprints import fingerprint
from crdhook.jsontree.paths import ITEMS
from crdhook.jsontree.values import MISSING, same
from crdhook.schema.structural import Schema

_WIDTH = 4
"""The characters of one trait."""
_NO_TRAIT = ""
"""What items that hold only empty values and defaults have in common."""
_MOST_TRAITS = 32
_MOST_HOLDERS = 64
"""A trait that more items than this have leads to none of them, which keeps the search linear."""

Traits = dict[str, bool]
"""The fingerprint of each value in an item, and whether that value could tell the item from an unrelated one."""


def traits_of(item: Any, schemas: Sequence[Schema]) -> Traits:
    """`schemas` are the item's in each version.

    Empty values and defaults are left out, since Go clients and the API server add and remove those without meaning to.
    """
    return dict(_traits(item, schemas, ""))


def _traits(value: Any, schemas: Sequence[Schema], name: str) -> Iterator[tuple[str, bool]]:
    if not value or any(schema.default is not MISSING and same(schema.default, value) for schema in schemas):
        return
    if type(value) is dict:
        for key, child in value.items():
            yield from _traits(child, [found for schema in schemas if (found := schema.child(key))], f"{name}.{key}")
    elif type(value) is list:
        inner = [found for schema in schemas if (found := schema.child(ITEMS))]
        for child in value:
            yield from _traits(child, inner, name)
    else:
        one_of_few = value is True or any("enum" in schema.openapi for schema in schemas)
        yield fingerprint([name, value])[:_WIDTH], not one_of_few


def packed(traits: Traits) -> str:
    """The stored form. A large item is judged by a sample of its traits."""
    return "".join(sorted(traits)[:_MOST_TRAITS])


class Likeness:
    """Compares the items of one list as they were saved with the items that it has now."""

    def __init__(self, saved: dict[int, str], now: dict[int, Traits]) -> None:
        """`saved` has the packed traits of every old item. `now` has the new items that are not matched yet."""
        self._saved, self._now = saved, now
        self._known_to = Counter(trait for text in set(saved.values()) for trait in _unpacked(text))
        self._holders: dict[str, list[int]] = defaultdict(list)
        for place, traits in now.items():
            for trait in traits or [_NO_TRAIT]:
                self._holders[trait].append(place)

    def lookalikes(self, index: int) -> dict[int, int]:
        """The new items that could be this old one, each with a score.

        An item must keep at least half of its values. If it lost any, it must keep one that no other item had:
        {host: a, port: 80} may become {host: a, port: 81}, but not {host: z, port: 80} where all ports are 80.
        """
        had = _unpacked(self._saved[index])
        holders = (self._holders.get(trait, []) for trait in had or [_NO_TRAIT])
        candidates = {place for places in holders if len(places) <= _MOST_HOLDERS for place in places}
        scores = {}
        for place in candidates:
            has = self._now[place]
            kept, lost = had & has.keys(), had - has.keys()
            telling = any(has[trait] and self._known_to[trait] == 1 for trait in kept)
            if not lost or (telling and len(kept) >= len(lost)):
                scores[place] = len(kept) - len(lost)
        return scores

    def pairs(self, before: list[int], after: list[int]) -> dict[int, int]:
        """Match old items with new ones where each is the other's one best choice. Equal old items go in order."""
        equals = defaultdict(list)
        for index in before:
            equals[self._saved[index]].append(index)
        allowed = set(after)
        offers = defaultdict(list)
        for text, indexes in equals.items():
            for place, score in self.lookalikes(indexes[0]).items():
                if place in allowed:
                    offers[place].append((score, text))
        chosen = defaultdict(list)
        for place in sorted(offers):
            best, *others = sorted(offers[place], reverse=True)
            if not others or others[0][0] < best[0]:
                chosen[best[1]].append(place)
        return {
            index: place
            for text, places in chosen.items()
            if len(places) == len(equals[text])
            for index, place in zip(equals[text], places, strict=True)
        }


def _unpacked(text: str) -> set[str]:
    return {text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)}

"""What identifies the items of a list, and where they are after a client has edited it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from crdhook.conversion.stash.format import Table
from crdhook.conversion.stash.likeness import Likeness, packed, traits_of
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.fingerprints import fingerprint, key_of
from crdhook.jsontree.paths import ITEMS, Path
from crdhook.jsontree.values import MISSING, member, same
from crdhook.schema.structural import Schema

NATURAL_KEYS = ("name", "id", "key", "type")
"""The fields that by convention identify an item, the surest first."""


@dataclass(frozen=True)
class ListShape:
    """What the two versions of a step know of one list, by one version's names."""

    keys: tuple[str, ...] = ()
    """From a schema or from `keyed_by`."""
    natural: tuple[str, ...] = NATURAL_KEYS
    """The fields that have a natural key's name in either version."""
    items: Sequence[Schema] = ()

    def keys_of(self, items: list[Any]) -> tuple[str, ...]:
        """The declared keys, or else a natural key that tells these items apart."""
        if self.keys:
            return self.keys
        for name in self.natural:
            found = [member(item, name) for item in items]
            if all(type(each) in (str, int) and each != "" for each in found) and len(set(found)) == len(found):
                return (name,)
        # A name is an identity even where some items share or lack one. A repeated type is only a type.
        return ("name",) if any(member(item, "name") for item in items) else ()

    def table(self, path: tuple[Any, ...], items: list[Any]) -> Table:
        """An id is `KEY` for an item that declared keys identify, else `KEY.CONTENT`."""
        keys = self.keys_of(items)
        found = [key_of(item, keys) for item in items]
        counts = Counter(found)
        ids: list[str | None] = []
        traits = []
        for key, item in zip(found, items, strict=True):
            # An inferred key may stop being unique with the next edit.
            enough = self.keys and key and counts[key] == 1
            ids.append(key if enough else f"{key}.{fingerprint(item)}")
            traits.append("" if enough or type(item) not in (dict, list) else packed(traits_of(item, self.items)))
        needs_traits = any(
            "." in str(text) and type(item) in (dict, list) for text, item in zip(ids, items, strict=True)
        )
        return Table(path, ids, keys, inferred=keys != self.keys, traits=traits if needs_traits else [])


def list_shape(direction: Direction, path: Path) -> ListShape:
    """The shape of the list at a path of the direction's source."""
    return _shape(direction, direction.source.schema.pattern(path))


@lru_cache(4096)
def _shape(direction: Direction, path: Path) -> ListShape:
    # Edits happen in the target version, so its keys come first.
    sides = flow.at(direction.target_schema_by_source_names, path), direction.source.schema.at(path)
    lists = [schema for schema in sides if schema]
    keys = next((schema.keys for schema in lists if schema.keys), direction.declared_keys(path))
    items = [schema.items for schema in lists if schema.items]
    names = sorted({name for item in items for name in item.properties})
    names_there = {name: (direction.translate((*path, ITEMS, name)) or ())[-2:] for name in names}
    natural = []
    for key in NATURAL_KEYS:
        natural += [key, *(name for name in names if names_there[name] == (ITEMS, key))]
    return ListShape(keys, tuple(dict.fromkeys(natural)), items)


@dataclass
class Alignment:
    """A list as it was saved, matched with the list as it is now."""

    pairs: dict[int, int] = field(default_factory=dict)
    """Where each item of the table is now."""
    suspects: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For an item that was not found, the new items that might be it. With none, it was removed on purpose."""


def align(table: Table, items: list[Any], shape: ListShape) -> Alignment:
    """Match by key, then by exact content, then by likeness. Items in doubt are left out."""
    # An `index` is in the table, and a `place` is in `items`.
    ids = {index: text.partition(".") for index, text in enumerate(table.ids) if text is not None}
    then = _grouped((index, key) for index, (key, _, _) in ids.items())
    now = _grouped((place, key_of(item, table.keys)) for place, item in enumerate(items))
    contents = {index: content for index, (_, _, content) in ids.items()}
    pairs: dict[int, int] = {}
    for key, before in then.items():
        after = now.get(key, [])
        if key and len(before) == len(after) == 1:
            pairs[before[0]] = after[0]
        elif after:
            pairs |= _by_content(before, contents, after, items, trust_position=not table.traits)
    alignment = Alignment(pairs)
    if len(pairs) == len(ids):
        return alignment

    # Some items were edited, or are gone.
    taken = set(pairs.values())
    new = {place: item for place, item in enumerate(items) if place not in taken}
    saved = {index: table.traits[index] for index in ids if index < len(table.traits)}
    likeness = Likeness(saved, {place: traits_of(item, shape.items) for place, item in new.items()} if saved else {})
    for key, indexes in then.items():
        before = [index for index in indexes if index not in pairs]
        after = [place for place in now.get(key, ()) if place in new]
        if saved:
            pairs |= likeness.pairs([index for index in before if index in saved], after)
        else:
            pairs |= _equal(before, contents.__getitem__, after, lambda place: fingerprint(_bare(items[place], shape)))
        taken.update(pairs[index] for index in before if index in pairs)
        unclaimed = tuple(place for place in after if place not in taken)
        alignment.suspects |= {index: unclaimed for index in before if index not in pairs}
    for index, suspects in alignment.suspects.items():
        # Nobody promised that an inferred key never changes, so a lookalike under another key may be a rename.
        if table.inferred and not suspects and saved.get(index):
            alignment.suspects[index] = tuple(place for place in likeness.lookalikes(index) if place not in taken)
    return alignment


def _by_content(
    before: list[int], contents: dict[int, str], after: list[int], items: list[Any], *, trust_position: bool
) -> dict[int, int]:
    """`trust_position` is for scalars, and for the tables of release 0.1.0, which have nothing better to go by."""
    now = {place: fingerprint(items[place]) for place in after}
    if len(before) == len(after):
        in_place = dict(zip(before, after, strict=True))
        unchanged = {index: place for index, place in in_place.items() if contents[index] == now[place]}
        if len(unchanged) >= len(before) - 1:
            return in_place if trust_position else unchanged
    return _equal(before, contents.__getitem__, after, now.__getitem__)


def _equal(before: list[int], old: Callable[[int], str], after: list[int], new: Callable[[int], str]) -> dict[int, int]:
    """Items with the same content go in order, unless their number has changed."""
    places = _grouped((place, new(place)) for place in after)
    return {
        index: place
        for content, indexes in _grouped((index, old(index)) for index in before).items()
        if len(indexes) == len(places.get(content, ()))
        for index, place in zip(indexes, places[content], strict=True)
    }


def _bare(item: Any, shape: ListShape) -> Any:
    """Without defaults and empty fields, which may be all that an item has gained since a table without traits."""
    for schema in shape.items:
        item = schema.undefaulted(item)
    return {key: value for key, value in item.items() if value} if type(item) is dict else item


def _grouped(labelled: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, label in labelled:
        groups[label].append(index)
    return groups


def visible_items(items: Any, with_defaults: Any) -> list[Any]:
    """A list's items with the other version's defaults, which is how they are identified."""
    if type(items) is not list:
        return []
    if type(with_defaults) is list and len(with_defaults) == len(items):
        return with_defaults
    return items


def places_of(original: list[Any], returned: list[Any], shape: ListShape) -> list[int | None] | None:
    """For each item, its index in the list that came back, or None if it did not. None if that cannot be told."""
    # A key that the other version hides does not come back.
    keys = tuple(key for key in shape.keys if any(type(item) is dict and key in item for item in returned))
    if keys:
        before, after = [key_of(item, keys) for item in original], [key_of(item, keys) for item in returned]
        last = {key: index for index, key in enumerate(before)}
        if before != after and len(set(after)) == len(after) and all(key and key in last for key in after):
            found = {last[key]: place for place, key in enumerate(after)}
            return [found.get(index) for index in range(len(original))]
    if len(original) == len(returned):
        return list(range(len(original)))
    places: list[int | None] = []
    place = 0
    for item in original:
        matches = place < len(returned) and _contains(item, returned[place])
        places.append(place if matches else None)
        place += matches
    return places if place == len(returned) else None


def _contains(whole: Any, part: Any) -> bool:
    if type(whole) is dict and type(part) is dict:
        return all(_contains(whole.get(key, MISSING), value) for key, value in part.items())
    return same(whole, part)

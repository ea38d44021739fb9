"""What identifies the items of a list, and where they are after a client has edited it.

An item is known by its keys, by its index if `by_position` says so, and otherwise by its content. Nothing is guessed:
an item that is not found counts as removed only if no new item could be it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from crdhook.conversion.stash.earlier_tables import by_place, by_traits
from crdhook.conversion.stash.format import ListIndex
from crdhook.conversion.step import flow
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.edit import unlike_both
from crdhook.jsontree.paths import ITEMS, Path, get
from crdhook.jsontree.values import MISSING, Object, fingerprint, key_of, member, same
from crdhook.schema.structural import ANY, ENVELOPE, Schema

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
    by_position: bool = False
    shows_first_item: bool = False
    """Whether the other version has a place for one item only."""

    def keys_of(self, items: list[Any]) -> tuple[str, ...]:
        """The declared keys, or else a natural key that tells these items apart."""
        if self.keys or self.by_position:
            return self.keys
        for name in self.natural:
            found = [member(item, name) for item in items]
            if all(type(each) in (str, int) and each != "" for each in found) and len(set(found)) == len(found):
                return (name,)
        # A name is an identity even where some items share or lack one. A repeated type is only a type.
        return ("name",) if any(member(item, "name") for item in items) else ()

    def table(self, path: tuple[Any, ...], items: list[Any]) -> ListIndex:
        """An id is `KEY` for an item that declared keys identify, else `KEY.CONTENT`."""
        keys = self.keys_of(items)
        found = [key_of(item, keys) for item in items]
        counts = Counter(found)
        ids: list[str | None] = []
        bare = []
        for key, item in zip(found, items, strict=True):
            is_unique = key and counts[key] == 1
            # An inferred key may stop being unique with the next edit.
            ids.append(key if is_unique and self.keys else f"{key}.{fingerprint(item)}")
            essence = item if is_unique or self.by_position else _bare(item, self.items)
            bare.append("" if essence == item else fingerprint(essence))
        return ListIndex(path, ids, keys, inferred=keys != self.keys, bare=bare if any(bare) else [])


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
    shows_first_item = direction.shows_first_item(path)
    by_position = keys == () or (keys is None and shows_first_item)
    return ListShape(keys or (), tuple(dict.fromkeys(natural)), items, by_position, shows_first_item)


@dataclass
class Alignment:
    """A list as it was saved, matched with the list as it is now."""

    pairs: dict[int, int] = field(default_factory=dict)
    """Where each item of the table is now."""
    suspects: dict[int, list[int]] = field(default_factory=dict)
    """For an item that was not found, the new items that might be it. With none, it was removed on purpose."""


def align(table: ListIndex, items: list[Any], shape: ListShape, *, is_first_format: bool = False) -> Alignment:
    """Match by key, and items that share or lack one by content. `is_first_format` is for a table of release 0.1.0."""
    # An `index` is in the table, and a `place` is in `items`.
    ids = {index: text.partition(".") for index, text in enumerate(table.ids) if text is not None}
    has_declared_keys = bool(table.keys) and not table.inferred
    if shape.by_position and not has_declared_keys:
        return Alignment(dict(zip(ids, range(len(items)), strict=False)))

    then = _grouped((index, key) for index, (key, _, _) in ids.items())
    now = _grouped((place, key_of(item, table.keys)) for place, item in enumerate(items))
    contents = {index: content for index, (_, _, content) in ids.items()}
    bare = contents | {index: content for index, content in enumerate(table.bare) if content}
    pairs: dict[int, int] = {}
    for key, before in then.items():
        after = now.get(key, [])
        if key and len(before) == len(after) == 1:
            pairs[before[0]] = after[0]
            continue
        found = _equal(before, contents.__getitem__, after, lambda place: fingerprint(items[place]))
        if is_first_format:
            found = by_place({index: contents[index] for index in before}, after, items) or found
        before, after = _unpaired(before, after, found)
        found |= _equal(before, bare.__getitem__, after, lambda place: fingerprint(_bare(items[place], shape.items)))
        if table.traits:
            before, after = _unpaired(before, after, found)
            found |= by_traits(table, before, {place: items[place] for place in after}, shape.items)
        pairs |= found

    # Only a declared key is known never to change, so without one any new item may be an old one after an edit.
    missing, new = _unpaired(ids, range(len(items)), pairs)
    if not has_declared_keys:
        return Alignment(pairs, dict.fromkeys(missing, new))
    new_by_key = _grouped((place, key_of(items[place], table.keys)) for place in new)
    return Alignment(pairs, {index: new_by_key[ids[index][0]] for index in missing})


def _unpaired(before: Iterable[int], after: Iterable[int], pairs: dict[int, int]) -> tuple[list[int], list[int]]:
    taken = set(pairs.values())
    return [index for index in before if index not in pairs], [place for place in after if place not in taken]


def _equal(before: list[int], old: Callable[[int], str], after: list[int], new: Callable[[int], str]) -> dict[int, int]:
    """Items with the same content go in order, unless their number has changed."""
    places = _grouped((place, new(place)) for place in after)
    return {
        index: place
        for content, indexes in _grouped((index, old(index)) for index in before).items()
        if len(indexes) == len(places.get(content, ()))
        for index, place in zip(indexes, places[content], strict=True)
    }


def _bare(value: Any, schemas: Sequence[Schema]) -> Any:
    """Without defaults and empty fields, which the API server and Go clients add and remove without meaning to."""
    if type(value) is list:
        inner = [schema.items for schema in schemas if schema.items]
        return [_bare(item, inner) for item in value]
    if type(value) is not dict:
        return value
    kept = {}
    for key, child in value.items():
        inner = [found for schema in schemas if (found := schema.child(key))]
        if not any(same(schema.default, child) for schema in inner) and (rest := _bare(child, inner)):
            kept[key] = rest
    return kept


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
    if shape.shows_first_item and len(returned) == 1:
        return [0, *[None] * (len(original) - 1)] if original else None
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


# Comparing what a client wrote with what the rules would show it, had some entries been restored.

_NO_ENVELOPE = dict.fromkeys(ENVELOPE)


def is_as_written(got: Object, written: Object) -> bool:
    """Whether the two are the same, apart from apiVersion, kind and metadata."""
    return same(got | _NO_ENVELOPE, written | _NO_ENVELOPE)


def contradictions(direction: Direction, got: Object, written: Object, baseline: Object) -> list[Path]:
    """Where the client would see neither what it wrote nor `baseline`, which is what the rules alone make of that."""
    written = _lined_up(direction, written, got, baseline, ())
    found = []
    for path in unlike_both(got, written, baseline):
        shown, wrote = get(got, path), get(written, path)
        # A move drops the parent that it empties. Saving brings that back, with whatever it hid.
        dropped_parent = shown is MISSING and (is_hollow(wrote) or is_hollow(get(baseline, path)))
        # A default contradicts neither the null that apply leaves, nor a hidden value, which saving brings back.
        is_hidden = wrote is not MISSING and get(baseline, path) is MISSING
        schema = direction.source.schema.at(path) or ANY
        only_defaulted = (wrote is None or is_hidden) and _holds_only_defaults(schema, shown)
        if not (path[0] in ENVELOPE or dropped_parent or only_defaulted):
            found.append(path)
    return found


def _holds_only_defaults(schema: Schema, value: Any) -> bool:
    chosen = schema.undefaulted(value)
    return chosen is MISSING or chosen == [] or is_hollow(chosen)


def is_hollow(value: Any) -> bool:
    return type(value) is dict and all(map(is_hollow, value.values()))


def _lined_up(direction: Direction, written: Any, got: Any, baseline: Any, path: Path) -> Any:
    """`written` with its lists in the order of the other two, and without the items that the rules leave out."""
    if written is got or type(written) is not type(got):
        return written
    if type(written) is dict:
        return {
            key: _lined_up(direction, value, got.get(key), get(baseline, (key,)), (*path, key))
            for key, value in written.items()
        }
    if type(written) is not list or type(baseline) is not list or len(baseline) != len(got):
        return written
    shape = list_shape(direction, path)
    in_one_order = all(key_of(a, shape.keys) == key_of(b, shape.keys) for a, b in zip(got, baseline, strict=True))
    if not in_one_order or (places := places_of(written, baseline, shape)) is None:
        return written
    items = {place: item for item, place in zip(written, places, strict=True) if place is not None}
    return [
        _lined_up(direction, items[place], got[place], baseline[place], (*path, place)) for place in range(len(got))
    ]


def amended(direction: Direction, written: Any, before: Any, after: Any, path: Path = ()) -> Any:
    """`written` with the changes that turned `before` into `after`. What only `written` has, it keeps."""
    if same(before, after):
        return written
    if type(after) is dict and type(written) is dict:
        children = {
            key: amended(
                direction, written.get(key, MISSING), get(before, (key,)), after.get(key, MISSING), (*path, key)
            )
            for key in written | after
        }
        return {key: child for key, child in children.items() if child is not MISSING}
    comparable = type(written) is type(before) is type(after) is list and len(before) == len(after)
    if comparable and (places := places_of(written, before, list_shape(direction, path))):
        return [
            item if place is None else amended(direction, item, before[place], after[place], (*path, place))
            for item, place in zip(written, places, strict=True)
        ]
    return after

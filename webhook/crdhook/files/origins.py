"""Which entry of a document each field of its new value comes from, so that the entry's comments can follow it."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from crdhook.files.layout import Block, sole_entry
from crdhook.jsontree.edit import sole_item
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, same

_MAX_CANDIDATES = 200
"""Renamed fields are sought among this many vanished ones at most, which keeps the search linear."""
_ALIKE = 0.6
"""Above this likeness, a field with another value is still taken for the same field."""


def origins(root: Block, value: Any) -> dict[Path, Block]:
    """The entry that each path of the new value continues: the same field, else one that was renamed or moved."""
    matcher = _Matcher()
    matcher.match((), value, root)
    return matcher.found


class _Matcher:
    """Fields move within the document or within one item of a longer list, never from one to another."""

    def __init__(self) -> None:
        self.found: dict[Path, Block] = {}
        self._taken: set[Block] = set()

    def match(self, path: Path, value: Any, entry: Block) -> None:
        """Match the document or one list item: by name first, then by equal value, and then by likeness."""
        self._pair(path, value, entry)
        vanished = [old for old in _fields_below(entry) if old not in self._taken][:_MAX_CANDIDATES]
        if vanished:
            self._seek(path, value, vanished, exact=True)
            self._seek(path, value, vanished, exact=False)

    def _pair(self, path: Path, value: Any, entry: Block) -> None:
        """Record an origin, and those of what stayed in its place below it."""
        self.found[path] = entry
        self._taken.add(entry)
        if type(value) is dict:
            self._pair_fields(path, value, sole_entry(entry))
        elif type(value) is list and type(entry.node.value) is list:
            if len(value) == len(entry.children):
                for index, (item, child) in enumerate(zip(value, entry.children, strict=True)):
                    self.match((*path, index), item, child)
            else:
                self._pair_unchanged_items(path, value, entry)
        elif _is_put_in_a_list(entry, value):
            self.found[(*path, 0)] = entry
            self._pair_fields((*path, 0), value[0], entry)

    def _pair_fields(self, path: Path, value: Object, entry: Block) -> None:
        for child in entry.children:
            if type(child.key) is str and child.key in value and child not in self._taken:
                self._pair((*path, child.key), value[child.key], child)

    def _pair_unchanged_items(self, path: Path, items: list[Any], entry: Block) -> None:
        """In a list that grew or shrank, an index says nothing."""
        by_content = defaultdict(list)
        for child in reversed(entry.children):
            by_content[repr(child.node.value)].append(child)
        for index, item in enumerate(items):
            equal = by_content[repr(item)]
            if equal:
                self.match((*path, index), item, equal.pop())

    def _seek(self, path: Path, value: Any, vanished: list[Block], *, exact: bool) -> None:
        """Look among the vanished entries for each field below `path` that has no origin yet."""
        if value is not sole_item(value) and (*path, 0) in self.found:
            path, value = (*path, 0), value[0]
        if type(value) is not dict:
            return
        for key, child in value.items():
            at = (*path, key)
            if at not in self.found:
                origin = self._likeliest(key, child, vanished, exact=exact)
                if origin:
                    self._pair(at, child, origin)
            self._seek(at, child, vanished, exact=exact)

    def _likeliest(self, key: str, value: Any, vanished: list[Block], *, exact: bool) -> Block | None:
        candidates = [old for old in vanished if old not in self._taken]
        if exact:
            candidates = [old for old in candidates if same(sole_item(old.node.value), sole_item(value))]
        best = max(candidates, key=lambda old: _likeness(key, value, old), default=None)
        if best and (exact or _likeness(key, value, best) > _ALIKE):
            return best
        return None


def _is_put_in_a_list(entry: Block, value: Any) -> bool:
    """Whether the field's object has become the one item of a list. A map that has become a list shares no key."""
    item = sole_item(value)
    if type(entry.key) is not str or type(item) is not dict:
        return False
    return any(child.key in item for child in entry.children)


def _fields_below(entry: Block) -> Iterator[Block]:
    """At any depth, but not inside a list of several items."""
    for child in sole_entry(entry).children:
        if type(child.key) is str:
            yield child
            yield from _fields_below(child)


def _likeness(key: str, value: Any, old: Block) -> float:
    """How alike the names are; for two objects, how many fields they share; or whether one text starts the other."""
    names = SequenceMatcher(None, key.lower(), str(old.key).lower()).ratio()
    new, was = sole_item(value), sole_item(old.node.value)
    if type(new) is dict and type(was) is dict and new:
        shared = len(new.keys() & was.keys()) / len(new)
        return max(names, 0.3 + shared)
    if _starts(new, was) or _starts(was, new):
        return _ALIKE + (1 + names) / 10
    return names


def _starts(part: Any, whole: Any) -> bool:
    """As 10 starts `10Gi`, and `db` starts `db:5432`."""
    return type(part) in (str, int) and type(whole) is str and part != "" and whole.startswith(str(part))

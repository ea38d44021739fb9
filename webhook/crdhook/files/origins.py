"""Which entry of a document each field of its new value comes from, so that the entry's comments can follow it."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from crdhook.files.layout import Block
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import same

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
    """Fields move within the document or within one list item, never from one to another."""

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
        free = {child.key: child for child in entry.children if child not in self._taken}
        if type(value) is dict:
            for key in value.keys() & free.keys():
                self._pair((*path, key), value[key], free[key])
        elif type(value) is list and type(entry.node.value) is list:
            if len(value) == len(free):
                for index, item in enumerate(value):
                    self.match((*path, index), item, free[index])
            else:
                self._pair_unchanged_items(path, value, entry)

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
            candidates = [old for old in candidates if same(old.node.value, value)]
        best = max(candidates, key=lambda old: _likeness(key, value, old), default=None)
        if best and (exact or _likeness(key, value, best) > _ALIKE):
            return best
        return None


def _fields_below(entry: Block) -> Iterator[Block]:
    """At any depth, but not inside lists."""
    for child in entry.children:
        if type(child.key) is str:
            yield child
            yield from _fields_below(child)


def _likeness(key: str, value: Any, old: Block) -> float:
    """How alike the names are, or for two objects, how many of their fields they share."""
    names = SequenceMatcher(None, key.lower(), str(old.key).lower()).ratio()
    if type(value) is dict and type(old.node.value) is dict and value:
        shared = len(value.keys() & old.node.value.keys()) / len(value)
        return max(names, 0.3 + shared)
    return names

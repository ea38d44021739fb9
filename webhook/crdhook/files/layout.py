"""Where a YAML document's entries and comments stand."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from crdhook.files.nodes import Node
from crdhook.files.syntax import scalar_tokens
from crdhook.jsontree.edit import sole_item
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, same

UNICODE_BREAKS = "[\x85\u2028\u2029]"
"""These end a line too, in the YAML that kubectl reads."""

_COMMENT = re.compile(r"(?:^|\s)(#.*)")


@dataclass(eq=False)
class Block:
    """A field or a list item, in lines: the comments above it from `head`, then itself from `start` up to `stop`."""

    key: str | int | None
    """A field's name or an item's index. None for a merge, and for the whole document."""
    node: Node
    head: int
    start: int
    stop: int
    column: int
    compact: bool = False
    """A list item whose first entry shares the line of its dash."""
    children: list[Block] = field(default_factory=list)


def sole_entry(entry: Block) -> Block:
    """The item of a block list that has just one. Any other entry is itself."""
    return entry.children[0] if [child.key for child in entry.children] == [0] else entry


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def blocks(node: Node, lines: list[str], head: int) -> list[Block]:
    """A node's entries, from the line `head` on.

    The dashes of compact items are blanked in `lines`, so that their entries line up.
    """
    entries = []
    for key, child in node.written:
        is_item = type(key) is int
        start = child.line
        while is_item and start > head and not lines[start].lstrip().startswith("-"):
            start -= 1  # the dash may have a line of its own
        stop = max(_line_after(child), start + 1)
        entry = Block(key, child, head, start, stop, indentation(lines[start]))
        if is_item and child.written and child.written[0][1].line == start:
            entry.compact = True
            lines[start] = lines[start].replace("-", " ", 1)
            entry.children = blocks(child, lines, start)
        else:
            entry.children = blocks(child, lines, start + 1)
        entries.append(entry)
        head = stop
    return entries


def _line_after(node: Node) -> int:
    """Block text ends at the start of the next line, and anything else within its last."""
    line, column = node.end
    return line + 1 if column else line


def comments(text: str) -> dict[int, str]:
    """The comment of each line that has one. A `#` inside a scalar starts none."""
    lines = re.split(f"\n|{UNICODE_BREAKS}", text)
    after_scalars = dict.fromkeys(range(len(lines)), 0)  # by line, the column from which a comment may start
    for token in scalar_tokens(text):
        first, last = token.start_mark.line, token.end_mark.line
        if token.style in ("|", ">"):
            first += 1  # a comment may follow the sign
        for number in range(first, last):
            after_scalars.pop(number, None)
        after_scalars[last] = token.end_mark.column

    found = {}
    for number, line in enumerate(lines):
        if number not in after_scalars:
            continue
        comment = _COMMENT.search(line[after_scalars[number] :])
        if comment:
            found[number] = comment[1]
    return found


# Which entry of a document each field of its new value comes from, so that the entry's comments can follow it.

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

"""Where a YAML document's entries and comments stand, and which entry each field of a new value comes from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import yaml

from crdhook.files.nodes import Loader, Node
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import same

UNICODE_BREAKS = "[\x85\u2028\u2029]"
"""These end a line too, in the YAML that kubectl reads."""

_MAX_CANDIDATES = 200
"""Renamed fields are sought among this many vanished ones at most, which keeps the search linear."""


@dataclass(eq=False)
class Block:
    """A field or a list item, in lines: the comments above it from `head`, then itself from `start` up to `stop`."""

    key: str | int | None
    node: Node
    head: int
    start: int
    stop: int
    column: int
    compact: bool = False
    """A list item whose first entry shares the line of its dash."""
    children: list[Block] = field(default_factory=list)


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def index(node: Node, lines: list[str], head: int) -> list[Block]:
    """The entries of a block. The dashes of compact items are blanked in `lines`, so that their entries line up."""
    entries = []
    for key, child in node.written:
        start = child.line
        while type(key) is int and start > head and not lines[start].lstrip().startswith("-"):
            start -= 1
        stop = max(child.end[0] + bool(child.end[1]), start + 1)
        entry = Block(key, child, head, start, stop, indentation(lines[start]))
        entry.compact = type(key) is int and bool(child.written) and child.written[0][1].line == start
        if entry.compact:
            lines[start] = lines[start].replace("-", " ", 1)
        entry.children = index(child, lines, start + (not entry.compact))
        entries.append(entry)
        head = stop
    return entries


def comments(text: str) -> dict[int, str]:
    """The comment of each line that has one."""
    lines = re.split(f"\n|{UNICODE_BREAKS}", text)
    searched_from = dict.fromkeys(range(len(lines)), 0)
    for token in yaml.scan(text, Loader):
        if isinstance(token, yaml.ScalarToken):
            first, last = token.start_mark.line, token.end_mark.line
            for number in range(first + (token.style in ("|", ">")), last):
                searched_from.pop(number, None)
            searched_from[last] = token.end_mark.column
    found = (
        (n, re.search(r"(?:^|\s)(#.*)", lines[n][column:])) for n, column in searched_from.items() if n < len(lines)
    )
    return {number: match[1] for number, match in sorted(found, key=lambda pair: pair[0]) if match}


def children(value: Any) -> Iterator[tuple[str | int, Any]]:
    yield from value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()


def origins(root: Block, value: Any) -> dict[Path, Block]:
    """The entry that each path of the new value continues: the same field, else one that was renamed or moved."""
    found: dict[Path, Block] = {}
    _Matcher(found).scope((), value, root)
    return found


class _Matcher:
    """Fields move within the document or within one list item, never from one to another."""

    def __init__(self, found: dict[Path, Block]) -> None:
        self._found = found
        self._taken: set[Block] = set()

    def scope(self, path: Path, value: Any, entry: Block) -> None:
        self._pair(path, value, entry)
        vanished = [old for old in self._fields(entry) if old not in self._taken][:_MAX_CANDIDATES]
        for exact in (True, False) if vanished else ():
            self._seek(path, value, vanished, exact=exact)

    def _fields(self, entry: Block) -> Iterator[Block]:
        for child in entry.children:
            if type(child.key) is str:
                yield child
                yield from self._fields(child)

    def _pair(self, path: Path, value: Any, entry: Block) -> None:
        self._found[path] = entry
        self._taken.add(entry)
        old = {child.key: child for child in entry.children if child not in self._taken}
        if type(value) is dict:
            for key in value.keys() & old.keys():
                self._pair((*path, key), value[key], old[key])
        elif type(value) is list and type(entry.node.value) is list:
            by_content = defaultdict(list)
            for child in reversed(entry.children) if len(value) != len(old) else ():
                by_content[repr(child.node.value)].append(child)
            for position, item in enumerate(value):
                if len(value) == len(old) or by_content[repr(item)]:
                    self.scope((*path, position), item, by_content[repr(item)].pop() if by_content else old[position])

    def _seek(self, path: Path, value: Any, vanished: list[Block], *, exact: bool) -> None:
        for key, child in value.items() if type(value) is dict else ():
            at = (*path, key)
            if at not in self._found:
                free = (old for old in vanished if old not in self._taken)
                scored = [(_likeness(key, child, old), old) for old in free if not exact or same(old.node.value, child)]
                likeness, best = max(scored, key=lambda pair: pair[0], default=(0.0, None))
                if best and (exact or likeness > 0.6):
                    self._pair(at, child, best)
            self._seek(at, child, vanished, exact=exact)


def _likeness(key: str, value: Any, old: Block) -> float:
    names = SequenceMatcher(None, key.lower(), str(old.key).lower()).ratio()
    if type(value) is dict and type(old.node.value) is dict and value:
        return max(names, 0.3 + len(value.keys() & old.node.value.keys()) / len(value))
    return names

"""A document's text with a new value. Lines that need no change are kept byte for byte, and so is every comment.

A round-trip YAML library would re-indent the whole document and drop the comments of a field that moves.
"""

import json
import re
from typing import Any

from crdhook.files.documents import Document, as_parsed
from crdhook.files.emit import dump
from crdhook.files.layout import UNICODE_BREAKS, Block, children, comments, indentation, index, origins
from crdhook.files.nodes import Malformed, Node, parse
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import MISSING, same


def rewrite(document: Document, value: Any) -> str:
    if same(document.root.value, value):
        return document.text
    text = _json(document, value) if document.is_json else _yaml(as_parsed(document.text), document.root, value)
    newline = re.search("\r\n?|\n", document.text)
    text = text.replace("\n", newline[0]) if newline else text
    return text if document.text.endswith(("\n", "\r")) else text.removesuffix(newline[0] if newline else "\n")


def in_order(old: Any, new: Any) -> Any:
    """The new value with its keys in the old one's order, a new key standing where one of equal value stood."""
    if type(old) is list and type(new) is list and len(old) == len(new):
        return list(map(in_order, old, new))
    if type(old) is not dict or type(new) is not dict:
        return new
    added = [key for key in new if key not in old]
    ordered = {}
    for key, was in old.items():
        name = key if key in new else next((k for k in added if k not in ordered and same(new[k], was)), None)
        if name is not None:
            ordered[name] = in_order(was, new[name])
    return ordered | {key: new[key] for key in added if key not in ordered}


def _json(document: Document, value: Any) -> str:
    indent = re.search(r"\n([ \t]*)", document.text)
    tight = not indent and '": ' not in document.text
    return json.dumps(
        in_order(document.root.value, value),
        ensure_ascii=False,
        indent=indent[1] if indent else None,
        separators=(",", ":") if tight else None,
    )


def _yaml(original: str, root: Node, value: Any) -> str:
    """Each result is read back. Aliases follow their anchors; those that should not have are written out next."""
    text, node = original, root
    for attempt in range(0 if re.search(UNICODE_BREAKS, original) else 4):
        try:
            text = _Editor(text, node, value, keep_aliases=attempt == 0).text() if node.written else ""
            parsed = parse(text)
        except Malformed:  # an anchor went away
            break
        if parsed is None:
            break
        node = parsed
        if same(node.value, value):
            return text
    return "".join(f"{comment}\n" for comment in comments(original).values()) + dump(in_order(root.value, value))


def _shift(lines: list[str], by: int) -> list[str]:
    return [" " * by + line if by >= 0 and line else line[min(-by, indentation(line)) :] for line in lines]


def _with_dash(lines: list[str], column: int) -> list[str]:
    first = next(number for number, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    return [*lines[:first], f"{' ' * column}-{lines[first][column + 1 :]}", *lines[first + 1 :]]


class _Editor:
    def __init__(self, text: str, root: Node, value: Any, *, keep_aliases: bool) -> None:
        self._keep_aliases = keep_aliases
        self._written = text.removesuffix("\n").split("\n")
        self._lines = list(self._written)
        self._comments = comments(text)
        first = root.written[0][1].line
        entries = index(root, self._lines, first)
        self._root = Block(None, root, first, first, entries[-1].stop, 0, children=entries)
        self._value = value
        self._origins = origins(self._root, value)
        self._step = next((e.children[0].column - e.column for e in entries if e.children and e.node.value), 0) or 2
        self._copied: set[int] = set()
        self._rescued: set[int] = set()

    def text(self) -> str:
        root = self._root
        self._block((), self._value, root, root.children[0].column)  # a dry run, to learn which comments are copied
        self._rescued.clear()
        body = self._block((), self._value, root, root.children[0].column)
        return "\n".join([*self._lines[: root.start], *body, *self._lines[root.stop :], ""])

    def _copy(self, start: int, stop: int, by: int) -> list[str]:
        self._copied.update(range(start, stop))
        return _shift(self._lines[start:stop], by)

    def _orphans(self, start: int, stop: int, column: int) -> list[str]:
        """The comments whose lines are gone, each once."""
        lost = (number for number in range(start, stop) if number in self._comments and number not in self._copied)
        numbers = [number for number in lost if number not in self._rescued]
        self._rescued.update(numbers)
        return [" " * column + self._comments[number] for number in numbers]

    def _place(self, path: Path, value: Any, within: Block) -> int:
        """The line that a field sorts by: its own, or that of the first thing that moves into it."""
        origin = self._origins.get(path)
        if origin and within.start <= origin.start < within.stop:
            return origin.start
        return min((self._place((*path, key), child, within) for key, child in children(value)), default=within.stop)

    def _block(self, path: Path, value: Any, old: Block | None, column: int) -> list[str]:
        parts: list[tuple[int, list[str]]] = []
        supplied = set()
        for entry in old.children if old else ():
            if old and entry.key is None and (merged := self._merged(old, value)) is not None:
                supplied |= merged
                parts.append((entry.start, self._copy(entry.head, entry.stop, column - entry.column)))
        place = 0
        for key, child in children(value):
            if key not in supplied:
                place = self._place((*path, key), child, old) if old and type(key) is str else place
                parts.append((place, self._entry((*path, key), child, column)))
        for entry in old.children if old else ():
            parts.append((entry.start, self._orphans(entry.head, entry.stop, column)))
        return [line for _, lines in sorted(parts, key=lambda part: part[0]) for line in lines]

    def _merged(self, old: Block, value: Any) -> set[str | int] | None:
        """The keys that a mapping's merges supply, or None if the merges no longer fit and must be written out."""
        keys = old.node.children.keys() - {entry.key for entry in old.children}
        fits = type(value) is dict and all(key in value for key in keys)
        return {key for key in keys if same(old.node.value[key], value.get(key, MISSING))} if fits else None

    def _entry(self, path: Path, value: Any, column: int) -> list[str]:
        old = self._origins.get(path)
        if old is None:
            return self._fresh(path, value, column)
        by, node = column - old.column, old.node
        head = self._copy(old.head, old.start, by)
        alias = self._lines[node.start[0]].startswith("*", node.start[1]) and not node.written
        if same(node.value, value) or (alias and self._keep_aliases):
            self._copied.update(range(old.start, old.stop))
            first = self._label(old, path, self._lines[old.start])
            lines = _shift([first, *self._written[old.start + 1 : old.stop]], by)
            if old.compact:
                lines[0] = " " * column + self._written[old.start][old.column :]
            return head + lines
        if old.children and value and type(value) is type(node.value):
            lines = self._block(path, value, old, old.children[0].column + by)
            if old.compact:
                return head + _with_dash(lines, column)
            self._copied.add(old.start)
            return head + _shift([self._label(old, path, self._lines[old.start])], by) + lines
        if (line := self._in_line(old, value)) is not None:
            self._copied.add(old.start)
            return head + _shift([self._label(old, path, line)], by)
        lines = self._fresh(path, value, column)
        return head + self._orphans(old.start, old.stop, column) + lines

    def _label(self, old: Block, path: Path, line: str) -> str:
        if type(old.key) is int or old.key == path[-1]:
            return line
        return line[: old.column] + dump(path[-1]).strip() + line[old.node.key_end :]

    def _in_line(self, old: Block, value: Any) -> str | None:
        """The entry's line with another value, where both fit on one line in the same style."""
        node, line = old.node, self._lines[old.start]
        was = line[node.start[1] : node.end[1]]
        nested = type(value) in (dict, list) and bool(value)
        if old.children or old.stop > old.start + 1 or not was or (nested and not (node.value and was[-1] in "]}")):
            return None
        text = dump(in_order(node.value, value), flow=True).strip()
        if was[-1] in "'\"" and text == value and was[-1] not in text and "\\" not in text:
            text = was[-1] + text + was[-1]
        anchor = re.match(r"(&\S+\s+)?", was)
        return None if "\n" in text or not anchor else line[: node.start[1]] + anchor[0] + text + line[node.end[1] :]

    def _fresh(self, path: Path, value: Any, column: int) -> list[str]:
        key = path[-1]
        if type(value) not in (dict, list) or not value:
            return _shift(dump([value] if type(key) is int else {key: value})[:-1].split("\n"), column)
        if type(key) is int:
            return _with_dash(self._block(path, value, None, column + 2), column)
        return [f"{' ' * column}{dump(key).strip()}:", *self._block(path, value, None, column + self._step)]

"""One pass of editing a YAML document in block style, which copies every line that it can."""

import re
from typing import Any

from crdhook.files.emit import dump
from crdhook.files.layout import Block, blocks, comments, indentation, sole_entry
from crdhook.files.nodes import Node
from crdhook.files.origins import origins
from crdhook.jsontree.edit import in_order, sole_item
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import children, same

_ANCHOR = re.compile(r"&\S+\s+")


class Editor:
    """Writes a new value with the lines of an old document. Anchors can spoil the result, so read it back.

    Throughout, `path` and `value` are of the new value, `old` is the entry that it continues, and `column` is where
    it has to start.
    """

    def __init__(self, text: str, root: Node, value: Any, *, keep_aliases: bool) -> None:
        self._keep_aliases = keep_aliases
        self._written = text.removesuffix("\n").split("\n")
        self._lines = list(self._written)  # the same, but `blocks` blanks the dashes of compact items
        self._comments = comments(text)
        first = root.written[0][1].line
        entries = blocks(root, self._lines, first)
        self._root = Block(None, root, first, first, entries[-1].stop, 0, children=entries)
        self._value = value
        self._origins = origins(self._root, value)
        self._indent = _indent_of(entries)
        self._list_indent = _list_indent_of(entries) or 0
        self._copied: set[int] = set()  # the lines that went into the result, and so took their comments along
        self._rescued: set[int] = set()  # the other lines whose comments are in the result

    def text(self) -> str:
        """The edited document."""
        root = self._root
        self._block((), self._value, root, root.children[0].column)  # a dry run, to learn which comments are copied
        self._rescued.clear()
        body = self._block((), self._value, root, root.children[0].column)
        return "\n".join([*self._lines[: root.start], *body, *self._lines[root.stop :], ""])

    def _block(self, path: Path, value: Any, old: Block | None, column: int) -> list[str]:
        """The entries of a mapping or a list, in the order of the lines that they come from."""
        old_entries = old.children if old else []
        parts: list[tuple[int, list[str]]] = []

        merges = [entry for entry in old_entries if entry.key is None]
        merged: set[str | int] = set()
        if old and merges and _merges_fit(old, value):
            merged = {key for key in _merged_keys(old) if same(old.node.value[key], value[key])}
            parts += [(entry.start, self._copy(entry.head, entry.stop, column - entry.column)) for entry in merges]

        place = 0
        follows_new_field = False
        for key, child in children(value):
            if key in merged:
                continue
            if old and type(key) is str:
                own_place = self._place((*path, key), child, old)
                if own_place < old.stop or not follows_new_field:  # the parts of a field that was split stay together
                    place = own_place
                follows_new_field = key not in old.node.children
            parts.append((place, self._entry((*path, key), child, column)))

        parts += [(entry.start, self._orphans(entry.head, entry.stop, column)) for entry in old_entries]
        lines = []
        for _, part in sorted(parts, key=lambda part: part[0]):
            lines += part
        return lines

    def _place(self, path: Path, value: Any, within: Block) -> int:
        """The line that a field sorts by: its own, or that of the first thing that moves into it."""
        origin = self._origins.get(path)
        if origin and within.start <= origin.start < within.stop:
            return origin.start
        return min((self._place((*path, key), child, within) for key, child in children(value)), default=within.stop)

    def _entry(self, path: Path, value: Any, column: int) -> list[str]:
        """One field or item with the comments above it, changed as little as possible."""
        old = self._origins.get(path)
        if old is None:
            return self._fresh(path, value, column)
        head = self._copy(old.head, old.start, column - old.column)
        if same(old.node.value, value) or (self._keep_aliases and self._is_alias(old.node)):
            return head + self._unchanged(path, old, column)
        if old.children and value and type(value) is type(old.node.value):
            return head + self._edited_inside(path, value, old, column)
        if type(old.key) is str and (lines := self._into_list(path, value, old, column)):
            return head + lines
        if type(old.key) is str and (lines := self._out_of_list(path, value, old, column)):
            return head + lines
        line = self._with_value(old, value)
        if line is not None:
            return head + self._first_line(path, old, line, column)
        lines = self._fresh(path, value, column)
        return head + self._orphans(old.start, old.stop, column) + lines

    def _is_alias(self, node: Node) -> bool:
        line, column = node.start
        return self._lines[line].startswith("*", column) and not node.written

    def _unchanged(self, path: Path, old: Block, column: int) -> list[str]:
        self._copied.update(range(old.start, old.stop))
        rest = _shift(self._written[old.start + 1 : old.stop], column - old.column)
        if old.compact:
            return [" " * column + self._written[old.start][old.column :], *rest]
        return self._first_line(path, old, self._lines[old.start], column) + rest

    def _edited_inside(self, path: Path, value: Any, old: Block, column: int) -> list[str]:
        inner_column = old.children[0].column + column - old.column
        lines = self._block(path, value, old, inner_column)
        if old.compact:
            return _with_dash(lines, column)
        return self._first_line(path, old, self._lines[old.start], column) + lines

    def _into_list(self, path: Path, value: Any, old: Block, column: int) -> list[str] | None:
        """The field, if its value has become the one item of a list."""
        item = sole_item(value)
        if item is value or type(old.node.value) is list:
            return None
        dash = column + self._list_indent
        if self._origins.get((*path, 0)) is old:
            lines = _with_dash(self._block((*path, 0), item, old, dash + 2), dash)
            return self._first_line(path, old, self._lines[old.start], column) + lines
        if _is_one_line(old) and same(old.node.value, item):
            return [_key(path, column), f"{' ' * dash}- {self._value_and_comment(old)}"]
        return None

    def _out_of_list(self, path: Path, value: Any, old: Block, column: int) -> list[str] | None:
        """The field, if the one item of its list has become its value."""
        item = sole_entry(old)
        if item is old:
            return None
        if item.children and type(value) is dict and value:
            inner_column = column + self._indent
            first = self._first_line(path, old, self._lines[old.start], column)
            above = self._orphans(item.head, item.children[0].head, inner_column)
            return first + above + self._block(path, value, item, inner_column)
        if _is_one_line(item) and same(item.node.value, value):
            line = f"{_key(path, column)} {self._value_and_comment(item)}"
            return [*self._orphans(old.start, old.stop, column), line]
        return None

    def _value_and_comment(self, entry: Block) -> str:
        self._copied.add(entry.start)
        return self._lines[entry.start][entry.node.start[1] :]

    def _first_line(self, path: Path, old: Block, line: str, column: int) -> list[str]:
        """An entry's first line, under the field's new name."""
        self._copied.add(old.start)
        if type(old.key) is not int and old.key != path[-1]:
            line = line[: old.column] + dump(path[-1]).strip() + line[old.node.key_end :]
        return _shift([line], column - old.column)

    def _with_value(self, old: Block, value: Any) -> str | None:
        """The entry's line with another value, where both fit on one line in the same style."""
        node, line = old.node, self._lines[old.start]
        start, end = node.start[1], node.end[1]
        was = line[start:end]
        if not _is_one_line(old):
            return None
        was_in_brackets = node.value and was[-1] in "]}"
        if _has_entries(value) and not was_in_brackets:
            return None
        text = dump(in_order(node.value, value), flow=True).strip()
        if "\n" in text:
            return None
        quote = was[-1]
        if quote in "'\"" and text == value and quote not in text and "\\" not in text:
            text = quote + text + quote
        if anchor := _ANCHOR.match(was):
            text = anchor[0] + text
        return line[:start] + text + line[end:]

    def _fresh(self, path: Path, value: Any, column: int) -> list[str]:
        """An entry that has no old lines, though what is inside it may."""
        key = path[-1]
        if not _has_entries(value):
            entry = [value] if type(key) is int else {key: value}
            return _shift(dump(entry).removesuffix("\n").split("\n"), column)
        if type(key) is int:
            return _with_dash(self._block(path, value, None, column + 2), column)
        return [_key(path, column), *self._block(path, value, None, column + self._indent)]

    def _copy(self, start: int, stop: int, by: int) -> list[str]:
        self._copied.update(range(start, stop))
        return _shift(self._lines[start:stop], by)

    def _orphans(self, start: int, stop: int, column: int) -> list[str]:
        """The comments whose lines are gone, each once."""
        lines = []
        for number in range(start, stop):
            if number in self._comments and number not in self._copied and number not in self._rescued:
                self._rescued.add(number)
                lines.append(" " * column + self._comments[number])
        return lines


def _indent_of(entries: list[Block]) -> int:
    """How far the document indents, going by its first nested entry."""
    for entry in entries:
        if entry.children and entry.node.value:
            return entry.children[0].column - entry.column or 2
    return 2


def _list_indent_of(entries: list[Block]) -> int | None:
    """How far the document's first list stands from its key. None if it has no list."""
    for entry in entries:
        if type(entry.key) is str and entry.children and type(entry.node.value) is list:
            return entry.children[0].column - entry.column
        below = _list_indent_of(entry.children)
        if below is not None:
            return below
    return None


def _key(path: Path, column: int) -> str:
    return f"{' ' * column}{dump(path[-1]).strip()}:"


def _is_one_line(entry: Block) -> bool:
    """Whether its value is written, and on the line of its key or dash."""
    return not entry.children and entry.stop == entry.start + 1 and entry.node.start != entry.node.end


def _has_entries(value: Any) -> bool:
    return type(value) in (dict, list) and bool(value)


def _merged_keys(mapping: Block) -> set[str | int]:
    """The keys that a mapping has only through `<<`."""
    return mapping.node.children.keys() - {entry.key for entry in mapping.children}


def _merges_fit(mapping: Block, value: Any) -> bool:
    """A merged key can be overridden but not removed. To remove one, the merges have to be written out."""
    return type(value) is dict and _merged_keys(mapping) <= value.keys()


def _shift(lines: list[str], by: int) -> list[str]:
    """The lines indented further, or less far if `by` is negative."""
    if by < 0:
        return [line[min(-by, indentation(line)) :] for line in lines]
    return [" " * by + line if line else line for line in lines]


def _with_dash(lines: list[str], column: int) -> list[str]:
    """The lines as a list item, with the dash on the first that is neither blank nor a comment."""
    first = next(number for number, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    return [*lines[:first], f"{' ' * column}-{lines[first][column + 1 :]}", *lines[first + 1 :]]

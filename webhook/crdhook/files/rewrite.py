"""A document's text with a new value. Lines that need no change are kept byte for byte, and so is every comment.

A round-trip YAML library would re-indent the whole document and drop the comments of a field that moves.
"""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from difflib import Match, SequenceMatcher
from typing import Any

from crdhook.files.documents import Document, as_parsed
from crdhook.files.layout import UNICODE_BREAKS, Block, blocks, comments, indentation, origins, sole_entry
from crdhook.files.nodes import Node, parse
from crdhook.files.scalars import dump
from crdhook.files.syntax import Malformed
from crdhook.jsontree.edit import in_order, sole_item
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import children, same

# One pass of editing a YAML document in block style, which copies every line that it can.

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


# A whole document.

_PASSES = 4


def rewrite(document: Document, value: Any) -> str:
    """The text to put in place of `document.text`, so that it reads as `value`."""
    if same(document.root.value, value):
        return document.text
    write = _json if document.is_json else _yaml
    return _with_line_endings_of(document.text, write(document, value))


def _with_line_endings_of(original: str, text: str) -> str:
    first_ending = re.search("\r\n?|\n", original)
    newline = first_ending[0] if first_ending else "\n"
    text = text.replace("\n", newline)
    if original.endswith(("\n", "\r")):
        return text
    return text.removesuffix(newline)


def _json(document: Document, value: Any) -> str:
    """JSON has no comments, so it is written anew with the old spacing."""
    value = in_order(document.root.value, value)
    indent = re.search(r"\n([ \t]*)", document.text)
    if indent:
        return json.dumps(value, ensure_ascii=False, indent=indent[1])
    if '": ' in document.text:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _yaml(document: Document, value: Any) -> str:
    """The edited lines, or failing that, all the comments and then the value written anew."""
    original = as_parsed(document.text)
    edited = _edited(original, document.root, value)
    if edited is not None:
        return edited
    heading = "".join(f"{comment}\n" for comment in comments(original).values())
    return heading + dump(in_order(document.root.value, value))


def _edited(text: str, root: Node, value: Any) -> str | None:
    """Edit the text until it reads back as the value. None if it never does.

    The first pass lets aliases follow their anchors. Those that should not have are written out in the next.
    """
    if re.search(UNICODE_BREAKS, text):  # the parser's line numbers would not be the editor's
        return None
    for attempt in range(_PASSES):
        if not root.written:  # all in flow style
            return None
        try:
            text = Editor(text, root, value, keep_aliases=attempt == 0).text()
            read_back = parse(text)
        except Malformed:  # an anchor went away
            return None
        if read_back is None:
            return None
        if same(read_back.value, value):
            return text
        root = read_back
    return None


# The difference between two texts, in the form that `patch` takes, and in time that grows with their length.


def unified_diff(old_text: str, new_text: str, name: str) -> str:
    old, new = _lines(old_text), _lines(new_text)
    lines = [f"--- {name}\n", f"+++ {name}\n"]
    for hunk in _AnchoredMatcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = hunk[0], hunk[-1]
        lines.append(f"@@ -{old_start + 1},{old_stop - old_start} +{new_start + 1},{new_stop - new_start} @@\n")
        for tag, old_from, old_to, new_from, new_to in hunk:
            if tag == "equal":
                lines += [f" {line}" for line in old[old_from:old_to]]
            else:
                lines += [f"-{line}" for line in old[old_from:old_to]]
                lines += [f"+{line}" for line in new[new_from:new_to]]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(text: str) -> list[str]:
    """Split at newlines only, and keep them. `splitlines` would also split at characters that `patch` does not."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class _AnchoredMatcher(SequenceMatcher[str]):
    """difflib's search is quadratic, so it is given only the gaps between lines that surely correspond."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for old_at, new_at in self._matching_lines():
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (old_at, new_at):
                blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + 1)
            else:
                blocks.append(Match(old_at, new_at, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matching_lines(self) -> Iterator[tuple[int, int]]:
        old_from = new_from = 0
        end = len(self._old), len(self._new)
        for old_to, new_to in (*_anchors(self._old, self._new), end):
            if old_from < old_to and new_from < new_to:
                gap = SequenceMatcher(None, self._old[old_from:old_to], self._new[new_from:new_to])
                for old_at, new_at, size in gap.get_matching_blocks():
                    yield from ((old_from + old_at + step, new_from + new_at + step) for step in range(size))
            if (old_to, new_to) != end:
                yield old_to, new_to
            old_from, new_from = old_to + 1, new_to + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """A line that both texts have equally often, such as `kind: Job`, is paired in order: first with first."""
    in_old, in_new = _places(old), _places(new)
    pairs: list[tuple[int, int]] = []
    for line, places in in_old.items():
        if len(places) == len(in_new[line]):
            pairs += zip(places, in_new[line], strict=True)
    return _longest_ascending(sorted(pairs))


def _places(lines: list[str]) -> defaultdict[str, list[int]]:
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line].append(number)
    return places


def _longest_ascending(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that do not cross, found by patience sorting."""
    tops: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        before[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    chain = []
    last = tops[-1] if tops else None
    while last:
        chain.append(last)
        last = before[last]
    return chain[::-1]

"""Where a YAML document's entries and comments stand."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from crdhook.files.nodes import Node
from crdhook.files.syntax import scalar_tokens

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

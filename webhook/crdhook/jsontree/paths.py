"""Dotted paths: `a.b`, `a[*].b`, `a.*.b`, `a["x.y/z"]`, and `a[3].b` for one item."""

import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import takewhile
from typing import Any, Final

from crdhook.errors import DefinitionError
from crdhook.jsontree.values import MISSING, children


class Wildcard(Enum):
    """Any item of a list, or any value of a map."""

    ITEMS = "[*]"
    VALUES = "*"

    __hash__ = object.__hash__  # Enum's own is written in Python, and paths are hashed all the time


ITEMS: Final = Wildcard.ITEMS
VALUES: Final = Wildcard.VALUES
_WILDCARDS = frozenset(Wildcard)

Segment = str | int | Wildcard
Path = tuple[Segment, ...]
"""`a[3].b` is `("a", 3, "b")`. One that may have wildcards is called a pattern."""

_NAME = r'[^.\[\]"*\s]+'
_SEGMENT = re.compile(rf'\.(?P<name>{_NAME})|\.\*|\[\*\]|\[(?P<index>[0-9]{{1,9}})\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]')
_PLAIN = re.compile(_NAME)


def parse(text: str) -> Path:
    """`a[*].b` as `("a", ITEMS, "b")`. Raises `DefinitionError`."""
    rest = text if text.startswith("[") else f".{text}"
    segments: list[Segment] = []
    position = 0
    while position < len(rest):
        found = _SEGMENT.match(rest, position)
        segment = _segment(found) if found else None
        if found is None or segment is None:
            raise DefinitionError(f'{text!r} is not a path: write a.b, a[*].b, a.*.b or a["x.y/z"]')
        segments.append(segment)
        position = found.end()
    return tuple(segments)


def _segment(found: re.Match[str]) -> Segment | None:
    if found["quoted"]:
        try:
            return str(json.loads(found["quoted"]))
        except ValueError:
            return None
    if found["index"]:
        return int(found["index"])
    if found["name"]:
        return found["name"]
    return Wildcard(found[0].removeprefix("."))


def show(path: Iterable[Segment]) -> str:
    """The inverse of `parse`."""
    text = ""
    for segment in path:
        if segment is ITEMS:
            text += "[*]"
        elif segment is VALUES:
            text += ".*"
        elif isinstance(segment, str) and _PLAIN.fullmatch(segment) and segment.isprintable():
            text += f".{segment}"
        else:
            text += f"[{json.dumps(segment, ensure_ascii=not str(segment).isprintable())}]"
    return text.removeprefix(".")


def _meets(left: Segment, right: Segment) -> bool:
    """Whether two segments can name the same item or key."""
    if left == right:
        return True
    if left is ITEMS or right is ITEMS:
        return type(left) is int or type(right) is int
    return (left is VALUES and type(right) is str) or (right is VALUES and type(left) is str)


def overlap(left: Path, right: Path) -> bool:
    """Whether one path is at or below the other. A wildcard matches any item or key."""
    return all(map(_meets, left, right))


def under(path: Path, prefix: Path) -> bool:
    """Whether the path is at or below the prefix. A wildcard matches any item or key."""
    return len(path) >= len(prefix) and overlap(path, prefix)


def common(left: Path, right: Path) -> Path:
    """The longest prefix of both."""
    length = 0
    while length < min(len(left), len(right)) and left[length] == right[length]:
        length += 1
    return left[:length]


def rebase(path: Path, old: Path, new: Path) -> Path:
    """Replace the prefix `old` with `new`, keeping the items and keys that their wildcards stand for.

    From `a[*].b` to `x.y[*]`, the path `a[2].b.c` becomes `x.y[2].c`.
    """
    if _WILDCARDS.isdisjoint(old):
        return new + path[len(old) :]
    bound = [actual for actual, segment in zip(path, old, strict=False) if isinstance(segment, Wildcard)]
    return bind(new, bound) + path[len(old) :]


def before_wildcard(path: Path) -> Path:
    if _WILDCARDS.isdisjoint(path):
        return path
    return tuple(takewhile(lambda segment: segment not in _WILDCARDS, path))


def in_any_item(path: Path) -> Path:
    """The path with a wildcard in place of each list index."""
    return tuple(ITEMS if type(segment) is int else segment for segment in path)


def bind(pattern: Path, bound: Iterable[Segment]) -> Path:
    """Fill the wildcards from left to right, as far as the values go: `a[*].b[*]` with 2 is `a[2].b[*]`."""
    if _WILDCARDS.isdisjoint(pattern):
        return pattern
    values = iter(bound)
    return tuple(next(values, segment) if isinstance(segment, Wildcard) else segment for segment in pattern)


def get(node: Any, path: Iterable[Segment]) -> Any:
    """The value at a path without wildcards, or MISSING."""
    for segment in path:
        if type(node) is dict:
            node = node.get(segment, MISSING)
        elif type(node) is list and type(segment) is int and 0 <= segment < len(node):
            node = node[segment]
        else:
            return MISSING
    return node


def find(node: Any, pattern: Path, at: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every value that the pattern matches, with its own path. `at` is the path of `node`."""
    plain = before_wildcard(pattern)
    node = get(node, plain)
    if len(plain) == len(pattern):
        if node is not MISSING:
            yield at + pattern, node
    elif type(node) is (list if pattern[len(plain)] is ITEMS else dict):
        for key, child in children(node):
            yield from find(child, pattern[len(plain) + 1 :], (*at, *plain, key))

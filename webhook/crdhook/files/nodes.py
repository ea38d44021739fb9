"""One YAML document as JSON, by the rules of kubectl's YAML library, remembering where each value was written."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import yaml

Position = tuple[int, int]

MAX_DEPTH = 100
MAX_NODES = 2_000_000
"""Keys and values in a file. Each takes some 400 bytes of memory."""
MAX_ALIASED = 4 << 20
"""Bytes that aliases may add to a file. The API server takes no body above 3 MiB."""

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TAGS: dict[str, tuple[type, ...]] = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


class Malformed(Exception):
    """A fault at a line of one document, counted from 0."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class Node:
    value: Any
    line: int
    """Counted from 0. For the value of a field, the line of its key."""
    bare: str | None = None
    """The text of a scalar that was written without quotes."""
    children: dict[str | int, Node] = field(default_factory=dict)
    start: Position = (0, 0)
    end: Position = (0, 0)
    key_end: int = 0
    """The column after the key of a field."""
    written: list[tuple[str | int | None, Node]] = field(default_factory=list)
    """The entries of a block mapping or list as they stand in the text. A merge key is None."""


def number(value: int | float) -> int | float:
    """A number as it is after a trip through Go: int64 where it is whole and fits, else float64."""
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return int(Decimal(repr(value)))
    return value if -(2**63) <= value < 2**63 else float(value)


def resolve(text: str) -> Any:
    """The value of an unquoted scalar: YAML 1.1 without dates, base 60 and `=`."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    digits = text if text[0] == "." and not re.fullmatch(r"\.\d+(_\d+)*", text) else text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if found["octal"] else 0)
        if -(2**63) <= value < (2**63 if digits[0] == "+" else 2**64):
            return number(value)
    return number(float(digits)) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def parse(text: str, builder: Builder | None = None) -> Node | None:
    """The document's root, or None if it is empty. Values that an alias repeats are shared."""
    try:
        return (builder or Builder()).document(yaml.parse(text, Loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        unfinished = error.context_mark and any(word in str(error.context) for word in ("quoted", "flow", "simple key"))
        mark = error.context_mark if unfinished else mark
        message = " ".join(filter(None, (error.problem, error.context)))
        raise Malformed(mark.line if mark else 0, f"this is not YAML: {message}") from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        line = text.count("\n", 0, max(text.find(character), 0))
        raise Malformed(line, f"YAML does not allow the character {character!a}; remove it") from None


def _position(mark: Any) -> Position:
    return mark.line, mark.column


class Builder:
    """Builds the documents of one file from events, so that depth and size are refused before they cost anything."""

    def __init__(self) -> None:
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._nodes = self._size = self._aliased = self._deepest = 0
        self._end: Position = (0, 0)

    def document(self, events: Iterator[Any]) -> Node | None:
        self._events, self._anchors, self._deepest = events, {}, 0
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                if root is not None:
                    raise Malformed(
                        _position(event.start_mark)[0], "kubectl ignores what follows here; start it with ---"
                    )
                root = self._node(next(self._events), 0)
        return None if root is None or root.value is None else root

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise Malformed(line, f"this file has more than {MAX_NODES:,} keys and values; split it")
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(str(event.anchor), line, depth)
            node.start, node.end = _position(event.start_mark), _position(event.end_mark)
            return node
        if depth > MAX_DEPTH:
            raise Malformed(line, f"values are nested more than {MAX_DEPTH} deep")
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._size += 2
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            node, self._end = _scalar(event, line), _position(event.end_mark)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
            node = Node([item.value for item in items], line, children=dict(enumerate(items)))
            node.written = list(enumerate(items))
        else:
            node = self._mapping(line, depth)
        if getattr(event, "flow_style", False):
            node.written = []
        node.start, node.end = _position(event.start_mark), node.written[-1][1].end if node.written else self._end
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return node

    def _until(self, end: Any) -> Iterator[Any]:
        for event in self._events:
            if type(event) is end:
                self._end = _position(event.end_mark)
                return
            yield event

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self._anchors:
            raise Malformed(line, f"*{name} has no finished anchor before it in this document; if it is text, quote it")
        node, size, height = self._anchors[name]
        self._size += size
        self._aliased += size
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED:
            raise Malformed(line, f"aliases expand this file by more than {MAX_ALIASED >> 20} MiB")
        if self._deepest > MAX_DEPTH:
            raise Malformed(line, f"values are nested more than {MAX_DEPTH} deep")
        return Node(node.value, line, node.bare, node.children)

    def _mapping(self, line: int, depth: int) -> Node:
        node = Node({}, line)
        names = set()
        for event in self._until(yaml.MappingEndEvent):
            key = self._node(event, depth + 1)
            child = replace(self._node(next(self._events), depth + 1), line=key.line, key_end=key.end[1])
            name = None if key.bare == "<<" else _key(key)
            node.written.append((name, child))
            if name in names:
                raise Malformed(key.line, f"duplicate key {name!r}; kubectl would drop the earlier one, so keep one")
            if name is not None:
                names.add(name)
                node.children[name] = child
                continue
            # Unlike the YAML standard, kubectl lets a merge override the keys above it.
            for source in reversed(child.children.values()) if type(child.value) is list else [child]:
                if type(source.value) is not dict:
                    raise Malformed(key.line, "<< takes a mapping or a list of mappings")
                node.children |= source.children
        node.value = {name: child.value for name, child in node.children.items()}
        return node


def _scalar(event: Any, line: int) -> Node:
    tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
    if tag == "binary":
        try:
            return Node(base64.b64decode(event.value).decode(errors="replace"), line)
        except ValueError:
            raise Malformed(line, "!!binary needs base64") from None
    if tag not in _TAGS and (tag or event.style):
        return Node(event.value, line)
    value = resolve(event.value)
    if value != value:
        raise Malformed(line, f"JSON has no number {event.value}; if it is text, quote it")
    if tag and type(value) not in _TAGS[tag]:
        raise Malformed(line, f"{event.value!r} is not a !!{tag}")
    return Node(value, line, event.value)


def _key(node: Node) -> str:
    if node.value is None or type(node.value) in (dict, list):
        raise Malformed(node.line, "a key must be a string; quote it")
    if type(node.value) is bool:
        return str(node.value).lower()
    return str(node.value)

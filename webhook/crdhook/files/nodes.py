"""One YAML document as JSON, by the rules of kubectl's YAML library, remembering where each value was written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from crdhook.files import scalars, syntax
from crdhook.files.scalars import JSON_NUMBER
from crdhook.files.syntax import MAX_DEPTH, TOO_DEEP, Malformed

Position = tuple[int, int]
"""A line and a column, both counted from 0."""

MAX_NODES = 2_000_000
"""Keys and values in a file. Each takes some 400 bytes of memory."""
MAX_ALIASED = 4 << 20
"""Bytes that aliases may add to a file. The API server takes no body above 3 MiB."""


@dataclass(slots=True)
class Node:
    """A value, and where it stands in its document."""

    value: Any
    line: int
    """Counted from 0. For the value of a field, the line of its key."""
    bare: str | None = None
    """The text of a scalar that was written without quotes."""
    children: dict[str | int, Node] = field(default_factory=dict)
    """The value's fields or items, with those that merges bring."""
    start: Position = (0, 0)
    end: Position = (0, 0)
    key_end: int = 0
    """The column after the key of a field."""
    written: list[tuple[str | int | None, Node]] = field(default_factory=list)
    """The entries of a block mapping or list as they stand in the text. A merge key is None."""


class _Anchor(NamedTuple):
    """A node, and what each alias to it adds to the file."""

    node: Node
    size: int
    height: int


def parse(text: str, builder: Builder | None = None) -> Node | None:
    """The document's root, or None if it is empty. Values that an alias repeats are shared. Raises `Malformed`."""
    return (builder or Builder()).document(syntax.events(text))


class Builder:
    """Builds the documents of one file from events, so that depth and size are refused before they cost anything."""

    def __init__(self, most_aliased: int = MAX_ALIASED) -> None:
        self._most_aliased = most_aliased
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = 0
        self._size = 0  # roughly the bytes so far, with aliases written out
        self._aliased = 0  # the part of that which aliases added
        self._deepest = 0  # the greatest depth within the node that is being built
        self._end: Position = (0, 0)  # of the latest scalar or collection

    def document(self, events: Iterator[Any]) -> Node | None:
        """The root of the next document, or None if it is empty."""
        self._events, self._anchors, self._deepest = events, {}, 0
        root = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            if root is not None:
                line, _ = _position(event.start_mark)
                raise Malformed(line, "kubectl ignores what follows here; start it with ---")
            root = self._node(next(self._events), 0)
        if root is None or root.value is None:
            return None
        return root

    def _node(self, event: Any, depth: int) -> Node:
        """The node that starts with this event. Its other events are consumed."""
        line = event.start_mark.line
        self._nodes += 1
        if self._nodes > MAX_NODES:
            raise Malformed(line, f"this file has more than {MAX_NODES:,} keys and values; split it")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            raise Malformed(line, TOO_DEEP)

        size_before, deepest_before = self._size, self._deepest
        self._deepest = depth
        node = self._content(event, line, depth)
        node.start, node.end = _position(event.start_mark), self._end
        if node.written:  # a block's end event stands at whatever follows it, past any comments
            _, last = node.written[-1]
            node.end = last.end
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self._size - size_before, self._deepest - depth)
        self._deepest = max(deepest_before, self._deepest)
        return node

    def _content(self, event: Any, line: int, depth: int) -> Node:
        self._size += 2
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            self._end = _position(event.end_mark)
            return _scalar(event, line)
        build = self._sequence if isinstance(event, yaml.SequenceStartEvent) else self._mapping
        node = build(line, depth)
        if event.flow_style:
            node.written = []
        return node

    def _until(self, end: Any) -> Iterator[Any]:
        """The first event of each entry of a collection."""
        for event in self._events:
            if type(event) is end:
                self._end = _position(event.end_mark)
                return
            yield event

    def _alias(self, event: Any, depth: int) -> Node:
        name, line = event.anchor, event.start_mark.line
        if name not in self._anchors:
            raise Malformed(line, f"*{name} has no finished anchor before it in this document; if it is text, quote it")
        node, size, height = self._anchors[name]
        self._size += size
        self._aliased += size
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED:
            raise Malformed(line, f"aliases expand this file by more than {MAX_ALIASED >> 20} MiB")
        if self._aliased > self._most_aliased:
            raise Malformed(line, f"aliases expand this text by more than {self._most_aliased:,} bytes")
        if self._deepest > MAX_DEPTH:
            raise Malformed(line, TOO_DEEP)
        return Node(node.value, line, node.bare, node.children, _position(event.start_mark), _position(event.end_mark))

    def _sequence(self, line: int, depth: int) -> Node:
        items = [self._node(event, depth + 1) for event in self._until(yaml.SequenceEndEvent)]
        values = [item.value for item in items]
        return Node(values, line, children=dict(enumerate(items)), written=list(enumerate(items)))

    def _mapping(self, line: int, depth: int) -> Node:
        node = Node({}, line)
        names = set()
        for key_event in self._until(yaml.MappingEndEvent):
            key = self._node(key_event, depth + 1)
            value_event = next(self._events)
            child = self._node(value_event, depth + 1)
            child.line, child.key_end = key.line, key.end[1]
            if _is_merge_key(key_event):
                node.written.append((None, child))
                # Unlike the YAML standard, kubectl lets a merge override the keys above it.
                node.children |= _merged_fields(child, value_event)
                continue
            name = scalars.key_name(key.value, key.bare, key.line)
            if name in names:
                raise Malformed(key.line, f"duplicate key {name!r}; kubectl would drop the earlier one, so keep one")
            names.add(name)
            node.written.append((name, child))
            node.children[name] = child
        node.value = {name: child.value for name, child in node.children.items()}
        return node


def _position(mark: Any) -> Position:
    return mark.line, mark.column


def _scalar(event: Any, line: int) -> Node:
    if event.tag in scalars.TYPED_TAGS or not (event.tag or event.style):
        return Node(scalars.typed(event.value, event.tag, line), line, bare=event.value)
    return Node(scalars.string(event.value, event.tag, line), line)


def _is_merge_key(event: Any) -> bool:
    """A bare `<<`, or a tagged one such as yq's `!!merge <<`. Quoted, or through an alias, it is a key like others."""
    if not isinstance(event, yaml.ScalarEvent) or event.value != "<<":
        return False
    if event.tag:
        return event.tag in ("!", scalars.YAML_TAG + "merge")
    return not event.style


def _merged_fields(merged: Node, event: Any) -> dict[str | int, Node]:
    """What `<<` brings. Of several mappings, the first wins. A list of them cannot itself be an alias."""
    sources = [merged]
    if isinstance(event, yaml.SequenceStartEvent):
        sources = list(merged.children.values())
    fields: dict[str | int, Node] = {}
    for source in reversed(sources):
        if type(source.value) is not dict:
            raise Malformed(merged.line, "<< takes a mapping or a list of mappings, as in <<: *a or <<: [*a, *b]")
        fields |= source.children
    return fields


# JSON text as YAML events. A YAML parser would misread surrogate pairs, long keys and several values in a row.

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^\s,:\[\]{}]+|[\[\]{}\n]')
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_OPENS = {"{": yaml.MappingStartEvent, "[": yaml.SequenceStartEvent}
_CLOSES = {"}": yaml.MappingEndEvent, "]": yaml.SequenceEndEvent}


def _refuse(word: str) -> None:
    raise json.JSONDecodeError(f"JSON has no {word}", word, 0)


_SYNTAX = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse)
"""Checks the syntax alone: it makes no numbers, which could be too long for `int`."""


def values(text: str) -> list[tuple[int, int]]:
    """Where each value of a JSON stream starts and ends. Raises `Malformed`."""
    spans: list[tuple[int, int]] = []
    end = 0
    while first := _NOT_SPACE.search(text, end):
        start = first.start()
        try:
            _, end = _SYNTAX.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise Malformed(error.lineno - 1, f"this is not JSON: {error.msg[0].lower()}{error.msg[1:]}") from None
        except RecursionError:
            raise Malformed(text.count("\n", 0, start), TOO_DEEP) from None
        spans.append((start, end))
    return spans


def events(text: str) -> Iterator[Any]:
    """The events of one well-formed JSON value. Their marks have lines but no columns."""
    mark = _mark(0)
    yield yaml.DocumentStartEvent(mark, mark)
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            mark = _mark(mark.line + 1)
        elif token in _OPENS:
            yield _OPENS[token](None, None, True, mark, mark, flow_style=True)
        elif token in _CLOSES:
            yield _CLOSES[token](mark, mark)
        elif token[0] == '"':
            yield yaml.ScalarEvent(None, None, (False, True), _string(token), mark, mark, style='"')
        else:
            tag = None if token in ("true", "false", "null") else JSON_NUMBER
            yield yaml.ScalarEvent(None, tag, (True, False), token, mark, mark)


def _mark(line: int) -> Any:
    return yaml.Mark("", 0, line, 0, None, 0)


def _string(token: str) -> str:
    """Half of a surrogate pair becomes U+FFFD, as it does in Go."""
    text: str = json.loads(token)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

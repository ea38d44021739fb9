"""JSON text as YAML events. A YAML parser would misread surrogate pairs, long keys and several values in a row."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from crdhook.files.scalars import JSON_NUMBER
from crdhook.files.syntax import TOO_DEEP, Malformed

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

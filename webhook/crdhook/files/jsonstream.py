"""JSON text as YAML events. A YAML parser would misread surrogate pairs, long keys and several values in a row."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from crdhook.files.nodes import MAX_DEPTH, Malformed

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^\s,:\[\]{}]+|[\[\]{}\n]')
_SPACE = re.compile(r"[ \t\r\n]*")


def _refuse(word: str) -> None:
    raise json.JSONDecodeError(f"JSON has no {word}", word, 0)


_SYNTAX = json.JSONDecoder(parse_int=len, parse_float=len, parse_constant=_refuse)


def values(text: str) -> list[tuple[int, int]]:
    """Where each value of a JSON stream starts and ends."""
    spans: list[tuple[int, int]] = []
    end = 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        try:
            end = _SYNTAX.raw_decode(text, start)[1]
        except json.JSONDecodeError as error:
            raise Malformed(error.lineno - 1, f"this is not JSON: {error.msg[0].lower()}{error.msg[1:]}") from None
        except RecursionError:
            raise Malformed(text.count("\n", 0, start), f"values are nested more than {MAX_DEPTH} deep") from None
        spans.append((start, end))
    return spans


def events(text: str) -> Iterator[Any]:
    """The events of one well-formed JSON value. Their marks have lines but no columns."""
    mark: Any = yaml.Mark("", 0, 0, 0, None, 0)
    yield yaml.DocumentStartEvent(mark, mark)
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token in "{[":
            yield (yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent)(
                None, None, True, mark, mark, True
            )
        elif token in "}]":
            yield (yaml.MappingEndEvent if token == "}" else yaml.SequenceEndEvent)(mark, mark)
        elif token[0] == '"':
            string = json.loads(token).encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # as Go does
            yield yaml.ScalarEvent(None, None, (False, True), string, mark, mark, '"')
        else:
            tag = "float" if token[0] in "-0123456789" else None
            yield yaml.ScalarEvent(None, tag, (True, False), token, mark, mark)

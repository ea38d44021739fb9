"""The string functions, at the edges where Go's differ from the engine's. Indexes count characters."""

import re
import string
from collections.abc import Callable
from typing import Any

from crdhook.cel.errors import EvaluationError
from crdhook.cel.library.go import ESCAPES
from crdhook.cel.values import from_engine

_SPACES = "".join(re.findall(r"[^\S\x1c-\x1f]", "".join(map(chr, range(0x3001)))))
_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


def _require_index(index: int, most: float) -> None:
    if not 0 <= index <= most:
        raise EvaluationError(f"index out of range: {index}")


def _char_at(text: str, index: int) -> str:
    _require_index(index, len(text))
    return text[index : index + 1]


def _index_of(text: str, part: str, start: int = 0) -> int:
    if not part:
        return start
    _require_index(start, float("inf"))
    return text.find(part, start)


def _last_index_from(text: str, part: str, start: int) -> int:
    if not part:
        return start
    _require_index(start, float("inf"))
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


def _substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise EvaluationError(f"invalid substring range. start: {start}, end: {end}")
    _require_index(start, len(text))
    _require_index(end or 0, len(text))
    return text[start:end]


def _split(text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0:
        return []
    if separator:
        return text.split(separator, max(most - 1, -1))
    return [*text[: most - 1], text[most - 1 :]] if 0 < most < len(text) else list(text)


def _join(items: list[Any], separator: str = "") -> str:
    for item in map(from_engine, items):
        if type(item) is not str:
            raise EvaluationError(f"join: invalid input: {item}")
    return separator.join(items)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "string.charAt(int) -> string": _char_at,
    "string.indexOf(string) -> int": _index_of,
    "string.indexOf(string, int) -> int": _index_of,
    "string.lastIndexOf(string) -> int": str.rfind,
    "string.lastIndexOf(string, int) -> int": _last_index_from,
    "string.lowerAscii() -> string": lambda text: text.translate(_TO_LOWER),
    "string.upperAscii() -> string": lambda text: text.translate(_TO_UPPER),
    "string.replace(string, string) -> string": str.replace,
    "string.replace(string, string, int) -> string": str.replace,
    "string.split(string) -> list<string>": _split,
    "string.split(string, int) -> list<string>": _split,
    "string.substring(int) -> string": _substring,
    "string.substring(int, int) -> string": _substring,
    "string.trim() -> string": lambda text: text.strip(_SPACES),
    "list<string>.join() -> string": _join,
    "list<string>.join(string) -> string": _join,
    "strings.quote(string) -> string": lambda text: '"' + text.translate(str.maketrans(ESCAPES)) + '"',
}

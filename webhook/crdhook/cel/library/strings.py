"""The string functions, at the edges where Go's differ from the engine's. Indexes count characters."""

import math
import re
import string
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any

from crdhook.cel.shapes import EvaluationError, NotEvaluated
from crdhook.cel.values import from_engine
from crdhook.schema.formats import compile_as_go

# Go's way of printing values, which shows in what `format` and `string` give.

ESCAPES = {"\a": r"\a", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\v": r"\v"}
ESCAPES |= {"\\": "\\\\", '"': r"\""}


def quote(text: str) -> str:
    """`%q`"""
    return f'"{"".join(map(_quoted, text))}"'


def _quoted(character: str) -> str:
    if character in ESCAPES or character.isprintable():
        return ESCAPES.get(character, character)
    code = ord(character)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def shortest(number: float) -> str:
    """`%g`"""
    if not math.isfinite(number):
        return {"inf": "+Inf", "-inf": "-Inf"}.get(str(number), "NaN")
    digits = Decimal(repr(number)).normalize()
    if number == 0 or -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{digits.scaleb(-digits.adjusted()):f}e{digits.adjusted():+03d}"


# The functions on plain text.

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


STRING_FUNCTIONS: dict[str, Callable[..., Any]] = {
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


# `matches`, `find` and `findAll`. The engine has the first, but compiles its pattern at every call.


@lru_cache(maxsize=256)  # bounded, since a pattern can come from the object
def compile_regex(pattern: str) -> Any:
    try:
        return compile_as_go(pattern)
    except ValueError as error:
        if "too large" in str(error).partition(": ")[0]:
            raise NotEvaluated("its pattern is too large for RE2") from None
        raise EvaluationError(f"invalid pattern: {error}") from None


def _matches(text: str, pattern: str) -> bool:
    return compile_regex(pattern).search(text.encode()) is not None


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    found: list[str] = []
    previous_end = -1
    for match in compile_regex(pattern).finditer(text):
        if len(found) == most:
            break
        if match.end() != previous_end:  # Go skips an empty match that touches the one before
            found.append(match.group())
        previous_end = match.end()
    return found


REGEX_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "string.find(string) -> string": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "string.findAll(string) -> list<string>": _find_all,
    "string.findAll(string, int) -> list<string>": _find_all,
}
REPLACED_MATCHES: dict[str, tuple[str, Callable[..., Any]]] = {
    "matches": ("matches(string, string) -> bool", _matches),
    "matches_string": ("string.matches(string) -> bool", _matches),
}

"""Strings that a schema accepts: by enum, format, RE2 pattern and length."""

import re
import string
from collections.abc import Callable
from functools import cache
from random import Random

from crdhook.schema.formats import compile_pattern, has_format

# Schemas rarely say that a string is a duration, a quantity or a schedule, so the pool holds some of each.
_PLAIN = ["a", "b", "c", "", "0", "1", "-1", "true", "null", "x y", "a.b/c", "A", "é✓", 'q"\\', "two\nlines", "50%"]
_DURATIONS = ["5s", "0s", "90s", "1h", "60m", "1h30m0s", "1.5s", "300ms", "-5s", "2000000h"]
_QUANTITIES = ["1Gi", "1024Mi", "2", "500m", "1.5G", "1e3", "0"]
_SCHEDULES = ["* * * * *", "*/5 * * * *", "0 3 1 1 0", "0  3 * * *", "@hourly"]
_ADDRESSES = ["a:1", "example.com:8080", "https://example.com/a", "repo/image:1.0", "1.2.3", "a,b", "a=b"]
_HINTS = {
    "timeout|duration|interval|ttl|period|delay|wait|before|after": _DURATIONS,
    "size|memory|storage|cpu|capacity|quantity|limit": _QUANTITIES,
    "schedule|cron": _SCHEDULES,
    "address|host|url|endpoint|image|version": _ADDRESSES,
}
_FORMATTED = [
    *("2024-01-02", "2024-01-02T03:04:05Z", "2031-12-31T23:59:59.5+01:00", "YQ==", "YWI=", "YWJj", "a@example.com"),
    *("192.0.2.1", "192.0.2.2", "2001:db8::1", "192.0.2.0/24", "00:00:5e:00:53:01", "example.com", "#fff"),
    *(f"123e4567-e89b-{version}2d3-a456-426614174000" for version in "345"),
    *("507f1f77bcf86cd799439011", "0306406152", "9780306406157", "4111111111111111", "000-00-0000", "rgb(0,0,0)"),
]
_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " \t\néÉλЖ中"
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)"
_TOKEN = re.compile(
    rf"(?P<skip>\(\?[-imsU]+\)|[$^]|\\[AzbB])|(?P<open>\((?:\?(?:P?<\w+>|[-imsU]*:))?)|\\Q(?P<quoted>.*?)(?:\\E|\Z)"
    rf"|(?P<repeat>[*+?]|\{{\d+(?:,\d*)?\}})\??|\[\^?\]?(?:\[:\^?\w+:\]|{_ESCAPE}|[^\]])*\]|{_ESCAPE}|.",
    re.DOTALL,
)

_Piece = Callable[[Random, int], str]
"""Makes text, repeating an unbounded part at most this many extra times."""


@cache
def texts(name: str, pattern: str, form: str, least: int, most: int | None) -> list[str]:
    """Candidates for a field, simplest first. Empty if none was found."""
    hinted = [text for words, pool in _HINTS.items() if re.search(words, name.lower()) for text in pool]
    pool = [*_PLAIN, *hinted * 3, *_DURATIONS[:1], *_QUANTITIES[:1], *_SCHEDULES[:1], *_ADDRESSES[:1]]
    pool += [letter * least for letter in "abc" if least > 1]
    if not has_format("", form):
        pool += _FORMATTED + _DURATIONS + _ADDRESSES

    def fits(text: str) -> bool:
        sized = least <= len(text) and (most is None or len(text) <= most)
        return sized and has_format(text, form) and bool(not pattern or compile_pattern(pattern)(text))

    if pattern:
        piece, random = _alternatives([*_TOKEN.finditer(pattern)][::-1]), Random(0)
        made = [piece(random, extra) for extra in (0, 1, 2, 3, least // 2, least) for _ in range(12)]
        if not any(map(fits, made)):
            made = [piece(random, random.randint(0, least + 3)) for _ in range(2000)]
            made += [text.ljust(least, "a") for text in made]
        pool += sorted(filter(fits, dict.fromkeys(made)), key=len)[:48]
    return list(filter(fits, pool))


def _alternatives(tokens: list[re.Match[str]]) -> _Piece:
    """Read up to the end of a group. Anchors and flags are ignored, since RE2 itself judges the result."""
    branches: list[list[_Piece]] = [[]]
    while tokens and (token := tokens.pop())[0] != ")":
        if token[0] == "|":
            branches.append([])
        elif token["open"]:
            branches[-1].append(_alternatives(tokens))
        elif token["repeat"] and branches[-1]:
            branches[-1].append(_repeated(branches[-1].pop(), token["repeat"]))
        elif token["quoted"] is not None:
            branches[-1].append(_one_of([token["quoted"]]))
        elif not token["skip"]:
            branches[-1].append(_one_of(_characters(token[0])))
    return lambda random, extra: "".join(piece(random, extra) for piece in random.choice(branches))


def _one_of(options: list[str]) -> _Piece:
    return lambda random, extra: random.choice(options if extra > 1 else options[:3])


@cache
def _characters(atom: str) -> list[str]:
    if len(atom) == 1 and atom != ".":
        return [atom]
    matches = compile_pattern(f"^{atom}$")
    wider = (chr(code) for code in range(0xD800))
    return [*filter(matches, _ALPHABET + atom)] or [next(filter(matches, wider), "")]


def _repeated(piece: _Piece, repeat: str) -> _Piece:
    low, comma, high = {"*": "0,", "+": "1,", "?": "0,1"}.get(repeat, repeat[1:-1]).partition(",")
    least = int(low)
    room = int(high) - least if high else None if comma else 0

    def repeated(random: Random, extra: int) -> str:
        count = least + random.randint(0, extra if room is None else min(room, extra))
        return "".join(piece(random, extra if count < 4 else 2) for _ in range(count))

    return repeated

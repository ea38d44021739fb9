"""Strings that a schema accepts: by format, RE2 pattern and length."""

import re
import string
from collections.abc import Callable
from functools import cache
from random import Random

from crdhook.schema.formats import compile_pattern, has_format

# Random strings that are likely to match an RE2 pattern. Anchors and flags are ignored, so test each with RE2.

Sampler = Callable[[Random, int], str]
"""Makes one string. The number is how often a repeated part may occur beyond its minimum."""

_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " \t\néÉλЖ中"
_FIRST_SURROGATE = 0xD800
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)"
_TOKENS = (
    r"(?P<skip>\(\?[-imsU]+\)|[$^]|\\[AzbB])",  # flags and anchors
    r"(?P<open>\((?:\?(?:P?<\w+>|[-imsU]*:))?)",  # the start of a group
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)",
    r"(?P<repeat>[*+?]|\{\d+(?:,\d*)?\})\??",
    rf"\[\^?\]?(?:\[:\^?\w+:\]|{_ESCAPE}|[^\]])*\]",  # a character class
    _ESCAPE,
    ".",
)
_TOKEN = re.compile("|".join(_TOKENS), re.DOTALL)


def sampler(pattern: str) -> Sampler:
    """A maker of strings for a pattern: `sampler("v[0-9]+")(Random(0), 0)` is "v" and one digit."""
    tokens = list(_TOKEN.finditer(pattern))
    return _group(tokens[::-1])


def _group(tokens: list[re.Match[str]]) -> Sampler:
    """Pop the tokens up to the end of a group. The next token is the last of the list."""
    alternatives: list[list[Sampler]] = [[]]
    while tokens:
        token = tokens.pop()
        parts = alternatives[-1]
        if token[0] == ")":
            break
        if token[0] == "|":
            alternatives.append([])
        elif token["open"]:
            parts.append(_group(tokens))
        elif token["repeat"] and parts:
            parts[-1] = _repeated(parts[-1], token["repeat"])
        elif token["quoted"] is not None:
            parts.append(_one_of([token["quoted"]]))
        elif not token["skip"]:
            parts.append(_one_of(_characters(token[0])))
    return lambda random, extra: "".join(part(random, extra) for part in random.choice(alternatives))


def _one_of(options: list[str]) -> Sampler:
    """Short strings keep to the first three options, so that they are plain too."""
    return lambda random, extra: random.choice(options if extra > 1 else options[:3])


@cache
def _characters(atom: str) -> list[str]:
    """Some characters that a literal, an escape or a class matches."""
    if len(atom) == 1 and atom != ".":
        return [atom]
    matches = compile_pattern(f"^{atom}$")
    common = list(filter(matches, _ALPHABET + atom))
    if common:
        return common
    return [next(filter(matches, map(chr, range(_FIRST_SURROGATE))), "")]


def _repeated(part: Sampler, quantifier: str) -> Sampler:
    least, most = _bounds(quantifier)

    def sample(random: Random, extra: int) -> str:
        room = extra if most is None else min(most - least, extra)
        count = least + random.randint(0, room)
        if count >= 4:
            extra = 2  # or nested repeats would multiply
        return "".join(part(random, extra) for _ in range(count))

    return sample


def _bounds(quantifier: str) -> tuple[int, int | None]:
    """The least and the most repeats: `{2,5}` gives (2, 5), and `+` gives (1, None)."""
    counts = {"*": "0,", "+": "1,", "?": "0,1"}.get(quantifier, quantifier[1:-1])
    low, comma, high = counts.partition(",")
    if not comma:
        return int(low), int(low)
    if not high:
        return int(low), None
    return int(low), int(high)


# Schemas rarely say that a string is a duration, a quantity or a schedule, so the pool holds some of each.
# Strings that a schema accepts: by format, RE2 pattern and length.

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
"""Words in a field's name, and the strings that such a field is likely to hold."""
_FORMATTED = [
    *("2024-01-02", "2024-01-02T03:04:05Z", "2031-12-31T23:59:59.5+01:00", "YQ==", "YWI=", "YWJj", "a@example.com"),
    *("192.0.2.1", "192.0.2.2", "2001:db8::1", "192.0.2.0/24", "00:00:5e:00:53:01", "example.com", "#fff"),
    *(f"123e4567-e89b-{version}2d3-a456-426614174000" for version in "345"),
    *("507f1f77bcf86cd799439011", "0306406152", "9780306406157", "4111111111111111", "000-00-0000", "rgb(0,0,0)"),
]
"""With the durations and addresses, at least one string of each format that the API server knows."""


@cache
def texts(name: str, pattern: str, form: str, least: int, most: int | None) -> list[str]:
    """Candidates for a field with this pattern, format and length, simplest first. Empty if none was found."""

    def fits(text: str) -> bool:
        if len(text) < least or (most is not None and len(text) > most):
            return False
        return has_format(text, form) and bool(not pattern or compile_pattern(pattern)(text))

    pool = _PLAIN + _hinted(name) * 3  # repeated, to be picked more often
    pool += [_DURATIONS[0], _QUANTITIES[0], _SCHEDULES[0], _ADDRESSES[0]]
    if least > 1:
        pool += [letter * least for letter in "abc"]
    if not has_format("", form):  # a format that the API server enforces
        pool += _FORMATTED + _DURATIONS + _ADDRESSES
    if pattern:
        pool += _from_pattern(pattern, least, fits)
    return list(filter(fits, pool))


def _hinted(name: str) -> list[str]:
    found = []
    for words, pool in _HINTS.items():
        if re.search(words, name.lower()):
            found += pool
    return found


def _from_pattern(pattern: str, least: int, fits: Callable[[str], bool]) -> list[str]:
    """Up to 48 short strings that fit. They have their own seed, so that they are the same in every search."""
    sample, random = sampler(pattern), Random(0)
    made = []
    for extra in (0, 1, 2, 3, least // 2, least):
        made += [sample(random, extra) for _ in range(12)]
    if not any(map(fits, made)):
        made = [sample(random, random.randint(0, least + 3)) for _ in range(2000)]
        made += [text.ljust(least, "a") for text in made]  # a pattern without `$` lets anything follow
    return sorted(filter(fits, dict.fromkeys(made)), key=len)[:48]

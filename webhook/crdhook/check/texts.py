"""Strings that a schema accepts: by format, RE2 pattern and length."""

import re
from collections.abc import Callable
from functools import cache
from random import Random

from crdhook.check.patterns import sampler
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

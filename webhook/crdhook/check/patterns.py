"""Random strings that are likely to match an RE2 pattern. Anchors and flags are ignored, so test each with RE2."""

import re
import string
from collections.abc import Callable
from functools import cache
from random import Random

from crdhook.schema.formats import compile_pattern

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

"""Go's regular expressions, run by RE2. The two differ in a few escapes, and in their names for Unicode classes."""

import re
import sys
from functools import cache
from typing import Any

import re2

_ESCAPE = re.compile(r"\\(?P<letter>[pP])(?:\{(?P<caret>\^?)(?P<name>[^}]*)\}|(?P<initial>\w))|\\.", re.DOTALL)
_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|\Z)"
    r"|(?P<group>\(\?P?<\w+>)"
    r"|(?P<brackets>\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\])"
    r"|\\[pP](?:\{[^}]*\}|\w)|\\.",
    re.DOTALL,
)

_CATEGORIES = {
    "L": "Letter",
    "Ll": "Lowercase_Letter",
    "Lm": "Modifier_Letter",
    "Lo": "Other_Letter",
    "Lt": "Titlecase_Letter",
    "Lu": "Uppercase_Letter",
    "Lc": "Cased_Letter",
    "M": "Mark Combining_Mark",
    "Mc": "Spacing_Mark",
    "Me": "Enclosing_Mark",
    "Mn": "Nonspacing_Mark",
    "N": "Number",
    "Nd": "Decimal_Number digit",
    "Nl": "Letter_Number",
    "No": "Other_Number",
    "P": "Punctuation punct",
    "Pc": "Connector_Punctuation",
    "Pd": "Dash_Punctuation",
    "Pe": "Close_Punctuation",
    "Pf": "Final_Punctuation",
    "Pi": "Initial_Punctuation",
    "Po": "Other_Punctuation",
    "Ps": "Open_Punctuation",
    "S": "Symbol",
    "Sc": "Currency_Symbol",
    "Sk": "Modifier_Symbol",
    "Sm": "Math_Symbol",
    "So": "Other_Symbol",
    "Z": "Separator",
    "Zl": "Line_Separator",
    "Zp": "Paragraph_Separator",
    "Zs": "Space_Separator",
    "C": "Other",
    "Cc": "Control cntrl",
    "Cf": "Format",
    "Cn": "Unassigned",
    "Co": "Private_Use",
    "Cs": "Surrogate",
}
"""Unicode's general categories and their long names, which Go takes from 1.25."""

_NOT_OTHER = r"\pL\pM\pN\pP\pS\pZ"
_UNIONS = {"Ascii": r"\x00-\x7f", "Assigned": rf"{_NOT_OTHER}\pC", "Lc": r"\p{Lu}\p{Ll}\p{Lt}"}
_COMPLEMENTS = {"Cn": _UNIONS["Assigned"], "C": _NOT_OTHER}
"""With `_UNIONS`, the classes that RE2 lacks. Its own C leaves out what is unassigned."""


def _canonical(name: str) -> str:
    """Go ignores case, spaces, hyphens and underscores."""
    return re.sub("[-_ ]", "", name).capitalize()


_SHORT_NAMES = {_canonical(name): short for short, names in _CATEGORIES.items() for name in names.split()}


def compile_as_go(pattern: str, most_memory: int = 8 << 20) -> Any:
    """Raises ValueError, as `problem: where`, if Go would not compile it."""
    return _compile(_TOKEN.sub(_translated, pattern), most_memory)


def _compile(pattern: str, most_memory: int = 8 << 20) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = most_memory
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        raise ValueError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None


def _translated(token: re.Match[str]) -> str:
    text = token[0]
    if text == r"\C":
        raise ValueError(r"invalid escape sequence: \C")
    if token["group"] and not text.isascii():
        raise ValueError(f"invalid named capture: {text}")
    if text.startswith(r"\Q"):
        return text
    return _ESCAPE.sub(lambda escape: _unicode_class(escape, in_brackets=bool(token["brackets"])), text)


def _unicode_class(escape: re.Match[str], *, in_brackets: bool) -> str:
    r"""`\p{Letter}` as `\p{L}`. Any other escape stays as it is."""
    if not escape["letter"]:
        return escape[0]
    written = escape["name"] or escape["initial"] or ""
    name = _SHORT_NAMES.get(_canonical(written), _canonical(written))
    negated = (escape["letter"] == "P") != bool(escape["caret"])
    members = _UNIONS.get(name) or _COMPLEMENTS.get(name)
    if members is None:
        if not _is_known(name):  # a script such as Old_Italic, or a slip that RE2 will name
            return escape[0]
        return rf"\P{{{name}}}" if negated else rf"\p{{{name}}}"
    negated ^= name in _COMPLEMENTS
    if in_brackets:
        return _all_but(members) if negated else members
    return f"[^{members}]" if negated else f"[{members}]"


def _is_known(name: str) -> bool:
    try:
        _compile(rf"\p{{{name}}}")
    except ValueError:
        return False
    return True


@cache
def _all_but(members: str) -> str:
    """The ranges of all other characters, since brackets cannot hold a negation."""
    characters = "".join(map(chr, (*range(0xD800), *range(0xE000, sys.maxunicode + 1))))  # UTF-8 has no surrogates
    runs = _compile(f"[^{members}]+").findall(characters)
    return "".join(rf"\x{{{ord(run[0]):x}}}-\x{{{ord(run[-1]):x}}}" for run in runs)

"""Patterns and string formats, as the API server judges them. Its formats are laxer than their RFCs."""

import ipaddress
import re
import sys
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any

import re2

from crdhook.errors import Unconvertible
from crdhook.schema.amounts import loose_nanoseconds

# Go's regular expressions, run by RE2. The two differ in a few escapes, and in their names for Unicode classes.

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


# The formats.

_Test = Callable[[str], object]
"""Gives something true for a text that passes."""

_MOST_MEMORY = 256 << 20  # a limit, not an allocation. The default refuses \pL{1,500}, which Go compiles.


@cache
def compile_pattern(pattern: str) -> _Test:
    """The search function of a pattern. Raises ValueError if it is not one in Go's dialect of RE2."""
    try:
        search: _Test = compile_as_go(pattern, _MOST_MEMORY).search
    except ValueError as error:
        raise ValueError(f"the pattern {pattern!r} is not RE2 as Go reads it: {error}") from None
    return search


def _whole(pattern: str, most: int | None = None) -> _Test:
    """A test of the whole text, compiled on first use. `most` limits its bytes."""

    def test(text: str) -> object:
        if most is not None and len(text.encode()) > most:
            return False
        return compile_pattern(f"^(?:{pattern})$")(text)

    return test


def _date(text: str) -> bool:
    if not _whole(r"\d{4}-\d\d-\d\d")(text):
        return False
    try:
        date(2000 + int(text[:4]) % 400, int(text[5:7]), int(text[8:]))  # Python has no year 0
    except ValueError:
        return False
    return True


def _date_time(text: str) -> object:
    day, _, time = text.lower().partition("t")
    return _date(day) and _whole(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)(t(?s:.*))?")(time)


def _duration(text: str) -> bool:
    try:
        loose_nanoseconds(text)
    except Unconvertible:
        return False
    return True


def _address(text: str, *, padded: bool = True) -> int:
    """The bits of an IP address, or 0 if it is not one. `padded` allows leading zeros."""
    if "%" in text:  # a zone, which Python allows and Go does not
        return 0
    if padded:
        text = re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text)
    try:
        return ipaddress.ip_address(text).max_prefixlen
    except ValueError:
        return 0


def _cidr(text: str) -> object:
    address, _, prefix = text.partition("/")
    bits = _address(address)
    return bits and _whole(r"0*\d{1,3}")(prefix) and int(prefix[-3:]) <= bits


def _hostname(text: str) -> object:
    part = r"[0-9\p{S}\p{L}]"
    shape = _whole(rf"{part}-?{part}*|({part}((-|{part})*{part})?\.)+\p{{L}}{{2,}}", 255)
    return shape(text) and all(len(label.encode()) <= 63 for label in text.split("."))


def _uri(text: str) -> object:
    """What Go's `url.ParseRequestURI` accepts: an absolute URI, an absolute path, or `*`."""
    escape, scheme = "%[0-9a-fA-F]{2}", "[a-zA-Z][-+.a-zA-Z0-9]*:"
    path = rf"(/([^%?]|{escape})*)?"
    user = rf"(([-._~!$&'()*+,;=:@a-zA-Z0-9]|{escape})*@)?"
    name = r"""([-._~!$&'()*+,;=<>"a-zA-Z0-9]|[^\x00-\x7f]|%[89a-fA-F][0-9a-fA-F]|%25)*"""
    host = rf"(\[[0-9a-fA-F.]*:[0-9a-fA-F:.]*(%25{name})?\]|{name})(:\d*)?"
    rest = rf"//{user}{host}{path}|/(([^/%?]|{escape})([^%?]|{escape})*)?|([^/?].*)?"
    if compile_pattern(r"[\x00-\x1f\x7f]")(text):
        return False
    return _whole(rf"\*|({scheme}({rest})|/([^%?]|{escape})*)(\?.*)?")(text)


def _email(text: str) -> object:
    """The common forms that Go's `mail.ParseAddress` accepts: `a@b`, `Name <a@b>` and `a@b (comment)`."""
    letter = r"([-!#$%&'*+/=?^_`{|}~a-zA-Z0-9]|[^\x00-\x7f])"
    atoms, quoted, comment = rf"{letter}+(\.{letter}+)*", r'"([^"\\\r\n]|\\.)+"', r"(\([^()]*\)[ \t]*)*"
    address = rf"({atoms}|{quoted})@[ \t]*({atoms}|\[[0-9a-fA-F:.]+\])"
    return _whole(rf"[ \t]*({address}|({letter}|{quoted}|[. \t])*<{address}>)[ \t]*{comment}")(text)


def _mac(text: str) -> object:
    pair = "[0-9a-fA-F]{2}"
    spellings = []
    for octets in (6, 8, 20):
        spellings.append(f"{pair}(:{pair}){{{octets - 1}}}")
        spellings.append(f"{pair}(-{pair}){{{octets - 1}}}")
        spellings.append(rf"{pair}{pair}(\.{pair}{pair}){{{octets // 2 - 1}}}")
    return _whole("|".join(spellings))(text)


def _isbn10(text: str) -> object:
    text = re.sub(r"[-\t\n\f\r ]", "", text)
    digits = enumerate(map("0123456789X".find, text), 1)
    return _whole(r"\d{9}[\dX]")(text) and sum(place * digit for place, digit in digits) % 11 == 0


def _isbn13(text: str) -> object:
    text = re.sub(r"[-\t\n\f\r ]", "", text)
    return _whole(r"\d{13}")(text) and (sum(map(int, text[::2])) + 3 * sum(map(int, text[1::2]))) % 10 == 0


def _card(text: str) -> object:
    """A number in the range of a known issuer, with a right Luhn check digit."""
    text = re.sub("[^0-9]", "", text)
    issued = (
        r"4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}|(2131|1800|35\d{3})\d{11}"
    )
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in text[-2::-2])
    return _whole(issued)(text) and (sum(map(int, text[::-2])) + sum(doubled)) % 10 == 0


def _uuid(version: str = "[0-9a-f]", variant: str = "[0-9a-f]") -> _Test:
    digit = "[0-9a-f]"
    return _whole(f"(?i){digit}{{8}}-?{digit}{{4}}-?{version}{digit}{{3}}-?{variant}{digit}{{3}}-?{digit}{{12}}")


DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
is_dns_label = _whole(DNS_LABEL, 63)
is_dns_subdomain = _whole(rf"{DNS_LABEL}(\.{DNS_LABEL})*", 253)

_BASE64 = "[A-Za-z0-9+/]"
_OCTET = r"\s*(\d|[1-9]\d|1\d\d|2[0-4]\d|25[0-5])\s*"

FORMATS: dict[str, _Test] = {
    "date": _date,
    "date-time": _date_time,
    "duration": _duration,
    "byte": _whole(f"({_BASE64}{{4}})*{_BASE64}{{2}}(==|{_BASE64}=|{_BASE64}{{2}})"),
    "uri": _uri,
    "email": _email,
    "hostname": _hostname,
    "ipv4": lambda text: "." in text and _address(text),
    "ipv6": lambda text: ":" in text and _address(text, padded=False),
    "cidr": _cidr,
    "mac": _mac,
    "uuid": _uuid(),
    "uuid3": _uuid("3"),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
    "password": lambda text: True,
    "bsonobjectid": _whole("[0-9a-fA-F]{24}"),
    "isbn": lambda text: _isbn10(text) or _isbn13(text),
    "isbn10": _isbn10,
    "isbn13": _isbn13,
    "creditcard": _card,
    "ssn": _whole(r"\d{3}[- ]\d{2}[- ]\d{4}"),
    "hexcolor": _whole("#?([0-9a-fA-F]{3}){1,2}"),
    "rgbcolor": _whole(rf"rgb\({_OCTET},{_OCTET},{_OCTET}\)"),
    # Enforced from Kubernetes 1.35.
    "k8s-short-name": is_dns_label,
    "k8s-long-name": is_dns_subdomain,
}
_UNDASHED = {name.replace("-", ""): test for name, test in FORMATS.items()}


def has_format(text: str, name: str) -> bool:
    """Like the API server, this ignores dashes in the name, and lets any text have a format that it does not know."""
    test = _UNDASHED.get(name.replace("-", ""))
    return test is None or bool(test(text))

"""What a scalar means to kubectl: as a value, under an explicit tag, and as a key."""

import base64
import ctypes
import math
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

import yaml

from crdhook.files.syntax import Malformed

YAML_TAG = "tag:yaml.org,2002:"
"""What `!!` is short for."""
JSON_NUMBER = "a number in JSON"
"""The tag of what must be a number, of whichever kind."""
TYPED_TAGS = frozenset({JSON_NUMBER, *(YAML_TAG + name for name in ("int", "float", "bool", "null"))})
"""Under these, even a quoted scalar is read as if it had no quotes."""

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_SIGN_INSIDE_BINARY = re.compile(r"0b([-+][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STRAY_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_TIME = r"\d\d?:\d\d?:\d\d?(?:[.,]\d+)?"
_TIMESTAMP = re.compile(rf"\d{{4}}-\d\d?-\d\d?(?:[Tt]{_TIME}(?:Z|[-+]\d\d:\d\d)| +{_TIME})?", re.ASCII)
_INT64 = range(-(2**63), 2**63)


def resolve(text: str) -> Any:
    """The value of an unquoted scalar: YAML 1.1 without dates, base 60 and `=`. Infinity comes out as NaN."""
    return _through_json(_in_go(text))


def _in_go(text: str) -> Any:
    """The value before kubectl turns it into JSON, when `1.0` is still a float and an integer may be a uint64."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    if text[0] == "." and _STRAY_UNDERSCORE.search(text):
        return text
    digits = text.replace("_", "")
    integer = _integer(digits)
    if integer is not None:
        return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def _integer(digits: str) -> int | None:
    """An int64 in any base, or a uint64 if it has no sign."""
    if found := _INTEGER.fullmatch(digits):
        value = int(digits, 8 if found["octal"] else 0)
    elif found := _SIGN_INSIDE_BINARY.fullmatch(digits):
        value = int(found[1], 2)
    else:
        return None
    if value in _INT64 or (0 < value < 2**64 and "+" not in digits):
        return value
    return None


def _through_json(value: Any) -> Any:
    """A number ends as an int64 where it is whole and fits, and else as a float64."""
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        return int(Decimal(repr(value)))  # the digits that Go prints, not those of the exact binary value
    if type(value) is int and value not in _INT64:
        return float(value)
    return value


def typed(text: str, tag: str | None, line: int) -> Any:
    """The value of a scalar that has neither quotes nor a tag, or has one of TYPED_TAGS."""
    value = _in_go(text)
    if value != value:
        raise Malformed(line, f"JSON has no number {text}; if it is text, quote it")
    if tag is None:
        return _through_json(value)
    if tag == JSON_NUMBER:
        if type(value) is str:
            raise Malformed(line, f"the number {text} is too large for 64 bits")
        return _through_json(value)
    name = tag.removeprefix(YAML_TAG)
    if name == "float" and type(value) is int and value in _INT64:
        value = float(value)
    if type(value) is not {"int": int, "float": float, "bool": bool, "null": type(None)}[name]:
        raise Malformed(line, f"{text!r} is not a !!{name}")
    return _through_json(value)


def string(text: str, tag: str | None, line: int) -> str:
    """The value of any other scalar. A tag that kubectl does not know makes a string too."""
    if tag == YAML_TAG + "binary":
        return _binary(text, line)
    if tag == YAML_TAG + "timestamp" and not _is_timestamp(text):
        raise Malformed(line, f"{text!r} is not a !!timestamp")
    return text


def _binary(text: str, line: int) -> str:
    try:
        data = base64.b64decode(re.sub("[\r\n]", "", text), validate=True)
    except ValueError:
        raise Malformed(line, "!!binary needs base64") from None
    # Go replaces each byte that is not UTF-8, where Python's "replace" would make one character of several.
    return re.sub("[\udc80-\udcff]", "\ufffd", data.decode(errors="surrogateescape"))


def _is_timestamp(text: str) -> bool:
    if not _TIMESTAMP.fullmatch(text):
        return False
    year_to_second: list[Any] = [int(part) for part in re.findall("[0-9]+", text)[:6]]
    try:
        datetime(*year_to_second)
    except ValueError:
        return False
    return True


def key_name(value: Any, bare: str | None, line: int) -> str:
    """The string that a key becomes in JSON: `on` gives "true", and `0x10` gives "16". `bare` is a key's own text."""
    if type(value) is str:
        return value
    if type(value) is bool:
        return str(value).lower()
    number = _in_go(bare or "")
    if type(number) is int and number in _INT64:
        return str(number)
    if type(number) is float and math.isfinite(_float32(number)):
        return _float32_text(number)
    raise Malformed(line, "a key must be a string; quote it")


def _float32(number: float) -> float:
    return ctypes.c_float(number).value


def _float32_text(number: float) -> str:
    """The fewest digits that give the same float32, as Go prints them: `1.10` is "1.1", and `1e6` is "1e+06"."""
    number = _float32(number)
    spellings = (f"{number:.{places}e}" for places in range(9))
    shortest = next(text for text in spellings if _float32(float(text)) == number)
    if -4 <= Decimal(shortest).adjusted() < 6:
        return f"{Decimal(shortest):f}"
    return shortest


# YAML that kubectl reads back as the same value.


class _Dumper(yaml.SafeDumper):
    """Writes a shared value out each time, with no anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _QuickDumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """The same, on libyaml."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _style(text: str) -> str | None:
    """Double quotes, a literal block, or None to let PyYAML choose."""
    if not text.replace("\n", "").isprintable():
        return '"'
    if resolve(text) is not text:  # PyYAML would leave y and 1e3 bare
        return '"'
    if "\n" not in text:
        return None
    if not text.strip() or text.endswith("\n\n"):  # such a block would take in the blank lines after it
        return '"'
    return "|"


def _string(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, _style(text))


_Dumper.add_representer(str, _string)
_QuickDumper.add_representer(str, _string)


def dump(value: Any, *, flow: bool = False) -> str:
    """One document, with keys in their order and no line folded."""
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
    return text.removesuffix("\n...\n").removesuffix("\n") + "\n"


def dump_quoted(text: str) -> str:
    """A string in double quotes, on one line."""
    quoted: str = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30)
    return quoted.removesuffix("\n")


def dump_quickly(value: dict[str, Any] | list[Any]) -> str:
    """One document with sorted keys, several times as fast as `dump`. Unlike that, it escapes emoji."""
    text: str = yaml.dump(value, Dumper=_QuickDumper, allow_unicode=True, width=2**30)
    return text

"""Durations and quantities: the one parser of each notation. All of them raise `Unconvertible`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from crdhook.errors import Unconvertible

SECOND = 10**9
DAY = 86400 * SECOND
GO_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,  # the micro sign
    "μs": 10**3,  # the Greek letter
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_LOOSE_UNITS = {
    "ns|nano.*": 1,
    "us|µs|micro.*": 10**3,
    "ms|milli.*": 10**6,
    "s|sec.*": SECOND,
    "m|min.*": 60 * SECOND,
    "h|hr|hour.*": 3600 * SECOND,
    "d|day.*": DAY,
    "w|wk|week.*": 7 * DAY,
}
_PART = re.compile(r"(?=\.?[0-9])([0-9]{0,99})(?:\.([0-9]{0,99}))?([a-zµμ]{1,2})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")
_LOOSE_PART = re.compile(r"(?<![0-9])([0-9]+)[\t\n\f\r ]*([A-Za-zµ]+)")
NO_DURATION = "must be a duration such as 90s or 1h30m"
TOO_LONG = "must be a duration of less than 292 years"

POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([-+]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([-+]?[0-9]{1,18})|([KMGTPE]i|[numkMGTPE]?))")
NO_QUANTITY = "must be a quantity such as 500m, 2 or 100Gi"


def nanoseconds(duration: object, units: Mapping[str, int] = GO_UNITS) -> int:
    """A duration such as `1h30m`, as Go reads it."""
    if not isinstance(duration, str) or not _DURATION.fullmatch(duration):
        raise Unconvertible(NO_DURATION)
    total = 0
    for whole, fraction, unit in _PART.findall(duration):
        if unit not in units:
            raise Unconvertible(NO_DURATION)
        total += int(whole + fraction) * units[unit] // 10 ** len(fraction)
    if duration.startswith("-"):
        total = -total
    if not -(2**63) <= total < 2**63:
        raise Unconvertible(TOO_LONG)
    return total


def loose_nanoseconds(text: str) -> int:
    """A field with `format: duration`, which may also be any text with a number and a unit in it, such as `3 days`."""
    try:
        return nanoseconds(text)
    except Unconvertible:
        parts = []
    for digits, word in _LOOSE_PART.findall(text):
        number = int(digits.lstrip("0")[:20] or 0)
        if number >= 2**63:
            raise Unconvertible(TOO_LONG)
        parts += [number * size for unit, size in _LOOSE_UNITS.items() if re.fullmatch(unit, word.lower())]
    if not parts:
        raise Unconvertible(NO_DURATION)
    return (sum(parts) + 2**63) % 2**64 - 2**63  # Go's integers wrap around


class QuantityParts(NamedTuple):
    """`-1.5Gi` is "-", "1", "5", 0 and 30. Go lets both runs of digits be empty."""

    sign: str
    whole: str
    fraction: str
    tens: int
    twos: int


def split_quantity(text: str) -> QuantityParts:
    found = _QUANTITY.fullmatch(text)
    if not text or not found:
        raise Unconvertible(NO_QUANTITY)
    sign, whole, fraction, exponent, unit = found.groups("")
    tens = int(exponent) if exponent else POWERS_OF_TEN.get(unit, 0)
    return QuantityParts(sign, whole, fraction, tens, POWERS_OF_TWO.get(unit, 0))

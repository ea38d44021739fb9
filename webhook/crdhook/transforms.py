"""Ready-made functions for `transform(path, up=, down=)`. Each declines what it cannot express."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from crdhook.errors import Unconvertible

__all__ = [
    "duration_to_seconds",
    "integer_to_quantity",
    "object_to_yaml",
    "quantity",
    "quantity_to_integer",
    "seconds_to_duration",
    "yaml_to_object",
]

_INT64 = 2**63
_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,  # the micro sign
    "μs": 10**3,  # the Greek letter
    "ms": 10**6,  # before "m", which would match its first half
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern})+)")

_BINARY = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
UNITS = (*_BINARY, *_EXPONENTS)
_WHOLE_UNITS = {unit: 10**exponent for unit, exponent in _EXPONENTS.items() if exponent >= 0} | _BINARY
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})(?:([KMGTPE]i)|[eE]([-+]?[0-9]{{1,3}})|([numkMGTPE]?))")
# Longer text is no real duration or quantity, and would only cost time.
_LONGEST = 128


def duration_to_seconds(duration: str) -> int:
    """A Go duration such as `1h30m` in whole seconds. A fraction is cut off, and the stash keeps the original.

    Admission refuses a new duration that is outside the bounds of the newer version's field.
    """
    total = nanoseconds(duration)
    return total // _SECOND if total >= 0 else -(-total // _SECOND)


def nanoseconds(duration: str) -> int:
    """A Go duration in its own unit, in which it has to fit 64 bits."""
    if not isinstance(duration, str) or len(duration) > _LONGEST or not _DURATION.fullmatch(duration):
        raise Unconvertible("must be a duration such as 90s or 1h30m")
    total = 0
    for number, unit in _PART.findall(duration):
        whole, _, fraction = number.partition(".")
        total += int(whole + fraction) * _NANOSECONDS[unit] // 10 ** len(fraction)
    if total >= _INT64:
        raise Unconvertible("must be a duration of less than 292 years")
    return -total if duration.startswith("-") else total


def seconds_to_duration(seconds: int) -> str:
    """Seconds as Go prints them: `90` is `1m30s`."""
    total = _whole(seconds)
    if abs(total) * _SECOND >= _INT64:
        raise Unconvertible("must be a duration of less than 292 years")
    sign = "-" if total < 0 else ""
    minutes, rest = divmod(abs(total), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{sign}{hours}h{minutes}m{rest}s"
    if minutes:
        return f"{sign}{minutes}m{rest}s"
    return f"{sign}{rest}s"


def quantity(value: str | int | float) -> Fraction:
    """The exact amount of a Kubernetes quantity, for comparing: `quantity("1Gi") > quantity("1G")`."""
    text = repr(value) if type(value) in (int, float) else value
    found = _QUANTITY.fullmatch(text) if isinstance(text, str) and len(text) <= _LONGEST else None
    if found is None:
        raise Unconvertible("must be a quantity such as 500m, 2 or 100Gi")
    number, binary, exponent, unit = found.groups()
    if binary:
        scale = Fraction(_BINARY[binary])
    elif exponent:
        scale = Fraction(10) ** int(exponent)
    else:
        scale = Fraction(10) ** _EXPONENTS[unit]
    return Fraction(Decimal(number)) * scale


def quantity_to_integer(value: str | int) -> int:
    """A quantity in base units, such as bytes, rounded away from zero as Kubernetes does."""
    amount = quantity(value)
    if abs(amount) > _INT64 - 1:
        raise Unconvertible("must be a quantity that fits in 64 bits")
    return math.ceil(amount) if amount > 0 else math.floor(amount)


def integer_to_quantity(amount: int) -> str:
    """The shortest exact spelling: `1073741824` is `1Gi`, and `2000` is `2k`."""
    total = _whole(amount)
    spellings = [f"{total // size}{unit}" for unit, size in _WHOLE_UNITS.items() if total % size == 0]
    return min(spellings, key=len)


def yaml_to_object(text: str) -> dict[str, Any] | list[Any] | None:
    """One YAML or JSON document that holds a mapping or a list, read as kubectl reads it. An empty one gives None."""
    from crdhook.files.documents import load  # keeps PyYAML out of `import crdhook`

    if not isinstance(text, str):
        raise Unconvertible("must be a string of YAML")
    return load(text)


def object_to_yaml(value: dict[str, Any] | list[Any]) -> str:
    """An object or a list as block YAML with sorted keys."""
    from crdhook.files.documents import save

    return save(value)


def _whole(number: object) -> int:
    if type(number) is int or (type(number) is float and number.is_integer()):
        return int(number)
    raise Unconvertible("must be a whole number")

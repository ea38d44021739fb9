"""Ready-made functions for `transform(path, up=, down=)`. Each declines what it cannot express."""

import math
from fractions import Fraction
from typing import Any

from crdhook.errors import Unconvertible
from crdhook.schema.amounts import (
    NO_DURATION,
    NO_QUANTITY,
    POWERS_OF_TEN,
    POWERS_OF_TWO,
    SECOND,
    TOO_LONG,
    nanoseconds,
    split_quantity,
)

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
_WHOLE_UNITS = {unit: 10**tens for unit, tens in POWERS_OF_TEN.items() if tens >= 0}
_WHOLE_UNITS |= {unit: 1 << twos for unit, twos in POWERS_OF_TWO.items()}
# More is no real duration or quantity, and would only cost time.
_LONGEST, _LARGEST_EXPONENT = 128, 999


def duration_to_seconds(duration: str) -> int:
    """A Go duration such as `1h30m` in whole seconds. A fraction is cut off, and the stash keeps the original.

    Admission refuses a new duration that is outside the bounds of the newer version's field.
    """
    if isinstance(duration, str) and len(duration) > _LONGEST:
        raise Unconvertible(NO_DURATION)
    total = nanoseconds(duration)
    return total // SECOND if total >= 0 else -(-total // SECOND)


def seconds_to_duration(seconds: int) -> str:
    """Seconds as Go prints them: `90` is `1m30s`."""
    total = _whole(seconds)
    if abs(total) * SECOND >= _INT64:
        raise Unconvertible(TOO_LONG)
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
    if not isinstance(text, str) or len(text) > _LONGEST:
        raise Unconvertible(NO_QUANTITY)
    sign, whole, fraction, tens, twos = split_quantity(text)
    if not (whole or fraction) or abs(tens) > _LARGEST_EXPONENT:
        raise Unconvertible(NO_QUANTITY)
    digits, tens = int(sign + whole + fraction) << twos, tens - len(fraction)
    return Fraction(digits * 10**tens) if tens >= 0 else Fraction(digits, 10**-tens)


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

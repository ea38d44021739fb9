"""`quantity()`. Kubernetes holds one either in an int64 or as a big decimal, and `isInteger` gives away which."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from crdhook.cel.errors import EvaluationError, NotEvaluated, succeeds
from crdhook.cel.values import LibraryValue

_SYNTAX = re.compile(r"([-+]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")
_PATTERN = "^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$"
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWERS_OF_TWO = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Quantity(LibraryValue):
    """`digits` times ten to the `exponent`."""

    type_name = "kubernetes.Quantity"
    digits: str
    exponent: int
    is_int64: bool = True

    @property
    def value(self) -> Fraction:
        return int(self.digits) * Fraction(10) ** self.exponent

    def equals(self, other: Any) -> bool:
        return bool(self.value == other.value)


def _split(text: str) -> tuple[str, str, str, int, int]:
    """The sign, the digits before and after the point, and the powers of ten and of two."""
    found = _SYNTAX.fullmatch(text)
    if not text or not found:
        raise EvaluationError(f"quantities must match the regular expression '{_PATTERN}'")
    sign, whole, fraction, suffix = found.groups("")
    if re.fullmatch("[eE][-+]?[0-9]{1,18}", suffix):
        tens, twos = int(suffix[1:]), 0
    elif suffix in _POWERS_OF_TEN or suffix in _POWERS_OF_TWO:
        tens, twos = _POWERS_OF_TEN.get(suffix, 0), _POWERS_OF_TWO.get(suffix, 0)
    else:
        raise EvaluationError("unable to parse quantity's suffix")
    if not whole and not fraction and not _fits_int64("0", "", tens, twos):
        raise EvaluationError("unable to parse numeric part of quantity")
    return sign, whole.lstrip("0") or "0", fraction, tens, twos


def _fits_int64(whole: str, fraction: str, tens: int, twos: int) -> bool:
    """Kubernetes goes by the number of digits, not by the value."""
    if twos:
        return not fraction and len(whole) + twos * 3 // 10 <= 14
    return len(whole + fraction) <= 18 and tens - len(fraction) >= -9


def _quantity(text: str) -> Quantity:
    sign, whole, fraction, tens, twos = _split(text)
    if abs(tens) + len(whole + fraction) > 1000:
        raise NotEvaluated("it reads a quantity of more than 1,000 digits")
    digits, exponent = int(whole + fraction) << twos, tens - len(fraction)
    if _fits_int64(whole, fraction, tens, twos):
        return Quantity(f"{sign}{digits}", exponent)
    nanos = math.ceil(digits * Fraction(10) ** (exponent + 9))
    if twos and nanos > _INT64[-1] * 10**9:
        return Quantity(f"{sign}{_INT64[-1]}", 0, is_int64=False)
    return Quantity(f"{sign}{nanos}", -9, is_int64=False)


def _add(sign: int, left: Quantity, right: Quantity | int) -> Quantity:
    if isinstance(right, int):
        right = Quantity(str(right), 0)
    is_int64 = left.is_int64 and right.is_int64
    exponent = min(left.exponent, right.exponent)
    if is_int64 and not right.value:
        return left
    if is_int64 and not left.value:
        exponent = right.exponent
    terms = [int(term / Fraction(10) ** exponent) for term in (left.value, sign * right.value)]
    return Quantity(str(sum(terms)), exponent, is_int64 and all(term in _INT64 for term in (*terms, sum(terms))))


def _as_integer(quantity: Quantity) -> int:
    """So `1000m` and `1.5Gi` are not integers."""
    if not quantity.is_int64 or quantity.exponent < 0 or int(quantity.value) not in _INT64:
        raise EvaluationError("cannot convert value to integer")
    return int(quantity.value)


def _compare(left: Quantity, right: Quantity) -> int:
    return (left.value > right.value) - (left.value < right.value)


_Q = Quantity.type_name
FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"quantity(string) -> {_Q}": _quantity,
    "isQuantity(string) -> bool": succeeds(_split),
    f"sign({_Q}) -> int": lambda quantity: _compare(quantity, Quantity("0", 0)),
    f"{_Q}.compareTo({_Q}) -> int": _compare,
    f"{_Q}.isGreaterThan({_Q}) -> bool": lambda left, right: left.value > right.value,
    f"{_Q}.isLessThan({_Q}) -> bool": lambda left, right: left.value < right.value,
    f"{_Q}.isInteger() -> bool": succeeds(_as_integer),
    f"{_Q}.asInteger() -> int": _as_integer,
    f"{_Q}.asApproximateFloat() -> double": lambda quantity: float(quantity.digits) * float(f"1e{quantity.exponent}"),
    f"{_Q}.add({_Q}) -> {_Q}": lambda left, right: _add(1, left, right),
    f"{_Q}.add(int) -> {_Q}": lambda left, right: _add(1, left, right),
    f"{_Q}.sub({_Q}) -> {_Q}": lambda left, right: _add(-1, left, right),
    f"{_Q}.sub(int) -> {_Q}": lambda left, right: _add(-1, left, right),
}

"""Kubernetes' named formats, and its types for versions and quantities."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from crdhook.cel.library.network import parse_request_uri
from crdhook.cel.shapes import EvaluationError, NotEvaluated, succeeds
from crdhook.cel.values import LibraryValue
from crdhook.schema.amounts import NO_QUANTITY, QuantityParts, split_quantity
from crdhook.schema.formats import DNS_LABEL, compile_pattern, has_format

# `format.dns1123Label().validate(text)` and its kin. Rules put the complaints in messages, so they are Kubernetes'.

_ENDS = "must start and end with an alphanumeric character"
_LOWER = "must consist of lower case alphanumeric characters"
_NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"


@dataclass(frozen=True)
class NamedFormat(LibraryValue):
    type_name = "kubernetes.NamedFormat"
    name: str


class _Syntax(NamedTuple):
    longest: int
    pattern: str
    explanation: str
    examples: tuple[str, ...]

    def matches(self, text: str) -> bool:
        return bool(compile_pattern(f"^{self.pattern}$")(text))

    @property
    def mismatch(self) -> str:
        examples = " or ".join(f"'{example}', " for example in self.examples)
        return f"{self.explanation} (e.g. {examples}regex used for validation is '{self.pattern}')"

    def complaints(self, text: str) -> list[str]:
        found = [f"must be no more than {self.longest} characters"] if len(text.encode()) > self.longest else []
        return found if self.matches(text) else [*found, self.mismatch]


_LABEL = _Syntax(63, DNS_LABEL, f"a lowercase RFC 1123 label {_LOWER} or '-', and {_ENDS}", ("my-name", "123-abc"))
_SUBDOMAIN = _Syntax(
    253,
    rf"{DNS_LABEL}(\.{DNS_LABEL})*",
    f"a lowercase RFC 1123 subdomain {_LOWER}, '-' or '.', and {_ENDS}",
    ("example.com",),
)
_LABEL_1035 = _Syntax(
    63,
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    f"a DNS-1035 label {_LOWER} or '-', start with an alphabetic character, and end with an alphanumeric character",
    ("my-name", "abc-123"),
)
_NAME_PART = _Syntax(
    63,
    _NAME,
    f"must consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    ("MyName", "my.name", "123-abc"),
)
_LABEL_VALUE = _Syntax(
    63,
    f"({_NAME})?",
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and {_ENDS}",
    ("MyValue", "my_value", "12345"),
)


def _label(text: str) -> list[str]:
    found = _LABEL.complaints(text)
    if "." in text and _SUBDOMAIN.matches(text):
        found[-1] = "must not contain dots"
    return found


def _qualified_name(text: str) -> list[str]:
    if text.count("/") > 1:
        prefix_hint = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"
        return [f"a qualified name {_NAME_PART.mismatch} {prefix_hint}"]
    prefix, slash, name = text.rpartition("/")
    found = []
    if slash:
        found += [
            f"prefix part {each}" for each in (_SUBDOMAIN.complaints(prefix) if prefix else ["must be non-empty"])
        ]
    if not name:
        found.append("name part must be non-empty")
    return found + [f"name part {each}" for each in _NAME_PART.complaints(name)]


def _prefix(complaints: Callable[[str], list[str]], text: str) -> list[str]:
    """A generateName may end in a dash. Kubernetes masks the character before it too."""
    return complaints(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _uri(text: str) -> list[str]:
    try:
        parse_request_uri(text)
    except EvaluationError as error:
        return [str(error)]
    return []


def _schema_format(name: str, complaint: str, text: str) -> list[str]:
    return [] if has_format(text, name) else [complaint]


_FORMATS: dict[str, Callable[[str], list[str]]] = {
    "dns1123Label": _label,
    "dns1123Subdomain": _SUBDOMAIN.complaints,
    "dns1035Label": _LABEL_1035.complaints,
    "dns1123LabelPrefix": partial(_prefix, _label),
    "dns1123SubdomainPrefix": partial(_prefix, _SUBDOMAIN.complaints),
    "dns1035LabelPrefix": partial(_prefix, _LABEL_1035.complaints),
    "qualifiedName": _qualified_name,
    "labelValue": _LABEL_VALUE.complaints,
    "uri": _uri,
    "uuid": partial(_schema_format, "uuid", "does not match the UUID format"),
    "byte": partial(_schema_format, "byte", "invalid base64"),
    "date": partial(_schema_format, "date", "invalid date"),
    "datetime": partial(_schema_format, "date-time", "invalid datetime"),
}

_F = NamedFormat.type_name
FORMAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"format.{name}() -> {_F}": partial(NamedFormat, name) for name in _FORMATS},
    f"format.named(string) -> optional_type<{_F}>": lambda name: NamedFormat(name) if name in _FORMATS else None,
    f"{_F}.validate(string) -> optional_type<list<string>>": lambda named, text: _FORMATS[named.name](text) or None,
}


# `semver()`: Semantic Versioning 2.0.0, and with `true` also `v1.2` and `01.2.3`.


@dataclass(frozen=True)
class Semver(LibraryValue):
    """Build metadata is dropped, since nothing depends on it."""

    type_name = "kubernetes.Semver"
    major: int
    minor: int
    patch: int
    prerelease: str

    @property
    def rank(self) -> tuple[Any, ...]:
        """A release follows its prereleases, and in those a word follows any number."""
        words = [(0, int(word)) if word.isdigit() else (1, word) for word in self.prerelease.split(".")]
        return self.major, self.minor, self.patch, not self.prerelease, words


_NUMBER = "0|[1-9][0-9]{0,19}"
_PRERELEASE_WORD = f"(?:{_NUMBER}|[0-9]*[-a-zA-Z][-0-9a-zA-Z]*)"
_SEMVER = re.compile(
    rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})"
    rf"(?:-({_PRERELEASE_WORD}(?:\.{_PRERELEASE_WORD})*))?"
    r"(?:\+[-0-9a-zA-Z]+(?:\.[-0-9a-zA-Z]+)*)?"
)


def _semver(text: str, normalize: bool = False) -> Semver:
    found = _SEMVER.fullmatch(_normalized(text) if normalize else text)
    if found is None:
        raise EvaluationError(f"{text!r} is not a version such as 1.2.3")
    major, minor, patch, prerelease = found.groups("")
    if any(word.isdigit() and int(word) >= 2**64 for word in (major, minor, patch, *prerelease.split("."))):
        raise EvaluationError(f"{text!r} has a number of more than 64 bits")
    return Semver(int(major), int(minor), int(patch), prerelease)


def _normalized(text: str) -> str:
    """A short version that has a prerelease or a build comes out as no version."""
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    parts = [f"0{part}" if re.match("[^0-9].", part, re.DOTALL) else part for part in parts]
    return ".".join([*parts, "0", "0"][:3])


_V = Semver.type_name
SEMVER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"semver(string) -> {_V}": _semver,
    f"semver(string, bool) -> {_V}": _semver,
    "isSemver(string) -> bool": succeeds(_semver),
    "isSemver(string, bool) -> bool": succeeds(_semver),
    f"{_V}.major() -> int": lambda version: version.major,
    f"{_V}.minor() -> int": lambda version: version.minor,
    f"{_V}.patch() -> int": lambda version: version.patch,
    f"{_V}.compareTo({_V}) -> int": lambda left, right: (left.rank > right.rank) - (left.rank < right.rank),
    f"{_V}.isGreaterThan({_V}) -> bool": lambda left, right: left.rank > right.rank,
    f"{_V}.isLessThan({_V}) -> bool": lambda left, right: left.rank < right.rank,
}


# `quantity()`. Kubernetes holds one either in an int64 or as a big decimal, and `isInteger` gives away which.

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


def _split(text: str) -> QuantityParts:
    parts = split_quantity(text)
    if not parts.whole and not parts.fraction and not _fits_int64("0", "", parts.tens, parts.twos):
        raise EvaluationError(NO_QUANTITY)
    return parts._replace(whole=parts.whole.lstrip("0") or "0")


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
QUANTITY_FUNCTIONS: dict[str, Callable[..., Any]] = {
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

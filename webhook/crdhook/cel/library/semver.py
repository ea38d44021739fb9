"""`semver()`: Semantic Versioning 2.0.0, and with `true` also `v1.2` and `01.2.3`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdhook.cel.errors import EvaluationError, succeeds
from crdhook.cel.library.go import quote
from crdhook.cel.values import LibraryValue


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


def _semver(text: str, normalize: bool = False) -> Semver:
    if normalize:
        text = _normalized(text)
    if not text:
        raise EvaluationError("Version string empty")
    if text.count(".") < 2:
        raise EvaluationError("No Major.Minor.Patch elements found")
    major, minor, rest = text.split(".", 2)
    rest, plus, build = rest.partition("+")
    patch, dash, prerelease = rest.partition("-")
    version = Semver(_number("major", major), _number("minor", minor), _number("patch", patch), prerelease)
    for word in prerelease.split(".") if dash else ():
        _require_word(word, "Prerelease", "prerelease")
        if re.fullmatch("0[0-9]+", word):
            raise EvaluationError(f"Numeric PreRelease version must not contain leading zeroes {quote(word)}")
        if word.isdigit():
            _number("prerelease", word)
    for word in build.split(".") if plus else ():
        _require_word(word, "Build meta data", "build meta data")
    return version


def _normalized(text: str) -> str:
    parts = [re.sub("^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    parts = [f"0{part}" if re.match("[^0-9].", part, re.DOTALL) else part for part in parts]
    if len(parts) < 3 and re.search("[-+]", parts[-1]):
        raise EvaluationError("short version cannot contain PreRelease/Build meta data")
    return ".".join([*parts, "0", "0"][:3])


def _number(name: str, text: str) -> int:
    if not re.fullmatch("[0-9]*", text):
        raise EvaluationError(f"Invalid character(s) found in {name} number {quote(text)}")
    if len(text) > 1 and text[0] == "0":
        raise EvaluationError(f"{name.title()} number must not contain leading zeroes {quote(text)}")
    if not text:
        raise EvaluationError('strconv.ParseUint: parsing "": invalid syntax')
    if int(text[:21]) >= 2**64:
        raise EvaluationError(f"strconv.ParseUint: parsing {quote(text)}: value out of range")
    return int(text)


def _require_word(word: str, title: str, name: str) -> None:
    if not word:
        raise EvaluationError(f"{title} is empty")
    if not re.fullmatch("[-0-9a-zA-Z]+", word):
        raise EvaluationError(f"Invalid character(s) found in {name} {quote(word)}")


_V = Semver.type_name
FUNCTIONS: dict[str, Callable[..., Any]] = {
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

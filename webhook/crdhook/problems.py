"""The three ways to say that something is wrong: a user's `Problem`, a write's `Cause` and a report's `Finding`."""

import dataclasses
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from crdhook.jsontree.paths import Path, show

Level = Literal["error", "warning", "info", "ok"]


@dataclass(frozen=True)
class Problem:
    """A fault in an object. `path` is in the check's own version, such as `spec.env[2].name`, or empty."""

    path: str
    message: str
    _: KW_ONLY
    warning: bool = False
    """Tell the user, but let the write through."""


@dataclass(frozen=True)
class Cause:
    """What a schema, a CEL rule, the guard or a check has against a write, as in Kubernetes' `status.details`."""

    path: Path
    message: str
    reason: str = "FieldValueInvalid"
    causes: tuple["Cause", ...] = dataclasses.field(default=(), compare=False)
    """Where no alternative of a schema matches, the faults by the nearest one. The API server reports those too."""
    _: KW_ONLY
    version: str = ""
    """The version that `path` is in. Empty for the object's own."""
    source: str = ""
    """The name of the check or mutator, or of a built-in check."""
    warning: bool = False
    error: BaseException | None = None
    unjudged: bool = False
    """The fault is the server's, such as a check that raised. The object may well be valid."""

    @property
    def field(self) -> str:
        """`spec.size`, or `spec.priority (in v2)`. A single name may be a user's text that is no path."""
        text = str(self.path[0]) if len(self.path) == 1 else show(self.path)
        return f"{text} (in {self.version})" if text and self.version else text

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


@dataclass(frozen=True)
class Finding:
    """One row of a report. An error makes the command exit with 1."""

    level: Level
    check: str
    subject: str
    message: str
    fix: str = ""

    @property
    def name(self) -> str:
        """By which a user accepts it. An error that has no subject cannot be accepted, and has none."""
        if self.subject:
            return f"{self.check}:{self.subject}"
        return "" if self.level == "error" else self.check

    def is_accepted(self, names: Collection[str]) -> bool:
        """An error takes its whole name, so that accepting one does not hide the next."""
        return (bool(self.name) and self.name in names) or (self.level != "error" and self.check in names)


# Text for people: counts, and strings that are safe to print.


def counted(number: int, noun: str) -> str:
    """A number with its noun: `1 object`, or `1,200 objects`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def printable(text: str) -> str:
    """Users' text, made safe for one line of a terminal: control characters are shown as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)

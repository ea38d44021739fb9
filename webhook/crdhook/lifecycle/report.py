"""What a lifecycle command found or did, about one CRD."""

import json
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from tempfile import SpooledTemporaryFile
from typing import Self

from crdhook.jsontree.values import Object, member
from crdhook.problems import Finding, Level

_IN_MEMORY = 1 << 20


class Findings:
    """A list of findings that moves to a temporary file as it grows, since every object may have some."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.levels = Counter[Level]()
        self += findings

    def __iadd__(self, findings: Iterable[Finding]) -> Self:
        for finding in findings:
            self._file.seek(0, os.SEEK_END)
            self._file.write(f"{json.dumps(astuple(finding))}\n".encode())
            self.levels[finding.level] += 1
        return self

    def __iter__(self) -> Iterator[Finding]:
        self._file.seek(0)
        return (Finding(*json.loads(line)) for line in iter(self._file.readline, b""))

    def __len__(self) -> int:
        return self.levels.total()


@dataclass
class Report:
    """Findings and counts, and a summary of a sentence or two. `cli.reports` prints it as text or JSON."""

    resource: str
    summary: str = ""
    findings: Findings = field(default_factory=Findings)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, level: Level, check: str, subject: str, message: str, fix: str = "") -> None:
        self.findings += [Finding(level, check, subject, message, fix)]

    def count(self, level: Level) -> int:
        return self.findings.levels[level]

    @property
    def ok(self) -> bool:
        return not self.count("error")


def name_of(obj: Object) -> str:
    """`namespace/name`, or just the name for an object that has no namespace."""
    return "/".join(filter(None, (member(obj, "metadata", "namespace"), member(obj, "metadata", "name"))))

"""What a lifecycle command found or did, about one CRD."""

import json
import os
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from tempfile import SpooledTemporaryFile
from typing import Self

from crdhook.app import Kind
from crdhook.conversion.stash.annotation import is_note
from crdhook.jsontree.values import Object, member
from crdhook.problems import Finding, Level, counted
from crdhook.schema import managed_fields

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


# Which field managers write in which version, going by the objects' managedFields.


class Writers:
    """A tally, by version and manager, over all the objects that it is shown."""

    def __init__(self) -> None:
        self._objects: Counter[tuple[str, str]] = Counter()
        self._last_write: dict[tuple[str, str], str] = {}

    def note(self, obj: Object) -> None:
        writers = set()  # a manager with several entries counts once
        for entry in managed_fields.entries(obj):
            if is_note(entry):
                continue
            writer = managed_fields.version_name(entry), entry.get("manager", "")
            writers.add(writer)
            self._last_write[writer] = max(self._last_write.get(writer, ""), entry.get("time", ""))
        self._objects.update(writers)

    def __iter__(self) -> Iterator[tuple[str, str, str]]:
        """Each version and manager, with a text such as "wrote 3 objects as v1, last at 2026-01-02T03:04:05Z"."""
        for (version, manager), objects in sorted(self._objects.items()):
            text = f"wrote {counted(objects, 'object')} as {version}"
            if last := self._last_write[version, manager]:
                text += f", last at {last}"
            yield version, manager, text


def superseded(kind: Kind) -> set[str]:
    """The versions that writers should leave: those that have a newer one, or are deprecated."""
    deprecated = {entry["name"] for entry in kind.crd.manifest["spec"]["versions"] if entry.get("deprecated")}
    return deprecated | {direction.source.name for direction in kind.require_converter().directions if direction.up}

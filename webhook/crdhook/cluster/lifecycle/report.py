"""What a lifecycle command found or did, about one CRD."""

from collections import Counter
from dataclasses import dataclass, field

from crdhook.jsondata import Object, member
from crdhook.schema.changes import Finding, Level


@dataclass
class Report:
    resource: str
    summary: str = ""
    findings: list[Finding] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, level: Level, check: str, subject: str, message: str, fix: str = "") -> None:
        self.findings.append(Finding(level, check, subject, message, fix))

    def count(self, level: Level) -> int:
        return sum(finding.level == level for finding in self.findings)

    @property
    def ok(self) -> bool:
        return not self.count("error")


def name_of(obj: Object) -> str:
    return "/".join(filter(None, (member(obj, "metadata", "namespace"), member(obj, "metadata", "name"))))

"""What `check` says of a kind's CEL rules."""

from collections.abc import Iterator

from crdhook.cel.lint import lint_rules
from crdhook.cel.rules import NOT_INSTALLED
from crdhook.jsontree.paths import Path, show
from crdhook.problems import Finding
from crdhook.schema.crd import Crd
from crdhook.text import counted

_SKIPPED = "CEL rules that were skipped"
_TOO_NEW = "CEL rules that older clusters refuse"


def lint_cel(crd: Crd) -> Iterator[Finding]:
    compiled = not_installed = 0
    for name, version in crd.versions.items():
        report = lint_rules(version.schema)
        compiled += report.compiled
        for error in report.errors:
            yield Finding("error", "crd", "", f"{_place(name, error.path)}: {error.message}")
        for warning in report.warnings:
            yield Finding("info", "cel-release", _place(name, warning.path), f"{_TOO_NEW}\n{warning.message}")
        for skipped in report.skipped:
            if skipped.why == NOT_INSTALLED:
                not_installed += 1
            else:
                yield Finding("info", "cel-skipped", _place(name, skipped.path), f"{_SKIPPED}\n{skipped}")
    if not_installed:
        yield Finding("info", "cel-skipped", "", f"{_SKIPPED}\n{counted(not_installed, 'rule')}, as {NOT_INSTALLED}")
    if compiled:
        heading = f"{counted(compiled, 'CEL rule')} compiled, but cost is not estimated"
        advice = "`kubectl apply --dry-run=server` on the CRD tells whether a rule is too costly"
        yield Finding("info", "cel-cost", "", f"{heading}\n{advice}")


def _place(version: str, path: Path) -> str:
    return f"{version}: {show(path) or 'the object'}"

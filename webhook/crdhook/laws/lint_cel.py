"""What `check` says of a kind's CEL rules."""

from collections import defaultdict

from crdhook.jsontree.paths import Path, show
from crdhook.schema.cel.lint import lint_rules
from crdhook.schema.cel.rules import NOT_INSTALLED
from crdhook.schema.definition import Definition
from crdhook.text import counted


def lint_cel(definition: Definition) -> tuple[list[str], dict[str, list[str]]]:
    """The errors, and the notes under their headings."""
    errors: list[str] = []
    notes: dict[str, list[str]] = defaultdict(list)
    compiled = not_installed = 0
    for name, version in definition.versions.items():
        report = lint_rules(version.schema)
        compiled += report.compiled
        errors += [_line(name, error.path, error.message) for error in report.errors]
        for warning in report.warnings:
            notes["CEL rules that older clusters refuse"].append(_line(name, warning.path, warning.message))
        for skipped in report.skipped:
            if skipped.why == NOT_INSTALLED:
                not_installed += 1
            else:
                notes["CEL rules that were skipped"].append(_line(name, skipped.path, str(skipped)))
    if not_installed:
        notes["CEL rules that were skipped"].append(f"{counted(not_installed, 'rule')}, as {NOT_INSTALLED}")
    if compiled:
        heading = f"{counted(compiled, 'CEL rule')} compiled, but cost is not estimated"
        notes[heading].append("`kubectl apply --dry-run=server` on the CRD tells whether a rule is too costly")
    return errors, notes


def _line(version: str, path: Path, message: str) -> str:
    return f"{version}: {show(path) or 'the object'}: {message}"

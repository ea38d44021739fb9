"""Printing the reports of the lifecycle commands, as a table or as data."""

import json
from collections import Counter
from dataclasses import asdict
from typing import NoReturn

import click

from crdhook.cluster.lifecycle.report import Report
from crdhook.files.sources import printable
from crdhook.schema.changes import Finding

FORMAT = 1
_COLOURS = {"error": "red", "warning": "yellow", "info": None, "ok": "green"}
_ROWS = 20
_WIDEST_SUBJECT = 48
_LONGEST_MESSAGE = 1000

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json", "yaml"]), default="table", show_default=True
)


def finish(reports: list[Report], output: str) -> NoReturn:
    """Print the result, and exit with 1 if it has an error."""
    ok = all(report.ok for report in reports)
    if output == "table":
        click.echo("\n\n".join(map(table, reports)))
    else:
        from crdhook.files.emit import dump

        resources = [
            {
                "name": report.resource,
                "ok": report.ok,
                "summary": report.summary,
                "counts": dict(report.counts),
                "findings": [asdict(finding) for finding in report.findings],
            }
            for report in reports
        ]
        data = {"format": FORMAT, "ok": ok, "resources": resources}
        click.echo(json.dumps(data, indent=2) if output == "json" else dump(data).rstrip("\n"))
    raise click.exceptions.Exit(0 if ok else 1)


def table(report: Report) -> str:
    """The worst first. Rows that share a fix have it once, below the last of them."""
    order = list(_COLOURS)
    findings = sorted(report.findings, key=lambda finding: (order.index(finding.level), finding.check))
    rows, seen = [], Counter[tuple[str, str]]()
    for finding in findings:
        seen[finding.level, finding.check] += 1
        # Data that is about to be dropped is never left out.
        if seen[finding.level, finding.check] <= _ROWS or finding.check == "data":
            rows.append(finding)
    lines = [click.style(printable(report.resource), bold=True), *_lines(rows)]
    for (level, check), number in seen.items():
        if number > _ROWS and check != "data":
            lines.append(f"... and {number - _ROWS:,} more of {level} {check}; -o json lists them")
    return "\n".join([*lines, printable(report.summary)])


def _lines(rows: list[Finding]) -> list[str]:
    if not rows:
        return []
    checks = max(len("CHECK"), *(len(row.check) for row in rows))
    subjects = min(max(len("SUBJECT"), *(len(printable(row.subject)) for row in rows)), _WIDEST_SUBJECT)
    lines = [f"{'LEVEL':7}  {'CHECK':{checks}}  {'SUBJECT':{subjects}}  FINDING"]
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        message = printable(row.message[:_LONGEST_MESSAGE]) + ("..." if len(row.message) > _LONGEST_MESSAGE else "")
        level = click.style(f"{row.level:7}", fg=_COLOURS[row.level])
        lines.append(f"{level}  {row.check:{checks}}  {printable(row.subject):{subjects}}  {message}")
        if row.fix and not (following and following.fix == row.fix):
            lines.append(f"{'':7}  fix: {printable(row.fix)}")
    return lines

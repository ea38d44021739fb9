"""Printing the reports of the lifecycle commands, as a table or as data."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import NoReturn

import click

from crdhook.jsontree.values import Object
from crdhook.lifecycle.report import Findings, Report
from crdhook.schema.changes import Finding
from crdhook.text import printable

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
        for text in _as_json(reports, ok) if output == "json" else _as_yaml(reports, ok):
            click.echo(text, nl=False)
    raise click.exceptions.Exit(0 if ok else 1)


def _head(report: Report) -> Object:
    return {"name": report.resource, "ok": report.ok, "summary": report.summary, "counts": dict(report.counts)}


class _Streamed(list[Object]):
    """The standard encoder takes this for a list, and reads one finding at a time."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def __iter__(self) -> Iterator[Object]:
        return map(asdict, self._findings)

    def __len__(self) -> int:
        return len(self._findings)


def _as_json(reports: list[Report], ok: bool) -> Iterator[str]:
    resources = [_head(report) | {"findings": _Streamed(report.findings)} for report in reports]
    parts = json.JSONEncoder(indent=2).iterencode({"format": FORMAT, "ok": ok, "resources": resources})
    while text := "".join(islice(parts, 4096)):
        yield text
    yield "\n"


def _as_yaml(reports: list[Report], ok: bool) -> Iterator[str]:
    from crdhook.files.emit import dump

    yield f"{dump({'format': FORMAT, 'ok': ok})}resources:\n"
    for report in reports:
        yield f"{dump([_head(report)])}  findings:{'' if report.findings else ' []'}\n"
        yield from (textwrap.indent(dump([asdict(finding)]), "  ") for finding in report.findings)


def table(report: Report) -> str:
    """The worst first. Rows that share a fix have it once, below the last of them."""
    rows, seen = [], Counter[tuple[str, str]]()
    for finding in report.findings:
        seen[finding.level, finding.check] += 1
        # Data that is about to be dropped is never left out.
        if seen[finding.level, finding.check] <= _ROWS or finding.check == "data":
            rows.append(finding)
    order = list(_COLOURS)
    rows.sort(key=lambda finding: (order.index(finding.level), finding.check))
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

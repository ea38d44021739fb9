"""Printing a command's reports, as a table or as data."""

import json
import math
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, NoReturn

import click

from crdhook.jsontree.values import Object
from crdhook.lifecycle.report import Findings, Report
from crdhook.problems import Finding, printable

if TYPE_CHECKING:  # slow to load, and the offline commands need none
    from crdhook.cluster.client import ApiClient

FORMAT = 1
"""The version of the JSON and YAML output, for the scripts that read it."""

_COLOURS = {"error": "red", "warning": "yellow", "info": None, "ok": "green"}  # by level, the worst first
_ROWS = 20  # for each level and check
_WIDEST_SUBJECT = 48
_LONGEST_MESSAGE = 1000

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json", "yaml"]), default="table", show_default=True
)


def finish(reports: list[Report], output: str) -> NoReturn:
    """End a command: print its reports in the format of `-o`, and exit with 1 if any has an error."""
    ok = all(report.ok for report in reports)
    if output == "table":
        click.echo("\n\n".join(map(table, reports)))
    else:
        encode = _as_json if output == "json" else _as_yaml
        for text in encode(reports, ok):
            click.echo(text, nl=False)
    raise click.exceptions.Exit(0 if ok else 1)


def _without_findings(report: Report) -> Object:
    return {"name": report.resource, "ok": report.ok, "summary": report.summary, "counts": dict(report.counts)}


class _Streamed(list[Object]):
    """Findings as a list that `json` encodes one item at a time, since all of them may not fit in memory."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def __iter__(self) -> Iterator[Object]:
        return map(asdict, self._findings)

    def __len__(self) -> int:
        return len(self._findings)


def _as_json(reports: list[Report], ok: bool) -> Iterator[str]:
    """The text in pieces."""
    resources = [_without_findings(report) | {"findings": _Streamed(report.findings)} for report in reports]
    parts = json.JSONEncoder(indent=2).iterencode({"format": FORMAT, "ok": ok, "resources": resources})
    while text := "".join(islice(parts, 4096)):
        yield text
    yield "\n"


def _as_yaml(reports: list[Report], ok: bool) -> Iterator[str]:
    """The text in pieces. Each finding is dumped alone, so the lines around them are written here."""
    from crdhook.files.scalars import dump

    yield f"{dump({'format': FORMAT, 'ok': ok})}resources:\n"
    for report in reports:
        yield dump([_without_findings(report)])
        if not report.findings:
            yield "  findings: []\n"
            continue
        yield "  findings:\n"
        for finding in report.findings:
            yield textwrap.indent(dump([asdict(finding)]), "  ")


def table(report: Report) -> str:
    """The report for a person: its name, its findings with the worst first, and its summary."""
    rows, left_out = _select_rows(report.findings)
    levels = list(_COLOURS)
    rows.sort(key=lambda finding: (levels.index(finding.level), finding.check))
    lines = [click.style(printable(report.resource), bold=True), *_lines(rows)]
    for (level, check), number in left_out.items():
        lines.append(f"... and {number:,} more of {level} {check}; -o json lists them")
    lines.append(printable(report.summary))
    return "\n".join(lines)


def _select_rows(findings: Findings) -> tuple[list[Finding], dict[tuple[str, str], int]]:
    """The first findings of each level and check, and how many of each are left out."""
    rows = []
    totals = Counter[tuple[str, str]]()
    for finding in findings:
        if finding.check == "data":  # data that is about to be dropped is never left out
            rows.append(finding)
            continue
        totals[finding.level, finding.check] += 1
        if totals[finding.level, finding.check] <= _ROWS:
            rows.append(finding)
    return rows, {group: total - _ROWS for group, total in totals.items() if total > _ROWS}


def _lines(rows: list[Finding]) -> list[str]:
    """The heading and the rows, in columns. Rows that share a fix have it once, below the last of them."""
    if not rows:
        return []
    check_width = max(len("CHECK"), *(len(row.check) for row in rows))
    subject_width = max(len("SUBJECT"), *(len(printable(row.subject)) for row in rows))
    subject_width = min(subject_width, _WIDEST_SUBJECT)
    lines = [f"{'LEVEL':7}  {'CHECK':{check_width}}  {'SUBJECT':{subject_width}}  FINDING"]
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        message = printable(row.message[:_LONGEST_MESSAGE])
        if len(row.message) > _LONGEST_MESSAGE:
            message += "..."
        level = click.style(f"{row.level:7}", fg=_COLOURS[row.level])
        lines.append(f"{level}  {row.check:{check_width}}  {printable(row.subject):{subject_width}}  {message}")
        fix_comes_later = following is not None and following.fix == row.fix
        if row.fix and not fix_comes_later:
            lines.append(f"{'':7}  fix: {printable(row.fix)}")
    return lines


# What a command says on stderr while it works in a cluster: where it is, and how far it has got.

_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10
_FIRST_LOG_SECONDS = 1
_ERASE_REST_OF_LINE = "\x1b[K"


def announce_cluster(client: "ApiClient") -> None:
    """Name the cluster and the context. A command that writes calls this before it does anything there."""
    click.echo(f"Using {client.target}", err=True)


class ProgressLine:
    """Call it after each object. It keeps one line up to date on a terminal, and prints one now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._interval = _TERMINAL_SECONDS if self._terminal else _LOG_SECONDS
        self._started_at: float | None = None
        self._shown_at = 0.0

    def __call__(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if self._started_at is None:
            self._started_at = now
            self._shown_at = now - (_LOG_SECONDS - _FIRST_LOG_SECONDS)
        finished = done == total
        if not finished and now - self._shown_at < self._interval:
            return
        self._shown_at = now
        text = _describe(done, total, now - self._started_at)
        if self._terminal:
            click.echo(f"\r{text}{_ERASE_REST_OF_LINE}", err=True, nl=finished)
        else:
            click.echo(text, err=True)


def _describe(done: int, total: int | None, elapsed: float) -> str:
    """Such as `101 of 1,001 objects, about 0:03:00 left`. `elapsed` counts from the end of the first object."""
    if total is None:
        return f"{done:,} objects"
    text = f"{done:,} of {total:,} objects"
    if 1 < done < total:
        seconds_each = elapsed / (done - 1)
        text += f", about {timedelta(seconds=math.ceil(seconds_each * (total - done)))} left"
    return text

"""`--accept`, for `check` and `diff`."""

from collections.abc import Collection

import click

from crdhook.lifecycle.report import Findings, Report

accept_option = click.option(
    "--accept",
    "accepted",
    multiple=True,
    metavar="NAME",
    help="Leave out the finding CHECK:SUBJECT, or all notes and warnings of a CHECK, as resource.accept(NAME) does.",
)


def leave_out_accepted(report: Report, names: Collection[str]) -> None:
    """They are only counted."""
    found = report.findings
    report.findings = Findings(each for each in found if not each.is_accepted(names))
    if left_out := len(found) - len(report.findings):
        report.counts["accepted"] = left_out

"""`crdhook check`: lint the app, and search for objects on which its rules, checks and mutators go wrong."""

import json
from collections import defaultdict
from pathlib import Path
from textwrap import indent

import click

from crdhook.app.loading import load_app
from crdhook.check.findings import Inspection
from crdhook.cli.inputs import read_samples
from crdhook.cli.options import accept_option, app_option, kinds_argument, leave_out_accepted
from crdhook.cli.reports import finish, output_option
from crdhook.lifecycle.report import Findings, Report
from crdhook.problems import Finding, counted, printable

_SHOWN = 6


@click.command("check")
@kinds_argument
@app_option
@click.option("--count", type=click.IntRange(1), default=1000, show_default=True, help="Objects to try for each kind.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same objects.")
@click.option("-v", "--verbose", is_flag=True, help=f"List every field of a note, not just the first {_SHOWN}.")
@accept_option
@output_option
def check_command(
    kinds: tuple[str, ...],
    app_location: str,
    count: int,
    seed: int,
    verbose: bool,
    accepted: tuple[str, ...],
    output: str,
) -> None:
    """Lint the app, and try its rules, checks and mutators on generated objects.

    Manifests in a `samples` folder inside the app, or beside its file, are tried too. Exits with 1 for an error;
    warnings and notes leave it at 0.
    """
    app = load_app(app_location)
    chosen = list(dict.fromkeys(map(app.named, kinds))) or app.kinds
    samples = read_samples(app, Path(app_location))
    reports = []
    for kind in chosen:
        reports.append(_report(Inspection(kind, count, seed, samples[kind], {*accepted, *kind.accepted})))
        if output == "table":
            _print_report(reports[-1], kind.crd.kind, verbose=verbose)
    if output != "table":
        finish(reports, output)
    if not all(report.ok for report in reports):
        raise click.exceptions.Exit(1)


def _report(inspection: Inspection) -> Report:
    """Its summary is such as `ok (2 versions, 1,000 objects, 480 edited on the way, seed 0)`."""
    kind = inspection.kind
    report = Report(kind.crd.name, findings=Findings(inspection.findings()))
    leave_out_accepted(report, inspection.accepted)
    searched = inspection.searched
    report.counts.update(objects=searched.objects, edited=searched.edited)
    details = [counted(len(kind.crd.versions), "version")] if kind.converter else []
    if searched.objects:
        details += [counted(searched.objects, "object"), f"{searched.edited} edited on the way"]
    hooks = {"check": len(kind.admission.checks), "mutator": len(kind.admission.mutators)}
    details += [counted(number, name) for name, number in hooks.items() if number]
    if report.counts["accepted"]:
        details.append(f"{report.counts['accepted']} accepted")
    verdict = "ok" if report.ok else counted(report.count("error"), "error")
    report.summary = f"{verdict} ({', '.join([*details, f'seed {inspection.seed}'])})"
    return report


def _print_report(report: Report, kind: str, *, verbose: bool) -> None:
    """Errors and warnings one by one, and then the notes under their headings."""
    notes: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(report.findings, key=lambda each: ("error", "warning", "info").index(each.level)):
        heading, *lines = finding.message.split("\n")
        if finding.level == "info":
            notes[heading].append(finding)
        else:
            _print_block(f"{finding.level}: {kind}: {heading}", lines, finding.fix, finding.name)
    for heading, findings in notes.items():
        lines = [": ".join(filter(None, (each.subject, each.message.partition("\n")[2]))) for each in findings]
        if len(lines) > _SHOWN and not verbose:
            lines = [*lines[:_SHOWN], f"and {len(lines) - _SHOWN} more; see --verbose"]
        _print_block(f"note: {kind}: {heading}", lines, findings[0].fix, findings[0].check)
    _print(f"{report.resource}: {report.summary}")


def _print_block(heading: str, lines: list[str], fix: str, name: str) -> None:
    if fix:
        lines = [*lines, f"fix: {fix}"]
    if name:
        lines = [*lines, f"if it is meant: resource.accept({json.dumps(name, ensure_ascii=False)})"]
    _print("\n".join([heading, *(indent(line, "  ") for line in lines), ""]))


def _print(text: str) -> None:
    """Keep the line breaks, and escape every other control character."""
    click.echo("\n".join(map(printable, text.split("\n"))))

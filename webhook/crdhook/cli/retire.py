"""`crdhook retire`: prepare a version for removal from its CRD."""

import sys
from collections.abc import Callable
from itertools import islice

import click

from crdhook.app.loading import load_app
from crdhook.cli.migration_options import migration_options
from crdhook.cli.options import app_option, converted_kinds
from crdhook.cli.reports import finish, output_option, table
from crdhook.cluster.access.kubeconfig import Destination
from crdhook.errors import CrdhookError
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.report import Findings, Report
from crdhook.lifecycle.retire import Retirement


@click.command("retire")
@click.argument("kind")
@click.argument("version")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--drop-data", is_flag=True, help="Also drop stashed values that only VERSION can express.")
@migration_options
@output_option
@app_option
def command(
    kind: str,
    version: str,
    yes: bool,
    drop_data: bool,
    migration_of: Callable[[str], Migration],
    output: str,
    app_location: str,
) -> None:
    """Do all that is needed before VERSION can leave the CRD.

    Migrates, moves the version's managedFields to the storage version, and drops its stash entries, in all
    namespaces. Exits with 0 only when the version can be removed. Safe to interrupt and to run again.
    """
    [found] = converted_kinds(load_app(app_location), (kind,))
    version = version.removeprefix(f"{found.crd.group}/")
    migration = migration_of(found.crd.name)
    retirement = Retirement(migration, found, version, drop_data=drop_data)
    report = retirement.survey()
    if not report.ok:
        finish([report], output)
    if not migration.dry_run:
        click.echo(table(report), err=True)
        if not yes and not _agreed(migration.api.target):
            raise CrdhookError("nothing was changed; answer y, or pass --yes")
    planned = len(report.findings)
    retirement.carry_out(report)
    plan_is_on_screen = not migration.dry_run and sys.stdout.isatty() and sys.stderr.isatty()
    if output == "table" and plan_is_on_screen:
        later = Findings(islice(report.findings, planned, None))
        report = Report(report.resource, report.summary, later)
    finish([report], output)


def _agreed(target: Destination) -> bool:
    """Ask on stderr whether to go ahead. click's own prompt writes to stdout, which is for the result."""
    click.echo(f"This changes {target}. Go ahead? [y/N] ", err=True, nl=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

"""`crdhook migrate`: rewrite every object in the storage version."""

import re
from collections.abc import Callable

import click

from crdhook.app.loading import load_app
from crdhook.cli.migration_options import migration_options
from crdhook.cli.options import app_option, converted_kinds
from crdhook.cli.reports import finish, output_option
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.report import Report

_CRD_NAME = re.compile(r"[-a-z0-9]+(\.[-a-z0-9]+)+")


@click.command("migrate")
@click.argument("kind")
@migration_options
@output_option
@app_option
def command(kind: str, migration_of: Callable[[str], Migration], output: str, app_location: str) -> None:
    """Rewrite every object in the storage version, then trim the CRD's storedVersions.

    KIND is a kind, a plural or a CRD's name; a CRD's name needs no app. Covers all namespaces. If any object fails,
    storedVersions stays as it is. Also moves each legacy annotation with write=False into the stash. Safe to interrupt
    and to run again.
    """
    if _CRD_NAME.fullmatch(kind):
        migration = migration_of(kind)
    else:
        [found] = converted_kinds(load_app(app_location), (kind,))
        migration = migration_of(found.crd.name)
        migration.require_moved([legacy.key for legacy in found.require_converter().legacy if not legacy.write])
    report = Report(migration.live.name)
    migration.run(report)
    finish([report], output)

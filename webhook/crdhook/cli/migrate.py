"""`crdhook migrate`"""

import re
from collections.abc import Callable

import click

from crdhook.app import load_app
from crdhook.cli.options import app_option
from crdhook.cli.reports import finish, output_option
from crdhook.cli.sweeping import migration_options
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.report import Report


@click.command("migrate")
@click.argument("kind")
@migration_options
@output_option
@app_option
def command(kind: str, migration_of: Callable[[str], Migration], output: str, app_location: str) -> None:
    """Rewrite every object in the storage version, then trim the CRD's storedVersions.

    KIND is a kind, a plural or a CRD's name; a CRD's name needs no app. Covers all namespaces. If any object fails,
    storedVersions stays as it is. Safe to interrupt and to run again.
    """
    is_crd = re.fullmatch(r"[-a-z0-9]+(\.[-a-z0-9]+)+", kind)
    name = kind if is_crd else load_app(app_location).named(kind).definition.name
    migration_of(name).run(report := Report(name))
    finish([report], output)

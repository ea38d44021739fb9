"""`crdhook migrate`"""

import re
from datetime import timedelta

import click

from crdhook.app import load_app
from crdhook.cli.options import app_option, cluster_options
from crdhook.cli.reports import finish, output_option
from crdhook.cli.sweeping import Progress, migration_options
from crdhook.cluster.client import Client
from crdhook.cluster.lifecycle.api import Api
from crdhook.cluster.lifecycle.migrate import Migration
from crdhook.cluster.lifecycle.report import Report


@click.command("migrate")
@click.argument("kind")
@migration_options
@output_option
@app_option
@cluster_options
def command(
    kind: str,
    dry_run: bool,
    qps: float,
    chunk_size: int,
    settle: timedelta,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Rewrite every object in the storage version, then trim the CRD's storedVersions.

    KIND is a kind, a plural or a CRD's name; a CRD's name needs no app. Covers all namespaces. If any object fails,
    storedVersions stays as it is. Safe to interrupt and to run again.
    """
    is_crd = re.fullmatch(r"[-a-z0-9]+(\.[-a-z0-9]+)+", kind)
    name = kind if is_crd else load_app(app_location).named(kind).definition.name
    api, report = Api(Client(kubeconfig, context), qps, chunk_size), Report(name)
    Migration(api, api.crd(name), Progress(), dry_run=dry_run, settle=settle.total_seconds()).run(report)
    finish([report], output)

"""The flags of the commands that rewrite every object: `migrate` and `retire`."""

import functools
import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from crdhook.cli.options import all_namespaces_option, chunk_option, cluster_options, dry_run_option
from crdhook.cli.parsers import duration, parsed
from crdhook.cli.progress import ProgressLine, announce_cluster
from crdhook.cluster.client import ApiClient
from crdhook.lifecycle.migrate import Migration


def _refuse_namespace(_: click.Context, __: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise click.UsageError("-n cannot be used: storedVersions speaks for all namespaces, so all are covered")


def _check_qps(_: click.Context, __: click.Parameter, value: float) -> float:
    if not math.isfinite(value) or (value and value < 0.01):
        raise click.BadParameter("use 0.01 or more, or 0 for no limit")
    return value


def migration_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags of a migration and of its cluster.

    In their place the command gets `migration_of`, a function from a CRD's name to its `Migration`.
    """

    @dry_run_option
    @click.option(
        "--qps",
        default=50.0,
        show_default=True,
        metavar="N",
        callback=_check_qps,
        help="The most writes in a second; 0 for no limit.",
    )
    @chunk_option
    @click.option(
        "--settle",
        default="5s",
        show_default=True,
        metavar="TIME",
        callback=parsed(duration),
        help="How long other API servers get to see a change of the CRD's versions. Writes that began by then get "
        "60s more. 0 waits for neither.",
    )
    @click.option("-n", "--namespace", hidden=True, expose_value=False, callback=_refuse_namespace)
    @all_namespaces_option
    @cluster_options
    @functools.wraps(command)
    def with_migration(dry_run: bool, qps: float, chunk_size: int, settle: timedelta, **others: Any) -> None:
        api = ApiClient(others.pop("kubeconfig"), others.pop("context")).paced(qps, chunk_size)

        def migration_of(name: str) -> Migration:
            announce_cluster(api)
            say = functools.partial(click.echo, err=True)
            return Migration(
                api, api.crd(name), ProgressLine(), dry_run=dry_run, settle=settle.total_seconds(), say=say
            )

        command(migration_of=migration_of, **others)

    return with_migration

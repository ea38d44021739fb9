"""Flags and the progress line of the commands that go through every object."""

import functools
import math
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from crdhook.app import load_app
from crdhook.cli.cluster_flags import duration, parsed
from crdhook.cli.options import cluster_options
from crdhook.cluster.client import ApiClient
from crdhook.lifecycle.api import Api
from crdhook.lifecycle.migrate import Migration
from crdhook.resource import Kind

kinds_argument = click.argument("kinds", nargs=-1, metavar="[KIND]...")
dry_run_option = click.option("--dry-run", is_flag=True, help="Have the API server try each write, and store none.")
chunk_option = click.option(
    "--chunk-size", type=click.IntRange(1), default=200, show_default=True, metavar="N", help="Objects in one page."
)


def chosen(app_location: str, names: tuple[str, ...]) -> list[Kind]:
    app = load_app(app_location)
    return list(dict.fromkeys(map(app.named, names))) or app.kinds


def announce(client: ApiClient) -> None:
    """A command that writes says where, before it does anything there."""
    click.echo(f"Using {client.target}", err=True)


def _refuse_namespace(_: click.Context, __: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise click.UsageError("-n cannot be used: storedVersions speaks for all namespaces, so all are covered")


def _rate(_: click.Context, __: click.Parameter, value: float) -> float:
    if not math.isfinite(value) or (value and value < 0.01):
        raise click.BadParameter("use 0.01 or more, or 0 for no limit")
    return value


def migration_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags of a migration and its cluster, and passes on `migration_of`, which takes a CRD's name."""

    @dry_run_option
    @click.option(
        "--qps",
        default=50.0,
        show_default=True,
        metavar="N",
        callback=_rate,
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
    @click.option("-A", "--all-namespaces", hidden=True, expose_value=False, is_flag=True)
    @cluster_options
    @functools.wraps(command)
    def with_migration(dry_run: bool, qps: float, chunk_size: int, settle: timedelta, **others: Any) -> None:
        api = Api(ApiClient(others.pop("kubeconfig"), others.pop("context")), qps, chunk_size)

        def migration_of(name: str) -> Migration:
            announce(api.client)
            say = functools.partial(click.echo, err=True)
            return Migration(
                api, api.crd(name), ProgressLine(), dry_run=dry_run, settle=settle.total_seconds(), say=say
            )

        command(migration_of=migration_of, **others)

    return with_migration


class ProgressLine:
    """One line that updates itself on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._started: float | None = None
        self._shown = 0.0

    def __call__(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if self._started is None:
            self._started = now
            self._shown = now - 9  # the first line in a log comes after a second
        if done != total and now - self._shown < (0.2 if self._terminal else 10):
            return
        self._shown = now
        text = f"{done:,} objects" if total is None else f"{done:,} of {total:,} objects"
        if total and done < total and done > 1:
            left = timedelta(seconds=math.ceil((now - self._started) / (done - 1) * (total - done)))
            text += f", about {left} left"
        click.echo(f"\r{text}\x1b[K" if self._terminal else text, err=True, nl=not self._terminal or done == total)

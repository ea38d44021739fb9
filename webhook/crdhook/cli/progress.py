"""What a command says on stderr while it works in a cluster: where it is, and how far it has got."""

import math
import sys
import time
from datetime import timedelta

import click

from crdhook.cluster.client import ApiClient

_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10
_FIRST_LOG_SECONDS = 1
_ERASE_REST_OF_LINE = "\x1b[K"


def announce_cluster(client: ApiClient) -> None:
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

"""`crdhook wait`: wait until the cluster has the release that was applied."""

import time
from datetime import timedelta

import click

from crdhook.cli.options import cluster_options
from crdhook.cli.parsers import duration, parsed
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.install.names import OWN_NAMESPACE, Service
from crdhook.lifecycle.release.status import release_status
from crdhook.text import printable

_POLL_SECONDS = 0.5


@click.command("wait")
@click.argument("name", default="crdhook")
@click.option("-n", "--namespace", default=OWN_NAMESPACE, show_default=True, help="The namespace of the install.")
@click.option(
    "--timeout",
    default="30m",
    show_default=True,
    metavar="TIME",
    callback=parsed(duration),
    help="When to give up. With 0, look once.",
)
@output_option
@cluster_options
def command(
    name: str, namespace: str, timeout: timedelta, output: str, kubeconfig: str | None, context: str | None
) -> None:
    """Wait until the cluster has the release that was applied.

    NAME is the install's Service, by default crdhook. Exits with 0 once every pod is of the release, the CRDs have its
    versions, and the objects are stored as it says. Exits with 1, and says why, if that takes a person or too long.
    Needs no app, and changes nothing.
    """
    api, service = ApiClient(kubeconfig, context).paced(), Service(namespace, name)
    deadline = time.monotonic() + timeout.total_seconds()
    shown: list[str] = []
    while True:
        report = release_status(api, service)
        pending = [f"{each.subject}: {each.message}" for each in report.findings if each.check == "pending"]
        if not pending or not report.ok:
            finish([report], output)
        if time.monotonic() >= deadline:
            report.add("error", "timeout", name, f"the release has not been reached within {timeout}")
            finish([report], output)
        for line in pending:
            if line not in shown:
                click.echo(printable(line), err=True)
        shown = pending
        time.sleep(_POLL_SECONDS)

"""`crdhook unregister`: detach the CRDs from the webhook."""

import click

from crdhook.cli.options import app_option, chosen_kinds, cluster_options, dry_run_option, kinds_argument
from crdhook.cli.parsers import parsed
from crdhook.cli.progress import announce_cluster
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service
from crdhook.lifecycle.unregister import dependence, detach, obstacles


@click.command("unregister")
@kinds_argument
@dry_run_option
@click.option(
    "--check",
    "service",
    metavar="NAMESPACE/NAME",
    callback=parsed(Service.parse),
    help="Change nothing, and fail if a CRD still has this Service convert it. Helm runs this before it uninstalls.",
)
@output_option
@app_option
@cluster_options
def command(
    kinds: tuple[str, ...],
    dry_run: bool,
    service: Service | None,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Detach the CRDs from the webhook, so that the server can be uninstalled.

    The CRDs and their objects stay. Changes nothing while any of them needs the webhook to keep its data. Safe to
    interrupt and to run again.
    """
    detaching = chosen_kinds(app_location, kinds)
    api = ApiClient(kubeconfig, context).paced()
    announce_cluster(api)
    if service:
        finish([dependence(api, kind, service) for kind in detaching], output)
        return
    reports = {kind: obstacles(api, kind) for kind in detaching}
    if all(report.ok for report in reports.values()):
        for kind, report in reports.items():
            detach(api, kind, report, dry_run=dry_run)
    for report in reports.values():
        report.summary = report.summary or "Nothing was changed, because of another kind. Name this one to detach it."
    finish(list(reports.values()), output)

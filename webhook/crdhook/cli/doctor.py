"""`crdhook doctor`: check the path from each CRD to the webhook."""

import click

from crdhook.app.loading import load_app
from crdhook.cli.options import app_option, cluster_options, kinds_argument
from crdhook.cli.parsers import parsed
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service
from crdhook.lifecycle.doctor.diagnose import check_release, diagnose
from crdhook.lifecycle.doctor.stale import find_stale


@click.command("doctor")
@kinds_argument
@click.option(
    "--service",
    metavar="NAMESPACE/NAME",
    callback=parsed(Service.parse),
    help="The server's Service, where none of the app's webhook configurations names it.",
)
@output_option
@app_option
@cluster_options
def command(
    kinds: tuple[str, ...],
    service: Service | None,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Check the path from each CRD to the webhook, and give a fix for each fault.

    Looks at the wiring, the Service, the certificates, the admission rules, storedVersions and managedFields. Lists
    the objects in each served version, and makes one dry-run write. Unless a KIND is named, it also finds what calls
    the server for kinds that the app lacks, and says how far the release has come. Changes nothing.
    """
    api = ApiClient(kubeconfig, context)
    app = load_app(app_location)
    reports = [diagnose(api, kind) for kind in dict.fromkeys(map(app.named, kinds)) or app.kinds]
    if not kinds and (leftovers := find_stale(api, app, service)).findings:
        reports.append(leftovers)
    if not kinds and (release := check_release(api, app, service)):
        reports.append(release)
    finish(reports, output)

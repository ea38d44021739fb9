"""`crdhook doctor`: check the path from each CRD to the webhook."""

import click

from crdhook.cli.options import app_option, chosen_kinds, cluster_options, kinds_argument
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.lifecycle.api import Api
from crdhook.lifecycle.doctor.diagnose import diagnose


@click.command("doctor")
@kinds_argument
@output_option
@app_option
@cluster_options
def command(
    kinds: tuple[str, ...], output: str, app_location: str, kubeconfig: str | None, context: str | None
) -> None:
    """Check the path from each CRD to the webhook, and give a fix for each fault.

    Looks at the wiring, the Service, the certificates, the admission rules, storedVersions and managedFields. Lists
    the objects in each served version, and makes one dry-run write. Changes nothing.
    """
    api = Api(ApiClient(kubeconfig, context), patient=False)
    finish([diagnose(api, kind) for kind in chosen_kinds(app_location, kinds)], output)

"""`crdhook audit`"""

import click

from crdhook.cli.options import app_option, cluster_options
from crdhook.cli.reports import finish, output_option
from crdhook.cli.sweeping import chosen, chunk_option, kinds_argument
from crdhook.cluster.client import Client
from crdhook.cluster.lifecycle.api import Api
from crdhook.cluster.lifecycle.audit import audit


@click.command("audit")
@kinds_argument
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.  [default: all]")
@click.option("-A", "--all-namespaces", hidden=True, expose_value=False, is_flag=True)
@chunk_option
@output_option
@app_option
@cluster_options
def command(
    kinds: tuple[str, ...],
    namespace: str | None,
    chunk_size: int,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Run the local app over every live object, and write nothing.

    Reports the objects that would not convert, lose a field, break a check or depend on a stash, and the field
    managers that still write an old version. Run it before each upgrade.
    """
    api = Api(Client(kubeconfig, context), page_size=chunk_size)
    finish([audit(api, kind, namespace) for kind in chosen(app_location, kinds)], output)

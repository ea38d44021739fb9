"""`crdhook register`: point a cluster at a server that has a URL."""

from pathlib import Path
from urllib.parse import urlsplit

import click

from crdhook.app.loading import load_app
from crdhook.certs.issue import pem, read_certificates
from crdhook.cli.options import app_option, cluster_options
from crdhook.cli.parsers import parsed
from crdhook.cli.policy_options import policy_options
from crdhook.cli.progress import announce_cluster
from crdhook.cluster.client import ApiClient
from crdhook.cluster.register import register
from crdhook.errors import CrdhookError
from crdhook.install.exemptions import own_namespace
from crdhook.install.webhooks import ROUTES, Address, Policy


def _base_url(text: str) -> str:
    """Check `--url` by the API server's rules for a webhook's URL, and return it as it is."""
    try:
        url = urlsplit(text)
        is_https = url.scheme == "https" and url.hostname and url.port != 0
    except ValueError:
        is_https = False
    if not is_https or "@" in url.netloc or url.query or url.fragment:
        raise CrdhookError("the API server needs https://HOST[:PORT][/PREFIX], with no user, query or fragment")
    route = url.path.rstrip("/").rpartition("/")[2]
    if route in ("convert", *ROUTES.values()):
        raise CrdhookError(f"give the server's address without /{route}; the routes are added to it")
    return text


@click.command("register")
@click.option("--url", required=True, callback=parsed(_base_url), help="The server, as the API server reaches it.")
@click.option(
    "--ca-file",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The CA that signed the server's certificate, such as certs/ca.crt.",
)
@app_option
@cluster_options
@policy_options
def command(
    url: str, ca_file: Path, app_location: str, kubeconfig: str | None, context: str | None, policy: Policy
) -> None:
    """Point a cluster at a running server.

    Creates each missing CRD; of an existing one it changes only spec.conversion. Creates or updates the webhook
    configurations. Safe to repeat. Returns once every CRD is Established.
    """
    bundle = pem(*read_certificates(ca_file.read_bytes()))  # certificates only: the file may hold a key as well
    if not bundle:
        raise CrdhookError(f"{ca_file} holds no PEM certificate; pass the server's ca.crt")
    kinds = load_app(app_location).kinds
    client = ApiClient(kubeconfig, context)
    announce_cluster(client)
    for name, outcome in register(client, kinds, Address(url, bundle), policy):
        click.echo(f"{name} {outcome}")
    if any(not kind.crd.is_custom for kind in kinds) and not policy.namespace_selector:
        click.echo(
            f"note: built-in kinds leave out the namespace {own_namespace(url)} as the server's own; if it runs in "
            "another, exclude that with --namespace-selector, or its pods may be unable to start",
            err=True,
        )

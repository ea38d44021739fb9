"""`crdhook audit`: try the app on every live object, and write nothing."""

import click

from crdhook.app import load_app
from crdhook.cli.options import (
    all_namespaces_option,
    app_option,
    chunk_option,
    cluster_options,
    converted_kinds,
    kinds_argument,
)
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.lifecycle.api import Api
from crdhook.lifecycle.audit import audit


def _paths(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[Path]:
    """Parse each `--allow`. A leading dot, as kubectl prints one, is accepted."""
    try:
        return [parse(text.removeprefix(".")) for text in texts]
    except DefinitionError as error:
        raise click.BadParameter(str(error)) from None


@click.command("audit")
@kinds_argument
@click.option("-n", "--namespace", metavar="NAME", help="Only this namespace.  [default: all]")
@all_namespaces_option
@click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="PATH",
    callback=_paths,
    help="Accept differences at or below this path, such as spec.tasks[*].timeout. May be repeated.",
)
@chunk_option
@output_option
@app_option
@cluster_options
def command(
    kinds: tuple[str, ...],
    namespace: str | None,
    allowed: list[Path],
    chunk_size: int,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Run the local app over every live object, and write nothing.

    Compares each served version, as the live webhook gives it, with what the app would give. Also reports the objects
    that would not convert, lose a field, break a check or depend on a stash, and the field managers that still write
    an old version. Run it before each release, and before each rollback.
    """
    api = Api(ApiClient(kubeconfig, context), page_size=chunk_size)
    chosen = converted_kinds(load_app(app_location), kinds)
    finish([audit(api, kind, namespace, allowed) for kind in chosen], output)

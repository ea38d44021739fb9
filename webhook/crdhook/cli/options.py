"""Flags and arguments that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from crdhook.app.kind import Kind
from crdhook.app.loading import App, load_app
from crdhook.errors import CrdhookError

_Command = TypeVar("_Command", bound=Callable[..., Any])

app_option = click.option(
    "--app",
    "app_location",
    default="conversions",
    show_default=True,
    metavar="PATH",
    help="The file, folder or module that declares the resources.",
)
kinds_argument = click.argument("kinds", nargs=-1, metavar="[KIND]...")
dry_run_option = click.option("--dry-run", is_flag=True, help="Have the API server try each write, and store none.")
chunk_option = click.option(
    "--chunk-size", type=click.IntRange(1), default=200, show_default=True, metavar="N", help="Objects in one page."
)
all_namespaces_option = click.option("-A", "--all-namespaces", hidden=True, expose_value=False, is_flag=True)
"""Accepted for those who type it from habit. It changes nothing, since all namespaces is the default."""


def cluster_options(command: _Command) -> _Command:
    """Adds `--kubeconfig` and `--context`, which are what `ApiClient` takes."""
    kubeconfig = click.option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, else ~/.kube/config.")
    context = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    return kubeconfig(context(command))


def chosen_kinds(app_location: str, names: tuple[str, ...]) -> list[Kind]:
    """Load the app, and return the kinds that `kinds_argument` names, each once. With no names, that is all."""
    app = load_app(app_location)
    if not names:
        return app.kinds
    return list(dict.fromkeys(map(app.named, names)))


def converted_kinds(app: App, names: tuple[str, ...] = ()) -> list[Kind]:
    """The same for a command about conversion. Any other kind is refused if it is named, and else skipped aloud."""
    kinds = list(dict.fromkeys(map(app.named, names)))
    for kind in kinds or app.kinds:
        if kind.converter:
            continue
        reason = kind.why_no_converter
        if names:
            raise CrdhookError(f"{reason}, and this command is for the CRDs that the app converts")
        click.echo(f"note: {reason}, so it is skipped", err=True)
    return kinds or app.converted

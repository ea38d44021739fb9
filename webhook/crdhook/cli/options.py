"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])

app_option = click.option(
    "--app",
    "app_location",
    default="conversions",
    show_default=True,
    metavar="PATH",
    help="The file, folder or module that declares the resources.",
)


def cluster_options(command: _Command) -> _Command:
    kubeconfig = click.option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, else ~/.kube/config.")
    context = click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
    return kubeconfig(context(command))

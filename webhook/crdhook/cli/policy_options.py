"""The flags that shape the webhook configurations, which `serve`, `register` and `manifests` share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from crdhook.errors import CrdhookError
from crdhook.install.webhooks import Policy
from crdhook.schema.selector import parse_selector


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the admission flags, and passes them on as `policy`."""

    @click.option(
        "--failure-policy",
        type=click.Choice(["Fail", "Ignore"]),
        default=Policy.failure,
        show_default=True,
        help="What becomes of a write when the admission webhook cannot be called.",
    )
    @click.option(
        "--timeout",
        type=click.IntRange(1, 30),
        default=Policy.timeout,
        show_default=True,
        metavar="SECONDS",
        help="How long the API server waits for an admission reply.",
    )
    @click.option(
        "--namespace-selector",
        metavar="SELECTOR",
        default="",
        help="Admit only in namespaces with these labels, written as for kubectl -l. Default: all.",
    )
    @functools.wraps(command)
    def with_policy(failure_policy: str, timeout: int, namespace_selector: str, **others: Any) -> None:
        try:
            parse_selector(namespace_selector)
        except CrdhookError as error:
            raise click.BadParameter(str(error), param_hint="'--namespace-selector'") from None
        command(policy=Policy(failure_policy, timeout, namespace_selector), **others)

    return with_policy

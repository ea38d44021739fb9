"""Flag types and flags that `serve`, `register` and `manifests` share."""

import functools
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from crdhook.errors import CrdhookError
from crdhook.install.selector import parse_selector
from crdhook.install.webhooks import Policy

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A click callback that turns a parser's CrdhookError into a usage error."""

    def callback(_: click.Context, __: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except CrdhookError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def duration(text: str) -> timedelta:
    if text != "0" and not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[smhd]){1,4}", text):
        raise CrdhookError(f"{text!r} is not a duration such as 90s, 1h30m or 30d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+)(.)", text))
    if seconds > 36500 * _SECONDS["d"]:
        raise CrdhookError(f"{text} is more than 100 years")
    return timedelta(seconds=seconds)


def size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,14})(k|M|G|Ki|Mi|Gi|)B?", text)
    if not match:
        raise CrdhookError(f"{text!r} is not a size such as 1048576 or 64Mi")
    return int(match[1]) * _BYTES[match[2]]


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

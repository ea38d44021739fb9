"""Read the values of flags: durations and sizes, and any parser as a click callback."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from crdhook.errors import CrdhookError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A click callback that parses a flag's value, if it has one. The parser's CrdhookError becomes a usage error."""

    def callback(_: click.Context, __: click.Parameter, text: str | None) -> Any:
        if text is None:
            return None
        try:
            return parse(text)
        except CrdhookError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def duration(text: str) -> timedelta:
    """A duration in Go's style, with days added: `90s`, `1h30m`, `30d` or `0`."""
    if text != "0" and not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[smhd]){1,4}", text):
        raise CrdhookError(f"{text!r} is not a duration such as 90s, 1h30m or 30d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+)(.)", text))
    if seconds > 36500 * _SECONDS["d"]:
        raise CrdhookError(f"{text} is more than 100 years")
    return timedelta(seconds=seconds)


def size(text: str) -> int:
    """A number of bytes in Kubernetes' style: `1048576`, `500k` or `64Mi`."""
    match = re.fullmatch(r"([1-9][0-9]{0,14})(k|M|G|Ki|Mi|Gi|)B?", text)
    if not match:
        raise CrdhookError(f"{text!r} is not a size such as 1048576 or 64Mi")
    return int(match[1]) * _BYTES[match[2]]

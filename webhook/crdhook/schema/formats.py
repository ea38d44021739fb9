"""Patterns and string formats, as the API server judges them."""

from collections.abc import Callable
from functools import cache

import re2

_QUIET = re2.Options()
_QUIET.log_errors = False


@cache
def compile_pattern(pattern: str) -> Callable[[str], object]:
    """The search function of an RE2 pattern. Raises ValueError if it is not one."""
    try:
        search: Callable[[str], object] = re2.compile(pattern, _QUIET).search
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"the pattern {pattern!r} is not RE2: {reason}") from None
    return search


FORMATS: dict[str, Callable[[str], object]] = {
    "date": compile_pattern(r"^\d{4}-\d\d-\d\d$"),
    "date-time": compile_pattern(r"(?i)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(.\d+)?(Z|[+-]\d\d:\d\d)$"),
}

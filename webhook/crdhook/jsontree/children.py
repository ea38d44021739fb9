"""One way to step into a JSON value, whatever its type."""

from collections.abc import Iterable
from typing import Any


def children(value: Any) -> Iterable[tuple[str | int, Any]]:
    """An object's fields by name, or a list's items by index. Any other value has none."""
    if type(value) is dict:
        return value.items()
    if type(value) is list:
        return enumerate(value)
    return ()

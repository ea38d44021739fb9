"""The ready-made transforms to a number, held to the bounds of the field that they fill."""

from collections.abc import Callable
from typing import Any

from crdhook import transforms
from crdhook.jsontree.values import Object
from crdhook.schema.numbers import unmet_limits
from crdhook.schema.structural import Schema

_EXACT = (transforms.duration_to_seconds, transforms.quantity_to_integer)
"""Where the result of one of these is out of bounds, the fault is the value's and not the function's."""


def bounds_for(function: Callable[[Any], Any], destination: Schema | None) -> Object | None:
    """The schema to hold the function's results to, or None if there is nothing to hold them to."""
    if function not in _EXACT or destination is None:
        return None
    node = destination.openapi
    is_bounded = node.get("format") == "int32" or node.keys() & {"minimum", "maximum", "multipleOf"}
    return node if is_bounded else None


def misfit(bounds: Object, amount: int) -> str:
    """Why the amount is out of bounds, such as `it is -5 there, and must be at least 0`. Empty if it is not."""
    limit = next(unmet_limits(bounds, amount), None)
    return f"it is {amount} there, and must be {limit}" if limit else ""

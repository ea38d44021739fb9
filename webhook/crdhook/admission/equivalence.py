"""Whether two values differ only in spelling, as they do once a typed Go client has read and written an object."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from crdhook.errors import Unconvertible
from crdhook.jsontree.values import same
from crdhook.schema.structural import ANY, Schema
from crdhook.transforms import duration_to_seconds, nanoseconds, quantity, seconds_to_duration

_QUANTITY_SUFFIX = "[KMGTPE]i"
"""In the pattern that both crdhook and controller-gen give a quantity."""
_RESOURCE_REQUIREMENTS = {"limits", "requests", "claims"}


def equivalent(schema: Schema, left: Any, right: Any) -> bool:
    """`1024Mi` is `1Gi` in a quantity, and an empty list or map is an absent one, which is given as None.

    An empty object is not an absent one, since `emptyDir: {}` has a meaning, and nor is `false`, `0` or `""`.
    """
    if same(left, right):
        return True
    if left is None or right is None:
        return _says_nothing(schema, right if left is None else left)
    if type(left) is dict and type(right) is dict:
        keys = left.keys() | right.keys()
        return all(_field_is_equivalent(schema, key, left.get(key), right.get(key)) for key in keys)
    if type(left) is list and type(right) is list:
        items = schema.items or ANY
        return len(left) == len(right) and all(equivalent(items, *pair) for pair in zip(left, right, strict=True))
    try:
        return _is_respelt(schema, left, right)
    except (Unconvertible, TypeError, ValueError):
        return False


def _field_is_equivalent(parent: Schema, key: str, left: Any, right: Any) -> bool:
    if key not in parent.properties and (left is None or right is None):
        return left is right  # an entry of a map counts, whatever it holds
    schema = parent.child(key) or ANY
    if key == "metadata":  # Go holds a template's by value, and so always writes it
        left, right = left or {}, right or {}
    return equivalent(schema, left, right)


def _says_nothing(schema: Schema, value: Any) -> bool:
    if type(value) is list:
        return not value
    if type(value) is not dict:
        return False
    if schema.values:
        return not value
    # Go holds a container's `resources` by value too.
    is_resources = bool(schema.properties) and schema.properties.keys() <= _RESOURCE_REQUIREMENTS
    return is_resources and equivalent(schema, value, {})


def _is_respelt(schema: Schema, left: Any, right: Any) -> bool:
    """Raises where one of the two does not parse."""
    parse: Callable[[Any], object]
    if _QUANTITY_SUFFIX in schema.openapi.get("pattern", ""):
        parse = quantity
    elif schema.openapi.get("format") == "date-time":
        parse = datetime.fromisoformat
    elif schema.openapi.get("format") == "duration" or _is_printed_by_go(left) or _is_printed_by_go(right):
        parse = nanoseconds
    else:
        return False
    return parse(left) == parse(right)


def _is_printed_by_go(duration: Any) -> bool:
    """Such as `1h0m0s`. Nothing in a schema marks a metav1.Duration, so this spelling has to."""
    return bool(duration == seconds_to_duration(duration_to_seconds(duration)))

"""Numbers as the API server judges them.

It holds a value as an int64 or a float64, and every bound as a float64. To compare a whole number, it first turns the
bound into an int64, which drops a fraction and can overflow.
"""

import math
from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.values import Object, encode_sorted

INT32 = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
FLOAT32_LIMIT = 2.0**128 - 2.0**103
"""From here on, a number rounds to an infinite float32."""


def is_whole(number: float) -> bool:
    """Whether an int64 holds the number."""
    return INT64.start <= number < INT64.stop and number == int(number)


def unmet_limits(node: Object, value: float) -> Iterator[str]:
    """What the value must be and is not, such as `at least 1`."""
    if node.get("minimum") is not None:
        yield from _minimum(node, value)
    if node.get("maximum") is not None:
        yield from _maximum(node, value)
    if node.get("multipleOf") is not None:
        yield from _multiple(node["multipleOf"], value)
    # The API server enforces these two from 1.36. Before it, Go clients fail to decode the object.
    if node.get("format") == "int32" and node.get("type") == "integer" and int(value) not in INT32:
        yield "within the range of int32"
    if node.get("format") == "float" and node.get("type") == "number" and abs(value) >= FLOAT32_LIMIT:
        yield "within the range of float32"


def _as_compared(bound: float, value: float) -> float:
    if not is_whole(value):
        return bound
    truncated = int(float(bound))
    return truncated if truncated in INT64 else INT64.start  # what an overflow gives on amd64


def _minimum(node: Object, value: float) -> Iterator[str]:
    bound = _as_compared(node["minimum"], value)
    if node.get("exclusiveMinimum") and value <= bound:
        yield f"greater than {bound}"
    elif value < bound:
        yield f"at least {bound}"


def _maximum(node: Object, value: float) -> Iterator[str]:
    bound = _as_compared(node["maximum"], value)
    if bound < 0 < node["maximum"] and value > bound:
        yield f"at most {bound}, which is how the API server reads the maximum {node['maximum']}"
    elif node.get("exclusiveMaximum") and value >= bound:
        yield f"less than {bound}"
    elif value > bound:
        yield f"at most {bound}"


def _multiple(declared: float, value: float) -> Iterator[str]:
    factor = _as_compared(declared, value)
    if declared <= 0:
        yield f"absent, since the API server refuses every number where multipleOf is {declared}"
    elif factor <= 0:
        yield f"a fraction, since the API server refuses whole numbers where multipleOf is {declared}"
    elif not _divides(factor, value):
        yield f"a multiple of {factor}"


def _divides(factor: float, value: float) -> bool:
    if is_whole(value):
        return value % factor == 0
    quotient = value / factor
    return abs(quotient) < 2**53 and math.isclose(quotient, round(quotient), rel_tol=1e-9)


def set_member(value: Any) -> object:
    """A key that is equal for two items of a set exactly where the API server finds them duplicates.

    It compares scalars with their Go types, so 1 and 1.0 differ. It compares objects and lists by their JSON, in which
    both are spelt 1. kubectl sends 1.0 as 1 in any case.
    """
    if type(value) in (dict, list):
        return encode_sorted(_reencoded(value))
    if type(value) is int and value not in INT64:
        return float, float(value)
    return type(value), value


def _reencoded(value: Any) -> Any:
    if type(value) is dict:
        return {key: _reencoded(child) for key, child in value.items()}
    if type(value) is list:
        return [_reencoded(item) for item in value]
    if type(value) in (int, float):
        return int(value) if is_whole(value) else float(value)
    return value

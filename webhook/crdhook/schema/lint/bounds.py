"""Numeric limits that the API server accepts in a CRD, and with which it then refuses the field's values."""

from collections.abc import Iterator

from crdhook.jsontree.values import Object
from crdhook.schema.lint.fault import SchemaFault
from crdhook.schema.numbers import FLOAT32_LIMIT, INT32, INT64

_ROUNDS_OUT_OF_INT64 = INT64.stop - 512
"""From here on, a number is 2**63 or more as a float64."""


def bound_faults(node: Object) -> Iterator[SchemaFault]:
    for keyword in ("minimum", "maximum", "multipleOf"):
        bound = node.get(keyword)
        if bound is None:
            continue
        has = f"has the {keyword} {bound}"
        if keyword == "multipleOf" and bound <= 0:
            yield SchemaFault(f"{has}, so the API server refuses every value", "make it positive")
        elif keyword != "minimum" and bound >= _ROUNDS_OUT_OF_INT64:
            problem = f"{has}, which overflows int64 as a float64, so the API server refuses every whole number"
            yield SchemaFault(problem, "remove it")
        elif wanted := _unmet_type(node, bound):
            problem = f"{has}, which is not {wanted}, so from Kubernetes 1.36 the API server refuses every value"
            yield SchemaFault(problem, "change it or remove it")


def _unmet_type(node: Object, bound: float) -> str | None:
    """From 1.36, a bound must itself be a value of the field's type and format."""
    kind, size = node.get("type"), node.get("format")
    if kind == "number" and size == "float" and abs(bound) >= FLOAT32_LIMIT:
        return "a float32"
    if kind != "integer":
        return None
    if bound != int(bound):
        return "an integer"
    if size == "int32" and int(bound) not in INT32:
        return "an int32"
    if abs(bound) >= _ROUNDS_OUT_OF_INT64:
        return "an int64 once it is rounded"
    return None

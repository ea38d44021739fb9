"""Kubernetes' list functions."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from crdhook.cel.equality import index_of, last_index_of
from crdhook.cel.errors import EvaluationError
from crdhook.cel.shapes import Shape
from crdhook.cel.values import from_engine

_ORDERED = ("int", "uint", "double", "bool", "duration", "timestamp", "string", "bytes")
_ZEROS = {"int": 0, "uint": 0, "double": 0.0, "duration": timedelta()}
_RANGES = {"int": range(-(2**63), 2**63), "uint": range(2**64)}


def _ordered(items: list[Any]) -> list[Any]:
    values = [from_engine(item) for item in items]
    if any(value is None or type(value) in (list, dict) for value in values):
        raise EvaluationError("no such overload")
    return values


def _greater(left: Any, right: Any) -> bool:
    """Among int-or-strings, a number is neither above nor below a string."""
    try:
        return bool(left > right)
    except TypeError:
        return False


def _is_sorted(items: list[Any]) -> bool:
    return not any(_greater(*pair) for pair in pairwise(_ordered(items)))


def _extreme(name: str, items: list[Any]) -> Any:
    if not items:
        raise EvaluationError(f"{name} called on empty list")
    best, *rest = _ordered(items)
    for item in rest:
        if _greater(item, best) if name == "max" else _greater(best, item):
            best = item
    return best


def _sum(kind: str, items: list[Any]) -> Any:
    total: Any = _ZEROS[kind]
    for item in map(from_engine, items):
        if type(item) is not type(total):
            raise EvaluationError("no such overload")
        total += item
        if kind in _RANGES and total not in _RANGES[kind]:
            raise EvaluationError("integer overflow" if kind == "int" else "unsigned integer overflow")
    return total


def map_from_entries(maps: list[dict[Any, Any]]) -> dict[Any, Any]:
    """The result of `transformMap` or `transformMapEntry`."""
    joined = {}
    for entries in maps:
        for key, value in entries.items():
            if key in joined:
                raise EvaluationError(f"insert failed: key {key} already exists")
            joined[key] = value
    return joined


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "list<T>.indexOf(T) -> int": partial(index_of, Shape("dyn")),
    "list<T>.lastIndexOf(T) -> int": partial(last_index_of, Shape("dyn")),
    **{f"list<{kind}>.isSorted() -> bool": _is_sorted for kind in _ORDERED},
    **{f"list<{kind}>.min() -> {kind}": partial(_extreme, "min") for kind in _ORDERED},
    **{f"list<{kind}>.max() -> {kind}": partial(_extreme, "max") for kind in _ORDERED},
    **{f"list<{kind}>.sum() -> {kind}": partial(_sum, kind) for kind in _ZEROS},
    # These are only declared: optionals cannot reach Python, so `rewrite` turns them into a loop.
    "optional.unwrap(list<optional_type<T>>) -> list<T>": NotImplemented,
    "list<optional_type<T>>.unwrapOpt() -> list<T>": NotImplemented,
}

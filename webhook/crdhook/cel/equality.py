"""`==`, `in` and `+` where Kubernetes departs from CEL: a set or a keyed list has no order, and 1000m is 1.

The left operand decides. The API server's slips are kept, since its verdict is the one that counts.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from crdhook.cel.shapes import EvaluationError, Shape, escape
from crdhook.cel.values import NULL_FIELD, LibraryValue, from_engine


def is_plain(shape: Shape) -> bool:
    """Whether the engine's own equality gives the API server's answer."""
    node = shape.openapi
    if shape.kind == "opaque" or shape.list_type != "atomic":
        return False
    if node.get("x-kubernetes-preserve-unknown-fields") or node.get("additionalProperties") is True:
        return False
    if "metadata" in shape.fields or any(child.openapi.get("nullable") for child in shape.fields.values()):
        return False
    return is_plain(shape.element) if shape.element else all(map(is_plain, shape.fields.values()))


def equal(shape: Shape, left: Any, right: Any) -> bool:
    if type(left) not in (list, dict):
        return bool(left == right) and (type(left) is bool) == (type(right) is bool)
    left, right = from_engine(left), from_engine(right)
    if isinstance(left, LibraryValue):
        return type(left) is type(right) and left.equals(right)
    if type(left) is not type(right) or len(left) != len(right):
        return False
    element = shape.element or Shape("dyn")
    if shape.kind == "object":
        return all(_field_equal(shape, key, left, right) for key in left)
    if type(left) is dict:
        return all(key in right and equal(element, left[key], right[key]) for key in left)
    if shape.list_type == "set":
        members = _members(element, left)
        return all(_hashable(item) in members for item in right)
    if shape.list_type == "map":
        by_key = {_key(shape, item): item for item in left}
        return all(_key(shape, item) in by_key and equal(element, by_key[_key(shape, item)], item) for item in right)
    return all(equal(element, *pair) for pair in zip(left, right, strict=True))


def index_of(element: Shape, items: list[Any], wanted: Any) -> int:
    return next((index for index, item in enumerate(items) if equal(element, item, wanted)), -1)


def last_index_of(element: Shape, items: list[Any], wanted: Any) -> int:
    from_end = index_of(element, items[::-1], wanted)
    return -1 if from_end < 0 else len(items) - 1 - from_end


def _is_in(element: Shape, wanted: Any, items: list[Any]) -> bool:
    return index_of(element, items, wanted) >= 0


def _contains_all(element: Shape, items: list[Any], others: list[Any]) -> bool:
    return all(_is_in(element, other, items) for other in others)


SEARCHES: dict[str, Callable[..., Any]] = {
    "@in": _is_in,
    "indexOf": index_of,
    "lastIndexOf": last_index_of,
    "sets.contains": _contains_all,
    "sets.equivalent": lambda element, a, b: _contains_all(element, a, b) and _contains_all(element, b, a),
    "sets.intersects": lambda element, a, b: any(_is_in(element, item, b) for item in a),
}
"""The functions that compare a list's items. Each takes the items' shape first."""


def concatenate(shape: Shape, left: list[Any], right: list[Any]) -> list[Any]:
    """A set takes the items that it lacks. In a keyed list, an item replaces the one that has its keys."""
    result = list(left)
    if shape.list_type == "set":
        members = _members(shape.element or Shape("dyn"), left)
        for item in right:
            if _hashable(item) not in members:
                members.add(_hashable(item))
                result.append(item)
        return result
    positions = {_key(shape, item): index for index, item in enumerate(left)}
    for item in right:
        if _key(shape, item) in positions:
            result[positions[_key(shape, item)]] = item
        else:
            result.append(item)
    return result


def _field_equal(shape: Shape, key: str, left: dict[str, Any], right: dict[str, Any]) -> bool:
    if key.startswith(NULL_FIELD):
        return key.removeprefix(NULL_FIELD) not in right
    if key not in shape.fields:
        return bool(right.get(key, left[key]) == left[key])  # an undeclared field counts only if both sides have it
    return key in right and equal(shape.fields[key], left[key], right[key])


def _members(element: Shape, items: list[Any]) -> set[Any]:
    """The API server looks for typed values among JSON ones, so it never finds a time, or 1.0 where 1 is."""
    if element.kind in ("timestamp", "duration"):
        return set()
    return {_hashable(item) for item in items if not (type(item) is float and item.is_integer())}


def _hashable(item: Any) -> Any:
    item = from_engine(item)
    if type(item) in (dict, list, bytearray):
        raise EvaluationError("the API server cannot compare sets of objects, lists or bytes")
    return item


def _key(shape: Shape, item: Any) -> str:
    """The API server looks keys up by their escaped names, and so misses one such as `namespace`."""
    if type(item) is not dict:
        return ""
    return repr([item.get(escape(key) or key) for key in shape.keys])


# Kubernetes' list functions.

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
            raise EvaluationError("integer overflow")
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


LIST_FUNCTIONS: dict[str, Callable[..., Any]] = {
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

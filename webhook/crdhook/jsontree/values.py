"""Plain JSON values, compared and copied as the API server sees them."""

from enum import Enum
from typing import Any, Final

import msgspec

Object = dict[str, Any]


class _Missing(Enum):
    MISSING = "missing"


MISSING: Final = _Missing.MISSING
"""An absent value, which is not the same as null."""

encode = msgspec.json.Encoder().encode
encode_sorted = msgspec.json.Encoder(order="sorted").encode
decode = msgspec.json.Decoder().decode


def clone(value: Any) -> Any:
    """A deep copy that holds JSON types only."""
    return decode(encode(value))


def sorted_clone(value: Any) -> Any:
    """A deep copy with sorted keys, which is the order in which the API server sends an object back."""
    return decode(encode_sorted(value))


def same(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, as it does after a trip through the API server, but not true."""
    return left is right or (left == right and _same_types(left, right))


def _same_types(left: Any, right: Any) -> bool:
    """For values that Python finds equal."""
    if left is right:
        return True
    if type(left) is dict:
        for key, value in left.items():  # noqa: SIM110  (twice as fast as `all`, and every conversion comes here)
            if value is not right[key] and not _same_types(value, right[key]):
                return False
        return True
    if type(left) is list:
        return all(map(_same_types, left, right))
    return (type(left) is bool) == (type(right) is bool)


def member(node: Any, *keys: str) -> Any:
    """The value under these keys, or None where the object is partial or wrongly typed."""
    for key in keys:
        node = node.get(key) if type(node) is dict else None
    return node


def describe(obj: Any) -> str:
    """Name an object in a message, however incomplete it is: `TrainJob default/demo`."""
    name = member(obj, "metadata", "name") or f"{member(obj, 'metadata', 'generateName') or ''}(unnamed)"
    namespace = member(obj, "metadata", "namespace")
    return f"{member(obj, 'kind') or 'object'} {f'{namespace}/' if namespace else ''}{name}"

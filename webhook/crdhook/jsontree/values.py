"""Plain JSON values, compared, copied and named as the API server sees them."""

import re
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from enum import Enum
from hashlib import blake2b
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


def children(value: Any) -> Iterable[tuple[str | int, Any]]:
    """An object's fields by name, or a list's items by index. Any other value has none."""
    if type(value) is dict:
        return value.items()
    if type(value) is list:
        return enumerate(value)
    return ()


_WHOLE_FLOAT = re.compile(rb"\d(?:\.0|e\+?\d+)(?:[,\]}]|$)")


def fingerprint(value: Any) -> str:
    """Eight characters that equal values share, or none for MISSING. Stashes hold them, so they must never change."""
    if value is MISSING:
        return ""
    text = encode_sorted(value)
    if _WHOLE_FLOAT.search(text):
        text = encode_sorted(_as_reencoded(value))
    return urlsafe_b64encode(blake2b(text, digest_size=6).digest()).decode()


def _as_reencoded(value: Any) -> Any:
    """The API server turns 1.0 into 1."""
    if type(value) is dict:
        return {key: _as_reencoded(child) for key, child in value.items()}
    if type(value) is list:
        return [_as_reencoded(child) for child in value]
    if type(value) is float and value.is_integer():
        return int(value)
    return value


def key_of(item: Any, keys: tuple[str, ...]) -> str:
    """The fingerprint of a list item's keys. Empty where the list has no keys or the item has none of them."""
    if type(item) is not dict:
        return ""
    values = [item.get(key) for key in keys]
    if values.count(None) == len(values):
        return ""
    return fingerprint(values)

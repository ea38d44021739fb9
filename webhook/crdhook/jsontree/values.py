"""Plain JSON values, compared, copied and named as the API server sees them."""

import re
import sys
import threading
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from enum import Enum
from hashlib import blake2b
from itertools import accumulate, islice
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
    kind = type(left)
    if kind is dict:
        for key, value in left.items():
            if value is not right[key] and type(value) is not str and not _same_types(value, right[key]):
                return False
        return True
    if kind is list:
        return all(map(_same_types, left, right))
    return (kind is bool) == (type(right) is bool)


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


# Deeply nested JSON: room to handle all that the API server stores, and names for what is deeper still.

MOST_LEVELS = 9_997
"""Of an object. The API server reads 10,000 levels of JSON, and a ConversionReview takes three."""

_STACK = 120 << 20
"""Linux leaves the main thread's stack 128 MiB to grow into. Only the pages that are used take memory."""
_FRAME = 3072
"""C stack for one call. The hungriest that was measured, recursion through `sorted(key=)`, takes 2.5 KB."""

_SLICE = 1 << 18
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<opens>[\[{])|(?P<closes>[\]}])', re.DOTALL)
_MOST_TOKENS = 4_000_000
_OUTLINE_LEVELS = 50
_CUT = "crdhook/levels"
"""In an outline, the one key of the object that stands for a part that was cut off."""


def allow_deep_nesting() -> None:
    """Let this process recurse four calls deep for each level of an object. Call it before any thread starts.

    Python 3.11 guards the C stack with its recursion limit alone, so the limit follows from the stack's size.
    """
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_STACK)
        stack = _STACK if hard_limit == resource.RLIM_INFINITY else min(_STACK, hard_limit)
        resource.setrlimit(resource.RLIMIT_STACK, (stack, hard_limit))
        threading.stack_size(stack)
        sys.setrecursionlimit(max(stack // _FRAME, sys.getrecursionlimit()))


def outside_strings(text: bytes | memoryview) -> Iterator[bytes]:
    """JSON text without its strings, a slice at a time, so that other threads get their turn."""
    in_string, escape = False, b""
    for start in range(0, len(text), _SLICE):
        part = escape + memoryview(text)[start : start + _SLICE]
        part = part.replace(b"\\\\", b"").replace(b'\\"', b"")  # now each quote starts or ends a string
        escape = b"\\" if part.endswith(b"\\") else b""  # the slice may end in the middle of one
        pieces = part.split(b'"')
        first_outside = int(in_string)
        yield b"".join(pieces[first_outside::2])
        quotes = len(pieces) - 1
        if quotes % 2:
            in_string = not in_string


def is_too_deep(text: bytes) -> bool:
    """Whether an object's JSON has more than MOST_LEVELS levels."""
    if len(text) <= 2 * MOST_LEVELS or text.count(b"{") + text.count(b"[") <= MOST_LEVELS:
        return False
    level = 0
    for part in outside_strings(text):
        brackets = part.translate(None, _NOT_BRACKETS)
        levels = list(accumulate(map(_STEPS.__getitem__, brackets), initial=level))
        if max(levels) > MOST_LEVELS:
            return True
        level = levels[-1]
    return False


def outline(text: bytes | memoryview) -> bytes:
    """The top of a JSON text that is too deep to decode. Empty if its end is not found.

    Each part that is cut off leaves its number of levels, as in `{"crdhook/levels": 12000}`.
    """
    kept = bytearray()
    level = deepest = resume = 0
    for token in islice(_TOKEN.finditer(text), _MOST_TOKENS):
        if token.lastgroup == "opens":
            level += 1
            deepest = max(deepest, level)
            if level == _OUTLINE_LEVELS + 1:
                kept += text[resume : token.start()]
                deepest = level
        elif token.lastgroup == "closes":
            level -= 1
            if level == _OUTLINE_LEVELS:
                kept += b'{"%b":%d}' % (_CUT.encode(), deepest - level)
                resume = token.end()
            elif level == 0:
                return bytes(kept + text[resume : token.end()])
    return b""


def deepest(objects: Iterable[Object]) -> Object:
    """The most deeply nested of some objects that were decoded from an outline."""
    return max(objects, key=_levels, default={})


def explain(obj: Object) -> str:
    """Name an object that was decoded from an outline, its deepest field, and the fix."""
    fields: dict[str, int] = {}
    for name, value in obj.items():
        if type(value) is dict:
            fields |= {f"{name}.{key}": _levels(child) for key, child in value.items()}
        else:
            fields[name] = _levels(value)
    if "metadata.managedFields" in fields:
        fields["metadata.managedFields"] //= 2  # it mirrors a deep field a few levels deeper, and that one is the cause
    field = max(fields, key=fields.__getitem__, default="its fields")
    levels = _levels(obj)
    problem = f"{describe(obj)} is nested {levels} levels deep in {field[:200]}"
    if levels > MOST_LEVELS:
        return f"{problem}, and the API server takes {MOST_LEVELS} from a webhook; flatten that field"
    return f"{problem}, which is too deep for this Python; flatten that field, or use Python 3.11 on Linux"


def _levels(node: Any) -> int:
    """How deep a value is, with the levels that were cut off."""
    if type(node) is list:
        return 1 + max(map(_levels, node), default=0)
    if type(node) is not dict:
        return 0
    cut = node.get(_CUT)
    if type(cut) is int:
        return cut
    return 1 + max(map(_levels, node.values()), default=0)

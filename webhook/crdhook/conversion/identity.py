"""Recognising values and list items again after a client has edited the object."""

import re
from base64 import urlsafe_b64encode
from collections import Counter, defaultdict
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from crdhook.conversion.stash import Table
from crdhook.jsondata import MISSING, encode_sorted

_WHOLE_FLOAT = re.compile(rb"\d(?:\.0|e\+?\d+)(?:[,\]}]|$)")


def fingerprint(value: Any) -> str:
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
    return int(value) if type(value) is float and value.is_integer() else value


def key_of(item: Any, keys: tuple[str, ...]) -> str:
    """Empty where the list has no keys or the item has none of them."""
    found = [item.get(key) for key in keys] if type(item) is dict else []
    return fingerprint(found) if any(value is not None for value in found) else ""


def identify(items: list[Any], keys: tuple[str, ...]) -> list[str]:
    """`KEY` for an item that its keys identify, else `KEY.CONTENT`."""
    found = [key_of(item, keys) for item in items]
    counts = Counter(found)
    return [
        key if key and counts[key] == 1 else f"{key}.{fingerprint(item)}"
        for key, item in zip(found, items, strict=True)
    ]


def align(table: Table, items: list[Any]) -> dict[int, int]:
    """Where each item of the table is now. Items in doubt are left out."""
    old = [(index, text.partition(".")) for index, text in enumerate(table.ids) if text is not None]
    contents = {index: parts[2] for index, parts in old}
    now = _grouped([(index, key_of(item, table.keys)) for index, item in enumerate(items)])
    pairs: dict[int, int] = {}
    for key, before in _grouped([(index, parts[0]) for index, parts in old]).items():
        pairs |= _by_content(before, contents.__getitem__, now.get(key, []), lambda index: fingerprint(items[index]))
    return pairs


def _by_content(
    before: list[int], old: Callable[[int], str], after: list[int], new: Callable[[int], str]
) -> dict[int, int]:
    if len(before) == len(after) == 1:
        return {before[0]: after[0]}
    then, now = [(index, old(index)) for index in before], [(index, new(index)) for index in after]
    if len(then) == len(now) and sum(a[1] != b[1] for a, b in zip(then, now, strict=True)) <= 1:
        return dict(zip(before, after, strict=True))
    places = _grouped(now)
    return {
        index: place
        for content, indexes in _grouped(then).items()
        if len(indexes) == len(places.get(content, ()))
        for index, place in zip(indexes, places[content], strict=True)
    }


def _grouped(labelled: list[tuple[int, str]]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index, label in labelled:
        groups[label].append(index)
    return groups

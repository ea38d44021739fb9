"""Fingerprints, which recognise a value again without holding it."""

import re
from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import Any

from crdhook.jsontree.values import MISSING, encode_sorted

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

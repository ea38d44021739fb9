"""Making an edited copy share its unchanged parts with the original again."""

from collections.abc import Callable
from typing import Any

from crdhook.jsontree.values import MISSING, encode, encode_sorted


def shared(copy: Any, original: Any, take: Callable[[Any], Any]) -> Any:
    """A value equal to `copy`, made of the original's own parts where the two are equal, and of `take(part)` elsewhere.

    Comparisons stop at a value that both sides share, so they then cost as much as the edit, not as the object.
    """
    kind = type(copy)
    if kind is not type(original):
        return take(copy)
    if copy == original and (kind not in (dict, list) or _same_text(copy, original)):
        return original
    if kind is dict and all(type(key) is str for key in copy):
        return {key: shared(child, original.get(key, MISSING), take) for key, child in copy.items()}
    if kind is list and len(copy) == len(original):
        return [shared(item, other, take) for item, other in zip(copy, original, strict=True)]
    return take(copy)


def _same_text(left: Any, right: Any) -> bool:
    """To Python 1 equals true. Encoding tells them apart faster than a walk does, and sorting is rarely needed."""
    return encode(left) == encode(right) or encode_sorted(left) == encode_sorted(right)

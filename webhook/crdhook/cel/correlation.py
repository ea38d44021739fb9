"""Which part of the old object a part of the new one is, and whether it changed, by the API server's reckoning."""

from collections.abc import Iterator
from typing import Any

from crdhook.jsontree.values import MISSING, Object, same


def old_items(node: Object, items: list[Any], old: Any) -> Iterator[Any]:
    """For each item, the old one with the same keys, or MISSING. Only the items of a keyed list have a past."""
    keys = node.get("x-kubernetes-list-map-keys") or []
    before: dict[object, Any] = {}
    for item in old if keys and type(old) is list else ():
        before.setdefault(_key(keys, item), item)
    before.pop(None, None)
    return (before.get(_key(keys, item), MISSING) for item in items)


def _key(keys: list[str], item: Any) -> tuple[Any, ...] | None:
    if type(item) is not dict or any(type(item.get(key)) not in (str, int, float, bool) for key in keys):
        return None
    return tuple(item[key] for key in keys)


def unchanged(node: Object, value: Any, old: Any) -> bool:
    """Whether a failure is excused. A keyed list may be reordered; an undeclared field always counts as changed."""
    if type(value) is list and type(old) is list and node.get("x-kubernetes-list-map-keys"):
        pairs = zip(value, old_items(node, value, old), strict=True)
        return len(value) == len(old) and all(unchanged(node.get("items") or {}, *pair) for pair in pairs)
    if type(value) is dict and type(old) is dict:
        return value.keys() == old.keys() and all(_field_unchanged(node, key, value, old) for key in value)
    return same(value, old)


def _field_unchanged(node: Object, key: str, value: Object, old: Object) -> bool:
    child = (node.get("properties") or {}).get(key, node.get("additionalProperties"))
    return type(child) is dict and unchanged(child, value[key], old[key])

"""The order of an object's keys, which means nothing in JSON and much to a person who reads a diff."""

from typing import Any

from crdhook.jsontree.values import same


def sole_item(value: Any) -> Any:
    """The item of a list that has just one. Any other value is itself."""
    return value[0] if type(value) is list and len(value) == 1 else value


def in_order(old: Any, new: Any) -> Any:
    """The new value with its keys in the old one's order, a new key standing where one of equal value stood.

    With {size: 3, z: 1} as the old value, {z: 1, replicas: 3} becomes {replicas: 3, z: 1}. An object keeps its order
    when it becomes the one item of a list, or stops being that.
    """
    if type(old) is list and type(new) is list and len(old) == len(new):
        return list(map(in_order, old, new))
    if type(old) is list and type(new) is dict:
        old = sole_item(old)
    if type(old) is dict and type(new) is list and len(new) == 1:
        return [in_order(old, new[0])]
    if type(old) is not dict or type(new) is not dict:
        return new
    added = [key for key in new if key not in old]
    ordered = {}
    for key, was in old.items():
        if key in new:
            ordered[key] = in_order(was, new[key])
            continue
        for name in added:
            if name not in ordered and same(sole_item(new[name]), sole_item(was)):
                ordered[name] = in_order(was, new[name])
                break
    return ordered | {key: new[key] for key in added if key not in ordered}

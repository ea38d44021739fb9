"""Changed copies of JSON values. What an edit leaves alone is shared, so comparing results is cheap."""

from collections.abc import Callable, Iterable
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, encode, encode_sorted, same


def without(node: Any, keys: Path) -> Any:
    """Remove a value that is present, and the parents that this empties. MISSING if nothing is left.

    {a: {b: 1}, c: 2} without a.b is {c: 2}.
    """
    if not keys:
        return MISSING
    key = keys[0]
    child = without(node[key], keys[1:]) if len(keys) > 1 else MISSING
    rest = node.copy()
    if child is MISSING:
        del rest[key]
    else:
        rest[key] = child
    return rest or MISSING


def put(node: Any, keys: Path, value: Any) -> Any:
    """Set a value, making parents. Where a parent is not an object, the value is left out."""
    if not keys:
        return value
    if type(node) is dict:
        node = node.copy()
    elif node is MISSING or node is None:
        node = {}
    else:
        return node
    key = keys[0]
    node[key] = put(node.get(key), keys[1:], value) if len(keys) > 1 else value
    return node


class Draft:
    """Many edits of one object, copying each container once. The result is `root`, and the object stays as it was."""

    def __init__(self, obj: Object) -> None:
        self.root = obj.copy()
        # Holds the copies themselves, since the id of one that was freed would be used again.
        self._own: dict[int, Any] = {}

    def open(self, path: Path) -> Any:
        """The container at the path, ours to change, with missing and null objects made. None if one is in the way."""
        node: Any = self.root
        for segment in path:
            if type(node) is dict and type(segment) is str:
                child = node.get(segment)
                if child is None:
                    child = {}
            elif type(node) is list and type(segment) is int and segment < len(node):
                child = node[segment]
            else:
                return None
            if type(child) is not dict and type(child) is not list:
                return None
            if id(child) not in self._own:
                child = node[segment] = child.copy()
                self._own[id(child)] = child
            node = child
        return node

    def set(self, path: Path, value: Any) -> None:
        """Set a value, or remove a field by setting it to MISSING. A path that leads nowhere changes nothing."""
        if id(value) in self._own:
            self._own = {}  # it is about to be in two places, so a later edit must copy it again
        parent, key = self.open(path[:-1]), path[-1]
        if type(parent) is dict and type(key) is str:
            if value is MISSING:
                parent.pop(key, None)
            else:
                parent[key] = value
        elif type(parent) is list and type(key) is int and key < len(parent) and value is not MISSING:
            parent[key] = value


def without_paths(obj: Object, paths: Iterable[Path]) -> Object:
    """The object without these fields and list items, whose indexes are all as in `obj`. Emptied parents stay."""

    def depth_and_index(path: Path) -> tuple[int, int]:
        return len(path), path[-1] if type(path[-1]) is int else 0

    draft = Draft(obj)
    # Inner fields and later items first, while the indexes still hold.
    for path in sorted(paths, key=depth_and_index, reverse=True):
        if get(draft.root, path) is not MISSING:
            del draft.open(path[:-1])[path[-1]]
    return draft.root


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

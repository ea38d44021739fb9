"""Copy-on-write edits of JSON. What an edit leaves alone is shared, so comparing results is cheap."""

from collections.abc import Iterable
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object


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

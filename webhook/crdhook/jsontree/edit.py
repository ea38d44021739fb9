"""Changed copies of JSON values, and the differences between them."""

from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, encode, encode_sorted, same

# Changed copies of JSON values. What an edit leaves alone is shared, so comparing results is cheap.


def without(node: Any, keys: Path) -> Any:
    """Remove a value that is present, and the parents that this empties. MISSING if nothing is left.

    {a: {b: 1}, c: 2} without a.b is {c: 2}.
    """
    if not keys:
        return MISSING
    key = keys[0]
    rest = node.copy()
    if len(keys) == 1 or (child := without(rest[key], keys[1:])) is MISSING:
        del rest[key]
        return rest or MISSING
    rest[key] = child
    return rest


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
    # Where the items changed their type there is nothing to share.
    if kind is list and len(copy) == len(original) and type(copy[0]) is type(original[0]):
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


# Where JSON values differ, as paths or as a JSON Patch.


def unlike_both(got: Any, first: Any, second: Any, path: Path = ()) -> Iterator[Path]:
    """The paths at which `got` agrees with neither of the others.

    {a: 1, b: 2, c: 3} is unlike both {a: 1, b: 0, c: 0} and {a: 0, b: 2, c: 0} at c alone. An object that only one
    side has is named as a whole, where `differing_paths` names the fields in it.
    """
    if same(got, first) or same(got, second):
        return
    alike = [other for other in (first, second) if type(other) is type(got)]
    if type(got) is dict and alike:
        keys: Any = dict.fromkeys(chain(got, *alike))
    elif type(got) is list and any(len(other) == len(got) for other in alike):
        if not _speaks_of_items(first, got):
            first = second
        elif not _speaks_of_items(second, got):
            second = first
        keys = range(len(got))
    else:
        yield path
        return
    for key in keys:
        yield from unlike_both(get(got, (key,)), get(first, (key,)), get(second, (key,)), (*path, key))


def _speaks_of_items(other: Any, items: list[Any]) -> bool:
    """A list of another length says nothing about any one item, but an absent list lacks all of their fields."""
    return other is MISSING or (type(other) is list and len(other) == len(items))


def differing_paths(left: Any, right: Any, path: Path = ()) -> Iterator[Path]:
    """The deepest paths at which two values differ. An absent object counts as an empty one, if that tells more.

    {a: {b: 1, c: [1]}} and {a: {b: 2, c: [1, 2]}} differ at a.b and a.c: lists of unlike lengths differ as a whole.
    """
    if same(left, right):
        return
    present = [side for side in (left, right) if side is not MISSING]
    if all(type(side) is dict for side in present) and any(present):
        keys: Any = sorted(set().union(*present))
    elif type(left) is type(right) is list and len(left) == len(right):
        keys = range(len(left))
    else:
        yield path
        return
    for key in keys:
        yield from differing_paths(get(left, (key,)), get(right, (key,)), (*path, key))


def json_patch(old: Any, new: Any, pointer: str = "") -> Iterator[Object]:
    """The operations that turn `old` into `new`, to be applied in order. `pointer` is where the two values stand."""
    if same(old, new):
        return
    if type(old) is dict and type(new) is dict:
        for key in sorted(old | new):
            path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": path}
            elif key not in old:
                yield {"op": "add", "path": path, "value": new[key]}
            else:
                yield from json_patch(old[key], new[key], path)
    elif type(old) is list and type(new) is list:
        yield from _list_patch(old, new, pointer)
    else:
        yield {"op": "replace", "path": pointer, "value": new}


def _list_patch(old: list[Any], new: list[Any], pointer: str) -> Iterator[Object]:
    """In each run of items that differ, patch as many as both sides have, and remove or add the rest."""
    matcher = SequenceMatcher(None, [*map(encode_sorted, old)], [*map(encode_sorted, new)])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag == "equal":
            continue
        # Earlier operations have made the list equal to `new` up to `new_start`, so its indexes are those of `new`.
        paired = min(old_end - old_start, new_end - new_start)
        for offset in range(paired):
            index = new_start + offset
            yield from json_patch(old[old_start + offset], new[index], f"{pointer}/{index}")
        for _ in range(old_start + paired, old_end):
            yield {"op": "remove", "path": f"{pointer}/{new_start + paired}"}
        for index in range(new_start + paired, new_end):
            yield {"op": "add", "path": f"{pointer}/{index}", "value": new[index]}


def patched(obj: Object, patch: list[Object]) -> Object:
    """A copy of the object after a patch that `json_patch` made. So the test client needs no library for it."""
    result: Object = clone(obj)
    for operation in patch:
        *above, last = operation["path"].split("/")[1:]
        parent: Any = result
        for token in above:
            parent = parent[_key(parent, token)]
        key = _key(parent, last)
        if operation["op"] == "remove":
            del parent[key]
        elif operation["op"] == "add" and type(parent) is list:
            parent.insert(key, operation["value"])
        else:
            parent[key] = operation["value"]
    return result


def _key(parent: Any, token: str) -> Any:
    if type(parent) is list:
        return int(token)
    return token.replace("~1", "/").replace("~0", "~")

"""Where JSON values differ, as paths or as a JSON Patch."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, clone, encode_sorted, same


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

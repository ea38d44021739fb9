"""The smallest JSON Patch between two objects.

jsonpatch's own diff compares lists by position, so one inserted item rewrites all that follow it.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from crdhook.jsontree.values import Object, clone, encode_sorted, same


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

"""The smallest JSON Patch between two objects.

jsonpatch's own diff compares lists by position, so one inserted item rewrites all that follow it.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from crdhook.jsontree.values import Object, encode_sorted, same


def json_patch(old: Any, new: Any, pointer: str = "") -> Iterator[Object]:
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
    matcher = SequenceMatcher(None, [*map(encode_sorted, old)], [*map(encode_sorted, new)])
    for tag, start, end, first, last in matcher.get_opcodes():
        if tag == "equal":
            continue
        # Earlier operations have made the list equal to `new` up to `first`.
        shared = min(end - start, last - first)
        for offset in range(shared):
            yield from json_patch(old[start + offset], new[first + offset], f"{pointer}/{first + offset}")
        for _ in range(start + shared, end):
            yield {"op": "remove", "path": f"{pointer}/{first + shared}"}
        for index in range(first + shared, last):
            yield {"op": "add", "path": f"{pointer}/{index}", "value": new[index]}

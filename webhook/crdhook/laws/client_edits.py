"""What clients do to objects: edits, and the partial and odd objects that reach a webhook."""

from typing import Any, Literal, NamedTuple

from crdhook.jsontree.paths import Path, get, overlap, show
from crdhook.jsontree.values import MISSING, Object, clone
from crdhook.laws.generate import Generator, places
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import prune, shown


class ClientEdit(NamedTuple):
    op: Literal["set", "remove", "insert", "move"]
    path: Path
    value: Any = None
    """For `move`, the item's new index."""

    def __str__(self) -> str:
        words = {"set": "to", "insert": "as", "move": "to index"}
        return f"{self.op} {show(self.path)}" + (f" {words[self.op]} {shown(self.value)}" if self.op in words else "")

    def apply(self, obj: Any) -> Any:
        """A changed copy, or the object itself if it has no such place."""
        return self._below(obj, self.path)

    def _below(self, node: Any, path: Path) -> Any:
        key: Any = path[0]
        if node is MISSING and self.op == "set" and all(type(segment) is str for segment in path):
            node = {}
        if type(node) is not (list if type(key) is int else dict):
            return node
        child, node = get(node, (key,)), node.copy()
        if len(path) > 1:
            if (changed := self._below(child, path[1:])) is not MISSING:
                node[key] = changed
        elif self.op == "insert":
            node.insert(key, self.value)
        elif self.op == "set" and (child is not MISSING or type(key) is str):
            node[key] = self.value
        elif self.op != "set" and child is not MISSING:
            del node[key]
            if self.op == "move":
                node.insert(self.value, child)
        return node


def stored(schema: Schema, obj: Object) -> Object:
    """The object as the API server keeps it: pruned, then defaulted."""
    result: Object = schema.defaulted(prune(schema, obj)[0])
    return result


def edit(generator: Generator, schema: Schema, obj: Object, near: list[Path]) -> ClientEdit:
    """Change, add or clear a field, or reorder, insert or delete an item; more often than not close to `near`."""
    found = [((), obj), *places(obj)]
    if near and generator.below(4):
        pattern = generator.pick(near)
        found = [(path, value) for path, value in found if overlap(path[:-1], pattern)]
    lists = [place for place in found if type(place[1]) is list]
    path, value = generator.pick(lists if lists and generator.below(3) == 0 else found)
    node = schema.at(path) or Schema()
    name = next((segment for segment in reversed(path) if isinstance(segment, str)), "")
    if type(value) is list and (action := generator.below(7)) < 6:
        index = generator.below(len(value) or 1)
        if action < 2 and len(value) > 1:
            return ClientEdit("move", (*path, index), (index + 1 + generator.below(len(value) - 1)) % len(value))
        if action < 4 and value:
            return ClientEdit("remove", (*path, index))
        item = generator.value(node.items or Schema(), 3, name)
        return ClientEdit("insert", (*path, generator.below(len(value) + 1)), item)
    if type(value) is dict and (not path or generator.below(4)):
        key = generator.pick([key for key in node.properties if path or key not in ENVELOPE] or ["a", "b", "d"])
        return ClientEdit("set", (*path, key), generator.value(node.child(key) or Schema(), 3, key))
    return ClientEdit("set", path, generator.value(node, 3, name)) if generator.below(3) else ClientEdit("remove", path)


def _only(node: Any, path: Path) -> Any:
    if not path:
        return node
    child = _only(node[path[0]], path[1:])
    return [child] if type(node) is list else {path[0]: child}


def damaged(generator: Generator, obj: Object, replacements: list[Any]) -> Object:
    """The object with a few subtrees replaced, where MISSING stands for removing one."""
    if MISSING in replacements and generator.below(3) == 2 and (found := [path for path, _ in places(obj)]):
        # What a field manager applies: one field, and nothing else.
        kept = max(generator.pick(found), generator.pick(found), key=len)
        return {key: value for key, value in obj.items() if key in ENVELOPE} | dict(_only(obj, kept))
    for _ in range(1 + generator.below(4)):
        if found := [path for path, _ in places(obj)]:
            # The deeper of two, or small objects would mostly lose their whole spec.
            path, value = max(generator.pick(found), generator.pick(found), key=len), generator.pick(replacements)
            obj = (ClientEdit("remove", path) if value is MISSING else ClientEdit("set", path, clone(value))).apply(obj)
    return obj

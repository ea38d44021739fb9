"""What clients do to objects: edits, and the partial and odd objects that reach a webhook."""

from typing import Any, Literal, NamedTuple

from crdhook.check.generate import Generator, places
from crdhook.jsontree.paths import Path, get, overlap, show
from crdhook.jsontree.values import MISSING, Object, clone
from crdhook.schema.structural import ENVELOPE, Schema
from crdhook.schema.validation import prune, shown


class ClientEdit(NamedTuple):
    """One change to an object, such as `ClientEdit("set", ("spec", "size"), 3)`."""

    op: Literal["set", "remove", "insert", "move"]
    path: Path
    value: Any = None
    """For `move`, the item's new index."""

    def __str__(self) -> str:
        if self.op == "remove":
            return f"remove {show(self.path)}"
        preposition = {"set": "to", "insert": "as", "move": "to index"}[self.op]
        return f"{self.op} {show(self.path)} {preposition} {shown(self.value)}"

    def apply(self, obj: Any) -> Any:
        """A copy with the change made. An object that has no such place comes back unchanged."""
        return self._apply_below(obj, self.path)

    def _apply_below(self, node: Any, path: Path) -> Any:
        key: Any = path[0]
        if node is MISSING and self.op == "set" and all(type(segment) is str for segment in path):
            node = {}
        container_type = list if type(key) is int else dict
        if type(node) is not container_type:
            return node
        node = node.copy()
        if len(path) == 1:
            self._change(node, key)
            return node
        child = self._apply_below(get(node, (key,)), path[1:])
        if child is not MISSING:
            node[key] = child
        return node

    def _change(self, container: Any, key: Any) -> None:
        present = get(container, (key,)) is not MISSING
        if self.op == "insert":
            container.insert(key, self.value)
        elif self.op == "set" and (present or type(key) is str):
            container[key] = self.value
        elif self.op == "remove" and present:
            del container[key]
        elif self.op == "move" and present:
            container.insert(self.value, container.pop(key))


def stored(schema: Schema, obj: Object) -> Object:
    """The object as the API server keeps it: pruned, then defaulted."""
    result: Object = schema.defaulted(prune(schema, obj)[0])
    return result


def edit(generator: Generator, schema: Schema, obj: Object, near: list[Path]) -> ClientEdit:
    """Change, add or clear a field, or reorder, insert or delete an item; more often than not close to `near`."""
    path, value = _place_to_edit(generator, obj, near)
    node = schema.at(path) or Schema()
    name = next((segment for segment in reversed(path) if isinstance(segment, str)), "")
    if type(value) is list:
        item_edit = _edit_item(generator, node, path, len(value), name)
        if item_edit is not None:
            return item_edit
    if type(value) is dict and (not path or generator.below(4)):
        fields = [key for key in node.properties if path or key not in ENVELOPE]
        key = generator.pick(fields or ["a", "b", "d"])
        return ClientEdit("set", (*path, key), generator.value(node.child(key) or Schema(), 3, key))
    if generator.below(3):
        return ClientEdit("set", path, generator.value(node, 3, name))
    return ClientEdit("remove", path)


def _place_to_edit(generator: Generator, obj: Object, near: list[Path]) -> tuple[Path, Any]:
    """A path and its value. Lists get more than their share, because their items are the hardest to follow."""
    candidates = [((), obj), *places(obj)]
    if near and generator.below(4):
        pattern = generator.pick(near)
        candidates = [(path, value) for path, value in candidates if overlap(path[:-1], pattern)]
    lists = [(path, value) for path, value in candidates if type(value) is list]
    if lists and generator.below(3) == 0:
        return generator.pick(lists)
    return generator.pick(candidates)


def _edit_item(generator: Generator, schema: Schema, path: Path, length: int, name: str) -> ClientEdit | None:
    """Move, remove or insert one item of a list. One time in seven None, to have the list changed as a whole."""
    action = generator.pick(("move", "move", "remove", "remove", "insert", "insert", None))
    if action is None:
        return None
    index = generator.below(length or 1)
    if action == "move" and length > 1:
        distance = 1 + generator.below(length - 1)
        return ClientEdit("move", (*path, index), (index + distance) % length)
    if action != "insert" and length:
        return ClientEdit("remove", (*path, index))
    item = generator.value(schema.items or Schema(), 3, name)
    return ClientEdit("insert", (*path, generator.below(length + 1)), item)


def set_or_remove(path: Path, value: Any) -> ClientEdit:
    """The edit that gives a path this value, which may be MISSING."""
    if value is MISSING:
        return ClientEdit("remove", path)
    return ClientEdit("set", path, clone(value))


def damaged(generator: Generator, obj: Object, replacements: list[Any]) -> Object:
    """The object with a few subtrees replaced, where MISSING stands for removing one."""
    paths = [path for path, _ in places(obj)]
    if MISSING in replacements and generator.below(3) == 2 and paths:
        # What a field manager applies: one field, and nothing else.
        envelope = {key: value for key, value in obj.items() if key in ENVELOPE}
        return envelope | dict(_only(obj, _deep_path(generator, paths)))
    for _ in range(1 + generator.below(4)):
        if not paths:
            break
        obj = set_or_remove(_deep_path(generator, paths), generator.pick(replacements)).apply(obj)
        paths = [path for path, _ in places(obj)]
    return obj


def _deep_path(generator: Generator, paths: list[Path]) -> Path:
    """The deeper of two picks, or small objects would mostly lose their whole spec."""
    return max(generator.pick(paths), generator.pick(paths), key=len)


def _only(node: Any, path: Path) -> Any:
    """The value at a path, inside parents that hold nothing else."""
    if not path:
        return node
    child = _only(node[path[0]], path[1:])
    if type(node) is list:
        return [child]
    return {path[0]: child}

"""The rules for allOf, anyOf, oneOf and not. Their branches may restrict values, but say nothing of the structure."""

from collections.abc import Iterator

from crdhook.jsontree.paths import ITEMS, Path
from crdhook.jsontree.values import Object
from crdhook.schema.lint.fault import SchemaFault, keywords_in_use

_STRUCTURAL = ("type", "default", "description", "title", "nullable", "additionalProperties")
_INT_OR_STRING = [{"type": "integer"}, {"type": "string"}]
_INSIDE = "inside allOf, anyOf, oneOf or not"


def branch_faults(node: Object) -> Iterator[SchemaFault]:
    for _, branch in nested(_without_int_or_string(node)):
        for keyword in branch:
            if keyword in _STRUCTURAL or keyword.startswith("x-kubernetes-"):
                yield SchemaFault(f"cannot have {keyword} {_INSIDE}", "move it outside")
        if "uniqueItems" in branch:
            yield SchemaFault("cannot have uniqueItems", "use x-kubernetes-list-type: set")
        if "metadata" in branch.get("properties", ()):
            yield SchemaFault(f"cannot name metadata {_INSIDE}")


def _without_int_or_string(node: Object) -> Object:
    """A node may spell out these two types in its own anyOf, or in that of its first allOf."""
    node = _without_type_choice(node)
    if not node.get("allOf"):
        return node
    first, *rest = node["allOf"]
    return node | {"allOf": [_without_type_choice(first), *rest]}


def _without_type_choice(node: Object) -> Object:
    choices = [keywords_in_use(choice) for choice in node.get("anyOf") or ()]
    return node | {"anyOf": []} if choices == _INT_OR_STRING else node


def nested(node: Object, path: Path = ()) -> Iterator[tuple[Path, Object]]:
    """Every schema inside the node's branches, at any depth, with the path of the value that it restricts."""
    for keyword in ("allOf", "anyOf", "oneOf"):
        for branch in node.get(keyword) or ():
            yield from _branch(branch, path)
    if node.get("not") is not None:
        yield from _branch(node["not"], path)


def _branch(branch: Object, path: Path) -> Iterator[tuple[Path, Object]]:
    branch = keywords_in_use(branch)
    yield path, branch
    yield from nested(branch, path)
    for name, child in branch.get("properties", {}).items():
        yield from _branch(child, (*path, name))
    if "items" in branch:
        yield from _branch(branch["items"], (*path, ITEMS))

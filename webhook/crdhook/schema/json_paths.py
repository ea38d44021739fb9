"""The JSONPaths by which a CRD points at its own fields: in columns, scale, selectable fields and CEL rules."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, parse
from crdhook.jsontree.values import Object
from crdhook.schema.structural import ANY, Schema

COLUMN_TYPES = ("string", "integer", "number", "boolean", "date")
MAX_SELECTABLE = 8
SCALE_PATHS = {
    "specReplicasPath": (["spec"], ["integer", "any"]),
    "statusReplicasPath": (["status"], ["integer", "any"]),
    "labelSelectorPath": (["spec", "status"], ["string", "any"]),
}
"""Where each path of the scale subresource may point, and at which types."""

_SUBSCRIPT = re.compile(r"\[(\?\(.*?\)|[-0-9:*,]+)\]")
_UNION = re.compile(r"\['[^']*'(, *'[^']*')*\]")
_STEP = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\.)*)'\]")


def dotted(path: str) -> str:
    """The path with the first dot that a CRD needs and a model may leave out."""
    return f".{path.removeprefix('.')}"


def field_at(schema: Schema, path: str, what: str) -> Schema:
    """The schema at a column's path. Filters and indexes stand for any item; of `['a','b']`, both must exist.

    Raises `DefinitionError`, which starts with `what`, if there is none.
    """
    plain = _SUBSCRIPT.sub("[*]", path).replace("\\.", "_")
    if union := _UNION.search(plain):
        before, after = plain[: union.start()], plain[union.end() :]
        fields = [field_at(schema, f"{before}.{name}{after}", what) for name in re.findall("'([^']*)'", union[0])]
        return fields[0]
    if ".." in plain:
        return ANY
    for segment in parse(plain.removeprefix(".")):
        child = schema.child(segment)
        if child is None:
            fix = "use the field names of the wire, in camelCase"
            if segment is not ITEMS and (close := get_close_matches(str(segment), schema.properties, 1)):
                fix = f"did you mean {close[0]!r}?"
            raise DefinitionError(f"{what} names {path}, which is not in the schema; {fix}")
        schema = child
    return schema


def simple_path(schema: Schema, path: str, what: str, roots: Sequence[str], types: Sequence[str]) -> str:
    """The path, dotted. Raises `DefinitionError` unless it leads below one of `roots` to a field of one of `types`."""
    if "[" in path or dotted(path).split(".")[1] not in roots:
        raise DefinitionError(f"{what} names {path}; it must be under {' or '.join(roots)}, and not in a list")
    found = field_at(schema, path, what).type
    if found not in types:
        raise DefinitionError(f"{what} names {path}, of type {found}; it must be {' or '.join(types)}")
    return dotted(path)


def field_names(path: str) -> tuple[str, ...]:
    """`.a['x.y/z']` gives ("a", "x.y/z")."""
    return tuple(plain or re.sub(r"\\(.)", r"\1", quoted) for plain, quoted in _STEP.findall(path))


def declared_field(node: Object, path: str) -> Object | None:
    """The node at a rule's fieldPath or a selectable field's path, such as `.a['x.y/z']`, if it is declared."""
    if _STEP.sub("", path):
        return None
    for name in field_names(path):
        child = node["properties"].get(name) if node.get("properties") else node.get("additionalProperties")
        if child is None:
            return None
        node = child if type(child) is dict else {}
    return node

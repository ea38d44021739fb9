"""managedFields: which field manager owns which fields. The only code that builds or parses a field set's keys.

Each entry of `metadata.managedFields` has a field set under `fieldsV1`. It is a tree that follows the object:

    f:spec:                   the field `spec`
      f:ports:
        k:{"name":"http"}:    the item of a keyed list that has these keys
          .: {}               the item itself, beside its fields
          f:port: {}          a node with nothing below it stands for itself
      f:tags:
        v:"blue": {}          the item of a set that has this value; `i:0` names an item by its index
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from crdhook.jsontree.paths import ITEMS, Path, Segment, get
from crdhook.jsontree.values import MISSING, Object, decode, encode_sorted, member
from crdhook.schema.structural import ANY, Schema

FieldSet = dict[str, Any]
Member = tuple[str, ...]
"""One thing that a field set owns, as the keys that lead to it: `("f:spec", "f:size")`."""

_ITSELF = "."


# Entries


def entries(obj: Object | None) -> list[Object]:
    """The object's entries that have a field set. A client can write managedFields, so any part may be damaged."""
    found = member(obj, "metadata", "managedFields")
    if type(found) is not list:
        return []
    return [entry for entry in found if type(member(entry, "fieldsV1")) is dict]


def applied(obj: Object | None, manager: str, subresource: str) -> Object | None:
    """A manager's server-side apply entry."""
    wanted = manager, "Apply", subresource
    for entry in entries(obj):
        if (entry.get("manager"), entry.get("operation"), entry.get("subresource", "")) == wanted:
            return entry
    return None


def identity(entry: Object) -> tuple[str, ...]:
    """What no two entries of an object share. A manager has one Apply entry, and one Update entry for each version."""
    names = ["manager", "operation", "subresource"]
    if entry.get("operation") != "Apply":
        names.append("apiVersion")
    return tuple(str(entry.get(name, "")) for name in names)


def sort_key(entry: Object) -> tuple[str, ...]:
    """The API server's order of entries. In any other, a write that changes nothing would still reach etcd."""
    return tuple(str(entry.get(name, "")) for name in ("operation", "time", "manager", "apiVersion", "subresource"))


def version_name(entry: Object) -> str:
    """`v1`, for an entry in `example.com/v1`."""
    return str(entry.get("apiVersion", "").rpartition("/")[2])


# Keys


def field_key(name: str) -> str:
    return f"f:{name}"


def field_name(key: str) -> str:
    """The inverse of `field_key`."""
    return key.removeprefix("f:")


def is_keyed_item(key: str) -> bool:
    return key.startswith("k:")


def _selector(key: str) -> Any:
    """The JSON in a `k:`, `v:` or `i:` key. None if it is damaged."""
    try:
        return decode(key[2:])
    except msgspec.DecodeError:
        return None


def _keyed_item_key(item: Any, schema: Schema) -> str:
    """`schema` is the list's. A key field that the item leaves out counts with its default."""
    item = (schema.items or ANY).defaulted(item)
    keys = {name: member(item, name) for name in schema.keys}
    return f"k:{encode_sorted(keys).decode()}"


# Field sets by themselves


def below(fields: FieldSet, *names: str) -> Any:
    """The node for a field, as in `below(fields, "spec", "versions")`. None if the set owns nothing of it."""
    return member(fields, *map(field_key, names))


def owns_itself(node: FieldSet) -> bool:
    """Whether a node stands for its own field or item, and not just for what is below it."""
    return not node or _ITSELF in node


def with_itself(node: FieldSet) -> FieldSet:
    """The node for a field or item that is owned along with all that `node` has below it."""
    return node | {_ITSELF: {}} if node else {}


def union(sets: Iterable[FieldSet]) -> FieldSet:
    """All that any of the sets owns. `{f:a: {}}` and `{f:a: {f:b: {}}}` give `{f:a: {.: {}, f:b: {}}}`."""
    nodes_by_key: dict[str, list[FieldSet]] = {}
    for fields in sets:
        for key, node in fields.items():
            nodes_by_key.setdefault(key, []).append(node if type(node) is dict else {})
    merged = {}
    for key, nodes in nodes_by_key.items():
        node = union(nodes)
        merged[key] = with_itself(node) if {} in nodes else node
    return merged


def members(fields: FieldSet, prefix: Member = ()) -> Iterator[Member]:
    """All that the set owns, each after `prefix`."""
    for key, node in fields.items():
        if key == _ITSELF:
            yield prefix
        elif node:
            yield from members(node, (*prefix, key))
        else:
            yield (*prefix, key)


def from_members(owned: Iterable[Member]) -> FieldSet:
    """The inverse of `members`, with sorted keys."""
    rests_by_key: dict[str, list[Member]] = {}
    for keys in owned:
        first = keys[0] if keys else _ITSELF
        rests_by_key.setdefault(first, []).append(keys[1:])
    if rests_by_key.keys() <= {_ITSELF}:
        return {}
    return {key: from_members(rests) for key, rests in sorted(rests_by_key.items())}


def without_fields(fields: FieldSet, names: Iterable[str]) -> FieldSet:
    """The set without these top-level fields."""
    keys = set(map(field_key, names))
    return {key: node for key, node in fields.items() if key not in keys}


def without_item_keys(key: str, node: FieldSet) -> FieldSet:
    """For the node at `k:{"name":"http"}`, all of it but `f:name`. Any other node comes back as it is."""
    keys = _selector(key) if is_keyed_item(key) else None
    return without_fields(node, keys) if type(keys) is dict else node


def without_annotations(fields: FieldSet, names: Iterable[str]) -> FieldSet:
    """The set without these annotations, and without the map of annotations if it then owns none."""
    annotations = below(fields, "metadata", "annotations")
    if type(annotations) is not dict:
        return fields
    rest = without_fields(annotations, names)
    if rest.keys() <= {_ITSELF}:
        rest = {}
    metadata = _with_node(below(fields, "metadata"), "annotations", rest)
    return _with_node(fields, "metadata", metadata)


def _with_node(fields: FieldSet, name: str, node: FieldSet) -> FieldSet:
    if not node:  # an empty node would mean owning the field itself
        return without_fields(fields, [name])
    return fields | {field_key(name): node}


# Field sets beside an object


def children(fields: FieldSet, value: Any) -> Iterator[tuple[str, Segment, Any]]:
    """Each key at the top of the set, with the path segment and the part of `value` that it selects.

    `k:{"name":"b"}` selects 1 and the second item of `[{name: a}, {name: b}]`. A part that is gone is MISSING, and the
    segment of a keyed or set item that is gone is `[*]`.
    """
    items = value if type(value) is list else []
    indexes: dict[tuple[str, ...] | None, dict[bytes, int]] = {}  # so that a long list is encoded only once
    for key in fields:
        segment: Segment
        if key.startswith("f:"):
            segment = key[2:]
        elif key.startswith("i:"):
            segment = _selector(key)
            if type(segment) is not int:
                continue
        elif key.startswith(("k:", "v:")):
            wanted = _selector(key)
            names = tuple(sorted(wanted)) if is_keyed_item(key) and type(wanted) is dict else None
            if names not in indexes:
                indexes[names] = _index_by(items, names)
            segment = indexes[names].get(encode_sorted(wanted), ITEMS)
        else:
            continue
        yield key, segment, get(value, (segment,))


def _index_by(items: list[Any], names: tuple[str, ...] | None) -> dict[bytes, int]:
    """Each item's index, by the JSON of these fields of it, or with None by the JSON of the whole item."""
    indexes = {}
    for index, item in enumerate(items):
        selected = item if names is None else {name: member(item, name) for name in names}
        indexes[encode_sorted(selected)] = index
    return indexes


def leaves(fields: FieldSet, value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The path and value of each leaf of the set. A branch that `value` lacks counts as one leaf, which is MISSING."""
    for key, segment, part in children(fields, value):
        node = fields[key]
        is_branch = type(node) is dict and bool(node.keys() - {_ITSELF})
        if is_branch and part is not MISSING:
            yield from leaves(node, part, (*path, segment))
        else:
            yield (*path, segment), part


def is_granular(value: Any, schema: Schema) -> bool:
    """Whether the value's fields or items have owners of their own. Any other value is atomic: it is owned whole."""
    if type(value) is dict:
        return schema.openapi.get("x-kubernetes-map-type") != "atomic"
    return type(value) is list and schema.openapi.get("x-kubernetes-list-type") in ("map", "set")


def parts(value: Any, schema: Schema) -> list[tuple[str, Segment, Any]]:
    """Like `children`, but for all that could be owned one level down in the value. Empty for an atomic value."""
    if not is_granular(value, schema):
        return []
    if type(value) is dict:
        return [(field_key(name), name, part) for name, part in value.items()]
    if schema.openapi["x-kubernetes-list-type"] == "set":
        return [(f"v:{encode_sorted(item).decode()}", index, item) for index, item in enumerate(value)]
    return [(_keyed_item_key(item, schema), index, item) for index, item in enumerate(value)]

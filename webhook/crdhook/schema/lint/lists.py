"""The rules for arrays, sets and keyed lists."""

from collections.abc import Iterator

from crdhook.jsontree.values import Object
from crdhook.schema.lint.fault import SchemaFault

_LIST_TYPE = "x-kubernetes-list-type"
_KEYS = "x-kubernetes-list-map-keys"


def list_faults(node: Object) -> Iterator[SchemaFault]:
    list_type = node.get(_LIST_TYPE)
    if node.get("type") == "array" and "items" not in node:
        yield SchemaFault("is an array, so it needs items")
    if node.get("uniqueItems"):
        yield SchemaFault("cannot have uniqueItems", f"use {_LIST_TYPE}: set")
    if _KEYS in node and list_type != "map":
        yield SchemaFault(f"has list keys, so it needs {_LIST_TYPE}: map", topic="list keys")
    if list_type is None:
        return
    if node.get("type") != "array":
        yield SchemaFault(f"has {_LIST_TYPE}, so it needs type: array")
        return
    items = node.get("items") or {}
    if list_type in ("set", "map") and items.get("nullable"):
        yield SchemaFault(f"is a {list_type} list, so its items cannot be nullable", topic="nullable items")
    if list_type == "set":
        yield from _set_faults(items)
    elif list_type == "map":
        yield from _key_faults(items, node.get(_KEYS, []))
    elif list_type != "atomic":
        yield SchemaFault(f"has the list type {list_type!r}", "use atomic, set or map", "list type")


def _set_faults(items: Object) -> Iterator[SchemaFault]:
    if items.get("type") == "object" and items.get("x-kubernetes-map-type") != "atomic":
        fix = "give them x-kubernetes-map-type: atomic, or key the list"
        yield SchemaFault("is a set, so the objects in it must be atomic", fix, "set of objects")
    if items.get("type") == "array" and items.get(_LIST_TYPE) not in (None, "atomic"):
        yield SchemaFault("is a set, so the lists in it must be atomic", topic="set of lists")


def _key_faults(items: Object, keys: list[str]) -> Iterator[SchemaFault]:
    if items.get("type") != "object" or not keys or len(set(keys)) < len(keys):
        yield SchemaFault("is a keyed list, so it needs objects as items, and names each key once", topic="list keys")
        return
    fields = items.get("properties") or {}
    for key in keys:
        if key not in fields:
            fix = f"use one of {', '.join(fields)}" if fields else "declare it"
            yield SchemaFault(f"has the list key {key!r}, which is not a field of the items", fix)
        elif fields[key].get("type") in ("object", "array") or fields[key].get("nullable"):
            yield SchemaFault(f"has the list key {key!r}, which must be a string, number or boolean, and not nullable")
        elif key not in (items.get("required") or ()) and fields[key].get("default") is None:
            yield SchemaFault(f"has the list key {key!r}, which must be required or have a default")

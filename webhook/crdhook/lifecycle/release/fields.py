"""Schemas with room for another release's fields. The API server prunes whatever a schema lacks, without a word."""

from collections.abc import Iterable, Iterator

from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment
from crdhook.jsontree.values import Object, clone
from crdhook.schema.structural import Schema
from crdhook.schema.unknown import unknown_fields

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_NUMBERS = {"integer", "number"}


def widened(live: Object, app: Object) -> Object:
    """The `live` schema with the fields that only `app` has. It allows all that it did."""
    result = live | {flag: True for flag in (_PRESERVE, "nullable") if app.get(flag)}
    for key in ("items", "additionalProperties"):
        if _are_alike(live.get(key), app.get(key)):
            result[key] = widened(live[key], app[key])
    takes_any_field = live.get(_PRESERVE) or live.get("additionalProperties")
    properties = dict(live.get("properties", {}))
    for name, child in app.get("properties", {}).items():
        if _are_alike(properties.get(name), child):
            properties[name] = widened(properties[name], child)
        elif name not in properties and not takes_any_field:
            properties[name] = child
    if properties:
        result["properties"] = properties
    return result


def _are_alike(left: object, right: object) -> bool:
    return isinstance(left, dict) and isinstance(right, dict) and left.get("type") == right.get("type")


def retyped(live: Schema, app: Schema, path: Path = ()) -> Iterator[Path]:
    """The fields that have one type in `live` and another in `app`."""
    if live.type != app.type and "any" not in (live.type, app.type) and {live.type, app.type} != _NUMBERS:
        yield path
        return
    segments: list[Segment] = [*live.properties, ITEMS, VALUES]
    for segment in segments:
        before, after = live.child(segment), app.child(segment)
        if before and after and not before.is_free_form:
            yield from retyped(before, after, (*path, segment))


def pruned_fields(live: Schema, app: Schema, objects: Iterable[Object]) -> set[Path]:
    """The fields that `app` lacks and in which one of the objects has a value. A default is no value."""
    found = set()
    for obj in objects:
        for path in unknown_fields(app, live.undefaulted(obj)):
            parent, name = app.pattern(path[:-1]), path[-1]
            is_declared = name in _node(live, parent).get("properties", ())
            found.add((*parent, name if is_declared else VALUES))
    return found


def with_fields(app: Object, live: Schema, fields: Iterable[Path]) -> Object:
    """The `app` schema with these fields, from `pruned_fields`, as `live` has them."""
    result: Object = clone(app)
    schema = Schema.read(result, root=True)
    for path in fields:
        parent = _node(schema, path[:-1])
        if path[-1] is VALUES:
            parent[_PRESERVE] = True
        else:
            parent.setdefault("properties", {})[path[-1]] = _node(live, path)
    return result


def _node(schema: Schema, path: Path) -> Object:
    found = schema.at(path)
    return found.openapi if found else {}

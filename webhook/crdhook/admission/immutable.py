"""Immutable fields: `Resource.immutable`, and `crdhook.immutable`, which a check calls on models or on dicts."""

from collections import abc
from collections.abc import Callable, Iterator
from itertools import chain
from types import NoneType
from typing import Any, get_args, get_origin

from crdhook.admission.equivalence import equivalent
from crdhook.admission.hooks import CURRENT_CALL
from crdhook.admission.updates import parts_by_identity
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, Path, parse, show
from crdhook.jsontree.values import Object, children, member
from crdhook.problems import Problem
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY, Schema


def immutable_check(version: VersionInfo, text: str, label: str) -> Callable[[Object, Object], Iterator[Problem]]:
    """The check, on dicts, behind `Resource.immutable`. Raises `DefinitionError` for a path that cannot be followed."""
    path = parse(text)
    schemas = version.require_path(path, label)
    _require_keyed_lists(path, schemas, label)

    def immutable(obj: Object, old: Object) -> Iterator[Problem]:
        return _changes(schemas, path, obj, old, ())

    return immutable


def _changes(schemas: list[Schema], path: Path, new: Any, old: Any, at: Path) -> Iterator[Problem]:
    """With `spec.volumes[*].size`, volumes may come, go and move. One that stays must keep its size.

    `schemas` are those along `path`, and `at` is how far it has been followed.
    """
    if len(at) == len(path):
        if not equivalent(schemas[-1], new, old):
            yield Problem(show(at), "is immutable")
        return
    segment = path[len(at)]
    if isinstance(segment, str):
        yield from _changes(schemas, path, member(new, segment), member(old, segment), (*at, segment))
    elif type(new) is type(old) is (list if segment is ITEMS else dict):
        stored = parts_by_identity(schemas[len(at)], old)
        for index, (identity, part) in enumerate(parts_by_identity(schemas[len(at)], new).items()):
            if segment is ITEMS and identity not in stored:
                identity = identity[0], 0  # a further item with the same keys is no way round
            if identity in stored:
                place = index if segment is ITEMS else identity
                yield from _changes(schemas, path, part, stored[identity], (*at, place))


def _require_keyed_lists(path: Path, parents: list[Schema], label: str) -> None:
    """Raises `DefinitionError` if the path leads into a list whose items cannot be matched with their old selves."""
    for depth, segment in enumerate(path):
        items = show(path[:depth])
        if type(segment) is int:
            raise DefinitionError(f"{label}: an item's position can change; write {items}[*], or name the whole list")
        if segment is ITEMS and not parents[depth].keys:
            raise DefinitionError(
                f"{label}: {items} has no keys to match its items by; "
                "declare them with ListMap or x-kubernetes-list-map-keys, or name the whole list"
            )


def immutable(obj: Any, old: Any, *paths: str) -> Iterator[Problem]:
    """A problem for each of these fields that an update changes, sets or clears. None on CREATE.

    Another spelling of the same value, such as `1Gi` for `1024Mi`, is no change.
    """
    for text in paths:
        path, label = parse(text), f"immutable({text!r})"
        if not all(isinstance(segment, str) for segment in path):
            raise DefinitionError(f"{label}: name the whole list or map, or use resource.immutable, which takes [*]")
        if _is_model(obj):
            _require_in_model(obj.__class__, path, label)
        schemas = _schemas_of(obj, old, path, label)
        if old is not None:
            yield from _changes(schemas, path, _plain(obj, path), _plain(old, path), ())


def _is_model(value: Any) -> bool:
    return hasattr(value.__class__, "model_fields")


def _fields(model: Any) -> dict[str, Any]:
    """A model's values, by their names on the wire."""
    from crdhook.models.instances import layout_of

    wire = layout_of(model.__class__).wire
    return {wire.get(name, name): value for name, value in model}


def _plain(value: Any, path: Path = ()) -> Any:
    """The value with its models as dicts, and only what lies along `path`. A model's own `==` takes 1 for true."""
    if _is_model(value):
        value = _fields(value)
    if isinstance(value, dict):
        return {key: _plain(child, path[1:]) for key, child in value.items() if not path or key == path[0]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _require_in_model(annotation: Any, path: Path, label: str) -> None:
    """Raises `DefinitionError` if the model has no such field. Goes by types, as the object may lack the parent."""
    from crdhook.models.annotations import members_of
    from crdhook.models.instances import layout_of

    for segment in path:
        member = next(member for member in members_of(annotation)[0] if member is not NoneType)
        origin = get_origin(member) or member
        if origin in (Any, object):
            return
        if isinstance(origin, type) and issubclass(origin, abc.Mapping):
            annotation = get_args(member)[1] if get_args(member) else Any
            continue
        if not hasattr(origin, "model_fields"):
            raise DefinitionError(f"{label}: no field {segment}, as its parent has no fields; name the parent")
        fields = layout_of(origin).fields
        if segment not in fields:
            raise DefinitionError(f"{label}: no field {segment}; the fields are {', '.join(fields)}")
        annotation = origin.model_fields[fields[str(segment)][0]].annotation


def _schemas_of(obj: Any, old: Any, path: Path, label: str) -> list[Schema]:
    """The schemas that lead to the field at `path` below `obj`. Raises `DefinitionError` if there is no such field.

    `obj` may be a part, as in `immutable(obj["spec"], old["spec"], "image")`. It is looked for in the object that the
    running check was given.
    """
    call = CURRENT_CALL.get(None)
    if call is None:
        return [ANY]
    if type(obj) is type(call.subject) and (_is_model(obj) or obj.get("apiVersion") == call.version.api_version):
        return call.version.require_path(path, label)
    for place, node in chain(_parts(call.subject), _parts(call.old)):
        if node is obj or node is old:
            return call.version.require_path((*place, *path), label)[len(place) :]
    return [ANY]


def _parts(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every model and dict in the value, with its path."""
    if _is_model(node) or type(node) is dict:
        yield path, node
    for key, child in children(_fields(node) if _is_model(node) else node):
        yield from _parts(child, (*path, key))

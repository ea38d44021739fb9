"""`crdhook.immutable`, which a user's own check calls on models or on dicts."""

from collections import abc
from collections.abc import Iterator
from itertools import chain
from types import NoneType
from typing import Any, get_args, get_origin

from crdhook.admission.equivalence import equivalent
from crdhook.admission.immutable_fields import require_path
from crdhook.admission.request import CURRENT_CALL, Problem
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.jsontree.values import children
from crdhook.schema.structural import ANY, Schema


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
        schema = _schema_of(obj, old, path, label)
        if old is not None and not equivalent(schema, _plain(_value(obj, path)), _plain(_value(old, path))):
            yield Problem(text, "is immutable")


def _is_model(value: Any) -> bool:
    return hasattr(value.__class__, "model_fields")


def _value(node: Any, path: Path) -> Any:
    """The value at a path of JSON names, in models or dicts. None if it is absent."""
    for segment in path:
        fields = _fields(node) if _is_model(node) else node
        node = fields.get(str(segment)) if isinstance(fields, dict) else None
    return node


def _fields(model: Any) -> dict[str, Any]:
    """A model's values, by their names on the wire."""
    from crdhook.models.instances import layout_of

    wire = layout_of(model.__class__).wire
    return {wire.get(name, name): value for name, value in model}


def _plain(value: Any) -> Any:
    """The value with its models as dicts. A model's own `==` takes 1 for true."""
    if _is_model(value):
        value = _fields(value)
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items()}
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


def _schema_of(obj: Any, old: Any, path: Path, label: str) -> Schema:
    """The schema of the field at `path` below `obj`. Raises `DefinitionError` if there is no such field.

    `obj` may be a part, as in `immutable(obj["spec"], old["spec"], "image")`. It is looked for in the object that the
    running check was given.
    """
    call = CURRENT_CALL.get(None)
    if call is None:
        return ANY
    if type(obj) is type(call.subject) and (_is_model(obj) or obj.get("apiVersion") == call.version.api_version):
        return require_path(call.version, path, label)[-1]
    for place, node in chain(_parts(call.subject), _parts(call.old)):
        if node is obj or node is old:
            return require_path(call.version, (*place, *path), label)[-1]
    return ANY


def _parts(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every model and dict in the value, with its path."""
    if _is_model(node) or type(node) is dict:
        yield path, node
    for key, child in children(_fields(node) if _is_model(node) else node):
        yield from _parts(child, (*path, key))

"""`crdhook.immutable`, which a user's own check calls on models or on dicts."""

from collections import abc
from collections.abc import Iterator
from types import NoneType
from typing import Any, get_args, get_origin

from crdhook.admission.immutable_fields import require_path
from crdhook.admission.request import CURRENT_CALL, Problem
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, parse
from crdhook.jsontree.values import same


def immutable(obj: Any, old: Any, *paths: str) -> Iterator[Problem]:
    """A problem for each of these fields that an update changes, sets or clears. None on CREATE."""
    for text in paths:
        path, label = parse(text), f"immutable({text!r})"
        if not all(isinstance(segment, str) for segment in path):
            raise DefinitionError(f"{label}: name the whole list or map, or use resource.immutable, which takes [*]")
        if _is_model(obj):
            _require_in_model(obj.__class__, path, label)
        else:
            _require_in_schema(obj, old, path, label)
        if old is not None and not same(_plain(_value(obj, path)), _plain(_value(old, path))):
            yield Problem(text, "is immutable")


def _is_model(value: Any) -> bool:
    return hasattr(value.__class__, "model_fields")


def _value(node: Any, path: Path) -> Any:
    """The value at a path of JSON names, in models or dicts. None if it is absent."""
    for segment in path:
        if isinstance(node, dict):
            node = node.get(segment)
        elif _is_model(node):
            from crdhook.models.instances import layout_of

            node = getattr(node, layout_of(node.__class__).fields[str(segment)][0])
        else:
            return None
    return node


def _plain(value: Any) -> Any:
    """The value with its models as dicts, for `same`. A model's own `==` takes 1 for true."""
    if _is_model(value):
        value = dict(value)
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


def _require_in_schema(obj: Any, old: Any, path: Path, label: str) -> None:
    """Raises `DefinitionError` if the schema has no such field below `obj`.

    `obj` may be a part, as in `immutable(obj["spec"], old["spec"], "image")`. A dict has no type to tell which, so it
    is looked for in the object that the running check was given.
    """
    call = CURRENT_CALL.get(None)
    if call is None:
        return
    if type(obj) is dict and obj.get("apiVersion") == call.version.api_version:
        require_path(call.version, path, label)
        return
    for place, node in (*_dicts(call.subject), *_dicts(call.old)):
        if node is obj or node is old:
            require_path(call.version, (*place, *path), label)
            return


def _dicts(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every dict in the value, with its path."""
    if type(node) is dict:
        yield path, node
        for key, child in node.items():
            yield from _dicts(child, (*path, key))
    elif type(node) is list:
        for index, item in enumerate(node):
            yield from _dicts(item, (*path, index))

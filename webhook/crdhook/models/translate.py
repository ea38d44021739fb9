"""From pydantic models to a structural OpenAPI schema.

Pydantic's own JSON Schema uses Python's names and much that Kubernetes forbids, so the annotations are read directly.
"""

import inspect
import logging
from collections import abc
from collections.abc import Iterable
from datetime import date, datetime
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from itertools import chain
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, PydanticUndefinedAnnotation, RootModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import Object, clone
from crdhook.models.base import Model, ObjectMeta
from crdhook.models.markers import annotate, finish, in_model_words, markers_of
from crdhook.models.wire import Unsupported, members_of, to_wire, wire_name
from crdhook.schema.lint_schema import structure_faults

_log = logging.getLogger(__name__)

_Parents = tuple[type, ...]
"""The models that lead from the root to a field."""

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_SCALARS: dict[Any, Object] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    datetime: {"type": "string", "format": "date-time"},
    date: {"type": "string", "format": "date"},
    UUID: {"type": "string", "format": "uuid"},
    IPv4Address: {"type": "string", "format": "ipv4"},
    IPv6Address: {"type": "string", "format": "ipv6"},
    Any: {_PRESERVE: True},
    object: {_PRESERVE: True},
}
_INSTEAD = {
    "bytes": 'Annotated[str, Format("byte")], which holds base64',
    "timedelta": 'Annotated[str, Format("duration")], which holds text such as 1h30m',
    "Decimal": "float, or crdhook.fields.Quantity",
    "AnyUrl": 'Annotated[str, Format("uri")]',
    "HttpUrl": 'Annotated[str, Format("uri")]',
    "EmailStr": 'Annotated[str, Format("email")]',
}
"""What to use for the common types that a CRD has no form for."""


def root_schema(model: type[BaseModel]) -> Object:
    """The openAPIV3Schema of a version."""
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise DefinitionError(f"{model!r} is not a pydantic model; pass the class itself, or Version(TheClass, ...)")
    try:
        node = _node(model, (), ())
    except Unsupported as error:
        raise DefinitionError(f"{model.__name__}: {error}") from None
    declared = node.get("properties", {})
    if declared.get("status", {}).get("type", "object") != "object":
        raise DefinitionError(f"{model.__name__}.status: must be a model, such as one with a phase and conditions")
    metadata = _root_metadata(model, declared.get("metadata", {}))
    envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": metadata}
    node["properties"] = envelope | {name: child for name, child in declared.items() if name not in envelope}
    # The API server drops status on create, so it cannot be required.
    required = [name for name in node.pop("required", ()) if name not in (*envelope, "status")]
    if required:
        node["required"] = required
    for path, fault in structure_faults(node, has_status="status" in declared):
        raise DefinitionError(f"{model.__name__}: {show(path) or 'the schema'} {in_model_words(fault)}")
    return node


def field_schema(annotation: Any) -> Object:
    """The schema of a field of this type, such as `list[Toleration]`."""
    return _node(annotation, (), ())


def _root_metadata(model: type[BaseModel], declared: Object) -> Object:
    is_model = declared.get("type", "object") == "object" and "additionalProperties" not in declared
    if not is_model or declared.get("properties", {}).keys() - {"name", "generateName"}:
        raise DefinitionError(
            f"{model.__name__}.metadata: a schema may constrain only name and generateName; "
            "declare it as crdhook.fields.ObjectMeta, and test the rest in a check"
        )
    if "properties" in declared:
        return {"type": "object", "properties": declared["properties"]}
    return {"type": "object"}


def _node(annotation: Any, metadata: Iterable[Any], parents: _Parents, *, optional: bool = False) -> Object:
    """The schema of a type. Where the value is `optional`, None stands for absent; elsewhere, for null."""
    members, inner = members_of(annotation)
    kinds = [member for member in members if member is not NoneType]
    node = _type(kinds[0], parents) if len(kinds) == 1 else _union(kinds, parents)
    if len(kinds) < len(members) and not optional:
        node["nullable"] = True
    annotate(node, [*inner, *metadata])
    finish(node)
    return node


def _union(members: list[Any], parents: _Parents) -> Object:
    if set(members) == {int, str}:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    if set(members) == {int, float}:
        return {"type": "number"}
    enums = [_type(member, parents).get("enum") for member in members]
    if enums and all(enums):
        return _enum(chain.from_iterable(filter(None, enums)))
    raise Unsupported(
        "a field has one type, or is int | str; for a choice, use a model with one optional field for each "
        "alternative and a Cel rule or a check, or use Any"
    )


def _enum(members: Iterable[Any]) -> Object:
    values = [to_wire(member) for member in members]
    types = set(map(type, values))
    if types == {int, str}:
        return _union([int, str], ()) | {"enum": values}
    if types not in ({str}, {int}, {bool}, {float}, {int, float}):
        raise Unsupported("the values of an enum must all be strings, all numbers or all booleans")
    kind = float if float in types else types.pop()
    return _SCALARS[kind] | {"enum": list(dict.fromkeys(values))}


def _type(annotation: Any, parents: _Parents) -> Object:
    """The schema of one alternative, before its constraints."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in _SCALARS:
        return dict(_SCALARS[origin])
    if origin is Literal:
        return _enum(arguments)
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        return _map(arguments, parents)
    if origin in (list, abc.Sequence, abc.MutableSequence, set, frozenset, abc.Set, tuple):
        return _array(origin, arguments, parents)
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _enum(origin)
    if isinstance(origin, type) and issubclass(origin, RootModel):
        raise Unsupported(f"{origin.__name__} is a RootModel; use its type directly, or an Annotated alias of it")
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        return _model(origin, parents)
    name = getattr(origin, "__name__", repr(origin))
    instead = _INSTEAD.get(name, "str, int, float, bool, datetime, an enum, a list, a dict or a pydantic model")
    raise Unsupported(f"{name} has no form in a CRD; use {instead}")


def _map(arguments: tuple[Any, ...], parents: _Parents) -> Object:
    key, value = arguments or (str, Any)
    if _node(key, (), parents) not in (_SCALARS[str], _SCALARS[Any]):
        raise Unsupported("the keys of a map are plain strings; use dict[str, ...], and a Cel rule to limit them")
    values = _node(value, (), parents)
    if values == _SCALARS[Any]:
        return {"type": "object", _PRESERVE: True}
    return {"type": "object", "additionalProperties": values}


def _array(origin: type, arguments: tuple[Any, ...], parents: _Parents) -> Object:
    items = [_node(argument, (), parents) for argument in arguments or (Any,) if argument is not ...]
    node: Object = {"type": "array", "items": items[0]}
    if origin is tuple and arguments and arguments[-1] is not ...:
        if any(item != items[0] for item in items):
            raise Unsupported("the items of a list share one type; use a model with a field for each position")
        node |= {"minItems": len(items), "maxItems": len(items)}
    if origin in (set, frozenset, abc.Set):
        node["x-kubernetes-list-type"] = "set"
    return node


def _model(model: type[BaseModel], parents: _Parents) -> Object:
    if model in parents:
        raise Unsupported(f"{model.__name__} contains itself, which a CRD cannot express; use dict[str, Any] here")
    if model is ObjectMeta:
        return _metadata(root=len(parents) == 1)
    _resolve_forward_references(model)
    validators = model.__pydantic_decorators__
    for name in (*validators.field_validators, *validators.model_validators):
        _log.warning("%s.%s is a pydantic validator, which never runs; make it a check", model.__name__, name)
    node: Object = {"type": "object"}
    if model.__doc__:
        node["description"] = inspect.cleandoc(model.__doc__)
    if model.model_fields:
        node["properties"] = _properties(model, parents)
    required = [wire_name(name, field) for name, field in model.model_fields.items() if field.is_required()]
    if required:
        node["required"] = required
    if model.model_config.get("extra") == "allow":
        node[_PRESERVE] = True
    extra = model.model_config.get("json_schema_extra")
    annotate(node, [*markers_of(model), FieldInfo(json_schema_extra=extra)])  # type: ignore[arg-type]
    return node


def _resolve_forward_references(model: type[BaseModel]) -> None:
    if model.__pydantic_fields_complete__:
        return
    try:
        model.model_rebuild()
    except PydanticUndefinedAnnotation as error:
        raise Unsupported(f"{model.__name__} uses {error.name}, which is not defined; define it first") from None


def _properties(model: type[BaseModel], parents: _Parents) -> Object:
    """The schema of each field. This is where an error learns which field it is about."""
    properties: Object = {}
    for name, field in model.model_fields.items():
        wire = wire_name(name, field)
        try:
            if wire in properties:
                raise Unsupported(f"another field is also named {wire!r} on the wire; give one an alias")
            if issubclass(model, Model) and isinstance(field.validation_alias, str) and field.validation_alias != wire:
                raise Unsupported(f"it would be read as {field.validation_alias!r} but written as {wire!r}; use alias=")
            properties[wire] = _field(field, (*parents, model))
        except Unsupported as error:
            raise DefinitionError(f"{model.__name__}.{name}: {error}") from None
        except RecursionError:
            raise DefinitionError(f"{model.__name__}.{name}: its type alias contains itself; use Any there") from None
    return properties


def _field(field: FieldInfo, parents: _Parents) -> Object:
    metadata: list[Any] = [field]
    if field.default is not PydanticUndefined and field.default is not None:
        metadata.append(FieldInfo(json_schema_extra={"default": to_wire(field.default)}))
    return _node(field.annotation, metadata, parents, optional=not field.is_required())


def _metadata(*, root: bool) -> Object:
    """Below the root, as in a pod template, the API server prunes whatever the schema does not list."""
    if root:
        return {"type": "object"}
    text = _SCALARS[str]
    texts = {"type": "object", "additionalProperties": text}
    finalizers = {"type": "array", "items": text}
    properties = {"name": text, "namespace": text, "labels": texts, "annotations": texts, "finalizers": finalizers}
    return {"type": "object", "properties": clone(properties)}

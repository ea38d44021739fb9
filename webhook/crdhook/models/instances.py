"""Model instances for checks, mutators and operators, and their edits as JSON again.

Nothing is validated: the schema is the API server's job, and a stored object may predate it. A required field that is
absent is None, and a value of the wrong type is passed as it is.
"""

from collections import abc
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, TypeAdapter

from crdhook.errors import DefinitionError
from crdhook.jsontree.values import MISSING, Object, clone
from crdhook.models.wire import members_of, to_wire, wire_name
from crdhook.schema.crd import Crd, VersionInfo

Built = dict[int, Any]
"""The instances and lists made so far, by the id of their JSON."""
_Model = TypeVar("_Model", bound=BaseModel)
_SOURCE = "_crdhook_source"
"""The key in an instance's `__dict__` for the JSON that it was built from.

Pydantic treats it as the value of a `cached_property`: it is copied with the instance, but not compared or dumped.
"""
_Build = Callable[[Any, Built], Any]
"""Turns the JSON of a field into its Python value."""
_new = object.__new__
# BaseModel's slots, set directly: `model_construct` takes several times as long.
_set_values, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


class Layout:
    """How one model class maps to JSON."""

    def __init__(self, model: type[BaseModel]) -> None:
        self.model = model
        fields = model.model_fields
        self.wire = {name: wire_name(name, field) for name, field in fields.items()}
        """The wire name of each field, by its Python name."""
        self.fields: dict[str, tuple[str, _Build | None]] = {
            self.wire[name]: (name, _builder(field.annotation)) for name, field in fields.items()
        }
        """The Python name and the builder of each field, by its wire name."""
        self._open = model.model_config.get("extra") == "allow"
        self._post_init = bool(model.__pydantic_post_init__)
        # An absent field gets its default: from `_blank` if instances can share it, else made anew by `_fresh`.
        self._blank: Object = dict.fromkeys(fields)
        self._fresh: list[tuple[str, Callable[[], Any]]] = []
        for name, field in fields.items():
            if field.default_factory in (list, dict):
                self._fresh.append((name, field.default_factory))
            elif field.default is None or isinstance(field.default, str | int | float):
                self._blank[name] = field.default
            elif not field.is_required():
                self._fresh.append((name, partial(self.default, name)))
        self._needs_more = bool(self._fresh) or self._open or self._post_init

    def default(self, name: str) -> Any:
        """What an instance holds where its JSON lacks the field."""
        field = self.model.model_fields[name]
        if field.is_required():
            return None
        return field.get_default(call_default_factory=True, validated_data={})

    def build(self, data: Any, built: Built) -> Any:
        """An instance of the model for this JSON, which is recorded in `built`."""
        if type(data) is not dict:
            return data
        # Versions share most of their JSON and often their nested models.
        identity = id(data)
        known = built.get(identity)
        if type(known) is self.model:
            return known

        values, given, fields = self._blank.copy(), set(), self.fields
        for key, value in data.items():
            if key in fields and value is not None:
                name, build = fields[key]
                values[name] = build(value, built) if build else value
                given.add(name)
        values[_SOURCE] = data

        instance = built[identity] = _new(self.model)
        _set_values(instance, values)
        _set_given(instance, given)
        _set_extra(instance, None)
        _set_private(instance, None)
        if self._needs_more:
            self._complete(instance, data)
        return instance

    def _complete(self, instance: BaseModel, data: Object) -> None:
        for name, make in self._fresh:
            if name not in instance.__pydantic_fields_set__:
                vars(instance)[name] = make()
        if self._open:
            _set_extra(instance, clone({key: value for key, value in data.items() if key not in self.fields}))
        if self._post_init:
            instance.model_post_init(None)


layout_of: Callable[[Any], Layout] = cache(Layout)


def _builder(annotation: Any) -> _Build | None:
    """None where JSON is already the right Python value."""
    members = [member for member in members_of(annotation)[0] if member is not NoneType]
    if all(member in (str, int, float, bool) or get_origin(member) is Literal for member in members):
        return None
    origin, arguments = get_origin(members[0]) or members[0], get_args(members[0])
    if len(members) > 1 or origin in (Any, object):
        return lambda value, _: clone(value)
    if issubclass(origin, BaseModel):
        return layout_of(origin).build
    if issubclass(origin, abc.Mapping):
        return _mapping(_builder(arguments[1] if arguments else Any))
    if issubclass(origin, abc.Collection) and not issubclass(origin, str):
        container = origin if origin in (set, frozenset, tuple) else list
        return _collection(container, _builder(arguments[0] if arguments else Any))
    return _scalar(origin)


def _scalar(kind: Any) -> _Build:
    """For what JSON holds as a string or a number, such as a datetime or an enum member."""
    parse = TypeAdapter(kind).validator.validate_python

    def scalar(value: Any, _: Built) -> Any:
        try:
            return parse(value)
        except ValueError:
            return value

    return scalar


def _mapping(build: _Build | None) -> _Build:
    def mapping(value: Any, built: Built) -> Any:
        if type(value) is not dict:
            return value
        if build is None:
            return value.copy()
        return {key: build(child, built) for key, child in value.items()}

    return mapping


def _collection(container: Any, build: _Build | None) -> _Build:
    def collection(value: Any, built: Built) -> Any:
        if type(value) is not list:
            return value
        if build is None:
            items = value.copy()
        else:
            known = built.get(id(value))
            if not known or known[0] != build:
                known = built[id(value)] = build, list(map(build, value, repeat(built)))
            items = known[1].copy()
        if container is not list:
            with suppress(TypeError):  # unhashable items stay in a list
                return container(items)
        return items

    return collection


def from_json(model: type[_Model], data: abc.Mapping[str, Any]) -> _Model:
    """An instance that shares nothing with `data`."""
    instance: _Model = layout_of(model).build(clone(dict(data)), {})
    return instance


def to_json(instance: BaseModel) -> Object:
    """Fields that were not edited keep their JSON, so unknown ones survive and defaults are not written."""
    data: Object = clone(_dump_instance(instance))
    return data


def _dump(value: Any) -> Any:
    if isinstance(value, abc.Mapping):
        return {to_wire(key): _dump(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_dump(item) for item in value]
    if isinstance(value, BaseModel):
        return _dump_instance(value)
    return to_wire(value)


def _dump_instance(instance: BaseModel) -> Object:
    layout = layout_of(type(instance))
    data = dict(vars(instance).get(_SOURCE, {}))
    if instance.model_extra is not None:
        declared = {key: child for key, child in data.items() if key in layout.fields}
        data = declared | _dump(instance.model_extra)
    for key, (name, build) in layout.fields.items():
        now = vars(instance)[name]  # getattr would warn of each deprecated field
        was = _unedited(instance, name, data.get(key), build)
        if now == was and isinstance(now, bool) == isinstance(was, bool):  # to Python, 1 equals true
            continue
        if now is None:
            data.pop(key, None)
        else:
            data[key] = _dump(now)
    return data


def _unedited(instance: BaseModel, name: str, raw: Any, build: _Build | None) -> Any:
    """What a field would hold if nothing had edited it. `raw` is its JSON, or None."""
    if raw is not None:
        return build(raw, {}) if build else raw
    if name in instance.model_fields_set and vars(instance)[name] is not None:
        return MISSING  # it was assigned, so it is written even where it equals its default
    return layout_of(type(instance)).default(name)


# Whole objects as instances of their version's model, and back: `Resource.parse` and `Resource.dump`.


def parse_object(
    crd: Crd,
    obj: Mapping[str, Any],
    model: type[BaseModel] | None,
    convert: Callable[[Mapping[str, Any], str], Object],
) -> BaseModel:
    """The object as `model`, or else as the model of its own version. `convert` refuses an object of another kind."""
    if not isinstance(obj, Mapping):
        raise TypeError(f"parse takes a whole {crd.kind} as a dict, not {type(obj).__name__}")
    models = {version.api_version: version.model for version in crd.versions.values() if version.model}
    if not models:
        raise DefinitionError(f"{crd.kind} was adopted from a CRD, so it has no models; use convert")
    api_version = str(obj.get("apiVersion"))
    if model is None:
        copy = convert(obj, api_version)
        return from_json(models[api_version], copy)
    version = _version_of(crd, model, api_version)
    if version is None:
        names = ", ".join(each.__name__ for each in models.values())
        raise DefinitionError(f"{model!r} is not the model of a version of {crd.kind}; pass one of {names}")
    return from_json(model, convert(obj, version.name))


def dump_object(crd: Crd, instance: BaseModel) -> Object:
    """The JSON of an instance. That of a version's model has apiVersion and kind, even if it was not parsed."""
    if not isinstance(instance, BaseModel):
        raise TypeError(f"dump takes an instance of a model, not {type(instance).__name__}")
    data = to_json(instance)
    version = _version_of(crd, type(instance), data.get("apiVersion"))
    if version is None:
        return data
    return {"apiVersion": version.api_version, "kind": crd.kind} | data


def _version_of(crd: Crd, model: type[BaseModel], api_version: str | None) -> VersionInfo | None:
    """The version that has this model, or the nearest of its bases.

    Of versions that share a model, `api_version` comes first, then the storage version, then the first declared.
    """
    for base in getattr(model, "__mro__", ()):
        if found := [version for version in crd.versions.values() if version.model is base]:
            return max(found, key=lambda each: (each.api_version == api_version, each.name == crd.storage))
    return None

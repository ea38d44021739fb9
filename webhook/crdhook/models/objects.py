"""Whole objects as instances of their version's model, and back: `Resource.parse` and `Resource.dump`."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from crdhook.errors import DefinitionError
from crdhook.jsontree.values import Object
from crdhook.models.instances import from_json, to_json
from crdhook.schema.crd import Crd, VersionInfo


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

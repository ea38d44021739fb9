"""Kubernetes' descriptions of the fields of `crdhook.k8s`, for a version that asks for them."""

from functools import cache
from importlib.resources import files
from typing import Any, get_args

from pydantic import BaseModel

from crdhook.jsontree.values import Object, decode
from crdhook.models.annotations import members_of
from crdhook.models.kubernetes import KubernetesModel
from crdhook.models.wire import wire_name


def add_descriptions(node: Object, annotation: Any) -> None:
    """Describe the fields of Kubernetes' types, at any depth in the schema of this type. The author's words stay."""
    for member in members_of(annotation)[0]:
        inner = node.get("items") or node.get("additionalProperties")
        if isinstance(inner, dict):
            for argument in get_args(member):
                add_descriptions(inner, argument)
        elif "properties" in node and isinstance(member, type) and issubclass(member, BaseModel):
            _describe_fields(node["properties"], member)


def _describe_fields(properties: Object, model: type[BaseModel]) -> None:
    texts: dict[str, str] = {}
    for base in model.__mro__:
        if issubclass(base, KubernetesModel):
            texts |= _descriptions().get(base.__name__, {})
    for name, field in model.model_fields.items():
        wire = wire_name(name, field)
        if wire not in properties:
            continue  # a CRD lists only some fields of metadata
        if wire in texts:
            properties[wire].setdefault("description", texts[wire])
        add_descriptions(properties[wire], field.annotation)


@cache
def _descriptions() -> dict[str, dict[str, str]]:
    """By the name of the model, and then the wire name of the field."""
    found: dict[str, dict[str, str]] = decode((files("crdhook") / "k8s" / "descriptions.json").read_bytes())["types"]
    return found

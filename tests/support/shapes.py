"""Schemas in a few characters: `str`, `[int]`, `{"name": str}`, `{str: int}` for a map, `Raw(...)` for the rest."""

import json
import tempfile
from pathlib import Path

from crdhook import Resource, transform
from crdhook.transforms import duration_to_seconds, seconds_to_duration

PAIR = {"name": str, "value": str}
TYPES = {str: "string", int: "integer", bool: "boolean", float: "number"}


class Raw:
    def __init__(self, shape=None, **keywords):
        self.schema = (schema(shape) if shape is not None else {}) | keywords


def schema(shape):
    if isinstance(shape, Raw):
        return shape.schema
    if isinstance(shape, list):
        return {"type": "array", "items": schema(shape[0])}
    if isinstance(shape, dict) and str in shape:
        return {"type": "object", "additionalProperties": schema(shape[str])}
    if isinstance(shape, dict):
        return {"type": "object", "properties": {name: schema(child) for name, child in shape.items()}}
    return {"type": TYPES[shape]}


def keyed(item, *keys):
    markers = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(keys)}
    return Raw([Raw(item, required=list(keys))], **markers)


def preserving(shape=None):
    return Raw(shape, **{"x-kubernetes-preserve-unknown-fields": True})


def enum(*options):
    return Raw(type(options[0]), enum=options)


def crd(**specs):
    """A CRD of the kind Thing with these specs as its versions, the last one stored."""
    versions = [
        {
            "name": name,
            "served": True,
            "storage": name == list(specs)[-1],
            "schema": {"openAPIV3Schema": schema({"spec": spec})},
        }
        for name, spec in specs.items()
    ]
    names = {"kind": "Thing", "plural": "things"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "names": names, "scope": "Namespaced", "versions": versions},
    }


def resource(**specs):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "crd.json")
        path.write_text(json.dumps(crd(**specs)))
        return Resource.from_crd(path)


def step(older, newer, *rules):
    made = resource(v1=older, v2=newer)
    made.step("v1", "v2", *rules)
    return made


def seconds(path, to=None):
    return transform(path, up=duration_to_seconds, down=seconds_to_duration, to=to)


def thing(version, **spec):
    return {"apiVersion": f"example.com/{version}", "kind": "Thing", "metadata": {"name": "a"}, "spec": spec}

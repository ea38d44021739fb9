"""Small resources for tests, from a sketch of each version's spec."""

import json
import tempfile
from pathlib import Path

from crdhook import Resource, added, map_to_list, rename, transform
from crdhook.transforms import duration_to_seconds, seconds_to_duration

STASH = "things.example.com/stash"
_TYPES = {str: "string", int: "integer", bool: "boolean", float: "number"}


def schema(sketch):
    """A type, `[item]`, `[item, *keys]`, `{"*": value}`, a dict of fields, or OpenAPI itself inside a tuple."""
    if isinstance(sketch, tuple):
        return sketch[0]
    if isinstance(sketch, list):
        keys = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": sketch[1:]} if sketch[1:] else {}
        return {"type": "array", "items": schema(sketch[0]), **keys}
    if not isinstance(sketch, dict):
        return {"type": _TYPES[sketch]}
    if "*" in sketch:
        return {"type": "object", "additionalProperties": schema(sketch["*"])}
    return {"type": "object", "properties": {name: schema(child) for name, child in sketch.items()}}


def things(*specs):
    """A resource with the versions v1, v2 and so on, and no steps yet. The last is stored."""
    versions = [
        {
            "name": f"v{n}",
            "served": True,
            "storage": n == len(specs),
            "schema": {"openAPIV3Schema": schema({"spec": s})},
        }
        for n, s in enumerate(specs, 1)
    ]
    names = {"kind": "Thing", "plural": "things"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": versions},
    }
    return from_crd(crd)


def from_crd(crd):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "crd.json")).write_text(json.dumps(crd))
        return Resource.from_crd(path)


def stepped(older, newer, *rules):
    resource = things(older, newer)
    resource.step("v1", "v2", *rules)
    return resource


def thing(version, spec, **metadata):
    return {
        "apiVersion": f"example.com/{version}",
        "kind": "Thing",
        "metadata": {"name": "t", **metadata},
        "spec": spec,
    }


def stash_of(obj):
    return obj["metadata"].get("annotations", {}).get(STASH)


def there(resource, version, spec, target=None):
    """Convert to the other version, and see that the object comes back whole."""
    obj = thing(version, spec)
    converted = resource.convert(obj, target or {"v1": "v2", "v2": "v1"}[version])
    assert json.dumps(resource.convert(converted, version), sort_keys=True) == json.dumps(obj, sort_keys=True)
    return converted


def edited(resource, version, spec, new_spec):
    """The spec after a client of the other version has replaced its own view of it."""
    return resource.convert(there(resource, version, spec) | {"spec": new_spec}, version)["spec"]


def every_op():
    """Its stash can hold every kind of entry. The frozen samples depend on it."""
    older = {"a": int, "b": int, "c": int, "d": int, "t": str, "m": {"*": str}, "l": [{"n": str}], "e": {"f": int}}
    pairs = [{"name": str, "value": str}]
    newer = {"b": int, "d": int, "t": int, "m": pairs, "l": [{"n": str, "h": str}], "e": {"f": int}}
    return stepped(
        older,
        newer,
        rename("spec.a", "spec.b"),
        rename("spec.c", "spec.d"),
        transform("spec.t", up=duration_to_seconds, down=seconds_to_duration),
        transform("spec.e", up=lambda e: {"f": 0} | e, down=dict),
        map_to_list("spec.m"),
        added("spec.l[*].h"),
    )

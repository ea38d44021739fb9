"""What is known of the built-in kinds. scripts/builtin_kinds.py writes the data, catalogue.json, from an API server.

There, a field's shape is a JSON type, "any", the name of an entry of `types`, ["object", shape] for a map, or
["array", shape, *keys] for a list.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crdhook.errors import DefinitionError
from crdhook.jsontree.values import Object, decode
from crdhook.schema.crd import Crd

if TYPE_CHECKING:
    from pydantic import BaseModel

_ANY = {"x-kubernetes-preserve-unknown-fields": True}


class Listing(NamedTuple):
    """One kind in one version."""

    plural: str
    scope: str
    subresources: list[str]
    type: str
    """The shape of the whole object."""


@cache
def _catalogue() -> Object:
    catalogue: Object = decode((Path(__file__).parent / "catalogue.json").read_bytes())
    return catalogue


def listings(group: str, kind: str) -> dict[str, Listing]:
    """The kind in each version that Kubernetes serves by default. Empty if it is not a built-in kind."""
    found = {}
    for key, listing in _catalogue()["kinds"].items():
        api_version, _, listed_kind = key.rpartition("/")
        listed_group, _, version = api_version.rpartition("/")
        if (listed_group, listed_kind) == (group, kind):
            found[version] = Listing(**listing)
    return found


def unlisted(api_version: str, kind: str) -> DefinitionError:
    """The error for a kind that the catalogue lacks, with the likeliest meaning."""
    keys = list(_catalogue()["kinds"])
    by_name: dict[str, list[str]] = {}
    for key in keys:
        for name in (key.rpartition("/")[2].lower(), _catalogue()["kinds"][key]["plural"]):
            by_name.setdefault(name, []).append(key)
    message = f"Kubernetes {_catalogue()['release']} serves no {kind} in {api_version} by default"
    if close := get_close_matches(kind.lower(), by_name, 1, 0.8):
        meant_version, _, meant_kind = by_name[close[0]][-1].rpartition("/")
        message += f'; did you mean Builtin("{meant_version}", "{meant_kind}")?'
    else:
        message += "."
    return DefinitionError(
        f"{message} For a beta or an aggregated API, give plural= and scope=. "
        'For a CRD, use Resource.from_crd(path, conversion="external")'
    )


class BuiltinCrd(Crd):
    """A built-in kind, in the form of the CRD that it would have. That CRD is never printed or applied."""

    is_custom = False

    def __init__(
        self, group: str, kind: str, versions: Mapping[str, Listing], models: "Mapping[str, type[BaseModel]]"
    ) -> None:
        first = next(iter(versions.values()))
        entries = [_version(name, listing) for name, listing in versions.items()]
        entries[0]["storage"] = True
        names = {"kind": kind, "plural": first.plural}
        super().__init__({"spec": {"group": group, "names": names, "scope": first.scope, "versions": entries}}, models)


def _version(name: str, listing: Listing) -> Object:
    subresources: Object = {}
    if "status" in listing.subresources:
        subresources["status"] = {}
    if "scale" in listing.subresources:
        subresources["scale"] = {"specReplicasPath": ".spec.replicas"}
    schema = _openapi(listing.type, ())
    return {"name": name, "served": True, "subresources": subresources, "schema": {"openAPIV3Schema": schema}}


def _openapi(shape: Any, within: tuple[str, ...]) -> Object:
    """The schema of a shape. `within` names the types that hold it, since a schema cannot hold itself."""
    if type(shape) is list:
        container, inner, *keys = shape
        schema = _openapi(inner, within)
        if container == "object":
            return {"type": "object", "additionalProperties": schema}
        return {"type": "array", "items": schema, "x-kubernetes-list-map-keys": keys}
    if shape == "any" or shape in within:
        return _ANY
    fields = _catalogue()["types"].get(shape)
    if fields is None:
        return {"type": shape}
    properties = {name: _openapi(field, (*within, shape)) for name, field in fields.items()}
    return {"type": "object", "properties": properties} | _ANY  # a later Kubernetes has more fields

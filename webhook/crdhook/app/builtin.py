"""`Builtin`: what a user declares about one of Kubernetes' own kinds."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from crdhook.admission.builtin import BuiltinAdmission, Selection
from crdhook.app import Kind
from crdhook.app.resource import Declaration
from crdhook.errors import CrdhookError, DefinitionError
from crdhook.jsontree.values import Object, decode
from crdhook.schema.crd import GROUP, LABEL, Crd, dns_labels
from crdhook.schema.objectmeta import parse_selector

if TYPE_CHECKING:
    from pydantic import BaseModel


# What is known of the built-in kinds. scripts/builtin_kinds.py writes the data, catalogue.json, from an API server.
#
# There, a field's shape is a JSON type, "any", the name of an entry of `types`, ["object", shape] for a map, or
# ["array", shape, *keys] for a list.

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
        self, group: str, kind: str, versions: Mapping[str, Listing], models: Mapping[str, type[BaseModel]]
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


# The declaration.

_REFUSED_GROUPS = {
    "admissionregistration.k8s.io": "the API server never sends it to a webhook",
    "authentication.k8s.io": "the cluster could not tell who a caller is while the webhook is down",
    "authorization.k8s.io": "the cluster could not tell what a caller may do while the webhook is down",
}


class Builtin(Declaration):
    """Checks and mutators for one of Kubernetes' own kinds, such as `Builtin("apps/v1", "Deployment")`."""

    def __init__(
        self,
        api_version: str,
        kind: str,
        *,
        object_selector: str = "",
        model: type[BaseModel] | None = None,
        kube_system: bool = False,
        name: str | None = None,
        plural: str | None = None,
        scope: Literal["Namespaced", "Cluster"] | None = None,
    ) -> None:
        """`object_selector` limits them to objects with these labels, written as for `kubectl -l`.

        They take dicts, or instances of `model`, which need declare only the fields that they use.

        The server's own namespace is always left out. So are kube-system and, for a cluster-scoped kind, the writes of
        nodes and of the control plane, unless `kube_system` is true.

        `name` names the webhook configurations, in place of one such as `pods.crdhook`, for when two apps in a cluster
        have the same kind. `plural` and `scope` are for a kind that Kubernetes does not serve by default.
        """
        if not isinstance(api_version, str) or not isinstance(kind, str):
            raise DefinitionError('Builtin takes an apiVersion and a kind, as in Builtin("apps/v1", "Deployment")')
        label = f"Builtin({api_version!r}, {kind!r})"
        group, _, version = api_version.rpartition("/")
        if group in _REFUSED_GROUPS:
            raise DefinitionError(f"{label} cannot have checks or mutators: {_REFUSED_GROUPS[group]}")
        versions = listings(group, kind)
        if version not in versions:
            versions = {version: _given_listing(api_version, kind, plural, scope)}
        listing = versions[version]
        if plural not in (None, listing.plural) or scope not in (None, listing.scope):
            raise DefinitionError(f"{label} has plural={listing.plural!r} and scope={listing.scope!r}; leave both out")
        if type(kube_system) is not bool:
            raise DefinitionError(f"{label}: kube_system= takes True or False, not {kube_system!r}")
        if model is not None and not (isinstance(model, type) and hasattr(model, "model_fields")):
            raise DefinitionError(f"{label}: model= takes a pydantic model's class, not {model!r}")
        crd = BuiltinCrd(group, kind, versions, {version: model} if model else {})
        selection = Selection(_selector(object_selector, label), kube_system, [] if kube_system else _left_out(crd))
        self._kind = Kind(crd, None, BuiltinAdmission(crd, listing.subresources, selection), selection)
        if name is not None:
            if not isinstance(name, str) or not GROUP.fullmatch(name) or len(name) > 200:
                raise DefinitionError(f"{label}: name= takes a domain name, such as sidecar.example.com, not {name!r}")
            self._kind.configuration_name = name


def _left_out(crd: BuiltinCrd) -> list[str]:
    if crd.name == "leases.coordination.k8s.io":
        return ["kube-system", "kube-node-lease"]  # a node that cannot renew its Lease counts as dead
    return ["kube-system"]


def _given_listing(api_version: str, kind: str, plural: str | None, scope: str | None) -> Listing:
    """For a kind that the catalogue lacks. Its fields are not known, so any are allowed."""
    if plural is None or scope is None:
        raise unlisted(api_version, kind)
    group, _, version = api_version.rpartition("/")
    if not LABEL.fullmatch(version) or (group and not (GROUP.fullmatch(group) or LABEL.fullmatch(group))):
        raise DefinitionError(f"{kind}: {api_version!r} is not an apiVersion, such as v1 or apps/v1")
    if scope not in ("Namespaced", "Cluster"):
        raise DefinitionError(f'{kind}: scope is "Namespaced" or "Cluster", not {scope!r}')
    dns_labels(kind, "plural", [plural])
    return Listing(plural, scope, ["status"], "any")


def _selector(text: str, label: str) -> Object:
    if not isinstance(text, str):
        raise DefinitionError(f"{label}: object_selector= takes text, such as 'inject=true', not {text!r}")
    try:
        return parse_selector(text)
    except CrdhookError as error:
        raise DefinitionError(f"{label}: object_selector: {error}") from None

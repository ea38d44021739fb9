"""`Builtin`: what a user declares about one of Kubernetes' own kinds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from crdhook.admission.builtin import BuiltinAdmission, Selection
from crdhook.app.catalogue import BuiltinCrd, Listing, listings, unlisted
from crdhook.app.kind import Kind
from crdhook.app.resource import Declaration
from crdhook.errors import CrdhookError, DefinitionError
from crdhook.jsontree.values import Object
from crdhook.schema.names import GROUP, LABEL, dns_labels
from crdhook.schema.selector import parse_selector

if TYPE_CHECKING:
    from pydantic import BaseModel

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

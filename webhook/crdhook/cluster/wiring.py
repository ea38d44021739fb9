"""The places where a cluster names the server: a CRD's conversion stanza, and each configuration's clientConfig."""

import base64
from dataclasses import dataclass
from typing import Literal

from crdhook.cluster.client import ApiClient
from crdhook.install import webhooks
from crdhook.install.names import CRDS, Service, is_detached, resource_name
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration
from crdhook.jsontree.values import Object, member
from crdhook.resource import Kind


@dataclass
class Link:
    """One object that points, or should point, at the server: a kind's CRD or one of its webhook configurations."""

    kind: Kind
    collection: str
    """CRDS, MUTATING or VALIDATING."""
    live: Object | None
    """The object as it was last read or written. None if it does not exist."""

    @property
    def label(self) -> str:
        """The object's name in logs and metrics."""
        return resource_name(self.collection, self.kind.definition.name)

    @property
    def webhook(self) -> Object | None:
        """The part that holds `clientConfig`: the CRD's `spec.conversion.webhook`, or our item of `webhooks`."""
        if self.collection == CRDS:
            stanza: Object | None = member(self.live, "spec", "conversion", "webhook")
            return stanza
        name = webhooks.webhook_name(self.kind, self.collection)
        return next((hook for hook in member(self.live, "webhooks") or () if hook["name"] == name), None)

    @property
    def bundle(self) -> bytes:
        """The CAs that the API server trusts for this webhook, in PEM. Empty if it has no caBundle."""
        return base64.b64decode(member(self.webhook, "clientConfig", "caBundle") or "")

    def points_at(self, service: Service) -> bool:
        """Whether calls go to this Service. The path, the port and the caBundle may still be wrong."""
        return service.is_target_of(member(self.webhook, "clientConfig"))

    def matches(self, address: Address) -> bool:
        """Whether there is nothing to repair. An address without a bundle leaves the bundle to someone else."""
        wanted = address.client_config(ROUTES.get(self.collection, "convert"))
        if self.collection == CRDS and member(self.webhook, "conversionReviewVersions") != ["v1"]:
            return False
        return all(member(self.webhook, "clientConfig", key) == value for key, value in wanted.items())

    def repair(self, client: ApiClient, address: Address, policy: Policy) -> None:
        """Point it at the address, and update `live`. Fails with 409 if the object has changed since it was read.

        `policy` shapes only a webhook that has to be created. Of one that exists, only `clientConfig` changes.
        """
        path = f"{self.collection}/{self.kind.definition.name}"
        if self.live is None:
            wanted = configuration(self.kind, self.collection, address, policy)
            self.live = client.patch(path, wanted, "apply")
            return
        precondition = {"metadata": {"resourceVersion": self.live["metadata"]["resourceVersion"]}}
        if self.collection == CRDS:
            self.live = client.patch(path, precondition | webhooks.conversion_patch(address))
            return
        if self.webhook:
            config = address.client_config_patch(ROUTES[self.collection])
            hooks = [{"name": self.webhook["name"], "clientConfig": config}]
        else:
            hooks = member(configuration(self.kind, self.collection, address, policy), "webhooks")
        self.live = client.patch(path, precondition | {"webhooks": hooks}, "strategic")


def read_links(client: ApiClient, kind: Kind, service: Service) -> tuple[Object | None, list[Link]]:
    """The kind's live CRD, and the links that a replica should look after."""
    name = kind.definition.name
    # The CRD is read last: `unregister` marks it first, so a configuration seen missing comes with the mark.
    links = [Link(kind, collection, client.find(f"{collection}/{name}")) for collection in (*ROUTES, CRDS)]
    crd = links[-1].live
    if is_detached(crd):
        return crd, []
    in_use = crd is not None and not member(crd, "metadata", "deletionTimestamp")

    def needed(link: Link) -> bool:
        if link.collection == CRDS:
            return crd is not None and webhooks.needs_conversion(kind)  # deleting a CRD's objects converts them too
        return in_use and configuration(kind, link.collection, Address(service), Policy()) is not None

    # Conversion first: without it data is lost, and admission may depend on it.
    return crd, [link for link in reversed(links) if link.points_at(service) or needed(link)]


def service_state(client: ApiClient, service: Service) -> Literal["absent", "external", "unready", "ready"]:
    """Whether a call to the Service would be answered. "external" is an ExternalName, which has no pods.

    Reads Endpoints, since RBAC can limit that to one name, and EndpointSlices have generated names.
    """
    live = client.find(f"{service.collection('services')}/{service.name}")
    if live is None:
        return "absent"
    if member(live, "spec", "type") == "ExternalName":
        return "external"
    endpoints = client.find(f"{service.collection('endpoints')}/{service.name}")
    if any(subset.get("addresses") for subset in member(endpoints, "subsets") or ()):
        return "ready"
    return "unready"

"""The places where a cluster names the server: a CRD's conversion stanza, and each configuration's clientConfig."""

import base64
from dataclasses import dataclass

from crdhook.cluster.client import ApiClient
from crdhook.install import webhooks
from crdhook.install.names import CRDS, Service, is_detached, resource_name
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, is_own_webhook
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
    owner: Object | None = None
    """An owner reference for the object, should `repair` have to create it."""

    @property
    def name(self) -> str:
        return self.kind.definition.name if self.collection == CRDS else self.kind.configuration_name

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"

    @property
    def label(self) -> str:
        """The object's name in logs and metrics."""
        return resource_name(self.collection, self.name)

    @property
    def webhooks(self) -> list[Object]:
        """The parts that hold a `clientConfig`: the CRD's `spec.conversion.webhook`, or our items of `webhooks`."""
        if self.collection == CRDS:
            stanza = member(self.live, "spec", "conversion", "webhook")
            return [stanza] if stanza else []
        hooks = member(self.live, "webhooks") or ()
        return [hook for hook in hooks if is_own_webhook(self.kind, self.collection, hook)]

    @property
    def bundles(self) -> list[bytes]:
        """The CAs that the API server trusts for each of those."""
        return [bundle_of(webhook) for webhook in self.webhooks]

    @property
    def is_detached(self) -> bool:
        """Whether `unregister` has emptied and marked this configuration, and nothing has filled it since."""
        return self.collection != CRDS and is_detached(self.live) and not self.webhooks

    def points_at(self, service: Service) -> bool:
        """Whether calls go to this Service. The path, the port and the caBundle may still be wrong."""
        return any(service.is_target_of(webhook.get("clientConfig")) for webhook in self.webhooks)

    def matches(self, address: Address) -> bool:
        """Whether there is nothing to repair. An address without a bundle leaves the bundle to someone else."""
        wanted = address.client_config(ROUTES.get(self.collection, "convert"))
        for webhook in self.webhooks:
            if self.collection == CRDS and webhook.get("conversionReviewVersions") != ["v1"]:
                return False
            if any(member(webhook, "clientConfig", key) != value for key, value in wanted.items()):
                return False
        return bool(self.webhooks)

    def repair(self, client: ApiClient, address: Address, policy: Policy) -> None:
        """Point it at the address, and update `live`. Fails with 409 if the object has changed since it was read.

        `policy` shapes only a webhook that has to be created. Of one that exists, only `clientConfig` changes.
        """
        if self.live is None:
            wanted = configuration(self.kind, self.collection, address, policy)
            if wanted and self.owner:
                wanted["metadata"]["ownerReferences"] = [self.owner]
            self.live = client.patch(self.path, wanted, "apply")
            return
        precondition = {"metadata": {"resourceVersion": self.live["metadata"]["resourceVersion"]}}
        if self.collection == CRDS:
            self.live = client.patch(self.path, precondition | webhooks.conversion_patch(address))
            return
        if self.webhooks:
            config = address.client_config_patch(ROUTES[self.collection])
            hooks = [{"name": webhook["name"], "clientConfig": config} for webhook in self.webhooks]
        else:
            hooks = member(configuration(self.kind, self.collection, address, policy), "webhooks")
        self.live = client.patch(self.path, precondition | {"webhooks": hooks}, "strategic")


def bundle_of(webhook: Object) -> bytes:
    """A webhook's caBundle, in PEM. Empty if it has none."""
    return base64.b64decode(member(webhook, "clientConfig", "caBundle") or "")


def read_link(client: ApiClient, kind: Kind, collection: str) -> Link:
    link = Link(kind, collection, None)
    link.live = client.find(link.path)
    return link


def read_links(client: ApiClient, kind: Kind, service: Service) -> tuple[Object | None, list[Link]]:
    """The kind's live CRD, if it has one, and the links that a replica should look after."""
    links = [read_link(client, kind, collection) for collection in ROUTES]
    # The CRD is read last: `unregister` marks it first, so a configuration seen missing comes with the mark.
    crd = client.find(f"{CRDS}/{kind.definition.name}") if kind.definition.is_custom else None
    if kind.not_converted:
        # Its CRD is someone else's, and may come later: the checks must be in place by then.
        links = [link for link in links if not link.is_detached]
        in_use = True
    elif is_detached(crd):
        return crd, []
    else:
        links.append(Link(kind, CRDS, crd))
        in_use = crd is not None and not member(crd, "metadata", "deletionTimestamp")

    def needed(link: Link) -> bool:
        if link.collection == CRDS:
            return crd is not None and webhooks.needs_conversion(kind)  # deleting a CRD's objects converts them too
        return in_use and configuration(kind, link.collection, Address(service), Policy()) is not None

    # Conversion first: without it data is lost, and admission may depend on it.
    return crd, [link for link in reversed(links) if link.points_at(service) or needed(link)]

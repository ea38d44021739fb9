"""The places where a cluster names the server: a CRD's conversion stanza, and each configuration's clientConfig."""

import base64
import secrets
import time
from dataclasses import dataclass, replace

import msgspec

from crdhook.cluster.client import ApiClient
from crdhook.install import webhooks
from crdhook.install.names import CRDS, Service, is_detached, resource_name
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, is_own_webhook, split_token
from crdhook.jsontree.values import Object, member
from crdhook.resource import Kind

TOKEN_SECONDS = 60
"""How long a token stands in the path."""
OVERLAP_SECONDS = 15
"""How long it is good after that: for calls on their way, and for an API server that has not seen the next yet."""
_EXPIRIES = "crdhook/tokens"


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
    def tokens(self) -> set[str]:
        """The token in each webhook's path. It is empty for a path that has none."""
        return {split_token(_path_of(webhook))[1] for webhook in self.webhooks}

    @property
    def token_expiries(self) -> dict[str, float]:
        """Until when, in Unix time, each recent token is good even though it has left the path."""
        try:
            text = member(self.live, "metadata", "annotations", _EXPIRIES) or "{}"
            return msgspec.json.decode(text, type=dict[str, float])
        except msgspec.DecodeError:
            return {}

    @property
    def is_detached(self) -> bool:
        """Whether `unregister` has emptied and marked this configuration, and nothing has filled it since."""
        return self.collection != CRDS and is_detached(self.live) and not self.webhooks

    def points_at(self, service: Service) -> bool:
        """Whether calls go to this Service. The path, the port and the caBundle may still be wrong."""
        return any(service.is_target_of(webhook.get("clientConfig")) for webhook in self.webhooks)

    def matches(self, address: Address) -> bool:
        """Whether there is nothing to repair. An address without a bundle leaves the bundle to someone else."""
        wanted = self._with_live_token(address).client_config(ROUTES.get(self.collection, "convert"))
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
        if self.live is None or (self.collection != CRDS and not self.webhooks):
            self.write(client, address, policy)
        elif self.collection == CRDS:
            self.live = client.patch(self.path, {"metadata": self._precondition} | webhooks.conversion_patch(address))
        else:
            config = self._with_live_token(address).client_config_patch(ROUTES[self.collection])
            hooks = [{"name": webhook["name"], "clientConfig": config} for webhook in self.webhooks]
            self.live = client.patch(self.path, {"metadata": self._precondition, "webhooks": hooks}, "strategic")

    def write(self, client: ApiClient, address: Address, policy: Policy) -> None:
        """Give a configuration the webhooks that the kind needs, keep any others, and update `live`."""
        annotations: Object = {}
        wanted = configuration(self.kind, self.collection, address, policy)
        assert wanted
        wanted["metadata"]["annotations"] |= annotations
        if self.owner:
            wanted["metadata"]["ownerReferences"] = [self.owner]
        if self.live is None:
            self.live = client.patch(self.path, wanted, "apply", {"force": "true"})
            return
        # An apply would keep what other managers set in our entries, such as a `service` beside our `url`.
        live = self.live.get("webhooks", [])
        place = live.index(self.webhooks[0]) if self.webhooks else len(live)
        hooks = [hook for hook in live if hook not in self.webhooks]
        hooks[place:place] = wanted["webhooks"]
        self.live = client.patch(self.path, {"metadata": wanted["metadata"] | self._precondition, "webhooks": hooks})

    def replace_token(self, client: ApiClient) -> None:
        """Put a new token in each webhook's path, and update `live`."""
        token, annotations = self._next_token()
        hooks = []
        for webhook in self.webhooks:
            path = f"{split_token(_path_of(webhook))[0]}/{token}"
            config = {"url": path} if "url" in webhook["clientConfig"] else {"service": {"path": path}}
            hooks.append({"name": webhook["name"], "clientConfig": config})
        patch = {"metadata": self._precondition | {"annotations": annotations}, "webhooks": hooks}
        self.live = client.patch(self.path, patch, "strategic")

    def _next_token(self) -> tuple[str, Object]:
        """A new token, and the annotations that keep its predecessors good for a moment."""
        now, token = round(time.time()), secrets.token_hex(16)
        expiries = {each: end for each, end in self.token_expiries.items() if end > now}
        expiries |= dict.fromkeys(self.tokens, now + OVERLAP_SECONDS)
        expiries[token] = now + TOKEN_SECONDS + OVERLAP_SECONDS
        return token, {_EXPIRIES: msgspec.json.encode(expiries).decode()}

    def _with_live_token(self, address: Address) -> Address:
        return replace(address, token=max(self.tokens, default=""))

    @property
    def _precondition(self) -> Object:
        return {"resourceVersion": member(self.live, "metadata", "resourceVersion")}


def _path_of(webhook: Object) -> str:
    """Its URL, or its path on the Service."""
    return member(webhook, "clientConfig", "url") or member(webhook, "clientConfig", "service", "path") or ""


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

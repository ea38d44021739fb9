"""The places where a cluster names the server: a CRD's conversion stanza, and each configuration's clientConfig."""

import base64
import secrets
import time
from dataclasses import dataclass, replace

import msgspec

from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient, PatchType
from crdhook.install import webhooks
from crdhook.install.names import CRDS, FIELD_MANAGER, Service, is_detached, resource_name
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, is_own_webhook, reads_cluster, split_token
from crdhook.jsontree.values import Object, member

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

    @property
    def name(self) -> str:
        return self.kind.crd.name if self.collection == CRDS else self.kind.configuration_name

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"

    @property
    def label(self) -> str:
        """The object's name in logs and metrics."""
        return resource_name(self.collection, self.name)

    @property
    def is_admission(self) -> bool:
        return self.collection != CRDS

    @property
    def is_needed(self) -> bool:
        """Whether the kind needs it to point at the server."""
        if self.is_admission:
            return webhooks.needs_configuration(self.kind, self.collection)
        return self.live is not None and webhooks.needs_conversion(self.kind)

    @property
    def version(self) -> str | None:
        return str(self.live["metadata"]["resourceVersion"]) if self.live else None

    @property
    def shape(self) -> Object:
        """All that `write` decides, which leaves out what rotates: the caBundle and the token's value."""
        return {
            "webhooks": [webhook | {"clientConfig": None} for webhook in self.webhooks],
            "token": all(self.tokens),
            "owners": member(self.live, "metadata", "ownerReferences"),
        }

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

    def repair(self, client: ApiClient, address: Address) -> None:
        """Change only where it points. Every write updates `live`, and fails with 409 if that is stale."""
        if not self.is_admission:
            self._patch(client, webhooks.conversion_patch(address))
            return
        config = self._with_live_token(address).client_config_patch(ROUTES[self.collection])
        hooks = [{"name": webhook["name"], "clientConfig": config} for webhook in self.webhooks]
        self._patch(client, {"webhooks": hooks}, "strategic")

    def write(self, client: ApiClient, address: Address, policy: Policy, owner: Object | None = None) -> None:
        """Give a configuration the webhooks that the kind needs, and keep any others. It is deleted with `owner`."""
        annotations: Object = {}
        if reads_cluster(self.kind, self.collection):
            address = self._with_live_token(address)
            if not address.token:
                token, annotations = self._next_token()
                address = replace(address, token=token)
        wanted = configuration(self.kind, self.collection, address, policy)
        assert wanted
        wanted["metadata"]["annotations"] |= annotations
        if owner:
            wanted["metadata"]["ownerReferences"] = [owner]
            wanted["metadata"]["annotations"] |= webhooks.NOT_FOR_PRUNING
        if self.live is None:
            # An apply, because RBAC can limit that by name. The version makes it fail if another has come first.
            wanted["metadata"]["resourceVersion"] = "1"
            self.live = client.patch(self.path, wanted, "apply", {"force": "true"})
            return
        # An apply would keep what other managers set in our entries, such as a `service` beside our `url`.
        live = self.live.get("webhooks", [])
        place = live.index(self.webhooks[0]) if self.webhooks else len(live)
        hooks = [hook for hook in live if hook not in self.webhooks]
        hooks[place:place] = wanted["webhooks"]
        self._patch(client, {"metadata": wanted["metadata"], "webhooks": hooks})

    def replace_token(self, client: ApiClient) -> None:
        """Put a new token in each webhook's path, and update `live`."""
        token, annotations = self._next_token()
        hooks = []
        for webhook in self.webhooks:
            path = f"{split_token(_path_of(webhook))[0]}/{token}"
            config = {"url": path} if "url" in webhook["clientConfig"] else {"service": {"path": path}}
            hooks.append({"name": webhook["name"], "clientConfig": config})
        self._patch(client, {"metadata": {"annotations": annotations}, "webhooks": hooks}, "strategic")

    def _patch(self, client: ApiClient, patch: Object, how: PatchType = "merge") -> None:
        """Where another applies the object server-side, own nothing: its next apply would conflict, or be invalid."""
        metadata = patch.get("metadata", {}) | {"resourceVersion": self.version}
        self.live = client.patch(self.path, patch | {"metadata": metadata}, how)
        entries = self.live["metadata"].get("managedFields", [])
        kept = [entry for entry in entries if (entry.get("manager"), entry["operation"]) != (FIELD_MANAGER, "Update")]
        appliers = {entry.get("manager") for entry in kept if entry["operation"] == "Apply"}
        if kept != entries and appliers - {FIELD_MANAGER}:
            self.live = client.patch(self.path, {"metadata": {"resourceVersion": self.version, "managedFields": kept}})

    def _next_token(self) -> tuple[str, Object]:
        """A new token, and the annotations that keep its predecessors good for a moment."""
        now, token = round(time.time()), secrets.token_hex(16)
        expiries = {each: end for each, end in self.token_expiries.items() if end > now}
        expiries |= dict.fromkeys(self.tokens, now + OVERLAP_SECONDS)
        expiries[token] = now + TOKEN_SECONDS + OVERLAP_SECONDS
        return token, {_EXPIRIES: msgspec.json.encode(expiries).decode()}

    def _with_live_token(self, address: Address) -> Address:
        return replace(address, token=max(self.tokens, default=""))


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


def read_links(client: ApiClient, kind: Kind) -> tuple[Object | None, list[Link]]:
    """The kind's live CRD, if it has one, and its links that are not detached, whether they exist or not."""
    links = [read_link(client, kind, collection) for collection in ROUTES]
    # The CRD is read last: `unregister` marks it first, so a configuration seen missing comes with the mark.
    crd = client.find(f"{CRDS}/{kind.crd.name}") if kind.crd.is_custom else None
    if not kind.converter:
        return crd, [link for link in links if not link.is_detached]
    if is_detached(crd):
        return crd, []
    # Conversion first: without it data is lost, and admission may depend on it.
    return crd, [Link(kind, CRDS, crd), *reversed(links)]

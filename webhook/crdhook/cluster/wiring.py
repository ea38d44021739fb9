"""The places where a cluster names the server: a CRD's conversion stanza, and each configuration's clientConfig."""

import base64
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import msgspec

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError, PatchType
from crdhook.errors import CrdhookError
from crdhook.install import webhooks
from crdhook.install.names import CRDS, DETACHED, FIELD_MANAGER, Service, is_detached, resource_name
from crdhook.install.webhooks import (
    ROUTES,
    Address,
    Policy,
    configuration,
    conversion_patch,
    is_own_webhook,
    needs_conversion,
    reads_cluster,
    split_token,
    wired_crd,
)
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import is_unpruned, unpruned_finding

TOKEN_SECONDS = 60
"""How long a token stands in the path."""
OVERLAP_SECONDS = 15
"""How long it is good after that: for calls on their way, and for an API server that has not seen the next yet."""
_EXPIRIES = "crdhook/tokens"


@dataclass
class WebhookReference:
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


def read_link(client: ApiClient, kind: Kind, collection: str) -> WebhookReference:
    link = WebhookReference(kind, collection, None)
    link.live = client.find(link.path)
    return link


def read_links(client: ApiClient, kind: Kind) -> tuple[Object | None, list[WebhookReference]]:
    """The kind's live CRD, if it has one, and its links that are not detached, whether they exist or not."""
    links = [read_link(client, kind, collection) for collection in ROUTES]
    # The CRD is read last: `unregister` marks it first, so a configuration seen missing comes with the mark.
    crd = client.find(f"{CRDS}/{kind.crd.name}") if kind.crd.is_custom else None
    if not kind.converter:
        return crd, [link for link in links if not link.is_detached]
    if is_detached(crd):
        return crd, []
    # Conversion first: without it data is lost, and admission may depend on it.
    return crd, [WebhookReference(kind, CRDS, crd), *reversed(links)]


# Webhooks that call the Service for another release: for a kind, or for checks, that this app does not have.


@dataclass
class Leftover:
    """Some of the entries of one configuration."""

    collection: str
    live: Object
    webhooks: list[Object]

    @property
    def label(self) -> str:
        return resource_name(self.collection, self.live["metadata"]["name"])

    def unanswerable(self, kinds: list[Kind]) -> "Leftover":
        """The entries whose reviews this app would turn away."""
        route = ROUTES[self.collection]
        lacking = [hook for hook in self.webhooks if not any(_answers(kind, route, hook) for kind in kinds)]
        return Leftover(self.collection, self.live, lacking)

    def remove(self, client: ApiClient) -> None:
        """Take the entries out, and delete a configuration that has no others."""
        path = f"{self.collection}/{self.live['metadata']['name']}"
        precondition = {"resourceVersion": self.live["metadata"]["resourceVersion"]}
        if others := [hook for hook in self.live["webhooks"] if hook not in self.webhooks]:
            client.patch(path, {"metadata": precondition, "webhooks": others})
        else:
            client.request("DELETE", path, {"preconditions": precondition})


def read_leftovers(client: ApiClient, service: Service, names: list[str]) -> list[Leftover]:
    """The entries that call the Service, in each of these configurations that has any."""
    found = []
    for name in names:
        for collection in ROUTES:
            live = client.find_if_allowed(f"{collection}/{name}") or {}
            if hooks := [hook for hook in live.get("webhooks", ()) if service.is_target_of(hook["clientConfig"])]:
                found.append(Leftover(collection, live, hooks))
    return found


def _answers(kind: Kind, route: str, webhook: Object) -> bool:
    """An entry is for one kind, and for one version of a kind that the app does not convert."""
    for rule in webhook.get("rules", ())[:1]:
        plural = rule["resources"][0].partition("/")[0]
        if (rule["apiGroups"][0], plural) != (kind.crd.group, kind.crd.plural):
            return False
        if not kind.converter:
            return all(kind.is_sent(route, version) for version in rule["apiVersions"])
    return True


# Point a cluster at a running server, once.

_ESTABLISH_SECONDS = 60
_KINDS_AT_ONCE = 16


def unknown_versions(kind: Kind, crd: Object | None) -> str | None:
    """Why this app cannot stand behind the live CRD, if it cannot."""
    live = [version["name"] for version in member(crd, "spec", "versions") or ()]
    unknown = [name for name in live if name not in kind.crd.versions]
    if not unknown:
        return None
    return (
        f"the CRD {kind.crd.name} has {', '.join(unknown)}, but this app only has "
        f"{', '.join(kind.crd.versions)}; use an app with every version, or roll the CRD back first"
    )


def register(client: ApiClient, kinds: list[Kind], address: Address, policy: Policy) -> Iterator[tuple[str, str]]:
    """Yield each object's `resource/name` and what became of it. Ends once the app's own CRDs are Established."""
    live_crds = {kind: client.find(f"{CRDS}/{kind.crd.name}") for kind in kinds if kind.converter}
    # Every kind is checked before any is written, so that a refusal leaves the cluster as it was.
    for kind, crd in live_crds.items():
        if reason := unknown_versions(kind, crd):
            raise CrdhookError(reason)
        if member(crd, "metadata", "deletionTimestamp"):
            raise CrdhookError(f"the CRD {kind.crd.name} is being deleted; try again when it is gone")
        if is_unpruned(crd) and needs_conversion(kind):
            found = unpruned_finding("error", kind.crd.name)
            raise CrdhookError(f"the CRD {kind.crd.name}: {found.subject} {found.message}.\n{found.fix}")

    def write(kind: Kind) -> list[tuple[str, str]]:
        return list(_register(client, kind, live_crds.get(kind), address, policy))

    pool = ThreadPoolExecutor(_KINDS_AT_ONCE)
    try:
        for outcomes in pool.map(write, kinds):
            yield from outcomes
    finally:
        pool.shutdown(cancel_futures=True)
    for kind in live_crds:
        _await_established(client, kind.crd.name)


def _register(
    client: ApiClient, kind: Kind, crd: Object | None, address: Address, policy: Policy
) -> Iterator[tuple[str, str]]:
    if kind.converter:
        name = kind.crd.name
        outcome = _outcome(crd, _write_crd(client, kind, crd, address))
        if is_detached(crd):
            outcome += f" (detached: replicas leave it alone until `kubectl annotate crd {name} {DETACHED}-`)"
        yield resource_name(CRDS, name), outcome
    yield from _register_admission(client, kind, address, policy)


def _register_admission(client: ApiClient, kind: Kind, address: Address, policy: Policy) -> Iterator[tuple[str, str]]:
    """Write the configurations that the kind needs. One that it no longer needs goes, if it holds only our webhooks."""
    for collection in ROUTES:
        link = read_link(client, kind, collection)
        if configuration(kind, collection, address, policy):
            yield link.label, _write_configuration(client, link, address, policy)
        elif link.live and link.webhooks == link.live.get("webhooks"):
            client.delete(link.path)
            yield link.label, "deleted"


def _outcome(before: Object | None, after: Object | None) -> str:
    """What a write did, in the words of `kubectl apply`."""
    if before is None:
        return "created"
    if before["metadata"]["generation"] == member(after, "metadata", "generation"):
        return "unchanged"
    return "configured"


def _write_crd(client: ApiClient, kind: Kind, live: Object | None, address: Address) -> Object:
    """Create the CRD or, if it exists, change only its `spec.conversion`. Returns it as it is stored."""
    path = f"{CRDS}/{kind.crd.name}"
    if live is None:
        try:
            return client.create(CRDS, wired_crd(kind, address))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    if needs_conversion(kind):
        return client.patch(path, conversion_patch(address))
    return client.get(path)


def _write_configuration(client: ApiClient, link: WebhookReference, address: Address, policy: Policy) -> str:
    """Returns the outcome."""
    before = link.live
    try:
        link.write(client, address, policy)
    except ApiError as error:
        if error.status != 409:
            raise
        # The server has just replaced its token.
        return _write_configuration(client, read_link(client, link.kind, link.collection), address, policy)
    return _outcome(before, link.live)


def _await_established(client: ApiClient, name: str) -> None:
    deadline = time.monotonic() + _ESTABLISH_SECONDS
    while True:
        crd = client.get(f"{CRDS}/{name}")
        conditions = {condition["type"]: condition for condition in member(crd, "status", "conditions") or ()}
        if member(conditions, "Established", "status") == "True":
            return
        if member(conditions, "NamesAccepted", "status") == "False":  # another CRD has a name, so waiting is no use
            raise _not_established(name, conditions["NamesAccepted"])
        if time.monotonic() > deadline:
            raise _not_established(name, conditions.get("Established"))
        time.sleep(0.05)


def _not_established(name: str, condition: Object | None) -> CrdhookError:
    reason = member(condition, "message") or "no reason given"
    return CrdhookError(f"the CRD {name} did not become Established: {reason}")

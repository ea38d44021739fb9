"""Point a cluster at a running server, once."""

import time
from collections.abc import Iterator

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS, DETACHED, is_detached
from crdhook.install.webhooks import (
    ROUTES,
    Address,
    Policy,
    configuration,
    conversion_patch,
    needs_conversion,
    webhook_name,
    wired_crd,
)
from crdhook.jsontree.values import Object, member
from crdhook.resource import Kind

_ESTABLISH_SECONDS = 60


def unknown_versions(kind: Kind, crd: Object | None) -> str | None:
    """Why this app cannot stand behind the live CRD, if it cannot."""
    live = [version["name"] for version in member(crd, "spec", "versions") or ()]
    unknown = [name for name in live if name not in kind.definition.versions]
    if not unknown:
        return None
    return (
        f"the CRD {kind.definition.name} has {', '.join(unknown)}, but this app only has "
        f"{', '.join(kind.definition.versions)}; use an app with every version, or roll the CRD back first"
    )


def register(client: ApiClient, kinds: list[Kind], address: Address, policy: Policy) -> Iterator[tuple[str, str]]:
    """Yield each object's `resource/name` and what became of it. Ends once every CRD is Established."""
    live = [client.find(f"{CRDS}/{kind.definition.name}") for kind in kinds]
    for kind, crd in zip(kinds, live, strict=True):
        if reason := unknown_versions(kind, crd):
            raise CrdhookError(reason)
        if member(crd, "metadata", "deletionTimestamp"):
            raise CrdhookError(f"the CRD {kind.definition.name} is being deleted; try again when it is gone")
    for kind, crd in zip(kinds, live, strict=True):
        name = kind.definition.name
        outcome = _outcome(crd, _write_crd(client, kind, crd, address))
        if is_detached(crd):
            outcome += f" (detached: replicas leave it alone until `kubectl annotate crd {name} {DETACHED}-`)"
        yield f"customresourcedefinition/{name}", outcome
        for collection in ROUTES:
            path = f"{collection}/{name}"
            label = f"{collection.rpartition('/')[2].removesuffix('s')}/{name}"
            before = client.find(path)
            if wanted := configuration(kind, collection, address, policy):
                yield label, _outcome(before, _write_configuration(client, collection, before, wanted))
            elif before and [hook["name"] for hook in before.get("webhooks", ())] == [webhook_name(kind, collection)]:
                client.delete(path)
                yield label, "deleted"
    for kind in kinds:
        _await_established(client, kind.definition.name)


def _outcome(before: Object | None, after: Object) -> str:
    if before is None:
        return "created"
    return "unchanged" if before["metadata"]["generation"] == after["metadata"]["generation"] else "configured"


def _write_crd(client: ApiClient, kind: Kind, live: Object | None, address: Address) -> Object:
    path = f"{CRDS}/{kind.definition.name}"
    if live is None:
        try:
            return client.create(CRDS, wired_crd(kind, address))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    return client.patch(path, conversion_patch(address)) if needs_conversion(kind) else client.get(path)


def _write_configuration(client: ApiClient, collection: str, live: Object | None, wanted: Object) -> Object:
    path = f"{collection}/{wanted['metadata']['name']}"
    if live is None:
        return client.patch(path, wanted, "apply", {"force": "true"})
    # Replacing our entry whole clears a `service` that another manager set, which an apply would keep beside `url`.
    [ours] = wanted["webhooks"]
    hooks = [ours if hook["name"] == ours["name"] else hook for hook in live.get("webhooks", ())]
    return client.patch(path, {"webhooks": hooks if ours in hooks else [*hooks, ours]})


def _await_established(client: ApiClient, name: str) -> None:
    deadline = time.monotonic() + _ESTABLISH_SECONDS
    while True:
        conditions = {c["type"]: c for c in member(client.get(f"{CRDS}/{name}"), "status", "conditions") or ()}
        if member(conditions, "Established", "status") == "True":
            return
        refused = member(conditions, "NamesAccepted", "status") == "False"
        if refused or time.monotonic() > deadline:
            reason = member(conditions, "NamesAccepted" if refused else "Established", "message") or "no reason given"
            raise CrdhookError(f"the CRD {name} did not become Established: {reason}")
        time.sleep(0.05)

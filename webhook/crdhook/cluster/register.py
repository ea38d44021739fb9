"""Point a cluster at a running server, once."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.wiring import Link, read_link
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS, DETACHED, is_detached, resource_name
from crdhook.install.webhooks import (
    ROUTES,
    Address,
    Policy,
    configuration,
    conversion_patch,
    needs_conversion,
    wired_crd,
)
from crdhook.jsontree.values import Object, member
from crdhook.schema.unpruned import is_unpruned, unpruned_finding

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


def _write_configuration(client: ApiClient, link: Link, address: Address, policy: Policy) -> str:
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

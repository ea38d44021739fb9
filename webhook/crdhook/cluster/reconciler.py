"""The background work of `serve --service`, on threads of its own, so that serving never waits for the API server.

The replicas own the webhook configurations, since only they know when a call would be answered. A configuration loses
an entry before the first pod that lacks it is Ready, and gains one after the last such pod has gone.

Watches say what to read again. Each pass reads the links before the Secret, and writes under a resourceVersion
precondition. So a slow replica can never put an older bundle over a newer one.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from typing import Any

from prometheus_client import Counter, Gauge

from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.roles import Roles
from crdhook.cluster.rollout import Member, Rollout, Routing, slice_selector, why_misnamed
from crdhook.cluster.secret import MountedCertificates, SharedCertificates
from crdhook.cluster.watches import (
    WIRING_ERRORS,
    Backoff,
    LiveKind,
    LiveKinds,
    Notices,
    Selection,
    Watches,
    covering,
    retry_seconds,
)
from crdhook.cluster.wiring import Leftover, WebhookReference, read_leftovers, unknown_versions
from crdhook.errors import CrdhookError
from crdhook.install.names import CLUSTER_ROLES, CRDS, VALIDATING
from crdhook.install.rbac import app_rules, running_role
from crdhook.install.webhooks import ROUTES, Address, Policy
from crdhook.jsontree.values import Object, member, same
from crdhook.metrics import REGISTRY
from crdhook.schema.crd import Crd

_log = logging.getLogger(__name__)
_RECONCILES = Counter("crdhook_wiring_reconciles", "Passes over the Secret and the wiring.", registry=REGISTRY)
_REPAIRS = Counter("crdhook_wiring_repairs", "Writes to CRDs and configurations.", ["object"], registry=REGISTRY)
_DRIFT = Gauge("crdhook_schema_drift", "1 while the cluster differs from the app.", ["resource"], registry=REGISTRY)

_RESYNC_SECONDS = 300
_UNREADY_SECONDS = 0.5  # some reasons, such as files in --cert-dir, end without an event
_ROLLOUT_SECONDS = 1

_Look = Callable[[], Rollout]


class Reconciler:
    """Keeps the cluster pointing at the Service, and says when this replica is ready for calls."""

    def __init__(
        self,
        client: ApiClient,
        kinds: list[Kind],
        member: Member,
        policy: Policy,
        certificates: SharedCertificates | MountedCertificates,
        held_up: Callable[[], str | None],
    ) -> None:
        """`held_up` gives any other reason why this replica must not become ready yet."""
        self._client = client
        self._app_kinds = kinds
        self._member = member
        self._service = service = member.service
        self._manages_crds = member.release.manages_crds
        self._policy = policy
        self._certificates = certificates
        self._held_up = held_up
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._backoffs: dict[str, Backoff] = {}
        self._notices = Notices()
        self._kinds = LiveKinds(client, kinds)
        self._roles = Roles(client, service, app_rules(kinds, service, manages_crds=self._manages_crds))
        self._watches = Watches(client, self._notices, self._changed, self._missed)
        self._routing = Routing(client, service)
        self._wired: set[str] = set()  # the labels of the links that this replica has seen pointing at the Service
        self._written: dict[str, Object] = {}  # each configuration's shape, as the API server stored our write
        self._addresses: dict[Kind, Address] = {}
        self._errors: list[ApiError] = []  # of this pass, so that one refusal does not hold up the other links
        self._next_pass_at = 0.0
        self.unready: str | None = "starting"
        """Why the replica has not become ready. Once None it stays None, whatever becomes of the API server."""

    def start(self) -> None:
        """Start the watches' threads, and one for the passes. Returns at once."""
        target = self._client.target
        _log.info("using %s", target, extra={"fields": {"context": target.context, "server": target.cluster.server}})
        self._keep_watching()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """Begin no more passes or repairs. Does not wait for the threads."""
        self._stopped.set()
        self._wake.set()

    def address_for(self, kind: Kind) -> Address | None:
        """Where the kind's CRD may send conversions. None until calls are answered and its writes are judged."""
        return self._addresses.get(kind)

    def takes_token(self, link: WebhookReference) -> bool:
        """Whether the configuration calls the Service, and every pod behind that answers at a path with a token."""
        if not link.points_at(self._service):
            return False
        if all(link.tokens):
            return True
        rollout = self._member.look()
        return rollout.is_wished and not rollout.has_legacy_pods

    def _keep_watching(self) -> None:
        service = self._service
        names = {collection: self._kinds.names(collection) for collection in (CRDS, *ROUTES)}
        names[service.collection("services")] = [service.name]
        if isinstance(self._certificates, SharedCertificates):
            names[service.collection("secrets")] = [service.secret]
        selections = [Selection(service.endpoint_slices, labels=slice_selector(service))]
        for collection in names:
            selections += covering(collection, names[collection])
        if owner := self._roles.owner:
            selections += covering(CLUSTER_ROLES, [running_role(owner["name"])])
        self._watches.keep(selections)

    def _changed(self, collection: str, name: str, version: str | None) -> None:
        may_be_anyones = collection == CRDS or collection in ROUTES
        if self._kinds.notice(collection, name, version) or not may_be_anyones:
            self._wake.set()

    def _missed(self) -> None:
        self._kinds.notice_all()
        self._wake.set()

    def _run(self) -> None:
        """Make a pass whenever a watch asks for one, or the time set by `_again_in` comes."""
        failures = 0
        while not self._stopped.is_set():
            self._wake.clear()
            self._next_pass_at = math.inf
            _RECONCILES.inc()
            try:
                self._reconcile()
                self._notices.resolved("reconcile")
                failures = 0
            except Exception as error:
                failures += 1
                self._again_in(retry_seconds(failures))
                another_replica_was_first = isinstance(error, ApiError) and error.status == 409
                if not another_replica_was_first:
                    self._failed(error)
            self._stopped.wait(0.05)  # lets a burst of events become one pass
            self._wake.wait(self._next_pass_at - time.monotonic())
        self._watches.keep([])

    def _failed(self, error: Exception) -> None:
        WIRING_ERRORS.inc()
        if not isinstance(error, CrdhookError):
            _log.exception("unexpected error while reconciling")
        self._notices.say("reconcile", f"cannot reconcile: {error}")
        if self.unready:
            self.unready = str(error) or type(error).__name__

    def _reconcile(self) -> None:
        """One pass. Links that point at the Service already are repaired at once; all else waits for its turn."""
        self._errors = []
        for live in self._kinds.refresh(_RESYNC_SECONDS):
            self._report_drift(live)
        self._again_in(self._kinds.seconds_left(_RESYNC_SECONDS))
        self._keep_permissions()
        links = [link for live in self._kinds for link in live.links]
        ours = [link for link in links if link.points_at(self._service)]
        self._wired.update(link.label for link in ours)
        self._again_in(self._certificates.refresh(_bundles(ours)))
        for link in ours:
            self._repair(link)
        self._again_in(self._certificates.serve(_bundles(ours)))  # as the repairs left them
        look = cache(self._member.look)  # read only if there is something to decide, and after the links
        if self.unready:
            self._set_unready(self._why_unready(ours) or self._clear_the_way(ours, look))
        if not self.unready and self._is_routed():
            self._switch_over([link for link in links if self._is_needed(link)], look)
            self._tidy(ours, look)
            self._publish_addresses(look)
        if self._errors:
            raise self._errors[0]

    def _keep_permissions(self) -> None:
        self._roles.refresh()
        self._keep_watching()
        try:
            self._roles.add()
        except ApiError as error:
            if error.status != 403:
                raise
            self._notices.say("roles", f"the app needs more than its role allows; apply its manifests: {error}")

    def _why_unready(self, ours: list[WebhookReference]) -> str | None:
        """The first reason why a call to this replica could fail, or None."""
        if reason := why_misnamed(self._client, self._service):
            return reason
        if reason := self._held_up():
            return reason
        for live in self._kinds:
            reason = unknown_versions(live.kind, live.crd)
            if reason and live.links and live.kind.converter:  # else we get no calls in such a version
                return reason
        for link in ours:
            if not self._certificates.trusted(link.bundles):
                return f"the CA is not yet in the caBundle of {link.label}"
        return None

    def _clear_the_way(self, ours: list[WebhookReference], look: _Look) -> str | None:
        """Remove the webhooks that this app cannot answer. If it is not the wished release, say that they are there."""
        own = [Leftover(link.collection, link.live, link.webhooks) for link in ours if link.live and link.is_admission]
        for candidate in own + self._of_other_kinds():
            leftover = candidate.unanswerable(self._app_kinds)
            if not leftover.webhooks:
                continue
            if not look().is_wished:
                return f"{leftover.label} is of another release, and calls for what this app lacks"
            self._remove(leftover)
        return None

    def _set_unready(self, reason: str | None) -> None:
        self.unready = reason
        if reason is None:
            _log.info("ready")
            return
        self._notices.say("unready", f"not ready: {reason}")
        self._again_in(_UNREADY_SECONDS)

    def _is_routed(self) -> bool:
        seconds = self._routing.until_routed()
        if seconds == math.inf:
            message = f"waiting for the Service {self._service}, which is {self._routing.state}"
            self._notices.say("service", message, logging.INFO)
        else:
            self._notices.resolved("service")
        if seconds > 0:
            self._again_in(seconds)
        return seconds <= 0

    def _is_needed(self, link: WebhookReference) -> bool:
        if link.is_admission or not self._manages_crds:
            return link.is_needed
        # Which versions the CRD has is then the release's business, and so is the stanza of one that has a single one.
        return link.is_needed and len((link.live or {})["spec"]["versions"]) > 1

    def _switch_over(self, links: list[WebhookReference], look: _Look) -> None:
        """Take over what points elsewhere or nowhere, and give each configuration this release's webhooks."""
        for link in links:
            if self._is_done(link):
                continue
            if link.label in self._wired and not link.is_admission:
                self._repair(link)  # without conversion data is lost, and the pods have done it so far
            elif not self._is_complete(look):
                continue
            elif link.is_admission:
                self._write(link)
            else:
                self._repair(link)

    def _is_done(self, link: WebhookReference) -> bool:
        if link.is_admission and self._written.get(link.label) != link.shape:
            return False
        return link.points_at(self._service)

    def _is_complete(self, look: _Look) -> bool:
        """Whether every call reaches a pod of this release. If not, another pass will ask again."""
        if look().is_complete:
            self._notices.resolved("rollout")
            return True
        self._notices.say("rollout", "leaving the webhooks as they are until the rollout ends", logging.INFO)
        self._again_in(_ROLLOUT_SECONDS)
        return False

    def _tidy(self, ours: list[WebhookReference], look: _Look) -> None:
        """Remove the configurations that only other releases needed, and then the permissions."""
        unneeded = [link for link in ours if link.is_admission and not link.is_needed]
        if not (unneeded or self._roles.has_surplus) or not self._is_complete(look):
            return
        # An old configuration may be all that guards a kind until its new one is in place.
        if not all(self._is_done(link) for live in self._kinds for link in live.links if self._is_needed(link)):
            return
        leftovers = [Leftover(link.collection, link.live, link.webhooks) for link in unneeded if link.live]
        for leftover in leftovers + self._of_other_kinds():
            self._remove(leftover)
        if self._may_write("roles", None, None):
            self._roles.trim()
            self._backoffs["roles"].wrote()

    def _of_other_kinds(self) -> list[Leftover]:
        own = self._kinds.names(VALIDATING)
        return read_leftovers(self._client, self._service, [n for n in self._roles.configurations if n not in own])

    def _remove(self, leftover: Leftover) -> None:
        self._kinds.notice_all()
        leftover.remove(self._client)
        _REPAIRS.labels(leftover.label).inc()
        _log.info("removed the webhooks that this app lacks", extra={"fields": {"object": leftover.label}})

    def _publish_addresses(self, look: _Look) -> None:
        addresses = {}
        for live in self._kinds:
            needed = [link for link in live.links if link.is_admission and link.is_needed]
            address = Address(self._service, self._certificates.bundle_for([]))
            if not live.links or not address.ca_bundle or not all(link.points_at(self._service) for link in needed):
                continue
            if all(map(self._is_done, needed)) or not look().is_wished:
                addresses[live.kind] = address
        self._addresses = addresses

    def _repair(self, link: WebhookReference) -> None:
        """Point the link at the Service, and change nothing else."""
        address = Address(self._service, self._certificates.bundle_for(link.bundles))
        if not link.matches(address):
            self._change(link, address, partial(link.repair, self._client, address))

    def _write(self, link: WebhookReference) -> None:
        """Give a configuration this release's webhooks. A cluster may add to them, so remember what it made of them."""
        address = Address(self._service, self._certificates.bundle_for(link.bundles))
        if self._change(link, address, partial(link.write, self._client, address, self._policy, self._roles.owner)):
            self._written[link.label] = link.shape

    def _change(self, link: WebhookReference, address: Address, write: Callable[[], None]) -> bool:
        """Returns whether the write was made."""
        if not address.ca_bundle and not link.points_at(self._service):
            self._notices.say("bundle", "there is no CA to put in a caBundle; add ca.crt to --cert-dir")
            return False
        if not self._may_write(link.label, address, link.live):
            return False
        before = link.version
        try:
            write()
        except ApiError as error:
            self._errors.append(error)
            self._kinds.forget(link.kind)
            return False
        if link.version != before:
            self._backoffs[link.label].wrote()
            _REPAIRS.labels(link.label).inc()
            _log.info("pointed it at the Service", extra={"fields": {"object": link.label}})
        return True

    def _may_write(self, label: str, value: object, live: Object | None) -> bool:
        seconds = self._backoffs.setdefault(label, Backoff(label)).wait(value, live)
        if seconds:
            self._again_in(seconds)
        return not seconds and not self._stopped.is_set()

    def _report_drift(self, live: LiveKind) -> None:
        name = live.kind.crd.name
        is_the_releases = self._manages_crds and live.kind.converter
        differences = [] if is_the_releases else drift(live.kind, live.crd)
        _DRIFT.labels(name).set(bool(differences))
        if differences:
            self._notices.say(f"drift {name}", f"{name} has drifted: {'; '.join(differences)}")
        else:
            self._notices.resolved(f"drift {name}")

    def _again_in(self, seconds: float) -> None:
        """Have the next pass start within this time, even if nothing changes."""
        self._next_pass_at = min(self._next_pass_at, time.monotonic() + seconds)


def _bundles(links: list[WebhookReference]) -> list[bytes]:
    """Each once, as there may be hundreds of links and parsing one is slow."""
    return list(dict.fromkeys(bundle for link in links for bundle in link.bundles))


# Differences between the app and a CRD that is someone else's, which a replica reports but must not repair.

_WORDING = ("description", "title", "example", "externalDocs")
_SHOWN = 10


def drift(kind: Kind, crd: Object | None) -> list[str]:
    """Each difference in words, such as "v1.spec.priority differs". Descriptions and the like do not count."""
    if crd is None:
        return ["the CRD does not exist"] if kind.crd.is_custom else []
    if kind.converter:
        return _crd_drift(kind, crd)
    served = Crd(crd).served  # its owner may change the rest as it likes
    return [
        f"{name} has checks or mutators but is not served" for name in kind.admitted_versions() if name not in served
    ]


def _crd_drift(kind: Kind, crd: Object) -> list[str]:
    ours, live = _schemas(kind.crd.manifest), _schemas(crd)
    found = [f"{name} is in the CRD but not in the app" for name in live if name not in ours]
    found += [f"{name} is in the app but not in the CRD" for name in ours if name not in live]
    for name in ours:
        if name in live:
            paths = _differences(ours[name], live[name], name)
            found += [f"{path} differs" for path in islice(paths, _SHOWN)]
    return found


def _schemas(crd: Object) -> dict[str, Object | None]:
    return {version["name"]: member(version, "schema", "openAPIV3Schema") for version in crd["spec"]["versions"]}


def _differences(ours: Any, live: Any, path: str) -> Iterator[str]:
    """The paths of the fields at which two OpenAPI schemas differ."""
    if type(ours) is not dict or type(live) is not dict:
        if not same(ours, live):
            yield path
        return
    below = ("properties", "items", "additionalProperties")
    keywords = (ours.keys() | live.keys()) - {*below, *_WORDING}
    if any(not same(_stored(ours, key), _stored(live, key)) for key in keywords):
        yield path
    yield from _differences(ours.get("items"), live.get("items"), f"{path}[*]")
    yield from _differences(ours.get("additionalProperties"), live.get("additionalProperties"), f"{path}.*")
    left, right = ours.get("properties") or {}, live.get("properties") or {}
    for name in sorted(left.keys() | right.keys()):
        yield from _differences(left.get(name), right.get(name), f"{path}.{name}")


def _stored(schema: Object, keyword: str) -> Any:
    """The keyword's value as the API server would store it: it drops those that are empty or false."""
    value = schema.get(keyword)
    if keyword != "default" and (value is False or value in ("", [])):
        return None
    return value

"""The background work of `serve --service`, on threads of its own, so that serving never waits for the API server.

Watches only wake it. Each pass reads everything afresh, the links before the Secret, and writes under a
resourceVersion precondition. So a slow replica can never put an older bundle over a newer one.
"""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prometheus_client import Counter, Gauge

from crdhook.cluster.client import METADATA_ONLY, ApiClient, ApiError
from crdhook.cluster.reconcile.backoff import Backoff
from crdhook.cluster.reconcile.drift import drift
from crdhook.cluster.reconcile.rollout import is_rolling_out
from crdhook.cluster.reconcile.secret import SharedCertificates
from crdhook.cluster.reconcile.strays import Stray, own_role, read_strays, stray_names
from crdhook.cluster.register import unknown_versions
from crdhook.cluster.wiring import Link, read_endpoints, read_links, service_state
from crdhook.errors import CrdhookError
from crdhook.install.names import CLUSTER_ROLES, CRDS, Service
from crdhook.install.webhooks import ROUTES, Address, Policy
from crdhook.jsontree.values import Object, member
from crdhook.metrics import REGISTRY
from crdhook.resource import Kind

_log = logging.getLogger(__name__)
_RECONCILES = Counter("crdhook_wiring_reconciles", "Passes over the Secret and the wiring.", registry=REGISTRY)
_ERRORS = Counter("crdhook_wiring_errors", "Passes that failed.", registry=REGISTRY)
_REPAIRS = Counter("crdhook_wiring_repairs", "Writes to CRDs and configurations.", ["object"], registry=REGISTRY)
_DRIFT = Gauge("crdhook_schema_drift", "1 while the cluster differs from the app.", ["resource"], registry=REGISTRY)

_RESYNC_SECONDS = 300
_LONGEST_RETRY_SECONDS = 5
_ROUTING_SECONDS = 2  # for kube-proxy, which writes its rules at most once a second, to route to a new endpoint


class _LiveKind(NamedTuple):
    """What one pass read of one kind."""

    kind: Kind
    crd: Object | None
    links: list[Link]


class Reconciler:
    """Keeps the cluster pointing at the Service, and says when this replica is ready for calls."""

    def __init__(
        self,
        client: ApiClient,
        kinds: list[Kind],
        service: Service,
        policy: Policy,
        certificates: SharedCertificates | None,
        tls_unready: Callable[[], str | None],
    ) -> None:
        """Without `certificates`, they and every caBundle belong to someone else, such as cert-manager.

        `tls_unready` says why a handshake would fail now, or gives None.
        """
        self._client = client
        self._kinds = kinds
        self._service = service
        self._policy = policy
        self._certificates = certificates
        self._tls_unready = tls_unready
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._backoffs: dict[str, Backoff] = {}
        self._last_logged: dict[str, str | None] = {}
        self._routed_at: float | None = None  # when calls to the Service will reach a pod; None while it has none
        self._rolled_out_at = 0.0  # when calls will reach only pods of this release; infinity during a rollout
        self._wired: set[str] = set()  # the labels of the links that this replica has seen pointing at the Service
        self._watches: dict[tuple[str, str], threading.Thread] = {}  # by collection and name
        self._next_pass_at = 0.0
        self.unready: str | None = "starting"
        """Why the replica has not become ready. Once None it stays None, whatever becomes of the API server."""

    def start(self) -> None:
        """Start one thread for each watched object, and one for the passes. Returns at once."""
        target = self._client.target
        _log.info("using %s", target, extra={"fields": {"context": target.context, "server": target.cluster.server}})
        self._keep_watching(None, [])
        threading.Thread(target=self._run, daemon=True).start()

    def _keep_watching(self, role: Object | None, strays: list[str]) -> None:
        """Start the watches that are missing, and let the others end."""
        service = self._service
        watched = [(CRDS, kind.definition.name) for kind in self._kinds if kind.definition.is_custom]
        for name in (*self._configuration_names(), *strays):
            watched += [(collection, name) for collection in ROUTES]
        if role:
            watched.append((CLUSTER_ROLES, role["metadata"]["name"]))
        watched += [(service.collection(plural), service.name) for plural in ("services", "endpoints")]
        if self._certificates:
            watched.append((service.collection("secrets"), service.secret))
        for key in self._watches.keys() - watched:
            del self._watches[key]
        for key in watched:
            if key not in self._watches:
                self._watches[key] = threading.Thread(target=self._watch, args=key, daemon=True)
                self._watches[key].start()

    def _configuration_names(self) -> list[str]:
        return [kind.configuration_name for kind in self._kinds]

    def stop(self) -> None:
        """Begin no more passes or repairs. Does not wait for the threads."""
        self._stopped.set()
        self._wake.set()

    def _watch(self, collection: str, name: str) -> None:
        """Ask for a pass whenever this object changes.

        Each watch starts from the API server's cache, so there is no resourceVersion to expire.
        """
        # Without "0" the cache must first catch up with etcd, and for a quiet resource an older etcd never tells it.
        query = {"fieldSelector": f"metadata.name={name}", "resourceVersion": "0"}
        topic = f"watch {collection}/{name}"
        failures = 0
        last_version: str | None = None
        while not self._stopped.is_set() and self._watches.get((collection, name)) is threading.current_thread():
            started = time.monotonic()
            version = None
            try:
                for event in self._client.watch(collection, query, METADATA_ONLY):
                    version = member(event, "object", "metadata", "resourceVersion")
                    if version != last_version:
                        self._wake.set()
                    last_version = version
                self._resolved(topic)
            except Exception as error:  # nothing may end this thread
                self._log_once(topic, f"cannot watch {name}: {error}")
            if version is None and last_version is not None:  # deleted between two watches, or no watch to be had
                self._wake.set()
                last_version = None
            if time.monotonic() - started < _LONGEST_RETRY_SECONDS:  # even without an error, or this loop could spin
                failures += 1
            else:
                failures = 0
            self._stopped.wait(_retry_seconds(failures))

    def _run(self) -> None:
        """Make a pass whenever a watch asks for one, or the time set by `_again_in` comes."""
        failures = 0
        while not self._stopped.is_set():
            self._wake.clear()
            self._next_pass_at = time.monotonic() + _RESYNC_SECONDS
            _RECONCILES.inc()
            try:
                self._reconcile()
                self._resolved("reconcile")
                failures = 0
            except Exception as error:
                failures += 1
                self._again_in(_retry_seconds(failures))
                another_replica_was_first = isinstance(error, ApiError) and error.status == 409
                if not another_replica_was_first:
                    self._failed(error)
            self._stopped.wait(0.05)  # lets a burst of events become one pass
            self._wake.wait(self._next_pass_at - time.monotonic())

    def _failed(self, error: Exception) -> None:
        _ERRORS.inc()
        if not isinstance(error, CrdhookError):
            _log.exception("unexpected error while reconciling")
        self._log_once("reconcile", f"cannot reconcile: {error}")
        if self.unready:
            self.unready = str(error) or type(error).__name__

    def _reconcile(self) -> None:
        """One pass. Links that point at the Service already are repaired at once; the others wait for a ready pod."""
        found = [_LiveKind(kind, *read_links(self._client, kind, self._service)) for kind in self._kinds]
        links: list[Link] = []
        for live in found:
            links += live.links
        ours = [link for link in links if link.points_at(self._service)]
        self._wired.update(link.label for link in ours)
        strays = self._find_strays()
        if self._certificates:
            self._again_in(self._certificates.refresh(_bundles(ours)))
        errors = self._repair([*ours, *strays])
        if self._certificates:
            self._again_in(self._certificates.serve(_bundles(ours)))  # as the repairs left them
        if self.unready:
            self._set_unready(self._why_unready(found, ours))
        for live in found:
            self._report_drift(live)
        errors += self._switch_over([link for link in links if not link.points_at(self._service)])
        if errors:
            raise errors[0]

    def _find_strays(self) -> list[Stray]:
        """The configurations of another release that call the Service. Watches them from now on."""
        role = own_role(self._client, self._service)
        names = stray_names(role, self._configuration_names())
        self._keep_watching(role, names)
        strays = read_strays(self._client, self._service, names)
        if strays:
            labels = ", ".join(stray.label for stray in strays)
            self._log_once("strays", f"this app lacks the kinds of {labels}; delete them unless a rollout is under way")
        else:
            self._resolved("strays")
        return strays

    def _why_unready(self, found: list[_LiveKind], ours: list[Link]) -> str | None:
        """The first reason why a call to this replica could fail, or None."""
        for live in found:
            reason = unknown_versions(live.kind, live.crd)
            if reason and live.links and not live.kind.not_converted:  # else we get no calls in such a version
                return reason
        if self._certificates:
            for link in ours:
                if not self._certificates.trusted(link.bundles):
                    return f"the CA is not yet in the caBundle of {link.label}"
        return self._tls_unready()

    def _set_unready(self, reason: str | None) -> None:
        self.unready = reason
        if reason is None:
            _log.info("ready")
            return
        self._log_once("unready", f"not ready: {reason}")
        if self._tls_unready():
            self._again_in(0.5)  # files in --cert-dir arrive without an event

    def _switch_over(self, links: list[Link]) -> list[ApiError]:
        """Take over what points elsewhere or nowhere, but only when a call to the Service would be answered."""
        state = service_state(self._client, self._service)
        self._track_routing(state)
        links = self._without_new_kinds(links)
        if not self._certificates:
            links = self._without_missing_webhooks(links)
        if links and self._routed_at is None:
            self._log_once("service", f"waiting for the Service {self._service}, which is {state}", logging.INFO)
        else:
            self._resolved("service")
        if not links or self.unready or self._routed_at is None:
            return []
        seconds = self._routed_at - time.monotonic()
        if seconds > 0:
            self._again_in(seconds)
            return []
        return self._repair(links)

    def _track_routing(self, state: str) -> None:
        """Set `_routed_at` from the Service's state. An ExternalName needs no kube-proxy, so it is routed at once."""
        if state in ("absent", "unready"):
            self._routed_at = None
        elif self._routed_at is None:
            self._routed_at = time.monotonic()
            if state == "ready":
                self._routed_at += _ROUTING_SECONDS

    def _without_new_kinds(self, links: list[Link]) -> list[Link]:
        """Hold back the links that have never pointed here, while calls may go to pods that lack their kind."""
        new = [link for link in links if link.label not in self._wired]
        if not new:
            return links
        if is_rolling_out(read_endpoints(self._client, self._service)):
            self._rolled_out_at = math.inf
            labels = ", ".join(link.label for link in new)
            self._log_once("rollout", f"waiting for the rollout to end before wiring {labels}", logging.INFO)
        elif self._rolled_out_at == math.inf:
            self._rolled_out_at = time.monotonic() + _ROUTING_SECONDS
            self._resolved("rollout")
        seconds = self._rolled_out_at - time.monotonic()
        if seconds <= 0:
            return links
        self._again_in(seconds)
        return [link for link in links if link not in new]

    def _without_missing_webhooks(self, links: list[Link]) -> list[Link]:
        """Report them instead: a configuration made here would never get a caBundle, and would refuse every write."""
        missing = [link for link in links if link.collection != CRDS and not link.webhooks]
        if missing:
            self._log_once("missing", ", ".join(f"{link.label} is missing; apply the manifests" for link in missing))
        else:
            self._resolved("missing")
        return [link for link in links if link not in missing]

    def _repair(self, links: Sequence[Link | Stray]) -> list[ApiError]:
        """Point these links at the Service. Returns the refusals, so that one does not hold up the other links."""
        address = Address(self._service, self._certificates.bundle if self._certificates else None)
        errors = []
        for link in links:
            if link.matches(address) or self._stopped.is_set():
                continue
            backoff = self._backoffs.setdefault(link.label, Backoff(link.label))
            if seconds := backoff.wait(address, link.live):
                self._again_in(seconds)
                continue
            try:
                link.repair(self._client, address, self._policy)
            except ApiError as error:
                errors.append(error)
                continue
            backoff.wrote()
            _REPAIRS.labels(link.label).inc()
            _log.info("pointed it at the Service", extra={"fields": {"object": link.label}})
        return errors

    def _report_drift(self, live: _LiveKind) -> None:
        name = live.kind.definition.name
        differences = drift(live.kind, live.crd, live.links, self._service)
        _DRIFT.labels(name).set(bool(differences))
        if differences:
            self._log_once(f"drift {name}", f"{name} has drifted: {'; '.join(differences)}")
        else:
            self._resolved(f"drift {name}")

    def _again_in(self, seconds: float) -> None:
        """Have the next pass start within this time, even if nothing changes."""
        self._next_pass_at = min(self._next_pass_at, time.monotonic() + seconds)

    def _log_once(self, topic: str, message: str, level: int = logging.WARNING) -> None:
        """Log a state when it begins, not on every pass."""
        if message != self._last_logged.get(topic):
            _log.log(level, "%s", message)
        self._last_logged[topic] = message

    def _resolved(self, topic: str) -> None:
        """The state has ended, so `_log_once` reports it again if it returns."""
        self._last_logged[topic] = None


def _bundles(links: list[Link]) -> list[bytes]:
    return [bundle for link in links for bundle in link.bundles]


def _retry_seconds(failures: int) -> float:
    """A pause that doubles with each failure in a row, with jitter so that replicas fall out of step."""
    return min(0.05 * 2.0 ** min(failures, 10), _LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)

"""The background work of `serve --service`, on threads of its own, so that serving never waits for the API server.

Watches only wake it. Each pass reads everything afresh, the links before the Secret, and writes under a
resourceVersion precondition. So a slow replica can never put an older bundle over a newer one.
"""

import logging
import random
import threading
import time
from collections.abc import Callable

from prometheus_client import Counter, Gauge

from crdhook.cluster.client import METADATA_ONLY, ApiClient, ApiError
from crdhook.cluster.reconcile.backoff import Backoff
from crdhook.cluster.reconcile.drift import drift
from crdhook.cluster.reconcile.secret import SharedCertificates
from crdhook.cluster.register import unknown_versions
from crdhook.cluster.wiring import Link, read_links, service_state
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS, Service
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


class Reconciler:
    def __init__(
        self,
        client: ApiClient,
        kinds: list[Kind],
        service: Service,
        policy: Policy,
        certificates: SharedCertificates | None,
        tls_unready: Callable[[], str | None],
    ) -> None:
        """Without `certificates`, they and every caBundle belong to someone else."""
        self._client = client
        self._kinds = kinds
        self._service = service
        self._policy = policy
        self._certificates = certificates
        self._tls_unready = tls_unready
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._backoffs: dict[str, Backoff] = {}
        self._said: dict[str, str | None] = {}
        self._routed_at: float | None = None
        self._next = 0.0
        self.unready: str | None = "starting"
        """Why the replica has not become ready. Once None it stays None, whatever becomes of the API server."""

    def start(self) -> None:
        target = self._client.target
        _log.info("using %s", target, extra={"fields": {"context": target.context, "server": target.cluster.server}})
        service = self._service
        watched = [(collection, kind.definition.name) for kind in self._kinds for collection in (CRDS, *ROUTES)]
        watched += [(service.collection(plural), service.name) for plural in ("services", "endpoints")]
        watched += [(service.collection("secrets"), service.secret)] if self._certificates else []
        for arguments in watched:
            threading.Thread(target=self._watch, args=arguments, daemon=True).start()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def _watch(self, collection: str, name: str) -> None:
        """Each watch starts from the API server's cache, so there is no resourceVersion to expire."""
        # Without "0" the cache must first catch up with etcd, and for a quiet resource an older etcd never tells it.
        query = {"fieldSelector": f"metadata.name={name}", "resourceVersion": "0"}
        failures = 0
        last: str | None = None
        while not self._stopped.is_set():
            started, seen = time.monotonic(), None
            try:
                for event in self._client.watch(collection, query, METADATA_ONLY):
                    seen = member(event, "object", "metadata", "resourceVersion")
                    if seen != last:
                        self._wake.set()
                    last = seen
                self._say(f"watch {collection}/{name}", None)
            except Exception as error:  # nothing may end this thread
                self._say(f"watch {collection}/{name}", f"cannot watch {name}: {error}")
            if seen is None and last is not None:  # deleted between two watches, or no watch to be had
                self._wake.set()
                last = None
            failures = failures + 1 if time.monotonic() - started < _LONGEST_RETRY_SECONDS else 0
            self._stopped.wait(_retry_seconds(failures))

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            self._wake.clear()
            self._next = time.monotonic() + _RESYNC_SECONDS
            _RECONCILES.inc()
            try:
                self._reconcile()
                self._say("reconcile", None)
                failures = 0
            except Exception as error:
                failures += 1
                self._again_in(_retry_seconds(failures))
                if not (isinstance(error, ApiError) and error.status == 409):  # another replica was first
                    self._failed(error)
            self._stopped.wait(0.05)  # lets a burst of events become one pass
            self._wake.wait(self._next - time.monotonic())

    def _failed(self, error: Exception) -> None:
        _ERRORS.inc()
        if not isinstance(error, CrdhookError):
            _log.exception("unexpected error while reconciling")
        self._say("reconcile", f"cannot reconcile: {error}")
        if self.unready:
            self.unready = str(error) or type(error).__name__

    def _reconcile(self) -> None:
        found = [(kind, *read_links(self._client, kind, self._service)) for kind in self._kinds]
        links = [link for _, _, kind_links in found for link in kind_links]
        ours = [link for link in links if link.points_at(self._service)]
        certificates = self._certificates
        if certificates:
            self._again_in(certificates.refresh([link.bundle for link in ours]))
        errors = self._repair(ours)
        bundles = [link.bundle for link in ours]
        if certificates:
            self._again_in(certificates.serve(bundles))
        if self.unready:
            reasons = [unknown_versions(kind, crd) for kind, crd, kind_links in found if kind_links]
            if certificates:
                untrusting = [link.label for link in ours if not certificates.trusted([link.bundle])]
                reasons += [f"the CA is not yet in the caBundle of {label}" for label in untrusting]
            self._set_unready(next(filter(None, reasons), None) or self._tls_unready())
        for kind, crd, kind_links in found:
            self._report(kind, crd, kind_links)
        errors += self._switch_over([link for link in links if not link.points_at(self._service)])
        if errors:
            raise errors[0]

    def _set_unready(self, reason: str | None) -> None:
        self.unready = reason
        self._say("unready", reason and f"not ready: {reason}")
        if reason is None:
            _log.info("ready")
        elif self._tls_unready():
            self._again_in(0.5)  # files in --cert-dir arrive without an event

    def _switch_over(self, links: list[Link]) -> list[ApiError]:
        """Take over what points elsewhere or nowhere, but only when a call to the Service would be answered."""
        state = service_state(self._client, self._service)
        if state in ("absent", "unready"):
            self._routed_at = None
        elif self._routed_at is None:
            self._routed_at = time.monotonic() + (_ROUTING_SECONDS if state == "ready" else 0)
        if not self._certificates:
            # A configuration made here would never get a caBundle, and would refuse every write.
            missing = [link for link in links if link.collection != CRDS and not link.webhook]
            self._say("missing", ", ".join(f"{link.label} is missing; apply the manifests" for link in missing) or None)
            links = [link for link in links if link not in missing]
        waiting = bool(links) and self._routed_at is None
        self._say("service", f"waiting for the Service {self._service}, which is {state}" if waiting else None, "info")
        if not links or self.unready or self._routed_at is None:
            return []
        if (seconds := self._routed_at - time.monotonic()) > 0:
            self._again_in(seconds)
            return []
        return self._repair(links)

    def _repair(self, links: list[Link]) -> list[ApiError]:
        """One object's refusal does not hold up the others."""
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

    def _report(self, kind: Kind, crd: Object | None, links: list[Link]) -> None:
        name = kind.definition.name
        differences = drift(kind, crd, links, self._service) if crd else ["the CRD does not exist"]
        _DRIFT.labels(name).set(bool(differences))
        self._say(f"drift {name}", f"{name} has drifted: {'; '.join(differences)}" if differences else None)

    def _again_in(self, seconds: float) -> None:
        self._next = min(self._next, time.monotonic() + seconds)

    def _say(self, topic: str, message: str | None, level: str = "warning") -> None:
        """Log a state when it begins, not on every pass."""
        if message and message != self._said.get(topic):
            getattr(_log, level)("%s", message)
        self._said[topic] = message


def _retry_seconds(failures: int) -> float:
    return min(0.05 * 2.0 ** min(failures, 10), _LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)

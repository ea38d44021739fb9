"""The background work of `serve --service`, on threads of its own, so that serving never waits for the API server.

Watches say what to read again. Each pass reads the links before the Secret, and writes under a resourceVersion
precondition. So a slow replica can never put an older bundle over a newer one.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence

from prometheus_client import Counter, Gauge

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.endpoints import slice_selector
from crdhook.cluster.reconcile.backoff import Backoff, retry_seconds
from crdhook.cluster.reconcile.drift import drift
from crdhook.cluster.reconcile.live_kinds import LiveKind, LiveKinds
from crdhook.cluster.reconcile.notices import WIRING_ERRORS, Notices
from crdhook.cluster.reconcile.renamed import why_misnamed
from crdhook.cluster.reconcile.routing import Routing
from crdhook.cluster.reconcile.secret import SharedCertificates
from crdhook.cluster.reconcile.strays import Stray, own_role, read_strays, stray_names
from crdhook.cluster.reconcile.watches import Selection, Watches, covering
from crdhook.cluster.register import unknown_versions
from crdhook.cluster.wiring import Link
from crdhook.errors import CrdhookError
from crdhook.install.names import CLUSTER_ROLES, CRDS, VALIDATING, Service
from crdhook.install.webhooks import ROUTES, Address, Policy
from crdhook.jsontree.values import Object
from crdhook.metrics import REGISTRY
from crdhook.resource import Kind

_log = logging.getLogger(__name__)
_RECONCILES = Counter("crdhook_wiring_reconciles", "Passes over the Secret and the wiring.", registry=REGISTRY)
_REPAIRS = Counter("crdhook_wiring_repairs", "Writes to CRDs and configurations.", ["object"], registry=REGISTRY)
_DRIFT = Gauge("crdhook_schema_drift", "1 while the cluster differs from the app.", ["resource"], registry=REGISTRY)

_RESYNC_SECONDS = 300
_POLL_SECONDS = 2
_KINDS_POLLED_PER_SECOND = 4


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
        self._service = service
        self._policy = policy
        self._certificates = certificates
        self._tls_unready = tls_unready
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._backoffs: dict[str, Backoff] = {}
        self._notices = Notices()
        self._kinds = LiveKinds(client, kinds, service)
        self._watches = Watches(client, self._notices, self._changed, self._missed)
        self._poll_seconds = max(_POLL_SECONDS, len(kinds) / _KINDS_POLLED_PER_SECOND)
        self._routing = Routing(client, service)
        self._role: Object | None = None
        self._stray_names: list[str] = []
        self._wired: set[str] = set()  # the labels of the links that this replica has seen pointing at the Service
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

    def takes_token(self, link: Link) -> bool:
        """Whether the configuration calls the Service, and every pod behind that answers at a path with a token."""
        return link.points_at(self._service) and (all(link.tokens) or self._routing.until_rolled_out() <= 0)

    def _keep_watching(self) -> None:
        service = self._service
        names = {collection: self._kinds.names(collection) + self._stray_names for collection in ROUTES}
        names[CRDS] = self._kinds.names(CRDS)
        names[service.collection("services")] = [service.name]
        if self._role:
            names[CLUSTER_ROLES] = [self._role["metadata"]["name"]]
        if self._certificates:
            names[service.collection("secrets")] = [service.secret]
        selections = [Selection(service.endpoint_slices, labels=slice_selector(service))]
        for collection in names:
            selections += covering(collection, names[collection])
        self._watches.keep(selections)

    def _changed(self, collection: str, name: str, version: str | None) -> None:
        may_be_anyones = collection == CRDS or collection in ROUTES
        if self._kinds.notice(collection, name, version) or name in self._stray_names or not may_be_anyones:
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
        """One pass. Links that point at the Service already are repaired at once; the others wait for a ready pod."""
        longest_age = _RESYNC_SECONDS if self._watches.all_work else self._poll_seconds
        for live in self._kinds.refresh(longest_age):
            self._report_drift(live)
        self._again_in(self._kinds.seconds_left(longest_age))
        links = [link for live in self._kinds for link in live.links]
        ours = [link for link in links if link.points_at(self._service)]
        self._wired.update(link.label for link in ours)
        strays = self._find_strays()
        if self._certificates:
            self._again_in(self._certificates.refresh(_bundles(ours)))
        errors = self._repair([*ours, *strays])
        if self._certificates:
            self._again_in(self._certificates.serve(_bundles(ours)))  # as the repairs left them
        if self.unready:
            self._set_unready(self._why_unready(ours))
        errors += self._switch_over([link for link in links if not link.points_at(self._service)])
        if errors:
            raise errors[0]

    def _find_strays(self) -> list[Stray]:
        """The configurations of another release that call the Service. Watches them from now on."""
        self._role = own_role(self._client, self._service)
        self._stray_names = stray_names(self._role, self._kinds.names(VALIDATING))
        self._keep_watching()
        strays = read_strays(self._client, self._service, self._stray_names)
        if strays:
            labels = ", ".join(stray.label for stray in strays)
            self._notices.say(
                "strays", f"this app lacks the kinds of {labels}; delete them unless a rollout is under way"
            )
        else:
            self._notices.resolved("strays")
        return strays

    def _why_unready(self, ours: list[Link]) -> str | None:
        """The first reason why a call to this replica could fail, or None."""
        if reason := why_misnamed(self._client, self._service):
            return reason
        for live in self._kinds:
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
        self._notices.say("unready", f"not ready: {reason}")
        if self._tls_unready():
            self._again_in(0.5)  # files in --cert-dir arrive without an event

    def _switch_over(self, links: list[Link]) -> list[ApiError]:
        """Take over what points elsewhere or nowhere, but only when a call to the Service would be answered."""
        routed_in = self._routing.until_routed()
        links = self._without_new_kinds(links)
        if not self._certificates:
            links = self._without_missing_webhooks(links)
        if links and routed_in == math.inf:
            message = f"waiting for the Service {self._service}, which is {self._routing.state}"
            self._notices.say("service", message, logging.INFO)
        else:
            self._notices.resolved("service")
        if not links or self.unready:
            return []
        if routed_in > 0:
            self._again_in(min(routed_in, _POLL_SECONDS))  # nothing watches Endpoints, which may stand in for slices
            return []
        for link in links:
            if link.label in self._wired and self._role:
                # It has been deleted, perhaps as the first step of an uninstall. If so, it must go with the rest.
                link.owner = _reference(self._role)
        return self._repair(links)

    def _without_new_kinds(self, links: list[Link]) -> list[Link]:
        """Hold back the links that have never pointed here, while calls may go to pods that lack their kind."""
        new = [link.label for link in links if link.label not in self._wired]
        seconds = self._routing.until_rolled_out() if new else 0
        if seconds <= 0:
            self._notices.resolved("rollout")
            return links
        self._notices.say("rollout", f"waiting for the rollout to end before wiring {', '.join(new)}", logging.INFO)
        self._again_in(min(seconds, _POLL_SECONDS))
        return [link for link in links if link.label in self._wired]

    def _without_missing_webhooks(self, links: list[Link]) -> list[Link]:
        """Report them instead: a configuration made here would never get a caBundle, and would refuse every write."""
        missing = [link for link in links if link.collection != CRDS and not link.webhooks]
        if missing:
            self._notices.say("missing", ", ".join(f"{link.label} is missing; apply the manifests" for link in missing))
        else:
            self._notices.resolved("missing")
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
                if isinstance(link, Link):
                    self._kinds.forget(link.kind)
                continue
            backoff.wrote()
            _REPAIRS.labels(link.label).inc()
            _log.info("pointed it at the Service", extra={"fields": {"object": link.label}})
        return errors

    def _report_drift(self, live: LiveKind) -> None:
        name = live.kind.definition.name
        differences = drift(live.kind, live.crd, live.links, self._service)
        _DRIFT.labels(name).set(bool(differences))
        if differences:
            self._notices.say(f"drift {name}", f"{name} has drifted: {'; '.join(differences)}")
        else:
            self._notices.resolved(f"drift {name}")

    def _again_in(self, seconds: float) -> None:
        """Have the next pass start within this time, even if nothing changes."""
        self._next_pass_at = min(self._next_pass_at, time.monotonic() + seconds)


def _bundles(links: list[Link]) -> list[bytes]:
    """Each once, as there may be hundreds of links and parsing one is slow."""
    return list(dict.fromkeys(bundle for link in links for bundle in link.bundles))


def _reference(role: Object) -> Object:
    return {key: role[key] for key in ("apiVersion", "kind")} | {key: role["metadata"][key] for key in ("name", "uid")}

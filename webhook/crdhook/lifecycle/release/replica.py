"""The thread in each pod that says when the pod may serve, and that leads a release if no other pod does."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from crdhook import metrics
from crdhook.app import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.rollout import Holdup, Member, Release, Rollout, apps_collection, cards_name
from crdhook.cluster.watches import Notices, Selection, Watches, covering
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS, FIELD_MANAGER, is_detached
from crdhook.install.webhooks import Address
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.release import has_reached, read_stamp
from crdhook.lifecycle.release.readiness import Readiness
from crdhook.lifecycle.release.steps import Call, HeldUp, Steps, Timing, converts_through

# Which replica leads. The Lease is held only while there is work, so an install at rest writes nothing.

_API_VERSION = "coordination.k8s.io/v1"
_SECONDS = 15


class Lease:
    def __init__(self, client: ApiClient, replica: Member) -> None:
        self._client = client
        self._member = replica
        self._identity = replica.uid or str(uuid.uuid4())
        self._collection = f"/apis/{_API_VERSION}/namespaces/{replica.service.namespace}/leases"
        self._path = f"{self._collection}/{replica.service.name}"
        self._held: Object | None = None
        self._seen_version = ""
        self._seen_at = 0.0

    def hold(self, rollout: Rollout) -> bool:
        """Take the Lease or renew it. False if another replica has it."""
        live = self._client.find(self._path)
        if live is None:
            live = self._member.create(_API_VERSION, "Lease", self._member.service.name, self._collection, rollout)
        self._held = None
        if self._is_taken(live, rollout):
            return False
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        self._held = self._write(live, holderIdentity=self._identity, leaseDurationSeconds=_SECONDS, renewTime=now)
        return self._held is not None

    def give_up(self) -> None:
        if self._held:
            self._write(self._held, holderIdentity=None)
            self._held = None

    def _is_taken(self, live: Object, rollout: Rollout) -> bool:
        """Goes by when this replica saw the last renewal, since the holder's clock may be off."""
        if live["metadata"]["resourceVersion"] != self._seen_version:
            self._seen_version, self._seen_at = live["metadata"]["resourceVersion"], time.monotonic()
        holder = member(live, "spec", "holderIdentity")
        if holder in (None, "", self._identity):
            return False
        if self._member.uid and holder not in {pod.uid for pod in rollout.pods if not pod.terminating}:
            return False
        return time.monotonic() - self._seen_at < _SECONDS

    def _write(self, live: Object, **spec: object) -> Object | None:
        """None if another replica was first."""
        precondition = {"resourceVersion": live["metadata"]["resourceVersion"]}
        try:
            return self._client.patch(self._path, {"metadata": precondition, "spec": spec})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return None


_log = logging.getLogger(__name__)

# The thread.

_POLL_SECONDS = 1
_RESYNC_SECONDS = 600  # also how often the objects are searched for values in the fields that a CRD keeps for them
_LONGEST_RETRY_SECONDS = 10
_QPS = 50
_PAGE_SIZE = 50  # an object may have 1.5 MB, and the pod has a memory limit


class _Superseded(Exception):
    """The work in hand is no longer wanted, or no longer this replica's. Not a CrdhookError, which retries catch."""


class _Setback(NamedTuple):
    holdup: Holdup
    until: float
    failures: int


class Releases:
    def __init__(
        self,
        client: ApiClient,
        replica: Member,
        kinds: list[Kind],
        timing: Timing,
        address_for: Callable[[Kind], Address | None],
        call: Call,
    ) -> None:
        """`address_for` says where the API server finds the replicas, once the kind's admission is in force."""
        self._client = client
        self._member = replica
        self._all_kinds = kinds
        self._kinds = [kind for kind in kinds if replica.release.manages_crds and kind.converter]
        self._address_for = address_for
        api = client.paced(_QPS, _PAGE_SIZE)
        self._readiness = Readiness(api, replica, self._kinds, self._read_crd, timing.settle)
        self._steps = Steps(api, replica.service, timing, call, self)
        self._lease = Lease(client, replica)
        self._notices = Notices()
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._watches = Watches(client, self._notices, self._changed, self._missed)
        self._crds: dict[str, Object | None] = {}
        self._stale: set[str] = set()
        self._existed: set[str] = set()
        self._searched_at: dict[str, float] = {}
        self._setbacks: dict[str, _Setback] = {}
        self._holdups: list[Holdup] = []
        self._rollout = Rollout([], "", {})
        self._confirmed_at = 0.0
        self._unready: str | None = "starting"

    def unready(self) -> str | None:
        """Why the replica may not take calls yet. Once None it stays None."""
        return self._unready

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True, name="crdhook-releases").start()

    def stop(self) -> None:
        """Begin no more writes. Does not wait for the thread."""
        self._stopped.set()
        self._wake.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            is_at_rest = False
            try:
                is_at_rest = self._pass()
            except _Superseded:
                continue
            except Exception as error:  # nothing may end this thread
                self._failed(error)
            self._stopped.wait(0.05)  # lets a burst of events become one pass
            self._wake.wait(_RESYNC_SECONDS if is_at_rest else _POLL_SECONDS)
        self._watches.keep([])

    def _failed(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.status == 409:  # another replica was first
            return
        if not isinstance(error, CrdhookError):
            _log.exception("unexpected error in a release")
        message = str(error) or type(error).__name__
        self._unready = self._unready and message
        with suppress(CrdhookError):
            self._report([Holdup("replicas", message)])

    def _pass(self) -> bool:
        """Do what can be done now. Returns whether the cluster has the release."""
        self._watches.keep(self._selections())
        rollout = self._member.look()
        if _decisive(rollout) != _decisive(self._rollout):
            self._setbacks.clear()
        self._rollout = rollout
        if self._unready:
            holdups = self._readiness.holdups(rollout) if self._member.release.manages_crds else []
            self._unready = f"{holdups[0].subject}: {holdups[0].message}" if holdups else None
            if holdups:
                self._report(holdups if rollout.is_wished else [])
                return False
        wish = rollout.wish
        tasks = {kind.crd.name: self._task(kind, wish) for kind in self._kinds if wish and wish.manages_crds}
        work = {name: task for name, task in tasks.items() if task}
        is_reached = not work and rollout.is_complete and all(map(self._address_for, self._all_kinds))
        if not work:
            self._lease.give_up()
        leads = bool(work) and self._lease.hold(rollout)
        setbacks = [self._attempt(name, task) for name, task in work.items() if leads]
        self._report([setback.holdup for setback in setbacks if setback], reached=is_reached)
        return is_reached

    def _task(self, kind: Kind, wish: Release) -> Callable[[], None] | None:
        """The step that the kind's CRD is due for, if any."""
        name = kind.crd.name
        crd, wished = self._read_crd(name), wish.kinds.get(name)
        if is_detached(crd) or member(crd, "metadata", "deletionTimestamp"):
            return None
        if name not in wish.kinds:
            return partial(self._steps.clear, name, None) if converts_through(crd, self._member.service) else None
        if wished is None:  # the CRD is someone else's from now on
            return None
        live = {entry["name"] for entry in member(crd, "spec", "versions") or ()}
        if not live <= set(wished.names):
            can_convert = live <= kind.crd.versions.keys() and not live.isdisjoint(wished.names)
            return partial(self._steps.clear, name, wished) if can_convert else None
        if not self._rollout.is_complete:
            return None
        is_search_due = time.monotonic() > self._searched_at.get(name, -math.inf) + _RESYNC_SECONDS
        if has_reached(crd, wished) and not (read_stamp(crd, wished.digest).kept and is_search_due):
            return None
        return partial(self._advance, kind)

    def _advance(self, kind: Kind) -> None:
        name = kind.crd.name
        address, own = self._address_for(kind), self._member.release.kinds[name]
        if address is None or own is None:
            raise HeldUp("waiting for the Service and the webhook configurations", 0.2)
        if self._read_crd(name) is None:
            if name in self._existed:  # as in an uninstall, which must not leave a new one behind
                raise HeldUp("the CRD has been deleted; to have it made again, restart the Deployment", blocked=True)
            self._steps.create(kind, address)
        self._steps.advance(kind, address, own)
        self._searched_at[name] = time.monotonic()

    def _attempt(self, name: str, task: Callable[[], None]) -> _Setback | None:
        """Run a step unless it is too soon after the last try. One kind's trouble does not hold up another."""
        last, began = self._setbacks.pop(name, None), time.monotonic()
        if last is None or began >= last.until:
            try:
                task()
                return None
            except CrdhookError as error:
                last = _setback(name, error, last.failures if last else 0, began)
            finally:
                self._stale.add(name)
        self._setbacks[name] = last
        return last

    def _report(self, holdups: list[Holdup], *, reached: bool = False) -> None:
        metrics.RELEASE_PENDING.set(not reached)
        metrics.RELEASE_BLOCKED.set(any(holdup.blocked for holdup in holdups))
        for holdup in holdups:
            if holdup not in self._holdups:
                self.announce(holdup.subject, holdup.message, warning=holdup.blocked)
        self._holdups = holdups
        self._member.report(holdups, self._rollout, reached=reached)

    # What `Steps` asks of its leader

    def confirm(self) -> None:
        now = self._member.look()
        if self._stopped.is_set() or _decisive(now) != _decisive(self._rollout) or not self._lease.hold(now):
            raise _Superseded
        self._confirmed_at = time.monotonic()

    def progress(self, name: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._confirmed_at > 2 * _POLL_SECONDS:
            self.confirm()
            of_all = f" of {total:,}" if total else ""
            self._member.report([Holdup(name, f"rewriting objects: {done:,}{of_all}")], self._rollout)

    def announce(self, name: str, message: str, *, warning: bool = False) -> None:
        """In the log, and in an Event of the Deployment."""
        _log.log(logging.WARNING if warning else logging.INFO, "%s", message, extra={"fields": {"resource": name}})
        if not self._rollout.deployment:
            return
        service, now = self._member.service, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        event = {
            "metadata": {"name": f"{service.name}.{time.time_ns():x}"},
            "involvedObject": self._rollout.deployment | {"namespace": service.namespace},
            "type": "Warning" if warning else "Normal",
            "reason": "Release",
            "message": f"{name}: {message}",
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with suppress(CrdhookError):  # the log has it
            self._client.create(service.collection("events"), event)

    # The CRDs, kept until a watch says that they have changed

    def _read_crd(self, name: str) -> Object | None:
        is_watched = name in self._member.release.kinds
        if name in self._stale or name not in self._crds or not is_watched:
            self._stale.discard(name)
            self._crds.pop(name, None)
            self._crds[name] = self._client.find(f"{CRDS}/{name}")
        if self._crds[name]:
            self._existed.add(name)
        return self._crds[name]

    def _selections(self) -> list[Selection]:
        service = self._member.service
        selections = covering(CRDS, [kind.crd.name for kind in self._kinds])
        if self._member.uid:
            selections += covering(service.collection("configmaps"), [cards_name(service)])
            for collection in (service.collection("pods"), apps_collection(service, "replicasets")):
                selections.append(Selection(collection, labels=self._member.selector))
        return selections

    def _changed(self, collection: str, name: str, _: str | None) -> None:
        if collection == CRDS and name not in self._member.release.kinds:
            return
        if collection == CRDS:
            self._stale.add(name)
        self._wake.set()

    def _missed(self) -> None:
        self._stale.update(self._member.release.kinds)
        self._wake.set()


def _decisive(rollout: Rollout) -> object:
    """All of a rollout that the choice of a step depends on."""
    return rollout.wish, rollout.is_complete


def _setback(name: str, error: CrdhookError, failures: int, began: float) -> _Setback:
    """What to say of a step that did not end, and when to try it again."""
    now = time.monotonic()
    if isinstance(error, HeldUp) and error.seconds:
        return _Setback(Holdup(name, str(error)), now + error.seconds, 0)
    # The first refusal may come of a pod that was being replaced.
    blocked = isinstance(error, HeldUp) and error.blocked and failures > 0
    pause = min(0.1 * 2 ** min(failures, 10), _LONGEST_RETRY_SECONDS) + min(failures, 10) * (now - began)
    return _Setback(Holdup(name, str(error), blocked), now + pause, failures + 1)

"""What background threads share: watches and what they keep current, pauses, and logging a state once."""

import logging
import random
import threading
import time
from collections.abc import Callable, Collection, Iterator
from queue import SimpleQueue
from typing import NamedTuple

from prometheus_client import Counter

from crdhook.app import Kind
from crdhook.cluster.client import METADATA_ONLY, ApiClient
from crdhook.cluster.wiring import WebhookReference, read_links
from crdhook.install.names import CRDS, FIELD_MANAGER
from crdhook.install.webhooks import ROUTES
from crdhook.jsontree.values import Object, member
from crdhook.metrics import REGISTRY

# Log a state when it begins, not on every pass.

_log = logging.getLogger(__name__)
WIRING_ERRORS = Counter("crdhook_wiring_errors", "Passes and token rotations that failed.", registry=REGISTRY)


class Notices:
    def __init__(self) -> None:
        self._last: dict[str, str] = {}

    def say(self, topic: str, message: str, level: int = logging.WARNING) -> None:
        if message != self._last.get(topic):
            _log.log(level, "%s", message)
        self._last[topic] = message

    def resolved(self, topic: str) -> None:
        """The state has ended, so `say` reports it again if it returns."""
        self._last.pop(topic, None)


# Pauses: after a failure, and in a fight with another writer, since every change of a CRD ends its watches.

_CONFLICTS = Counter(
    "crdhook_wiring_conflicts",
    "Repairs delayed because another writer keeps undoing them.",
    ["object"],
    registry=REGISTRY,
)
_FREE_REPAIRS = 5
_LONGEST_SECONDS = 60
_FORGET_SECONDS = 120
LONGEST_RETRY_SECONDS = 5


def retry_seconds(failures: int) -> float:
    """A pause that doubles with each failure in a row, with jitter so that replicas fall out of step."""
    return min(0.05 * 2.0 ** min(failures, 10), LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)


class Backoff:
    """Counts repeated writes of the same value to one object. A new value, as in a rotation, starts afresh."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._value: object = None
        self._repairs = 0
        self._last_write = 0.0
        self._reported = False
        _CONFLICTS.labels(label)  # shows the series at 0, so that its first increase can be seen

    def wait(self, value: object, live: Object | None) -> float:
        """Seconds until this value may be written again; it does not sleep. `live` serves to name the other writer.

        The first five writes are free. Then they are 2, 4, 8... seconds apart, up to a minute.
        """
        idle = time.monotonic() - self._last_write
        if value != self._value or idle > _FORGET_SECONDS:
            self._value, self._repairs = value, 0
        if self._repairs < _FREE_REPAIRS:
            return 0
        doublings = min(self._repairs - _FREE_REPAIRS + 1, 10)
        interval = min(2.0**doublings, _LONGEST_SECONDS)
        seconds = max(0.0, interval - idle)
        if seconds and not self._reported:
            self._reported = True
            self._report_conflict(live, seconds)
        return seconds

    def wrote(self) -> None:
        """Call after each write that succeeded."""
        self._repairs += 1
        self._last_write = time.monotonic()
        self._reported = False

    def _report_conflict(self, live: Object | None, seconds: float) -> None:
        _CONFLICTS.labels(self._label).inc()
        managers = {entry.get("manager", "") for entry in member(live, "metadata", "managedFields") or ()}
        fields = {
            "object": self._label,
            "managers": sorted(managers - {FIELD_MANAGER, "kube-apiserver"}),
            "retrySeconds": round(seconds, 1),
        }
        _log.warning(
            "another writer keeps undoing repairs; backing off. Make it ignore caBundle and spec.conversion",
            extra={"fields": fields},
        )


# Watches, one thread each. Their number does not grow with the app's kinds.


class Selection(NamedTuple):
    """What one watch sees."""

    collection: str
    fields: str | None = None
    labels: str | None = None


def covering(collection: str, names: Collection[str]) -> list[Selection]:
    """The watch, if any is needed, that sees these objects. A selector can name only one, so for more it sees all."""
    if len(names) > 1:
        return [Selection(collection)]
    return [Selection(collection, fields=f"metadata.name={name}") for name in names]


class Watches:
    def __init__(
        self,
        client: ApiClient,
        notices: Notices,
        changed: Callable[[str, str, str | None], None],
        missed: Callable[[], None],
    ) -> None:
        """Both callbacks are called on a watch's thread.

        `changed` gets an object's collection, name and resourceVersion, which is None once it is deleted. `missed` is
        called when a watch that has failed works again.
        """
        self._client = client
        self._notices = notices
        self._changed = changed
        self._missed = missed
        self._ended: dict[Selection, threading.Event] = {}
        self._failing: set[Selection] = set()

    def keep(self, selections: Collection[Selection]) -> None:
        """Start the watches that are missing, and let the others end."""
        for selection in self._ended.keys() - selections:
            self._ended.pop(selection).set()
        for selection in selections:
            if selection not in self._ended:
                self._ended[selection] = threading.Event()
                threading.Thread(target=self._run, args=(selection, self._ended[selection]), daemon=True).start()

    def _run(self, selection: Selection, ended: threading.Event) -> None:
        failures = 0
        versions: dict[str, str] = {}
        while not ended.is_set():
            started = time.monotonic()
            try:
                versions = self._watch(selection, versions)
            except Exception as error:  # nothing may end this thread
                self._failed(selection, error)
            if time.monotonic() - started < LONGEST_RETRY_SECONDS:  # even without an error, or this loop could spin
                failures += 1
            else:
                failures = 0
            ended.wait(retry_seconds(failures))

    def _watch(self, selection: Selection, known: dict[str, str]) -> dict[str, str]:
        """One request, which lasts a minute. Takes and returns each object's resourceVersion, by its name.

        It starts from the API server's cache, with an event for each object, so there is no resourceVersion to expire.
        """
        # Without "0" the cache must first catch up with etcd, and an older etcd may never tell it that it has.
        query = {"fieldSelector": selection.fields, "labelSelector": selection.labels, "resourceVersion": "0"}
        versions: dict[str, str] = {}
        for event in self._client.watch(selection.collection, query, METADATA_ONLY):
            self._works(selection)
            name, version = (event["object"]["metadata"][key] for key in ("name", "resourceVersion"))
            if event["type"] == "DELETED":
                versions.pop(name, None)
                self._changed(selection.collection, name, None)
                continue
            versions[name] = version
            if known.pop(name, None) != version:
                self._changed(selection.collection, name, version)
        self._works(selection)
        for name in known:  # deleted between two requests
            self._changed(selection.collection, name, None)
        return versions

    def _failed(self, selection: Selection, error: Exception) -> None:
        plural = selection.collection.rpartition("/")[2]
        self._notices.say(f"watch {selection}", f"cannot watch {plural}: {error}")
        WIRING_ERRORS.inc()
        self._failing.add(selection)

    def _works(self, selection: Selection) -> None:
        if selection in self._failing:
            self._failing.discard(selection)
            self._notices.resolved(f"watch {selection}")
            self._missed()


# What a replica has read of each kind, kept until a watch says that it has changed.


class LiveKind(NamedTuple):
    kind: Kind
    crd: Object | None
    links: list[WebhookReference]

    def has_seen(self, collection: str, version: str | None) -> bool:
        """Whether its object in this collection was last read, or written, at this resourceVersion."""
        for link in self.links:
            if link.collection == collection:
                return bool(member(link.live, "metadata", "resourceVersion") == version)
        return collection == CRDS and member(self.crd, "metadata", "resourceVersion") == version


class LiveKinds:
    """Watches call `notice` and `notice_all` from their threads. All else belongs to the thread of the passes."""

    def __init__(self, client: ApiClient, kinds: list[Kind]) -> None:
        self._client = client
        self._kinds = kinds
        self._owners = {(collection, kind.configuration_name): kind for kind in kinds for collection in ROUTES}
        self._owners |= {(CRDS, kind.crd.name): kind for kind in kinds if kind.crd.is_custom}
        self._read: dict[Kind, LiveKind] = {}
        self._events: SimpleQueue[tuple[Kind, str, str | None]] = SimpleQueue()
        self._stale = set(kinds)
        self._missed_events = False
        self._all_read_at = time.monotonic()

    def __iter__(self) -> Iterator[LiveKind]:
        """Every kind, as of the last `refresh`."""
        return (self._read[kind] for kind in self._kinds)

    def names(self, collection: str) -> list[str]:
        """The objects to watch in this collection."""
        return [name for each, name in self._owners if each == collection]

    def notice(self, collection: str, name: str, version: str | None) -> bool:
        """Take note of a change. Returns whether the object belongs to one of the kinds."""
        kind = self._owners.get((collection, name))
        if kind is not None:
            self._events.put((kind, collection, version))
        return kind is not None

    def notice_all(self) -> None:
        self._missed_events = True

    def forget(self, kind: Kind) -> None:
        """Have the next `refresh` read the kind again."""
        self._stale.add(kind)

    def seconds_left(self, longest_age: float) -> float:
        """Until all kinds are due to be read again."""
        return self._all_read_at + longest_age - time.monotonic()

    def refresh(self, longest_age: float) -> Iterator[LiveKind]:
        """Read, and yield, each kind that has changed; or all, if that was last done `longest_age` seconds ago."""
        if self._missed_events or self.seconds_left(longest_age) <= 0:
            self._missed_events = False
            self._all_read_at = time.monotonic()
            self._stale.update(self._kinds)
        latest = {}
        while not self._events.empty():
            kind, collection, version = self._events.get()
            latest[kind, collection] = version
        for (kind, collection), version in latest.items():
            if kind not in self._stale and not self._read[kind].has_seen(collection, version):
                self._stale.add(kind)
        for kind in self._kinds:
            if kind in self._stale:
                self._read[kind] = LiveKind(kind, *read_links(self._client, kind))
                self._stale.remove(kind)
                yield self._read[kind]

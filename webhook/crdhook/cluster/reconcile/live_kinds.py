"""What a replica has read of each kind, kept until a watch says that it has changed."""

import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import NamedTuple

from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient
from crdhook.cluster.wiring import Link, read_links
from crdhook.install.names import CRDS
from crdhook.install.webhooks import ROUTES
from crdhook.jsontree.values import Object, member


class LiveKind(NamedTuple):
    kind: Kind
    crd: Object | None
    links: list[Link]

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

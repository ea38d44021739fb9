"""Watches, one thread each. Their number does not grow with the app's kinds."""

import threading
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from crdhook.cluster.client import METADATA_ONLY, ApiClient
from crdhook.cluster.reconcile.backoff import LONGEST_RETRY_SECONDS, retry_seconds
from crdhook.cluster.reconcile.notices import WIRING_ERRORS, Notices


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

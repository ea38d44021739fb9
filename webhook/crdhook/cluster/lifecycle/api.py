"""Patient use of the API server: a rate limit, retries, and paging that outlives its continue token."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from crdhook.cluster.client import ApiError, Client, Unreachable, object_path
from crdhook.cluster.names import CRDS
from crdhook.errors import CrdhookError
from crdhook.jsondata import Object, member
from crdhook.schema.definition import Definition

_T = TypeVar("_T")
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_BUSY_ATTEMPTS = 12  # for 409 and 429, which pass by themselves
_BROKEN_ATTEMPTS = 5  # for 5xx and no answer: pauses of up to 3 s in all, enough for a replica to be replaced
_RESTARTS = 3


class Page(NamedTuple):
    items: list[Object]
    remaining: int | None
    """How many objects follow, if the API server can tell."""


class Api:
    def __init__(self, client: Client, qps: float = 0, page_size: int = 200, *, patient: bool = True) -> None:
        """A `qps` of 0 sets no limit. Unless `patient`, a server error is final."""
        self._broken_attempts = _BROKEN_ATTEMPTS if patient else 1
        self.client = client
        self._interval = 1 / qps if qps else 0.0
        self._page_size = page_size
        self._lock = threading.Lock()
        self._next = 0.0

    def crd(self, name: str) -> Definition:
        crd = self.client.find(f"{CRDS}/{name}")
        if crd is None:
            raise CrdhookError(f"the cluster has no CRD {name}; check the name and --context")
        return Definition(crd)

    def call(self, request: Callable[[], _T]) -> _T:
        """Run a request that is safe to repeat."""
        attempt = 0
        while True:
            self._await_turn()
            attempt += 1
            pause = min(0.1 * 2**attempt, 5) * random.uniform(0.5, 1)
            try:
                return request()
            except Unreachable:
                if attempt >= self._broken_attempts:
                    raise
            except ApiError as error:
                busy = error.status in (409, 429)
                if attempt >= (_BUSY_ATTEMPTS if busy else self._broken_attempts if error.status >= 500 else 0):
                    raise
                if error.status == 409:
                    pause /= 10
                elif error.status == 429:  # meant for the client, so every thread holds back
                    with self._lock:
                        self._next = max(self._next, time.monotonic() + min(error.retry_after or pause, 30))
                    continue
            time.sleep(pause)

    def patch(self, path: str, body: Any, *, dry_run: bool = False) -> Object:
        """A merge patch, which unlike an apply never creates the object."""
        return self.client.patch(path, body, query={"dryRun": "All" if dry_run else None})

    def pages(
        self, definition: Definition, version: str, namespace: str | None = None, *, metadata_only: bool = False
    ) -> Iterator[Page]:
        """Every object that exists from start to end, at least once."""
        path = object_path(definition, version, namespace)
        headers = {"Accept": METADATA_LIST} if metadata_only else None
        query: dict[str, Any] = {"limit": self._page_size}
        restarts = 0
        while True:
            try:
                listed = self.call(lambda: self.client.request("GET", path, query=query, headers=headers))
            except ApiError as error:
                if error.status != 410 or restarts == _RESTARTS:
                    raise
                # The refusal normally brings a token that goes on from the same key at the present revision.
                query["continue"] = member(error.body, "metadata", "continue")
                restarts += not query["continue"]
                continue
            metadata = listed["metadata"]
            query["continue"] = metadata.get("continue")
            yield Page(listed.pop("items") or [], metadata.get("remainingItemCount") if query["continue"] else 0)
            if not query["continue"]:
                return

    def objects(self, definition: Definition, version: str, namespace: str | None = None) -> Iterator[Object]:
        for page in self.pages(definition, version, namespace):
            yield from page.items

    def _await_turn(self) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(self._next, now)
            self._next = turn + self._interval
        time.sleep(turn - now)


def path_of(definition: Definition, version: str, obj: Object) -> str:
    return object_path(definition, version, obj["metadata"].get("namespace"), obj["metadata"]["name"])


def readable_version(definition: Definition) -> str:
    """The storage version if it is served, since migrated objects are read in it without the webhook."""
    if not definition.served:
        raise CrdhookError(f"the CRD {definition.name} serves no version, so its objects cannot be read; serve one")
    return definition.storage if definition.storage in definition.served else definition.served[0]


def stored_versions(definition: Definition) -> list[str]:
    return member(definition.crd, "status", "storedVersions") or []


def has_webhook(definition: Definition) -> bool:
    return bool(member(definition.crd, "spec", "conversion", "strategy") == "Webhook")


def is_forbidden(error: CrdhookError) -> bool:
    """Whether the credentials are at fault. A webhook's denial can have the code 403 too."""
    return isinstance(error, ApiError) and (error.status == 401 or str(error).startswith("missing permission"))

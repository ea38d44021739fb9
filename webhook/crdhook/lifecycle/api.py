"""Patient use of the API server: a rate limit, retries, and paging that outlives its continue token."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from crdhook.cluster.access.entries import AccessError
from crdhook.cluster.client import ApiClient, object_path
from crdhook.cluster.request import ApiError, Unreachable
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd

_T = TypeVar("_T")
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_CONFLICT_ATTEMPTS = 12
_BROKEN_ATTEMPTS = 5  # for 5xx and no answer: pauses of up to 3 s in all, enough for a replica to be replaced
_EXPIRIES = 3  # of the continue token, with no new object in between


class Page(NamedTuple):
    items: list[Object]
    remaining: int | None
    """How many objects follow, if the API server can tell."""


class Api:
    """An `ApiClient` for long runs over many objects. Threads may share it, and then share its rate limit."""

    def __init__(self, client: ApiClient, qps: float = 0, page_size: int = 200, *, patient: bool = True) -> None:
        """A `qps` of 0 sets no limit. Unless `patient`, a server error is final."""
        self._broken_attempts = _BROKEN_ATTEMPTS if patient else 1
        self.client = client
        self._interval = 1 / qps if qps else 0.0
        self._page_size = page_size
        self._lock = threading.Lock()
        self._next = 0.0

    def crd(self, name: str) -> Crd:
        """The CRD as the cluster has it now. Raises a CrdhookError if there is none."""
        crd = self.client.find(f"{CRDS}/{name}")
        if crd is None:
            raise CrdhookError(f"the cluster has no CRD {name}; check the name and --context")
        return Crd(crd)

    def call(self, request: Callable[[], _T]) -> _T:
        """Run a request that is safe to repeat, and retry it after a conflict, a server error or no answer.

        A 429 is final here, since the client has waited for it already.
        """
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
                if attempt >= self._attempts_allowed(error.status):
                    raise
                if error.status == 409:
                    pause /= 10
            time.sleep(pause)

    def patch(self, path: str, body: Any, *, dry_run: bool = False) -> Object:
        """A merge patch, which unlike an apply never creates the object."""
        return self.client.patch(path, body, query={"dryRun": "All" if dry_run else None})

    def pages(
        self, crd: Crd, version: str, namespace: str | None = None, *, metadata_only: bool = False
    ) -> Iterator[Page]:
        """Every object that exists from start to end, and none twice, in the order of `storage_key`."""
        path = object_path(crd, version, namespace)
        headers = {"Accept": METADATA_LIST} if metadata_only else None
        query: dict[str, Any] = {"limit": self._page_size}
        expiries = 0
        last_key = repeated_until = ""
        while True:
            try:
                listed = self.call(lambda: self.client.request("GET", path, query=query, headers=headers))
            except ApiError as error:
                if error.status != 410 or expiries == _EXPIRIES:
                    raise
                # The refusal normally brings a token that goes on from the same key at the present revision.
                # Without one the list starts again.
                query["continue"] = member(error.body, "metadata", "continue")
                repeated_until = last_key
                expiries += 1
                continue
            metadata = listed["metadata"]
            query["continue"] = metadata.get("continue")
            items = [obj for obj in listed.pop("items") or () if storage_key(obj) > repeated_until]
            if not query["continue"]:
                yield Page(items, 0)
                return
            if items:
                last_key = storage_key(items[-1])
                expiries = 0
                yield Page(items, metadata.get("remainingItemCount"))

    def objects(self, crd: Crd, version: str, namespace: str | None = None) -> Iterator[Object]:
        for page in self.pages(crd, version, namespace):
            yield from page.items

    def metadata(self, crd: Crd) -> Iterator[Object]:
        """Every object, with nothing but its metadata."""
        for page in self.pages(crd, readable_version(crd), metadata_only=True):
            yield from page.items

    def _attempts_allowed(self, status: int) -> int:
        if status == 409:
            return _CONFLICT_ATTEMPTS
        if status >= 500:
            return self._broken_attempts
        return 1

    def _await_turn(self) -> None:
        """Sleep until the rate limit allows another request."""
        with self._lock:
            now = time.monotonic()
            turn = max(self._next, now)
            self._next = turn + self._interval
        time.sleep(turn - now)


def storage_key(obj: Object) -> str:
    """What the API server sorts a list by. It is one string, so `team-a/x` comes before `team/x`."""
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


def path_of(crd: Crd, version: str, obj: Object) -> str:
    """The URL path of an object, in `version`."""
    return object_path(crd, version, obj["metadata"].get("namespace"), obj["metadata"]["name"])


def readable_version(crd: Crd) -> str:
    """The storage version if it is served, since migrated objects are read in it without the webhook."""
    if not crd.served:
        raise CrdhookError(f"the CRD {crd.name} serves no version, so its objects cannot be read; serve one")
    if crd.storage in crd.served:
        return crd.storage
    return str(crd.served[0])


def stored_versions(crd: Crd) -> list[str]:
    return member(crd.manifest, "status", "storedVersions") or []


def stale_versions(crd: Crd) -> list[str]:
    """The versions besides the storage version that etcd may still hold objects in."""
    return [name for name in stored_versions(crd) if name != crd.storage]


def has_webhook(crd: Crd) -> bool:
    return bool(member(crd.manifest, "spec", "conversion", "strategy") == "Webhook")


def is_forbidden(error: CrdhookError) -> bool:
    """Whether the credentials are at fault. A webhook's denial can have the code 403 too."""
    if isinstance(error, AccessError):
        return True
    return isinstance(error, ApiError) and (error.status == 401 or str(error).startswith("missing permission"))

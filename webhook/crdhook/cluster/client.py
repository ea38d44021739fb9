"""The API server as plain dicts and paths. What is slow to import, urllib3 and `kubernetes`, waits for first use."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from crdhook.cluster.access.entries import Destination
from crdhook.cluster.access.kubeconfig import find_target
from crdhook.cluster.request import ApiError as ApiError
from crdhook.cluster.request import ApiRequest, Query
from crdhook.cluster.request import Unreachable as Unreachable
from crdhook.install.names import FIELD_MANAGER
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd

if TYPE_CHECKING:
    from crdhook.cluster.transport import Transport

PatchType = Literal["merge", "json", "strategic", "apply"]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_WATCH_SECONDS = 60  # also bounds how long a silently dead connection goes unnoticed


def group_path(group: str, version: str) -> str:
    """`/apis/example.com/v1`, or `/api/v1` for the core group."""
    parts = ["apis", group, version] if group else ["api", version]
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def object_path(crd: Crd, version: str, namespace: str | None = None, name: str | None = None) -> str:
    """The path of one object or, without a name, of the collection: `/apis/example.com/v1/namespaces/a/lamps/b`."""
    parts = []
    if namespace and crd.namespaced:
        parts += ["namespaces", namespace]
    parts.append(crd.plural)
    if name:
        parts.append(name)
    return group_path(crd.group, version) + "".join(f"/{quote(part, safe='')}" for part in parts)


class ApiClient:
    """One cluster, as one user. Connects on first use, and is safe to share between threads.

    Each call returns the body of the answer. It raises `ApiError` for a refusal, and `Unreachable` for no answer, after
    retrying a 429 or a dead pooled connection. Writes are by the field manager `crdhook`, unless `query` names one.
    """

    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, timeout: float = 70) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._timeout = timeout  # by default, just above the API server's own 60 s
        self._lock = threading.Lock()
        self._transport: Transport | None = None

    @property
    def target(self) -> Destination:
        """The cluster and the user. They are chosen once, and stay the same. Logs nobody in."""
        return self._open().target

    def connect(self) -> None:
        """Load the credentials now, so that a missing kubeconfig fails early. Sends the cluster nothing."""
        self._open().session.connection()

    def get(
        self,
        path: str,
        query: Query | None = None,
        *,
        timeout: float | None = None,
        on_read: Callable[[int], None] | None = None,
    ) -> Object:
        """An object or a list. One that does not exist is an error; `find` gives None for it.

        `on_read` gets the size of each piece of the answer as it arrives, and may wait or raise.
        """
        if timeout is None and on_read is None:
            return self.request("GET", path, query=query)
        request = ApiRequest("GET", path, None, query or {}, {})
        return self._open().exchange(request, timeout or self._timeout, on_read)[1]

    def find(self, path: str) -> Object | None:
        """Like `get`, but None where there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def find_if_allowed(self, path: str, query: Query | None = None) -> Object | None:
        """None also without permission, for what an install with RBAC of its own making can do without."""
        try:
            return self.get(path, query)
        except ApiError as error:
            if error.status in (403, 404):
                return None
            raise

    def create(self, collection: str, body: Object, query: Query | None = None) -> Object:
        """POST a new object to its collection."""
        return self.request("POST", collection, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def replace(self, path: str, body: Object, query: Query | None = None) -> Object:
        """PUT a whole object. Fails with 409 if its resourceVersion is not the live one."""
        return self.request("PUT", path, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def patch(self, path: str, body: Any, how: PatchType = "merge", query: Query | None = None) -> Object:
        """PATCH an object. `how` is a key of PATCH_TYPES; "apply" also creates one that is missing."""
        query = {"fieldManager": FIELD_MANAGER, **(query or {})}
        return self.request("PATCH", path, body, query, {"Content-Type": PATCH_TYPES[how]})

    def delete(self, path: str, query: Query | None = None) -> Object:
        """DELETE an object. One with finalizers may still exist when this returns."""
        return self.request("DELETE", path, query=query)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        """Any request. `body` is sent as JSON, and a `query` parameter that is None is left out."""
        return self.exchange(method, path, body, query, headers)[1]

    def exchange(
        self, method: str, path: str, body: Any, query: Query | None, headers: Mapping[str, str] | None
    ) -> tuple[int, Object]:
        """Like `request`, but returns the HTTP status too, such as 201 for an object that was created."""
        return self._open().exchange(ApiRequest(method, path, body, query or {}, headers or {}), self._timeout)

    def watch(self, collection: str, query: Query | None = None, accept: str = "application/json") -> Iterator[Object]:
        """Yield `{type, object}` events until the API server ends the watch, which it does after a minute."""
        query = {"watch": "true", "timeoutSeconds": _WATCH_SECONDS, **(query or {})}
        request = ApiRequest("GET", collection, None, query, {"Accept": accept})
        for event in self._open().stream(request, _WATCH_SECONDS + 10):
            if event.get("type") == "ERROR":
                raise ApiError(member(event, "object", "code") or 500, event["object"])
            yield event

    def _open(self) -> "Transport":
        from crdhook.cluster.transport import Transport

        with self._lock:
            if self._transport is None:
                self._transport = Transport(find_target(self._kubeconfig, self._context), self._timeout)
            return self._transport

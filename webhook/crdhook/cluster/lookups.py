"""Answering the look-ups of checks and mutators from the API server."""

import time
from collections.abc import Callable
from urllib.parse import quote

from crdhook.admission.lookups import LookupKind, LookupReader, Query
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.errors import CrdhookError
from crdhook.install.rbac import ApiResource
from crdhook.jsontree.values import Object, member

_REQUEST_SECONDS = 4
_SPARE_SECONDS = 0.3
"""Left of the review's time, so that the caller hears of the look-up and not just of a slow check."""
_PAGE = 500
_MOST_MIB = 16
"""Of one list, as JSON. Decoded it takes many times that."""

TakeMemory = Callable[[int, float | None], None]
"""Is told of bytes as they are read. It may wait for room until the deadline, and then raise a CrdhookError."""


class NotServed(CrdhookError):
    """The cluster has no such kind."""

    fix = "install its CRD, or correct looks_up"

    def __init__(self, kind: LookupKind) -> None:
        self.fault = f"the cluster serves no {kind.kind} in {kind.api_version}"
        super().__init__(f"{self.fault}; {self.fix}")


class LiveReader(LookupReader):
    """Asks for no resourceVersion, so each answer holds every write that had finished before it was asked for.

    Only discovery is cached.
    """

    def __init__(self, client: ApiClient, take_memory: TakeMemory = lambda size, deadline: None) -> None:
        self._client, self._take_memory = client, take_memory
        self._served: dict[LookupKind, ApiResource] = {}

    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool:
        return self.discover(kind, deadline).namespaced

    def discover(self, kind: LookupKind, deadline: float | None = None) -> ApiResource:
        """Raises `NotServed`, or the client's error."""
        if known := self._served.get(kind):
            return known
        try:
            resources = self._get(_prefix(kind), deadline, self._counter(deadline)).get("resources") or ()
        except ApiError as error:
            if error.status != 404:
                raise
            resources = ()
        for resource in resources:
            if resource["kind"] == kind.kind and "/" not in resource["name"]:  # not a subresource
                served = self._served[kind] = ApiResource(resource["name"], resource["namespaced"])
                return served
        raise NotServed(kind)

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        path = _prefix(query.kind)
        if query.namespace:
            path += f"/namespaces/{quote(query.namespace, safe='')}"
        path += f"/{self.discover(query.kind, deadline).plural}"
        try:
            if query.name:
                return [self._get(f"{path}/{quote(query.name, safe='')}", deadline, self._counter(deadline))]
            return self._list(path, query, deadline)
        except ApiError as error:
            if error.status == 403:
                raise CrdhookError(f"{error}; `crdhook doctor` shows the fix") from error
            if error.status != 404:
                raise
            if query.name and member(error.body, "details", "name"):
                return []
            # The whole collection is gone, which says nothing about whether the object should exist.
            self._served.pop(query.kind, None)
            raise NotServed(query.kind) from error

    def _list(self, path: str, query: Query, deadline: float | None) -> list[Object]:
        """Every page. The API server takes them all from the moment of the first."""
        envelope = {"apiVersion": query.kind.api_version, "kind": query.kind.kind}  # built-in kinds' items lack it
        parameters = {"limit": str(_PAGE), "labelSelector": query.selector or None}
        items: list[Object] = []
        count = self._counter(deadline)
        while True:
            page = self._get(path, deadline, count, parameters)
            items += [envelope | item for item in page.get("items") or ()]
            parameters["continue"] = member(page, "metadata", "continue")
            if not parameters["continue"]:
                return items

    def _counter(self, deadline: float | None) -> Callable[[int], None]:
        """What holds one look-up to its limits, as its bytes arrive."""
        total = 0

        def count(size: int) -> None:
            nonlocal total
            total += size
            if total > _MOST_MIB << 20:
                raise CrdhookError(f"they take more than {_MOST_MIB} MiB; narrow the list with namespace= or selector=")
            self._take_memory(size, None if deadline is None else deadline - _SPARE_SECONDS)

        count(1)  # so that a look-up is known to have begun while it waits for its answer
        return count

    def _get(
        self,
        path: str,
        deadline: float | None,
        count: Callable[[int], None],
        parameters: dict[str, str | None] | None = None,
    ) -> Object:
        seconds: float = _REQUEST_SECONDS
        if deadline is not None:
            seconds = min(seconds, deadline - time.monotonic() - _SPARE_SECONDS)
        if seconds <= 0:
            raise CrdhookError("the time for this write has run out; try again, or look up less")
        return self._client.get(path, parameters, timeout=seconds, on_read=count)


def _prefix(kind: LookupKind) -> str:
    return f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.version}"

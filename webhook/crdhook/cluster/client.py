"""The API server as plain dicts and paths."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, ProxyError, ReadTimeoutError, SSLError

from crdhook.cluster.connection import open_pool, proxy_for
from crdhook.cluster.kubeconfig import Destination, Login, User, find_target, with_saved_credentials
from crdhook.cluster.login import log_in
from crdhook.errors import CrdhookError, PermissionDenied
from crdhook.install.names import CRDS, FIELD_MANAGER, object_path, storage_key
from crdhook.jsontree.values import Object, decode, deepest, encode, explain, member, outline
from crdhook.problems import printable
from crdhook.schema.crd import Crd

_T = TypeVar("_T")
Query = Mapping[str, str | int | None]
PatchType = Literal["merge", "json", "strategic", "apply"]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "crdhook"}
_API_SERVER_SECONDS = 60  # after which it gives up on a request by itself
_CONNECT_SECONDS = 5
_WATCH_SECONDS = 60  # also bounds how long a silently dead connection goes unnoticed
_LONGEST_PAUSE_SECONDS = 30
_ATTEMPTS = 12  # after a 429 or a conflict
_EXPIRIES = 3  # of the continue token, with no new object in between
_PIECE = 1 << 16


class Unreachable(CrdhookError):
    """No answer came. A write may or may not have happened."""


class ApiError(CrdhookError):
    """The API server refused. `status` is the HTTP code and `body` its Status object."""

    def __init__(self, status: int, body: Object, explanation: str = "{}") -> None:
        self.status, self.body = status, body
        self.reason = str(body.get("reason") or "")
        super().__init__(explanation.format(" ".join(str(body.get("message") or f"HTTP {status}").split())))


class Forbidden(ApiError, PermissionDenied):
    """It refused for who is asking."""


class Page(NamedTuple):
    items: list[Object]
    remaining: int | None
    """How many objects follow, if the API server can tell."""


class ApiClient:
    """One cluster, as one user. Connects on first use, and is safe to share between threads.

    Each call returns the body of the answer. It raises `ApiError` for a refusal, and `Unreachable` for no answer, after
    retrying a 429 or a dead pooled connection. Writes are by the field manager `crdhook`, unless `query` names one.
    """

    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, timeout: float = 70) -> None:
        """A timeout below the API server's own means that someone is waiting, so it covers every attempt together."""
        self._kubeconfig, self._context, self._timeout = kubeconfig, context, timeout
        self._lock = threading.Lock()  # a plugin may prompt, so only one thread runs it
        self._login = Login(User(), expires=0)
        self._pool: urllib3.PoolManager | None = None
        self._has_idle = False
        """Whether a request may get a socket that an earlier one left, which can have died since."""
        self._interval = self._next_turn = 0.0
        self._page_size, self._retries = 200, 0

    def paced(self, qps: float = 0, page_size: int = 200, *, retries: int = 4) -> Self:
        """A client for a long run over many objects, with a rate limit unless `qps` is 0.

        It retries a server error or no answer too, by default for 3 s, which is enough for a replica to be replaced.
        """
        paced = copy(self)
        paced._interval, paced._page_size, paced._retries = 1 / qps if qps else 0, page_size, retries
        return paced

    @cached_property
    def target(self) -> Destination:
        """The cluster and the user. They are chosen once, whatever becomes of the kubeconfig. Logs nobody in."""
        return find_target(self._kubeconfig, self._context)

    def connect(self) -> urllib3.PoolManager:
        """Log in, unless the credentials still hold. Sends the cluster nothing."""
        with self._lock:
            if self._pool is None or time.time() >= self._login.expires:
                login = log_in(self.target)
                if self._pool is None or login.user != self._login.user:
                    self._pool = open_pool(self.target.cluster, login.user, self._timeout < _API_SERVER_SECONDS)
                self._login = login
            return self._pool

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
        text = bytearray()
        with self._streamed(path, query or {}, {}, timeout or self._timeout) as response:
            for piece in response.stream(_PIECE):
                if on_read:
                    on_read(len(piece))
                text += piece
            return _decoded(text)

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

    def crd(self, name: str) -> Crd:
        """The CRD as the cluster has it now. Raises a CrdhookError if there is none."""
        manifest = self.find(f"{CRDS}/{name}")
        if manifest is None:
            raise CrdhookError(f"the cluster has no CRD {name}; check the name and --context")
        return Crd(manifest)

    def create(self, collection: str, body: Object, query: Query | None = None) -> Object:
        """POST a new object to its collection."""
        return self.request("POST", collection, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def replace(self, path: str, body: Object, query: Query | None = None) -> Object:
        """PUT a whole object. Fails with 409 if its resourceVersion is not the live one."""
        return self.request("PUT", path, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def patch(
        self, path: str, body: Any, how: PatchType = "merge", query: Query | None = None, *, dry_run: bool = False
    ) -> Object:
        """PATCH an object. Only "apply" creates one that is missing."""
        query = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None, **(query or {})}
        return self.request("PATCH", path, body, query, {"Content-Type": PATCH_TYPES[how]})

    def delete(self, path: str, query: Query | None = None) -> Object:
        """DELETE an object. One with finalizers may still exist when this returns."""
        return self.request("DELETE", path, query=query)

    def watch(self, collection: str, query: Query | None = None, accept: str = "application/json") -> Iterator[Object]:
        """Yield `{type, object}` events until the API server ends the watch, which it does after a minute."""
        query = {"watch": "true", "timeoutSeconds": _WATCH_SECONDS, **(query or {})}
        with self._streamed(collection, query, {"Accept": accept}, _WATCH_SECONDS + 10) as response:
            for event in map(decode, response):
                if event.get("type") == "ERROR":
                    raise ApiError(member(event, "object", "code") or 500, event["object"])
                yield event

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
                listed = self.request("GET", path, query=query, headers=headers)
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
        for page in self.pages(crd, crd.readable_version, metadata_only=True):
            yield from page.items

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
        with self._errors_named(path):
            response = self._send(_Request(method, path, body, query or {}, headers or {}), self._timeout)
            return response.status, _decoded(response.data)

    @contextmanager
    def _streamed(
        self, path: str, query: Query, headers: Mapping[str, str], timeout: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        with self._errors_named(path):
            response = self._send(_Request("GET", path, None, query, headers, stream=True), timeout)
            try:
                yield response
            finally:
                response.close()  # a connection that was read to the end is back in the pool already
                response.release_conn()

    def _send(self, request: "_Request", timeout: float) -> urllib3.BaseHTTPResponse:
        """The successful response, after at most one new login, some waits for a 429, and what retries are safe."""
        self.connect()  # a login may prompt, which is not to count against the timeout
        deadline = time.monotonic() + timeout if timeout < _API_SERVER_SECONDS else math.inf
        retries = self._retries if request.repeatable else 0
        logged_in_again = resent = False
        failures = times_throttled = 0
        while True:
            self._await_turn()
            pool, was_pooled = self.connect(), self._has_idle
            try:
                response = self._attempt(pool, request, max(min(timeout, deadline - time.monotonic()), 0.1))
            except HTTPError as error:
                pool.clear()  # whatever ended this connection has probably ended the others
                self._has_idle = False
                is_stale = was_pooled and isinstance(error, ProtocolError | ProxyError | ReadTimeoutError | SSLError)
                if not (is_stale and request.repeatable and not resent):
                    failures += 1
                if failures > retries or time.monotonic() >= deadline:
                    raise
                resent = True
                time.sleep(_backoff(failures) if failures else 0)
                continue
            if response.status < 300:
                return response
            refusal = _refusal(response)
            if refusal.status == 404 and resent and request.method == "DELETE":
                return urllib3.HTTPResponse(status=200)  # the first attempt deleted it
            if refusal.status == 401 and not logged_in_again:
                logged_in_again = True
                self._forget_login(pool)
                continue
            if refusal.status == 429 and times_throttled < _ATTEMPTS - 1:
                times_throttled += 1
                asked = response.headers.get("Retry-After", "")
                pause = min(float(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else _backoff(times_throttled)
            elif refusal.status >= 500 and failures < retries:
                failures += 1
                pause = _backoff(failures)
            else:
                raise refusal
            if time.monotonic() + pause >= deadline:
                raise refusal
            time.sleep(pause)

    def _attempt(self, pool: urllib3.PoolManager, request: "_Request", seconds: float) -> urllib3.BaseHTTPResponse:
        url = self.target.cluster.server + request.path
        if parameters := urlencode({key: value for key, value in request.query.items() if value is not None}):
            url += f"?{parameters}"
        headers = urllib3.HTTPHeaderDict(pool.headers)
        headers.update({**_HEADERS, **request.headers})
        # A ProxyManager's own urlopen would join repeated headers, making one group of several.
        response = urllib3.PoolManager.urlopen(
            pool,
            request.method,
            url,
            redirect=False,
            retries=False,
            headers=headers,
            body=None if request.body is None else encode(request.body),
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, total=seconds),
            preload_content=not request.stream,
        )
        self._has_idle = True
        return response

    def _await_turn(self) -> None:
        if self._interval:
            with self._lock:
                now = time.monotonic()
                turn = max(self._next_turn, now)
                self._next_turn = turn + self._interval
            time.sleep(turn - now)

    def _forget_login(self, refused: urllib3.PoolManager) -> None:
        """Log in afresh for the next request, unless another thread has done so since."""
        with self._lock:
            if self._pool is refused:
                self._pool = None
                self.target = with_saved_credentials(self.target)

    @contextmanager
    def _errors_named(self, path: str) -> Iterator[None]:
        """Raise `Unreachable`, with the server and any proxy, in place of the libraries' errors."""
        server = self.target.cluster.server
        try:
            yield
        except HTTPError as error:
            if proxy := proxy_for(self.target.cluster):
                server += f" through the proxy {proxy.url}"
            raise Unreachable(printable(f"cannot reach the cluster at {server}: {error.__cause__ or error}")) from error
        except msgspec.DecodeError as error:
            raise Unreachable(printable(f"{server} did not answer {path} with JSON; is it an API server?")) from error


class _Request(NamedTuple):
    method: str
    path: str
    body: Any
    query: Query
    headers: Mapping[str, str]
    stream: bool = False

    @property
    def repeatable(self) -> bool:
        """Whether sending it twice leaves the cluster as sending it once would."""
        if self.query.get("dryRun"):
            return True
        if self.method == "POST":
            return bool(member(self.body, "metadata", "name"))  # a second one meets AlreadyExists
        return "json-patch" not in self.headers.get("Content-Type", "")  # which may append, or remove by index


def _decoded(text: bytes | bytearray) -> Object:
    try:
        answer: Object = decode(text or b"{}")
    except RecursionError:  # too deep to decode, so read just enough to name the object at fault
        top = decode(outline(bytes(text)) or b"{}")
        raise CrdhookError(explain(deepest(top.get("items") or [top]))) from None
    return answer


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    """The error for a failed response. A proxy or a load balancer may answer with text in place of a Status."""
    try:
        body = decode(response.data)
    except msgspec.DecodeError:
        body = None
    if type(body) is not dict:
        body = {"message": f"HTTP {response.status}: {response.data[:200].decode(errors='replace')}"}
    if response.status == 401:
        return Forbidden(401, body, "the cluster refused the credentials ({}); log in again or check the kubeconfig")
    if response.status == 403 and " cannot " in str(body.get("message")):  # a webhook's denial can be a 403 too
        return Forbidden(403, body, "missing permission: {}")
    return ApiError(response.status, body)


def _backoff(attempt: int) -> float:
    return min(0.1 * 2.0**attempt, 5) * random.uniform(0.5, 1)


def retry_on_conflict(read_and_write: Callable[[], _T]) -> _T:
    """Run it again for as long as someone else writes the object in between."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return read_and_write()
        except ApiError as error:
            if error.status != 409:
                raise
        time.sleep(_backoff(attempt) / 10)
    return read_and_write()

"""One request, sent again where that is safe: after a 401, a 429, or a pooled connection that turns out dead."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, ProxyError, ReadTimeoutError, SSLError

from crdhook.cluster.access.connection import Connection
from crdhook.cluster.access.entries import Destination
from crdhook.cluster.access.login import Session
from crdhook.cluster.access.proxy import proxy_for
from crdhook.cluster.request import ApiError, ApiRequest, Unreachable
from crdhook.errors import CrdhookError
from crdhook.jsontree import nesting
from crdhook.jsontree.values import Object, decode, encode
from crdhook.text import printable

_CONNECT_SECONDS = 5
_API_SERVER_SECONDS = 60  # after which it gives up on a request by itself
_PIECE = 1 << 16
_THROTTLED_ATTEMPTS = 12
_LONGEST_PAUSE_SECONDS = 30


class Transport:
    """Sends requests to one cluster, and turns every failure into a CrdhookError that names the cause."""

    def __init__(self, target: Destination, timeout: float) -> None:
        """`timeout` is what most of its requests will have."""
        self.target = target
        self.session = Session(target, hurried=timeout < _API_SERVER_SECONDS)

    def exchange(
        self, request: ApiRequest, timeout: float, on_read: Callable[[int], None] | None = None
    ) -> tuple[int, Object]:
        """The status and the decoded body of a success."""
        with self._errors_named(request):
            response = self._send(request, timeout, stream=on_read is not None)
            text = _read(response, on_read) if on_read else response.data
            try:
                return response.status, decode(text or b"{}")
            except RecursionError:  # too deep to decode, so read just enough to name the object at fault
                top = decode(nesting.outline(bytes(text)) or b"{}")
                raise CrdhookError(nesting.explain(nesting.deepest(top.get("items") or [top]))) from None

    def stream(self, request: ApiRequest, timeout: float) -> Iterator[Object]:
        """Yield each line of the answer."""
        with self._errors_named(request):
            response = self._send(request, timeout, stream=True)
            try:
                yield from map(decode, response)
            finally:
                response.close()  # a connection that was read to the end is back in the pool already
                response.release_conn()

    def _send(self, request: ApiRequest, timeout: float, *, stream: bool) -> urllib3.BaseHTTPResponse:
        """The successful response, after at most one new login, one new connection, and some waits for a 429.

        A timeout below the API server's own means that someone is waiting, so it covers every attempt together.
        """
        connection = self.session.connection()
        hurried = timeout < _API_SERVER_SECONDS
        deadline = time.monotonic() + timeout if hurried else math.inf
        logged_in_again = False
        resent = False
        times_throttled = 0
        while True:
            seconds = max(min(timeout, deadline - time.monotonic()), 0.1)
            may_resend = connection.has_idle and request.repeatable and not resent
            try:
                response = _attempt(connection, request, seconds, stream)
            except (ProtocolError, ProxyError, ReadTimeoutError, SSLError):
                connection.drop_idle()  # whatever ended this connection has probably ended the others
                if not may_resend or time.monotonic() >= deadline:
                    raise
                resent = True
                continue
            if response.status < 300:
                return response
            refusal = _refusal(response)
            if refusal.status == 404 and resent and request.method == "DELETE":
                return urllib3.HTTPResponse(status=200)  # the first attempt deleted it
            if refusal.status == 401 and not logged_in_again:
                logged_in_again = True
                self.session.refused(connection)
            elif refusal.status == 429:
                times_throttled += 1
                pause = _pause(refusal, times_throttled)
                if times_throttled == _THROTTLED_ATTEMPTS or time.monotonic() + pause >= deadline:
                    raise refusal
                time.sleep(pause)
            else:
                raise refusal
            connection = self.session.connection()

    @contextmanager
    def _errors_named(self, request: ApiRequest) -> Iterator[None]:
        """Raise `Unreachable`, with the server and any proxy, in place of the libraries' errors."""
        server = self.target.cluster.server
        try:
            yield
        except HTTPError as error:
            route = server
            if proxy := proxy_for(self.target.cluster):
                route += f" through the proxy {proxy.url}"
            raise Unreachable(printable(f"cannot reach the cluster at {route}: {error.__cause__ or error}")) from error
        except msgspec.DecodeError as error:
            message = f"{server} did not answer {request.path} with JSON; is it an API server?"
            raise Unreachable(printable(message)) from error


def _attempt(connection: Connection, request: ApiRequest, seconds: float, stream: bool) -> urllib3.BaseHTTPResponse:
    target = request.path
    if parameters := urlencode({key: value for key, value in request.query.items() if value is not None}):
        target += f"?{parameters}"
    defaults = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "crdhook"}
    return connection.send(
        request.method,
        target,
        {**defaults, **request.headers},
        body=None if request.body is None else encode(request.body),
        timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, total=seconds),
        preload_content=not stream,
    )


def _read(response: urllib3.BaseHTTPResponse, on_read: Callable[[int], None]) -> bytearray:
    text = bytearray()
    try:
        for piece in response.stream(_PIECE):
            on_read(len(piece))
            text += piece
    finally:
        response.close()  # a connection that was read to the end is back in the pool already
        response.release_conn()
    return text


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    """The error for a failed response. A proxy or a load balancer may answer with text in place of a Status."""
    try:
        body = decode(response.data)
    except msgspec.DecodeError:
        body = None
    if type(body) is not dict:
        body = {"message": f"HTTP {response.status}: {response.data[:200].decode(errors='replace')}"}
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status, body, float(wait) if wait.isdecimal() else None)


def _pause(refusal: ApiError, attempt: int) -> float:
    """Seconds to wait after a 429: what the server asks for, or else a doubling pause with jitter."""
    if refusal.retry_after is not None:
        return min(refusal.retry_after, _LONGEST_PAUSE_SECONDS)
    return min(0.1 * 2.0**attempt, 5) * random.uniform(0.5, 1)

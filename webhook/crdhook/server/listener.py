"""The HTTPS side: routes and limits around `Reviews`."""

import asyncio
import logging
import re
import ssl
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NoReturn, cast

from aiohttp import web

from crdhook import metrics
from crdhook.install.webhooks import split_token
from crdhook.server import tuning
from crdhook.server.admit import Webhook
from crdhook.server.connections import BoundedServer
from crdhook.server.dispatch import Dispatcher, Later
from crdhook.server.envelopes import Rejected
from crdhook.server.faults import report
from crdhook.server.limits import PATIENCE, SMALL, Budget, Reader
from crdhook.server.reviews import Reviews
from crdhook.server.shortcut import ShortcutHandler

_KEEP_ALIVE = 120
"""Longer than the API server's 90 s, so that it is the one to close an idle connection."""
_HANDSHAKE = 10
_ADMISSION_SECONDS = 10
"""The API server's default timeout."""
_WRITE = 1 << 18
_ROUTES: dict[str, Webhook | None] = {"/convert": None, "/validate": "validate", "/mutate": "mutate"}

# aiohttp logs a traceback for each malformed request, which any caller could flood the log with.
_quiet = logging.Logger("crdhook.http", logging.CRITICAL)


class Listener:
    """Takes calls from the API server, and hands each review to the dispatcher."""

    def __init__(self, reviews: Reviews, max_body: int) -> None:
        self._budget = Budget(max_body)
        self.dispatcher = Dispatcher(reviews, self._budget)
        self.answered = 0
        """How many reviews it has answered. A shutdown waits for this to stand still."""
        self._draining = False
        self._in_flight = 0
        self._server: BoundedServer
        self._listener: Any = None

    async def start(self, host: str, port: int, ssl_context: ssl.SSLContext) -> int:
        """Returns the port, which the system picks if it is given as 0."""
        self._server = BoundedServer(self._handle, self._new_connection)
        listen = tuning.server_factory(buffer_size=SMALL)
        self._listener = await listen(
            self._server, host, port, ssl=ssl_context, ssl_handshake_timeout=_HANDSHAKE, backlog=1024
        )
        return int(self._listener.sockets[0].getsockname()[1])

    def drain(self) -> None:
        """Keep serving, but have each caller reconnect, which takes it to another replica."""
        self._draining = True

    async def stop(self) -> None:
        """Finish what is in flight, and close."""
        self.drain()
        if self._listener:
            self._listener.close()
            # aiohttp's shutdown stops reading, and then waits for idle connections too: finish calls first.
            deadline = time.monotonic() + PATIENCE
            while self._in_flight and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            self._server.pre_shutdown()
            await self._server.shutdown(1)

    def _new_connection(self, server: web.Server) -> ShortcutHandler:
        return ShortcutHandler(
            server,
            self._start_at_once,
            self._takes_shortcut,
            access_log=None,
            logger=_quiet,
            keepalive_timeout=_KEEP_ALIVE,
            auto_decompress=False,
            lingering_time=0,
            read_bufsize=SMALL,
        )

    def _takes_shortcut(self, size: int) -> bool:
        return size <= self._budget.max_body and not self._draining

    def _start_at_once(self, connection: ShortcutHandler, method: str, path: str, body: bytes) -> list[bytes] | Later:
        """The usual way of a call. What needs a thread, or fails, goes on in `_handle`."""
        try:
            webhook, timeout = _target(method, path)
            outcome = self.dispatcher.start(webhook, body, timeout)
        except Exception as error:
            return partial(_fail, error)
        if isinstance(outcome, list):
            self._count_answer(connection)
        return outcome

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        reader = Reader(self._budget)
        self._in_flight += 1
        try:
            parts = await self._answer(request, reader)
            self._count_answer(request.protocol)
            if self._draining or sum(map(len, parts)) > SMALL:
                return await self._stream(request, parts)
            return web.Response(body=b"".join(parts), content_type="application/json")
        except Rejected as rejected:
            refusal = self._reject(request, rejected)
        except ConnectionError:
            return web.Response()  # nobody is left to read it
        except Exception as error:
            report(logging.ERROR, "a request failed", "", "", error)
            refusal = self._reject(request, Rejected(500, "crdhook failed; its log has the traceback"))
        finally:
            self._in_flight -= 1
            reader.close()
        with suppress(ConnectionError):
            await refusal.prepare(request)
            await refusal.write_eof()
            await self._budget.discard(request)
        return refusal

    async def _answer(self, request: web.BaseRequest, reader: Reader) -> list[bytes]:
        connection = cast(ShortcutHandler, request.protocol)
        outcome: list[bytes] | Later | None = connection.begun
        connection.begun = None
        if outcome is None:
            webhook, timeout = _target(request.method, request.raw_path)
            outcome = self.dispatcher.start(webhook, await reader.read(request), timeout)
        if isinstance(outcome, list):
            return outcome
        return await outcome()

    def _count_answer(self, connection: web.RequestHandler) -> None:
        self.answered += 1
        self._server.unproven.pop(connection, None)

    async def _stream(self, request: web.BaseRequest, parts: list[bytes]) -> web.StreamResponse:
        """Send a reply in slices, and let go of each part once it is sent."""
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        response.content_length = sum(map(len, parts))
        if self._draining:
            response.force_close()
        try:
            async with asyncio.timeout(PATIENCE):
                await response.prepare(request)
                pending = bytearray()
                parts.reverse()
                while parts:
                    pending += parts.pop()
                    while len(pending) >= _WRITE:
                        await response.write(bytes(pending[:_WRITE]))
                        del pending[:_WRITE]
                        await self._budget.take_turn()  # a fast reader never makes write wait
                await response.write_eof(bytes(pending))
        except TimeoutError:
            if request.transport:
                request.transport.abort()
        return response

    def _reject(self, request: web.BaseRequest, rejected: Rejected) -> web.Response:
        metrics.REJECTED.labels(str(rejected.status)).inc()
        headers = {429: {"Retry-After": "1"}, 405: {"Allow": "POST"}}.get(rejected.status, {})
        response = web.Response(status=rejected.status, text=f"{rejected}\n", headers=headers)
        response.headers["X-Content-Type-Options"] = "nosniff"
        if self._draining or not request.content.is_eof():
            response.force_close()
        return response


async def _fail(error: Exception) -> NoReturn:
    raise error


@lru_cache(128)
def _target(method: str, raw_path: str) -> tuple[Webhook | None, float]:
    """The admission webhook that is called, if any, and the seconds that it may take."""
    path, _, query = raw_path.partition("?")
    path, _ = split_token(path)
    if path not in _ROUTES:
        raise Rejected(404, f"no such route; the routes are {', '.join(_ROUTES)}")
    if method != "POST":
        raise Rejected(405, "reviews are sent with POST")
    given = re.search(r"(?:^|&)timeout=([0-9]{1,4})s(?:&|$)", query)
    if given:
        seconds = min(max(int(given[1]), 1), PATIENCE)
    elif _ROUTES[path]:
        seconds = _ADMISSION_SECONDS
    else:
        seconds = PATIENCE
    # The API server rounds its timeout up to whole seconds, and a refusal needs time to reach it.
    return _ROUTES[path], max(seconds - 1.5, seconds / 2)

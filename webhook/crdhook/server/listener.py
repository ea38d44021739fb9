"""The HTTPS side: routes and limits around `Reviews`."""

import asyncio
import logging
import re
import ssl
import sys
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from aiohttp import HttpVersion11, web

from crdhook import metrics
from crdhook.server.admit import Webhook as Route
from crdhook.server.connections import BoundedServer
from crdhook.server.dispatch import Dispatcher
from crdhook.server.envelopes import Body, Rejected
from crdhook.server.faults import report
from crdhook.server.limits import PATIENCE, SMALL, Budget, Reader
from crdhook.server.reviews import Reviews

_KEEP_ALIVE = 120
"""Longer than the API server's 90 s, so that it is the one to close an idle connection."""
_HANDSHAKE = 10
_WRITE = 1 << 18
_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
_ROUTES: dict[str, Route | None] = {"/convert": None, "/validate": "validate", "/mutate": "mutate"}

# aiohttp logs a traceback for each malformed request, which any caller could flood the log with.
_quiet = logging.Logger("crdhook.http", logging.CRITICAL)


class _Sent(web.StreamResponse):
    """A reply that has gone out in one write. aiohttp's own costs more than a small conversion does."""

    keep_alive = True

    async def prepare(self, request: web.BaseRequest) -> None:
        pass

    async def write_eof(self, data: bytes = b"") -> None:
        pass


class Listener:
    def __init__(self, reviews: Reviews, max_body: int) -> None:
        self._budget = Budget(max_body)
        self._small = min(SMALL, max_body)
        self.dispatcher = Dispatcher(reviews, self._budget)
        self._sent = _Sent()
        self._draining = False
        self._in_flight = 0
        self._server: BoundedServer
        self._listener: Any = None

    async def start(self, host: str, port: int, ssl_context: ssl.SSLContext) -> int:
        loop = asyncio.get_running_loop()
        self._server = BoundedServer(
            self._handle,
            access_log=None,
            logger=_quiet,
            keepalive_timeout=_KEEP_ALIVE,
            auto_decompress=False,
            lingering_time=0,
            read_bufsize=SMALL,
        )
        try:
            import aiofastnet

            buffers: Any = {"ssl_incoming_bio_size": SMALL, "ssl_outgoing_bio_size": SMALL}  # for each connection
            listen: Any = partial(aiofastnet.create_server, loop, **buffers)
        except ImportError:
            listen = loop.create_server
        self._listener = await listen(
            self._server, host, port, ssl=ssl_context, ssl_handshake_timeout=_HANDSHAKE, backlog=1024
        )
        # The loop waits this long for each turn while a thread computes, and a call takes several turns.
        sys.setswitchinterval(0.0005)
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

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        reader = None
        self._in_flight += 1
        try:
            route, timeout = _target(request.method, request.raw_path)
            content = request.content
            body: Body
            if content.is_eof() and content.total_bytes <= self._small and "Content-Encoding" not in request.headers:
                body = content.read_nowait()
            else:
                reader = Reader(self._budget)
                body = await reader.read(request)
            parts = await self.dispatcher.answer(route, body, timeout)
            self._server.unproven.pop(request.protocol, None)
            if len(body) > SMALL or self._draining or not request.keep_alive or request.version != HttpVersion11:
                del body
                return await self._stream(request, parts)
            reply = b"".join(parts)
            await request.writer.write(_OK % (len(reply), reply))
            return self._sent
        except Rejected as rejected:
            refusal = self._reject(request, rejected)
        except ConnectionError:
            return self._sent  # nobody is left to answer
        except Exception as error:
            report(logging.ERROR, "a request failed", "", "", error)
            refusal = self._reject(request, Rejected(500, "crdhook failed; its log has the traceback"))
        finally:
            self._in_flight -= 1
            if reader:
                reader.close()
        body = b""  # its share of the budget has been given back
        with suppress(ConnectionError):
            await refusal.prepare(request)
            await refusal.write_eof()
            await self._budget.discard(request)
        return refusal

    async def _stream(self, request: web.BaseRequest, parts: list[bytes]) -> web.StreamResponse:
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


@lru_cache(128)
def _target(method: str, raw_path: str) -> tuple[Route | None, float]:
    """The admission webhook that is called, if any, and the seconds that it may take."""
    path, _, query = raw_path.partition("?")
    if path not in _ROUTES:
        raise Rejected(404, f"no such route; the routes are {', '.join(_ROUTES)}")
    if method != "POST":
        raise Rejected(405, "reviews are sent with POST")
    found = re.search(r"(?:^|&)timeout=([0-9]{1,4})s(?:&|$)", query)
    default = 10 if _ROUTES[path] else PATIENCE
    seconds = min(max(int(found[1]), 1), PATIENCE) if found else default
    # The API server rounds its timeout up to whole seconds, and a refusal needs time to reach it.
    return _ROUTES[path], max(seconds - 1.5, seconds / 2)

"""A bound on open connections, each of which takes about 60 KB."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

MOST_CONNECTIONS = 1500
"""Each API server keeps at most 25 idle ones, and one for each call in flight."""

Handle = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class BoundedServer(web.Server):
    """Past the bound, a new connection displaces the oldest one that has never had a review answered."""

    def __init__(self, handle: Handle, new_connection: Callable[[web.Server], web.RequestHandler]) -> None:
        super().__init__(handle)
        self._new_connection = new_connection
        self.unproven: dict[web.RequestHandler, asyncio.Transport] = {}
        self._open = 0

    def __call__(self) -> web.RequestHandler:
        return self._new_connection(self)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.unproven[handler] = transport
        self._open += 1
        if self._open > MOST_CONNECTIONS:
            self.unproven.pop(next(iter(self.unproven))).abort()

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self.unproven.pop(handler, None)
        self._open -= 1

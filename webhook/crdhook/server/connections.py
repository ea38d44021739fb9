"""A bound on open connections, each of which takes about 60 KB."""

import asyncio

from aiohttp import web

MOST_CONNECTIONS = 1500
"""Each API server keeps at most 25 idle ones, and one for each call in flight."""


class BoundedServer(web.Server):
    """Past the bound, a new connection displaces the oldest one that has never had a review answered."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **options)  # type: ignore[arg-type]
        self.unproven: dict[web.RequestHandler, asyncio.Transport] = {}
        self._open = 0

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

"""Reading request bodies within limits of size, time and memory."""

import asyncio
import mmap
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from crdhook.server.envelopes import Body, Rejected

SMALL = 65536
"""Bodies up to this size, which is nearly all, are outside the memory budget, so large ones cannot starve them."""
PATIENCE = 30.0
"""The API server gives up on a call after this many seconds, so no real sender or reader takes longer."""
_STALL = 10.0
_SLICE = 1 << 18
_ADMITTING = 4 << 20
_BROKEN = (HttpProcessingError, web.RequestPayloadError, OSError)
_BUSY = "too many large reviews at once; try again"


class Budget:
    """The bytes of large bodies in memory at once: one of the largest, with room for ordinary ones beside it."""

    def __init__(self, max_body: int) -> None:
        self.max_body = max_body
        self.free = max_body + (8 << 20)
        self._admitting = 0
        self._admitted = asyncio.Event()
        self._turn = asyncio.Lock()

    async def take_turn(self) -> None:
        """Large bodies move one slice between them for each pass of the loop, so that a pass stays short."""
        async with self._turn:
            await asyncio.sleep(0)

    async def discard(self, request: web.BaseRequest) -> None:
        """Drop the rest of a refused body: closing at once would reset a sender before it reads the refusal."""
        with suppress(*_BROKEN):
            async with asyncio.timeout(_STALL):
                while await request.content.readany():
                    await self.take_turn()

    @asynccontextmanager
    async def admitting(self, size: int, patience: float) -> AsyncIterator[None]:
        """Admission decodes whole objects and builds models of them, which takes up to 30 times the body."""
        try:
            async with asyncio.timeout(patience):
                while self._admitting and self._admitting + size > _ADMITTING:
                    await self._admitted.wait()
        except TimeoutError:
            raise Rejected(429, _BUSY) from None
        self._admitting += size
        try:
            yield
        finally:
            self._admitting -= size
            self._admitted.set()
            self._admitted.clear()


class _Buffer:
    """A large body goes into pages that are only taken as they fill. Growing a bytearray stops the loop to copy it."""

    def __init__(self, most: int) -> None:
        self.size, self._most = 0, most
        self._start = bytearray()
        self._pages: mmap.mmap | None = None

    def add(self, part: bytes) -> None:
        self.size += len(part)
        if self.size <= SMALL:
            self._start += part
            return
        if self._pages is None:
            self._pages = mmap.mmap(-1, self._most, access=mmap.ACCESS_COPY)
            self._pages.write(self._start)
        self._pages.write(part)

    def contents(self) -> Body:
        return bytes(self._start) if self._pages is None else memoryview(self._pages)[: self.size]


class Reader:
    """Reads one body, and holds its share of the budget until it is closed."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._held = 0

    def close(self) -> None:
        self._budget.free += self._held
        self._held = 0

    async def read(self, request: web.BaseRequest) -> Body:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise Rejected(415, "Content-Encoding must be gzip or deflate, if it is given")
        # The 32 accepts either header.
        inflater = None if encoding == "identity" else zlib.decompressobj(32 + zlib.MAX_WBITS)
        self._require_room(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        known = None if inflater else request.content_length
        loop, body = asyncio.get_running_loop(), _Buffer(known or self._budget.max_body)
        end = loop.time() + PATIENCE
        try:
            async with asyncio.timeout(_STALL) as timeout:
                while chunk := await request.content.readany():
                    for part in _inflated(inflater, chunk) if inflater else (chunk,):
                        self._hold(body.size + len(part))
                        body.add(part)
                        if body.size > SMALL:
                            await self._budget.take_turn()
                    timeout.reschedule(min(end, loop.time() + _STALL))
        except TimeoutError:
            raise Rejected(408, "the body came too slowly") from None
        except (zlib.error, *_BROKEN):
            raise Rejected(400, "the body is cut short or wrongly encoded") from None
        return body.contents()

    def _require_room(self, size: int) -> None:
        if size > self._budget.max_body:
            raise Rejected(413, f"the body is larger than {self._budget.max_body} bytes; see --max-body")
        if size > SMALL and size - self._held > self._budget.free:
            raise Rejected(429, _BUSY)

    def _hold(self, size: int) -> None:
        """Bytes count as they arrive, so that a sender who only promises them holds nothing."""
        self._require_room(size)
        if size > SMALL:
            self._budget.free -= size - self._held
            self._held = size


def _inflated(inflater: "zlib._Decompress", chunk: bytes) -> Iterator[bytes]:
    while part := inflater.decompress(chunk, _SLICE):
        yield part
        chunk = inflater.unconsumed_tail
    if inflater.unused_data:
        raise zlib.error("data after the end")

"""HTTP/1.1 connections, within limits of size, time and memory. llhttp, which httptools wraps, does the parsing.

A framework's request objects and tasks would cost more than a small conversion does.
"""

import asyncio
import math
import mmap
import os
import re
import ssl
import zlib
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import cast

import aiofastnet
import httptools

from crdhook import metrics
from crdhook.errors import CrdhookError
from crdhook.server.envelopes import Body, Rejected

SMALL = 65536
"""Bodies up to this size, which is nearly all, are outside the memory budget, so large ones cannot starve them."""
PATIENCE = 30
"""The API server gives up on a call after this many seconds, so no real sender or reader takes longer."""
MOST_CONNECTIONS = 1500
"""Each takes about 60 KB. An API server keeps at most 25 idle ones, and one for each call in flight."""
_STALL = 10
_KEEP_ALIVE = 120
"""Longer than the API server's 90 s, so that it is the one to close an idle connection."""
_LONGEST_HEAD = 16384
_SLICE = 1 << 18
_HEADERS = rb"(?:(?:Host|User-Agent|Content-Type|Accept|Accept-Encoding): [ -~]{1,256}+\r\n){0,5}+"
_USUAL_HEAD = re.compile(
    rb"POST (/[!-~]{1,256}+) HTTP/1\.1\r\n%bContent-Length: ([0-9]{1,5})\r\n%b\r\n" % (_HEADERS, _HEADERS)
)
"""What the API server sends. A small call that has come whole is known by this, in a fifth of the parser's time."""
_JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
_REFUSAL_HEADERS = {405: "Allow: POST\r\n", 429: "Retry-After: 1\r\n", 503: "Retry-After: 0\r\n"}

Handle = Callable[["Connection", bytes, bytes, Body], None]
"""Takes a connection, the method, the URL and the body. Has the connection answer, now or later, or raises Rejected."""


class HttpServer:
    """One port, and what its connections share."""

    def __init__(self, handle: Handle, max_body: int) -> None:
        self.handle, self.max_body = handle, max_body
        self.small = min(SMALL, max_body)
        self.free = max_body + (8 << 20)
        """The budget for large bodies: one of the largest, with room for ordinary ones beside it."""
        self.draining = False
        """While set, each reply closes its connection, which takes the caller to another replica."""
        self.answered = 0
        self.seconds = 0
        """Its own clock, which stands still while the process is paused."""
        self.connections: set[Connection] = set()
        self.unproven: dict[Connection, None] = {}
        """Those that have never had a review answered, the oldest first."""
        self._listener: asyncio.Server | None = None

    async def start(self, host: str, port: int, flag: str, tls: ssl.SSLContext | None = None) -> int:
        """Returns the port, which the system picks if it is given as 0."""
        listen = partial(aiofastnet.create_server, asyncio.get_running_loop(), partial(Connection, self), backlog=1024)
        if tls:
            sizes = {"ssl_incoming_bio_size": SMALL, "ssl_outgoing_bio_size": SMALL}
            listen = partial(listen, ssl=tls, ssl_handshake_timeout=_STALL, **sizes)
        try:
            self._listener = await listen(host, port)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise CrdhookError(f"cannot listen on {host}:{port}: {reason}; pass another {flag} or --host") from None
        self._tick()
        return int(self._listener.sockets[0].getsockname()[1])

    async def stop(self) -> None:
        """Finish what is in flight, and close."""
        self.draining = True
        if self._listener:
            self._listener.close()
        end = self.seconds + PATIENCE
        while self.seconds < end and any(each.is_in_flight for each in self.connections):
            await asyncio.sleep(0.01)
        for connection in list(self.connections):
            connection.transport.close()
        await asyncio.sleep(0.01)

    def _tick(self) -> None:
        self.seconds += 1
        asyncio.get_running_loop().call_later(1, self._tick)
        for connection in [each for each in self.connections if each.due < self.seconds]:
            connection.time_out()


class Connection(asyncio.Protocol):
    """Takes one request at a time. A caller that sends the next before it has its reply must send it again."""

    transport: asyncio.Transport

    def __init__(self, server: HttpServer) -> None:
        self.due: float = server.seconds + _KEEP_ALIVE
        self.is_in_flight = False
        """From a request's first byte to its reply's last."""
        self.on_hang_up: Callable[[], None] | None = None
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._parser = httptools.HttpRequestParser(self)
        self._body: _Body | None = None
        """Set while one is being read."""
        self._held = 0
        """Its share of the budget."""
        self._head_bytes = 0
        self._last_call = False
        """Once set, all further input is dropped."""
        self._unsent: Body | None = None
        """Set while a reply is being sent."""
        self._is_paused = False
        self._read_by = 0

    def answer(self, body: Body, head: bytes = _JSON) -> None:
        """`head` is the status line and some headers."""
        self.on_hang_up = None
        if self.transport.is_closing():
            return
        server = self._server
        if head is _JSON:
            server.answered += 1
            server.unproven.pop(self, None)
        if self._last_call or server.draining:
            self._last_call = True
            head += b"Connection: close\r\n"
        self.transport.write(b"%bContent-Length: %d\r\n\r\n" % (head, len(body)) + body[:_SLICE])
        if len(body) > _SLICE or self._is_paused or self._last_call or self._held:
            self.due, self._unsent = server.seconds + PATIENCE, body[_SLICE:]
            self._send_rest()
        else:
            self.due, self.is_in_flight = server.seconds + _KEEP_ALIVE, False

    def answer_text(self, status: int, text: str, kind: str = "text/plain", headers: str = "") -> None:
        line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        headers += f"Content-Type: {kind}; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"
        self.answer(text.encode(errors="replace"), (line + headers).encode())

    def reject(self, rejected: Rejected) -> None:
        metrics.REJECTED.labels(str(rejected.status)).inc()
        if rejected.status == 503:  # the API server dials again, and may reach another replica
            self._last_call = True
        self.answer_text(rejected.status, f"{rejected}\n", headers=_REFUSAL_HEADERS.get(rejected.status, ""))

    def time_out(self) -> None:
        if self._body is not None and not self._last_call:
            self._cut_short(Rejected(408, "the body came too slowly"))
        else:
            self.transport.abort()

    def _hand_over(self, method: bytes, url: bytes, body: Body) -> None:
        self.due = math.inf
        try:
            self._server.handle(self, method, url, body)
        except Rejected as rejected:
            self.reject(rejected)

    def _send_rest(self) -> None:
        """A slice for each pass of the loop, so that a pass stays short."""
        if self._unsent is None or self._is_paused or self.transport.is_closing():
            return
        if self._unsent:
            part, self._unsent = self._unsent[:_SLICE], self._unsent[_SLICE:]
            self.transport.write(part)
            self._loop.call_soon(self._send_rest)
        elif self._body is not None:  # closing now would reset a sender before it reads the refusal
            self.due = self._server.seconds + _STALL
            self.is_in_flight = False
        else:
            self._release()
            self.due = self._server.seconds + _KEEP_ALIVE
            if self._last_call:
                self.transport.close()

    def _release(self) -> None:
        self._server.free += self._held
        self._held, self._unsent, self.is_in_flight = 0, None, False

    def _cut_short(self, rejected: Rejected) -> None:
        """Refuse a request that has not been read to its end."""
        self._release()
        self._last_call, self._body = True, _Body(0, b"identity")
        self.reject(rejected)

    def _require_room(self, size: int) -> None:
        if size > self._server.max_body:
            raise Rejected(413, f"the body is larger than {self._server.max_body} bytes; see --max-body")
        if size > SMALL and size - self._held > self._server.free:
            raise Rejected(429, "too many large reviews at once; try again")

    # What the transport calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, server = cast(asyncio.Transport, transport), self._server
        server.connections.add(self)
        server.unproven[self] = None
        if len(server.connections) > MOST_CONNECTIONS:
            oldest = next(iter(server.unproven))
            del server.unproven[oldest]
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.discard(self)
        self._server.unproven.pop(self, None)
        self._body = None
        self._release()
        if self.on_hang_up:
            self.on_hang_up()

    def data_received(self, data: bytes) -> None:
        if self._last_call:
            return
        usual = None if self.is_in_flight else _USUAL_HEAD.match(data)
        if usual and int(usual[2]) == len(data) - usual.end() <= self._server.small:
            self.is_in_flight = True
            self._hand_over(b"POST", usual[1], data[usual.end() :])
            return
        self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
            is_http = self._head_bytes <= _LONGEST_HEAD
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_http = False
        if is_http or self._last_call:
            return
        if self.due == math.inf:  # the request before it is still to be answered
            self._last_call = True
        else:
            self._cut_short(Rejected(400, "this is not HTTP/1.1, or its headers are too long"))

    def pause_writing(self) -> None:
        self._is_paused = True

    def resume_writing(self) -> None:
        self._is_paused = False
        self._send_rest()

    # What the parser calls.

    def on_message_begin(self) -> None:
        if self.is_in_flight:
            self._last_call = True
        self.is_in_flight, self._url, self._headers = True, b"", {}
        if not self._last_call:
            self.due = self._server.seconds + _STALL

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if self._last_call:
            return
        server, header = self._server, self._headers.get
        self._read_by = server.seconds + PATIENCE
        try:
            self._require_room(int(header(b"content-length", 0)))
            self._body = _Body(server.max_body, header(b"content-encoding", b"identity"))
        except Rejected as rejected:
            self._cut_short(rejected)
            return
        if header(b"expect"):
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        self._head_bytes = 0
        if self._last_call or self._body is None:
            return
        self.due = min(self._read_by, self._server.seconds + _STALL)
        try:
            self._body.add(chunk, self._hold)
        except Rejected as rejected:
            self._cut_short(rejected)

    def _hold(self, size: int) -> None:
        """Bytes count as they arrive, so that a sender who only promises them holds nothing."""
        self._require_room(size)
        if size > SMALL:
            self._server.free -= size - self._held
            self._held = size

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if self._last_call or self._body is None:
            return
        body, self._body = self._body.contents(), None
        self._last_call = not self._parser.should_keep_alive()
        self._hand_over(self._parser.get_method(), self._url, body)


class _Body:
    """A large one goes into pages that are taken as they fill, and go back to the system when it is dropped."""

    __slots__ = ("_inflater", "_most", "_pages", "_start")

    def __init__(self, most: int, encoding: bytes) -> None:
        self._most, self._start = most, b""
        self._pages: mmap.mmap | None = None
        self._inflater = None
        if encoding != b"identity":
            if encoding.lower() not in (b"gzip", b"deflate"):
                raise Rejected(415, "Content-Encoding must be gzip or deflate, if it is given")
            self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # the 32 accepts either header

    def add(self, chunk: bytes, hold: Callable[[int], None]) -> None:
        """`hold` is asked for each new size, and may raise."""
        if self._inflater is None:
            self._append(chunk, hold)
            return
        try:
            while part := self._inflater.decompress(chunk, _SLICE):
                self._append(part, hold)
                chunk = self._inflater.unconsumed_tail
            if self._inflater.unused_data:
                raise zlib.error("data after the end")
        except zlib.error:
            raise Rejected(400, "the body is wrongly encoded") from None

    def _append(self, part: bytes, hold: Callable[[int], None]) -> None:
        size = len(part) + (self._pages.tell() if self._pages else len(self._start))
        hold(size)
        if size <= SMALL:
            self._start += part
            return
        if self._pages is None:
            self._pages = mmap.mmap(-1, self._most, access=mmap.ACCESS_COPY)
            self._pages.write(self._start)
        self._pages.write(part)

    def contents(self) -> Body:
        return memoryview(self._pages)[: self._pages.tell()] if self._pages else self._start

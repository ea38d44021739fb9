"""Answering a small call the moment that its last byte is parsed. See tuning.py for what that gains.

For each request aiohttp wakes the connection's task, which makes a request, a writer and another task. That costs more
than a small conversion does. aiohttp still does all parsing here, and handles every call that is not plainly the usual.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import HttpVersion11, StreamReader, web

from crdhook.server import tuning
from crdhook.server.dispatch import Later

_OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
_REST_SECONDS = 0.01
"""Go sends a body in writes of 4 KB, so the rest is usually right behind. If not, aiohttp's task waits for it."""

Start = Callable[["ShortcutHandler", str, str, bytes], list[bytes] | Later]
"""Takes the connection, the method, the path and the body. Gives the reply, or the work that is still to be awaited."""


class ShortcutHandler(web.RequestHandler):
    """One connection. While it is idle, aiohttp's task sleeps on `_waiter`; parsed requests queue in `_messages`."""

    def __init__(self, server: web.Server, start: Start, takes: Callable[[int], bool], **options: Any) -> None:
        """`takes` tells whether a body of this size may go to `start` now."""
        super().__init__(server, loop=asyncio.get_running_loop(), **options)
        self._start = start
        self._takes = takes
        self._write_later = tuning.write_later(self._loop)
        self.begun: Later | None = None
        """What is left of a call that `start` could not finish. The server's handler goes on with it."""

    def data_received(self, data: bytes) -> None:
        waiter = self._waiter
        if waiter is None or waiter.done():
            super().data_received(data)  # the task is at work, and replies have to go out in order
            return
        self._waiter = None  # so that parsing does not wake the task
        try:
            super().data_received(data)
            needs_task = bool(self._messages) and not self._take(*self._messages[0])
        finally:
            self._waiter = waiter
        if needs_task:
            self._wake()

    def _take(self, message: Any, body: StreamReader) -> bool:
        """Answer the call, or wait for the rest of it. False if the task has to see to it."""
        if not self._is_usual(message, body):
            return False
        if not body.is_eof():
            self._loop.call_later(_REST_SECONDS, self._wake)
            return True
        outcome = self._start(self, message.method, message.path, body.read_nowait())
        if not isinstance(outcome, list):
            self.begun = outcome
            return False
        self._send(b"".join(outcome))
        return True

    def _is_usual(self, message: Any, body: StreamReader) -> bool:
        """One small, uncompressed HTTP/1.1 call, from a caller that reads its replies and keeps the connection."""
        if not 0 < body.total_bytes <= tuning.SHORTCUT_BYTES or not self._takes(body.total_bytes):
            return False
        if len(self._messages) > 1 or self.writing_paused or self._upgraded:
            return False
        if message.version != HttpVersion11 or message.should_close:
            return False
        return "Content-Encoding" not in message.headers

    def _send(self, reply: bytes) -> None:
        """Also does the bookkeeping that the task would have done for the request."""
        self._messages.popleft()
        self._next_keepalive_close_time = self._loop.time() + self.keepalive_timeout
        if self._parser:
            self._parser.message_consumed()
        self._write_later(self._write, _OK % (len(reply), reply))

    def _write(self, response: bytes) -> None:
        if self.transport and not self.transport.is_closing():
            self.transport.write(response)

    def _wake(self) -> None:
        if self._messages and self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

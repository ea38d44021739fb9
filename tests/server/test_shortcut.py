"""Small calls are answered straight from aiohttp's parser. These tests fail if aiohttp's internals change."""

import asyncio
import http.client
import json
from contextlib import closing

import pytest
from aiohttp import web

from crdhook.server.shortcut import ShortcutHandler
from crdhook.testing.apiserver.control_plane import wait_for
from support.sketch import thing
from support.wire import admission, connect, conversion

GOOD = conversion(thing("v2", {"extra": 1}), to="example.com/v1")


def call(body=b"{}", *headers, version=b"1.1"):
    head = [b"POST /convert HTTP/" + version, b"Host: h", b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join([*head, b"", body])


class Wire(asyncio.Transport):
    """Hands a connection its bytes in exactly the pieces given, which a socket does not promise."""

    def __init__(self):
        super().__init__()
        self.written, self.closed = b"", False

    def write(self, data):
        self.written += data

    def writelines(self, parts):
        self.written += b"".join(parts)

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.001)


async def idle_connection(**options):
    async def by_task(request):
        return web.Response(body=b"<task:" + await request.read() + b">")

    def at_once(connection, method, path, body):
        return [b"<shortcut:", body, b">"]

    connection, wire = ShortcutHandler(web.Server(by_task), at_once, lambda size: True, **options), Wire()
    connection.connection_made(wire)
    await asyncio.sleep(0)
    return connection, wire


def replies(wire):
    return [part.partition(b">")[0].decode() for part in wire.written.split(b"<")[1:]]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([call(b"%d" % n) for n in range(100)], [f"shortcut:{n}" for n in range(100)]),
        ([call(b"abc")[:-2], b"b", b"c"], ["shortcut:abc"]),
        ([call(b"1") + call(b"2"), call(b"3")], ["task:1", "task:2", "task:3"]),
        ([call(b"12")[:-1], b"2" + call(b"3")], ["task:12", "task:3"]),
        ([call(b"x" * 20_000)], ["task:" + "x" * 20_000]),
        ([call(b"1", b"Connection: close")], ["task:1"]),
        ([call(b"1", b"Content-Encoding: identity")], ["task:1"]),
        ([call(b"1", b"Connection: keep-alive", version=b"1.0")], ["task:1"]),
    ],
    ids=["many", "pieces", "pipelined", "pipelined-in-pieces", "large", "closing", "encoded", "http-1.0"],
)
def test_only_the_usual_call_takes_the_shortcut_and_replies_keep_their_order(pieces, expected):
    async def exchange():
        connection, wire = await idle_connection()
        for piece in pieces:
            connection.data_received(piece)
        await until(lambda: len(replies(wire)) >= len(expected))
        return replies(wire)

    assert asyncio.run(exchange()) == expected


def test_a_body_that_stalls_and_a_caller_that_does_not_read_are_left_to_the_task():
    async def exchange():
        connection, wire = await idle_connection()
        connection.data_received(call(b"12")[:-1])
        await until(lambda: connection._request_in_progress)
        connection.data_received(b"2")
        await until(lambda: connection._waiter)
        connection.pause_writing()
        connection.data_received(call(b"3"))
        connection.resume_writing()
        await until(lambda: len(replies(wire)) == 2)
        return replies(wire)

    assert asyncio.run(exchange()) == ["task:12", "task:3"]


def test_a_call_puts_off_closing_the_idle_connection():
    async def exchange():
        loop = asyncio.get_running_loop()
        connection, wire = await idle_connection(keepalive_timeout=100)
        clock, closed = loop.time, []
        for seconds, data in ((90, call()), (150, b""), (200, b"")):
            loop.time = lambda seconds=seconds: clock() + seconds
            connection.data_received(data)
            await asyncio.sleep(0.001)
            closed.append(wire.closed)
        return closed

    assert asyncio.run(exchange()) == [False, False, True]


def test_one_connection_to_the_server_takes_either_way_in_turn(server):
    def send(path, body):
        # In one write, as Go sends it.
        connection.sock.sendall(call(body).replace(b"/convert", path))
        response = http.client.HTTPResponse(connection.sock)
        response.begin()
        return response.status, "Date" not in response.headers, response.read()

    def take_shortcut():
        status, is_shortcut, text = send(b"/convert", GOOD)
        assert (status, json.loads(text)["response"]["result"]) == (200, {"status": "Success"})
        return is_shortcut

    with closing(connect(server)) as connection:
        connection.connect()
        for _ in range(3):
            # A call that arrives before the task has gone back to sleep is the task's.
            wait_for(take_shortcut, "a call to take the shortcut")
            status, is_shortcut, text = send(b"/validate", admission(thing("v2", {})))
            assert (status, is_shortcut, json.loads(text)["response"]["allowed"]) == (200, False, True)
            for path, body, status in ((b"/convert", b"{no", 400), (b"/nowhere", GOOD, 404)):
                wait_for(take_shortcut, "a call to take the shortcut")
                assert send(path, body)[0] == status


def test_replies_are_written_after_the_other_connections_have_been_read():
    async def scenario():
        (first, first_wire), (second, second_wire), (gone, gone_wire) = [await idle_connection() for _ in range(3)]
        for connection in (first, second, gone):
            connection.data_received(call())
        assert first_wire.written == b""
        gone_wire.close()
        await until(lambda: second_wire.written)
        assert first_wire.written == second_wire.written
        assert first_wire.written.endswith(b"<shortcut:{}>")
        assert gone_wire.written == b""

    asyncio.run(scenario())

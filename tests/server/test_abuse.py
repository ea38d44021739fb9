"""Callers that misbehave, on loopback. How long real calls wait meanwhile is a benchmark's job."""

import resource
import socket
from contextlib import ExitStack, closing

import psutil
import pytest

from crdhook.server.http import MOST_CONNECTIONS
from support import wait_for
from support.sketch import thing
from support.wire import answer, connect, conversion, post

GOOD = conversion(thing("v2", {}), to="example.com/v1")
LARGEST = GOOD.ljust(2**22)


@pytest.fixture(scope="session", autouse=True)
def enough_descriptors():
    """Before the server starts, which inherits the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))


def descriptors(server):
    return len(psutil.Process(server.process.pid).net_connections("tcp"))


def begin(stack, server, sent, promised=2**22):
    connection = stack.enter_context(closing(connect(server)))
    connection.putrequest("POST", "/convert")
    connection.putheader("Content-Length", promised)
    connection.endheaders(sent)
    return connection


def plain(stack, server, sent):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
    connection.sendall(sent)
    return connection


def idle(stack, server):
    stack.enter_context(closing(connection := connect(server)))
    connection.connect()
    return connection


ABUSES = {
    "idle connections": (1000, idle),
    "stalled handshakes": (100, lambda stack, server: plain(stack, server, b"\x16\x03\x01")),
    "plain HTTP": (100, lambda stack, server: plain(stack, server, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")),
    "not HTTP": (100, lambda stack, server: idle(stack, server).send(b"POST /convert HTTP/1.1\r\n\x00\r\n\r\n")),
    "half a header": (100, lambda stack, server: idle(stack, server).send(b"POST /convert HTTP/1.1\r\nHo")),
    "half a body": (100, lambda stack, server: begin(stack, server, GOOD[:50])),
    "no wait for the reply": (100, lambda stack, server: begin(stack, server, GOOD, len(GOOD)).close()),
}


@pytest.mark.long
@pytest.mark.parametrize("abuse", ABUSES)
def test_abuse_neither_starves_nor_leaks_nor_logs(server, abuse):
    before, logged = descriptors(server), len(server.logs())
    count, start = ABUSES[abuse]
    with ExitStack() as stack:
        for _ in range(count):
            start(stack, server)
        for body in (GOOD, LARGEST):
            assert answer(server, "/convert", body)["result"] == {"status": "Success"}
    wait_for(lambda: descriptors(server) <= before, "the connections to close")
    assert server.logs()[logged:] == []


@pytest.mark.long
def test_past_the_connection_limit_the_idle_make_way_for_real_callers(server):
    with ExitStack() as stack:
        regular = idle(stack, server)

        def call():
            regular.request("POST", "/convert", GOOD)
            return regular.getresponse().read()

        reply, before = call(), descriptors(server)
        for _ in range(MOST_CONNECTIONS + 50):
            idle(stack, server)
        assert call() == reply
        assert answer(server, "/convert", GOOD)["result"] == {"status": "Success"}
        wait_for(lambda: descriptors(server) <= before + MOST_CONNECTIONS, "the excess to be closed")


def test_excess_large_bodies_get_429_while_small_ones_go_on(server):
    with ExitStack() as stack:
        holders = [begin(stack, server, LARGEST[:-1]) for _ in range(3)]

        def turned_away():
            # It only asks for room: a body could take the place of a holder that is still being read.
            with closing(connect(server)) as connection:
                connection.request("POST", "/convert", None, {"Content-Length": len(LARGEST), "Expect": "100-continue"})
                return connection.sock.recv(4096).startswith(b"HTTP/1.1 429")

        wait_for(turned_away, "the budget to fill")
        response = post(server, "/convert", LARGEST)
        assert (response.status, response.getheader("Retry-After")) == (429, "1")
        assert answer(server, "/convert", GOOD)["result"] == {"status": "Success"}
        for holder in holders:
            holder.close()
    wait_for(lambda: post(server, "/convert", LARGEST).status == 200, "the budget to be released")


@pytest.mark.long
def test_those_who_stall_are_cut_off(server):
    with ExitStack() as stack:
        body, handshake = begin(stack, server, GOOD[:50]), plain(stack, server, b"")
        assert body.getresponse().status == 408
        assert handshake.recv(1) == b""


def test_a_repeated_fault_does_not_flood_the_log(server):
    logged = len(server.logs())
    with closing(connect(server)) as connection:
        for _ in range(300):
            connection.request("POST", "/convert", conversion(thing("v9", {}), to="example.com/v1"))
            connection.getresponse().read()
    assert 0 < len(server.logs()) - logged < 150

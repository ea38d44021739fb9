"""Bad requests and bad checks, against a running server."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import wait_for
from support.sketch import thing
from support.wire import admission, answer, connect, conversion, post

GOOD = conversion(thing("v2", {"extra": 1}), to="example.com/v1")
DEEP = b"[" * 50_000 + b"]" * 50_000


def assert_serving(server):
    assert answer(server, "/convert?timeout=30s", GOOD)["result"] == {"status": "Success"}
    assert server.probe("/readyz")[0] == 200


@pytest.mark.parametrize("path", ["/convert", "/validate", "/mutate"])
@pytest.mark.parametrize(
    ("body", "reason"),
    [(b"", "not JSON"), (b"{no", "not JSON"), (b'{"kind":"\xff"}', "not"), (b"[]", "not a v1"), (b"{}", "not a v1")],
)
def test_what_is_not_a_review(server, path, body, reason):
    response = post(server, path, body)
    assert (response.status, response.getheader("Content-Type")) == (400, "text/plain; charset=utf-8")
    assert reason in response.text


def test_the_wrong_kind_of_review(server):
    assert post(server, "/validate", GOOD).status == post(server, "/convert", admission(thing("v2", {}))).status == 400


# To its own version, so that the field stays in the object. Python 3.14 could decode it, and put it in the stash.
KEPT = conversion(thing("v2", {"extra": 1}), to="example.com/v2")


@pytest.mark.parametrize(("path", "body"), [("/convert", KEPT), ("/validate", admission(thing("v2", {"extra": 1})))])
def test_nesting_beyond_all_limits_is_named(server, path, body):
    reply = answer(server, path, body.replace(b'"extra": 1', b'"extra": ' + DEEP))
    status = reply.get("status") or reply["result"]
    assert (status["status"], reply.get("allowed", False)) == ("Failure", False)
    assert status["message"].startswith("Thing t is nested 50002 levels deep in spec.extra")
    entry = server.logs()[-1 if path == "/convert" else -2]
    assert (entry["message"], entry["object"]) == ("an object is nested too deeply", "Thing t")
    assert_serving(server)


@pytest.mark.long
@pytest.mark.parametrize("path", ["/convert", "/validate"])
@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
@pytest.mark.parametrize("size", [4000, 16_000, 60_000, 1_000_000])
def test_nesting_that_never_ends(server, path, opening, size):
    body = GOOD if path == "/convert" else admission(thing("v2", {"extra": 1}))
    start = body.partition(b'"extra": ')[0] + b'"extra": '
    assert post(server, path, start + opening * (size // len(opening))).status == 400
    assert_serving(server)


@pytest.mark.parametrize("path", ["/", "/validate/", "/validate/x", "/healthz"])
def test_an_unknown_path_allows_nothing(server, path):
    assert post(server, path, admission(thing("v2", {}))).status == 404


def test_only_post(server):
    assert post(server, "/convert", None, method="GET").status == 405


def test_too_large_is_refused_before_it_is_sent(server):
    with closing(connect(server)) as connection:
        connection.putrequest("POST", "/convert")
        connection.putheader("Content-Length", 2**22 + 1)
        connection.endheaders()
        assert connection.getresponse().status == 413


def test_the_limit_holds_for_chunked_and_compressed_bodies(server):
    full, zipped = GOOD.ljust(2**22), {"Content-Encoding": "gzip"}
    assert post(server, "/convert", iter([full])).status == 200
    assert post(server, "/convert", iter([full, b" "])).status == 413
    assert post(server, "/convert", gzip.compress(full), zipped).status == 200
    assert post(server, "/convert", gzip.compress(full + b" "), zipped).status == 413
    assert post(server, "/convert", GOOD, zipped).status == 400
    assert post(server, "/convert", GOOD, {"Content-Encoding": "br"}).status == 415


def test_a_review_of_countless_tiny_objects_costs_one_call(server):
    countless = GOOD.replace(b'"objects": [', b'"objects": [' + b"{}," * 1_300_000)
    assert answer(server, "/convert", countless)["result"]["status"] == "Failure"
    assert_serving(server)


def test_large_reviews(server):
    big = thing("v2", {"text": "é" * 100_000, "act": "stamp"})
    converted = answer(server, "/convert", conversion(*[big] * 5, to="example.com/v1"))["convertedObjects"]
    assert converted == [big | {"apiVersion": "example.com/v1"}] * 5
    patched = answer(server, "/mutate", admission(big))
    assert patched["patchType"] == "JSONPatch"
    assert answer(server, "/mutate", admission(big).ljust(3 << 20)) == patched


def test_a_connection_is_kept_alive(server):
    with closing(connect(server)) as connection:
        sockets = set()
        for path in ("/convert", "/nowhere", "/convert"):
            connection.request("POST", path, GOOD if path == "/convert" else None)
            connection.getresponse().read()
            sockets.add(connection.sock)
        assert len(sockets) == 1
        assert None not in sockets


def test_the_api_servers_usual_request_and_any_other_get_one_reply(server):
    def reply(*pieces):
        with closing(connect(server)) as connection:
            connection.connect()
            for piece in pieces:
                connection.sock.sendall(piece)
            return connection.sock.recv(1 << 16)

    usual = request(GOOD, b"Host: webhook", b"Content-Type: application/json")
    assert reply(usual).startswith(b"HTTP/1.1 200")
    assert reply(usual) == reply(request(GOOD, b"x-other: 1")) == reply(usual[:-9], usual[-9:])


def request(body, *headers):
    return b"\r\n".join([b"POST /convert HTTP/1.1", b"Content-Length: %d" % len(body), *headers, b"", body])


@pytest.mark.parametrize(
    ("pieces", "status"),
    [
        ([request(GOOD) * 2], b"200"),
        ([request(GOOD) + b"\0"], b"200"),
        ([request(GOOD, b"Connection: close")], b"200"),
        ([bytes([byte]) for byte in request(GOOD, b"Connection: close")], b"200"),
        ([b"POST /convert HTTP/1.1\r\nX: ", *[b"x" * 4000] * 5], b"400"),
        ([request(GOOD, b"Transfer-Encoding: chunked")], b"400"),
    ],
    ids=["pipelined", "junk-after", "closing", "bytewise", "endless-header", "two-lengths"],
)
def test_an_unusual_caller_gets_one_reply_and_is_told_to_close(server, pieces, status):
    with closing(connect(server)) as connection:
        connection.connect()
        for piece in pieces:
            connection.sock.sendall(piece)
        reply = connection.sock.recv(1 << 16)
    assert (reply.split()[1], reply.count(b"Content-Length"), b"Connection: close" in reply) == (status, 1, True)


def test_a_checks_name_stays_text_in_metrics(server):
    assert not answer(server, "/validate", admission(thing("v2", {"act": "odd"})))["allowed"]
    assert server.metric("crdhook_denials_total", check='a\tb\n"c"') == 1


def test_a_check_that_raises_is_named_and_logged_without_the_objects_content(server):
    before = server.metric("crdhook_denials_total", check="moody")
    reply = answer(server, "/validate", admission(thing("v2", {"act": "raise", "text": "hunter2"})))
    assert (reply["allowed"], reply["status"]["message"]) == (False, "check moody raised ValueError: hunter2")
    [entry] = [entry for entry in server.logs() if "traceback" in entry]
    assert (entry["uid"], entry["object"]) == ("u-1", "Thing t")
    assert "raise ValueError(job.spec.text)" in entry["traceback"]
    assert "hunter2" not in json.dumps(server.logs())
    assert server.metric("crdhook_denials_total", check="moody") == before + 1
    assert_serving(server)


def test_users_text_stays_one_printable_line(server):
    reply = answer(server, "/validate", admission(thing("v2", {"act": "quote", "text": "a\nb\x1b[2J"})))
    assert reply["warnings"] == [reply["status"]["message"]] == [r"spec.text: a b\x1b[2J"]


@pytest.mark.parametrize("act", ["block", "block-async"])
def test_a_blocking_check_holds_up_neither_conversions_nor_probes(server, tmp_path, act):
    flag, body = tmp_path / "flag", admission(thing("v2", {"act": act, "text": str(tmp_path / "flag")}))
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(answer, server, "/validate?timeout=30s", body)
        wait_for(flag.exists, "the check to block")
        assert_serving(server)
        assert not pending.done()
        flag.unlink()
        assert pending.result()["allowed"]


def test_what_ratcheting_excuses_is_counted_by_check(server):
    def excused():
        return server.metric("crdhook_excused_total", resource="things.example.com", check="moody")

    before, faulty = excused(), thing("v2", {"act": "extra"})
    assert not answer(server, "/validate", admission(faulty))["allowed"]
    assert excused() == before
    relabelled = thing("v2", {"act": "extra"}, labels={"a": "b"})
    assert answer(server, "/validate", admission(relabelled, operation="UPDATE", oldObject=faulty))["allowed"]
    assert excused() == before + 1


def test_metrics_count_each_write_once_and_take_no_label_from_a_caller(server):
    def counts():
        resource = {"resource": "things.example.com"}
        return [
            server.metric("crd_operations_total", verb="create", **resource),
            server.metric("crd_operations_latency_seconds_count", **resource),
            server.metric("crdhook_conversions_total", to="v1", result="success", **resource),
            server.metric("crdhook_stash_events_total", event="saved", **resource),
            server.metric("crdhook_conversions_total", resource="unknown"),
        ]

    before, odd = counts(), thing("v2", {}) | {"kind": "Zebra", "apiVersion": "zebra/v7"}
    for path in ("/mutate", "/validate"):
        answer(server, path, admission(thing("v2", {})))
        answer(server, path, admission(odd))
    answer(server, "/convert", GOOD)
    answer(server, "/convert", conversion(odd, to="zebra/v8"))
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 2, 1, 1, 1]
    assert "zebra" not in server.probe("/metrics")[1].lower()

"""Rules and checks that do not return, or that exit, in a running server."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from crdhook.server.stuck.watchdog import MOST_STUCK
from crdhook.testing.apiserver.control_plane import wait_for
from crdhook.testing.apiserver.server import Server
from support import APPS
from support.sketch import thing
from support.wire import admission, answer, conversion, post

APP = APPS / "sticky.py"
SMALL, MEDIUM, LARGE = 0, 20_000, 100_000
RULE = "rule transform('spec.act')"


def serve_and_inspect(tmp_path_factory):
    with Server(APP, tmp_path_factory.mktemp("sticky")) as served:
        yield served
        assert served.probe("/healthz") == (200, "ok\n")
        assert "hunter2" not in json.dumps(served.logs())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    yield from serve_and_inspect(tmp_path_factory)


@pytest.fixture(scope="module")
def trusting(tmp_path_factory):
    """A server in which no rule has got stuck yet, so that none has the short limit."""
    yield from serve_and_inspect(tmp_path_factory)


@pytest.fixture
def doomed(tmp_path):
    """A server of its own, which would linger after SIGTERM if it were healthy."""
    with Server(APP, tmp_path, ["--shutdown-delay=10m"]) as served:
        yield served


@pytest.fixture
def name(request):
    return request.node.name


def obj(name="good", kind="Thing", size=SMALL, **spec):
    return thing("v2", {"text": "hunter2".ljust(size), **spec}, name=name) | {"kind": kind}


def convert(server, subject, timeout=30):
    return answer(server, f"/convert?timeout={timeout}s", conversion(subject, to="example.com/v1"))


def validate(server, subject, timeout=30, **more):
    return answer(server, f"/validate?timeout={timeout}s", admission(subject, **more))


def failure(reply):
    assert (reply["result"]["status"], reply.get("convertedObjects")) == ("Failure", None)
    return reply["result"]["message"]


def denial(reply):
    assert not reply["allowed"]
    return reply["status"]["message"]


def entries(server, name):
    return [e for e in server.logs() if e["message"] == "a call is stuck" and e["object"].endswith(f" {name}")]


def workers(server, state):
    return server.metric("crdhook_workers", state=state)


def await_idle(server):
    wait_for(lambda: workers(server, "busy") == workers(server, "stuck") == 0, "every thread to be free")


def assert_converts(server):
    for kind in ("Thing", "Other"):
        for size in (SMALL, MEDIUM, LARGE):
            good = obj(kind=kind, size=size, act="pass")
            assert convert(server, good)["convertedObjects"] == [good | {"apiVersion": "example.com/v1"}]


def pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    return str(path)


def release(server, path):
    """Wake whoever reads the pipe, and leave an empty file to those who come later."""
    writer = os.open(path, os.O_RDWR)
    (empty := Path(f"{path}.empty")).touch()
    empty.replace(path)
    os.close(writer)
    await_idle(server)


@pytest.mark.parametrize("act", ["spin", "sleep", "lock", "regex", "shrug"])
def test_a_rule_stuck_on_the_event_loop_fails_its_object_alone(server, name, act):
    failed = server.metric("crdhook_conversions_total", resource="things.example.com", result="failure")
    message = failure(convert(server, obj(name, act=act)))
    assert message.startswith(f"cannot convert Thing {name} to example.com/v1: {RULE} did not finish within")
    assert failure(convert(server, obj(name, act=act))) == message
    [entry] = entries(server, name)  # the second call did not run the rule
    assert entry["running"] == RULE
    assert "in perform" in entry["stack"]
    assert server.metric("crdhook_conversions_total", resource="things.example.com", result="failure") == failed + 2
    assert convert(server, obj(name, act="repaired"))["result"] == {"status": "Success"}
    assert_converts(server)


def test_a_rule_that_was_stuck_gets_little_time_with_the_next_object_and_admission_denies_it(server, name):
    stuck = server.metric("crdhook_stuck_calls_total", resource="plains.example.com")
    assert f"{RULE} did not finish within 2 s" in failure(convert(server, obj(name, "Plain", act="spin")))
    assert denial(validate(server, obj(name, "Plain", act="spin"))).startswith(f"{RULE} did not finish within 0.15 s")
    assert server.metric("crdhook_stuck_calls_total", resource="plains.example.com") == stuck + 2


@pytest.mark.parametrize(("size", "act"), [(MEDIUM, "spin"), (LARGE, "shrug")])
def test_a_rule_that_loops_on_a_thread_is_interrupted(server, name, size, act):
    message = failure(convert(server, obj(name, size=size, act=act), timeout=2))
    assert message.startswith(f"cannot convert Thing {name} to example.com/v1: {RULE} did not finish within 1 s")
    [entry] = entries(server, name)
    assert "in spin" in entry["stack"]
    await_idle(server)
    assert failure(convert(server, obj(name, size=size, act=act))) == message
    assert_converts(server)


def test_blocked_rules_make_way_and_are_named_long_before_their_deadline(server, name, tmp_path):
    path = pipe(tmp_path)
    with ThreadPoolExecutor(5) as pool:
        sizes = [MEDIUM, MEDIUM, MEDIUM, LARGE, LARGE]
        pending = [pool.submit(convert, server, obj(name, size=size, script=path)) for size in sizes]
        wait_for(lambda: workers(server, "busy") + workers(server, "stuck") == 5, "all to have a thread")
        assert_converts(server)
        wait_for(lambda: workers(server, "stuck") == len(entries(server, name)) == 5, "all to be named")
        assert entries(server, name)[0]["running"] == "rule function(script, script, covers=[])"
        assert not any(call.done() for call in pending)
        release(server, path)
        assert [call.result()["result"] for call in pending] == [{"status": "Success"}] * 5


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="its fixed limit on recursion in C is too low")
@pytest.mark.parametrize(
    "nest", [b"[" * 1100 + b"]" * 1100, b'{"a":' * 1500 + b"1" + b"}" * 1500], ids=["lists", "maps"]
)
def test_a_function_and_checks_take_a_deep_object(server, nest):
    deep = obj(kind="Other", free={"a": "NEST"})
    assert (
        nest in post(server, "/convert", conversion(deep, to="example.com/v1").replace(b'"NEST"', nest)).text.encode()
    )
    for path in ("/mutate", "/validate"):
        assert answer(server, path, admission(deep).replace(b'"NEST"', nest))["allowed"]


@pytest.mark.parametrize(
    ("kind", "size", "spec", "running", "line"),
    [
        ("Thing", SMALL, {"check": "spin"}, "check sticky", "in spin"),
        ("Thing", LARGE, {"check": "shrug"}, "check sticky", "in spin"),
        ("Thing", SMALL, {"act": "spin"}, RULE, "in spin"),
        ("Other", SMALL, {"check": "spin"}, "check dreamy", "in spin"),
        ("Other", SMALL, {"check": "await"}, "check dreamy", "await asyncio.Event().wait()"),
    ],
    ids=["check", "large", "rule", "async-looping", "async-waiting"],
)
def test_stuck_admission_is_denied_named_and_interrupted(server, name, kind, size, spec, running, line):
    assert denial(validate(server, obj(name, kind, size, **spec), timeout=2)).startswith(f"{running} did not finish")
    [entry] = entries(server, name)
    assert (entry["running"], entry["uid"]) == (running, "u-1")
    assert line in entry["stack"]
    await_idle(server)
    assert validate(server, obj(kind=kind))["allowed"]


@pytest.mark.parametrize("act", ["exit", "interrupt", "cancel", "recurse"])
@pytest.mark.parametrize("size", [SMALL, MEDIUM, LARGE])
def test_a_rule_that_exits_has_merely_raised(trusting, act, size):
    server = trusting
    [converted] = convert(server, obj(kind="Other", size=size, act=act))["convertedObjects"]
    assert "act" not in converted["spec"]
    assert act in converted["metadata"]["annotations"]["others.example.com/stash"]
    assert max(len(entry.get("traceback", "")) for entry in server.logs()) < 50_000


def test_a_check_that_loses_all_its_threads_harms_no_other_and_fails_the_health_probe(doomed):
    def lose(threads):
        before = workers(doomed, "stuck")

        def lost():
            with ThreadPoolExecutor(32) as pool:
                missing = int(before + threads - workers(doomed, "stuck"))
                for reply in pool.map(lambda _: validate(doomed, obj(check="lock"), timeout=2), range(missing)):
                    assert not reply["allowed"]
            return wait_for(lambda: workers(doomed, "busy") == 0, "the count") and missing <= 0

        wait_for(lost, f"{threads} more threads to be lost")

    lose(MOST_STUCK // 2)
    assert validate(doomed, obj())["allowed"]
    assert doomed.probe("/healthz")[0] == 200

    lose(MOST_STUCK // 2)
    reason = "64 calls to validate CREATE of things.example.com are stuck"
    assert doomed.probe("/healthz") == (503, f"{reason}\n")
    assert denial(validate(doomed, obj())).startswith(reason)
    assert validate(doomed, obj(), operation="DELETE", oldObject=obj())["allowed"]
    assert validate(doomed, obj(kind="Other"))["allowed"]
    assert_converts(doomed)

    doomed.process.send_signal(signal.SIGTERM)
    assert doomed.process.wait(60) == 0


def test_a_blocked_async_check_fails_the_health_probe_until_it_returns(server, name, tmp_path):
    path = pipe(tmp_path)
    assert denial(validate(server, obj(name, "Other", check=path), timeout=2)).startswith("check dreamy did not finish")
    assert "Path(act).read_text()" in entries(server, name)[0]["stack"]
    wait_for(lambda: server.probe("/healthz")[0] == 503, "the probe to fail")
    assert workers(server, "stuck") == 1
    assert validate(server, obj())["allowed"]
    release(server, path)
    wait_for(lambda: server.probe("/healthz")[0] == 200, "the probe to pass")
    assert validate(server, obj(kind="Other"))["allowed"]


@pytest.mark.parametrize(("size", "act"), [(MEDIUM, "regex"), (SMALL, "persist")], ids=["keeps-the-gil", "catches-all"])
def test_what_cannot_be_interrupted_ends_the_process_with_its_stack(doomed, tmp_path, size, act):
    with pytest.raises(OSError):
        post(doomed, "/convert", conversion(obj(size=size, act=act), to="example.com/v1"))
    assert doomed.process.wait(60) > 0
    log = (tmp_path / "serve.log").read_text()
    assert "in perform" in log.partition("(most recent call first)")[2]
    assert "hunter2" not in log

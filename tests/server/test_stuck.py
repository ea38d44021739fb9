"""Rules and checks that do not return, take all memory or crash, in a running server: each costs one call."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from support import APPS, wait_for
from support.sketch import thing
from support.wire import admission, answer, connect, conversion, post, serve

APP = APPS / "sticky.py"
SMALL, LARGE = 0, 300_000
RULE = "rule transform('spec.act')"
LATE = "did not finish within 0.5 s"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(APP, tmp_path_factory.mktemp("sticky"), "--max-memory=400Mi", "--cores=2") as served:
        yield served
        assert served.probe("/readyz") == (200, "ok\n")
        assert "hunter2" not in json.dumps(served.logs())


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


def processes(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def assert_serving(server):
    for size in (SMALL, LARGE):
        good = obj(size=size, act="pass")
        assert convert(server, good)["convertedObjects"] == [good | {"apiVersion": "example.com/v1"}]
        assert validate(server, good)["allowed"]


@pytest.fixture
def pipe(tmp_path):
    """Code that reads it blocks until it is released."""
    os.mkfifo(path := tmp_path / "pipe")
    return path


def release(pipe):
    """Wake whoever reads the pipe, and leave an empty file to those who come later."""
    writer = os.open(pipe, os.O_RDWR)
    (empty := pipe.with_name("empty")).touch()
    empty.replace(pipe)
    os.close(writer)


@pytest.mark.parametrize(
    ("act", "timeout", "fault"),
    [
        ("regex", 1, LATE),
        ("native", 1, LATE),
        ("persist", 1, LATE),
        ("hoard", 30, "MiB of memory, for which the replica's 400 MiB had no room"),
        ("overreach", 30, "ran out of memory"),
        ("crash", 30, "crashed or ended its process"),
        ("quit", 30, "crashed or ended its process"),
        pytest.param("spin", 30, "did not finish within 5 s of CPU time", marks=pytest.mark.long),
    ],
)
def test_a_rule_that_is_stopped_fails_its_object_alone(server, name, act, timeout, fault):
    def counts():
        failed = server.metric("crdhook_conversions_total", resource="things.example.com", result="failure")
        return failed, server.metric("crdhook_stuck_calls_total", resource="things.example.com")

    assert_serving(server)
    before = counts()
    message = failure(convert(server, obj(name, act=act), timeout))
    assert message.startswith(f"cannot convert Thing {name} to example.com/v1: {RULE} ")
    assert fault in message
    [entry] = entries(server, name)
    assert entry["running"] == RULE
    assert ("in perform" in entry["stack"]) == (act not in ("persist", "quit"))
    assert counts() == (before[0] + 1, before[1] + 1)
    assert_serving(server)


def test_of_several_objects_the_one_at_fault_is_named(server, name):
    review = conversion(obj(), obj(name, size=LARGE, act="crash"), obj(), to="example.com/v1")
    assert f"Thing {name} to example.com/v1: {RULE}" in failure(answer(server, "/convert", review))


@pytest.mark.parametrize(
    ("kind", "spec", "running"),
    [
        ("Thing", {"check": "regex"}, "check sticky"),
        ("Thing", {"check": "overreach"}, "check sticky"),
        ("Other", {"check": "await"}, "check dreamy"),
        ("Plain", {"act": "crash"}, RULE),
    ],
)
def test_stopped_admission_is_denied_as_the_servers_fault(server, name, kind, spec, running):
    assert validate(server, obj(kind=kind))["allowed"]
    reply = validate(server, obj(name, kind, **spec), timeout=1)
    assert denial(reply).startswith(f"{running} ")
    assert (f"{kind} {name} could not be judged" in denial(reply), reply["status"]["code"]) == (True, 500)
    [entry] = entries(server, name)
    assert (entry["running"], entry["uid"]) == (running, "u-1")


@pytest.mark.parametrize(
    ("call", "kind", "field", "count"), [(convert, "Thing", "act", 20), (validate, "Other", "check", 40)]
)
def test_more_blocked_calls_than_workers_hold_up_no_other_and_all_end(server, pipe, call, kind, field, count):
    """The check is async, and blocks without awaiting."""
    with ThreadPoolExecutor(count) as pool:
        blocked = [pool.submit(call, server, obj(kind=kind, **{field: str(pipe)})) for _ in range(count)]
        wait_for(lambda: workers(server, "busy") + workers(server, "stuck") >= (7 if call is convert else 31), "a jam")
        assert_serving(server)
        assert validate(server, obj(kind="Other"))["allowed"]
        assert not any(each.done() for each in blocked)
        release(pipe)
        for reply in (each.result() for each in blocked):
            assert reply.get("allowed") or reply["result"] == {"status": "Success"}


def test_many_calls_that_hoard_memory_fail_and_the_others_are_answered(server):
    with ThreadPoolExecutor(6) as pool:
        hoarding = [pool.submit(convert, server, obj(act="hoard")) for _ in range(6)]
        while not all(each.done() for each in hoarding):
            assert convert(server, obj(act="pass"))["result"] == {"status": "Success"}
        assert all("MiB of memory" in failure(each.result()) for each in hoarding)


@pytest.mark.parametrize(("act", "timeout", "fault"), [("crash", 30, "crashed"), ("regex", 3, "did not finish")])
def test_calls_that_arrive_together_with_a_bad_one_are_answered(tmp_path, act, timeout, fault):
    acts = ["pass"] * 5 + [act] + ["pass"] * 5
    with serve(APP, tmp_path, "--cores=1") as server, ExitStack() as stack:
        connections = [stack.enter_context(closing(connect(server))) for _ in acts]
        for connection in connections:
            connection.connect()
        server.process.send_signal(signal.SIGSTOP)
        for number, (connection, each) in enumerate(zip(connections, acts, strict=True)):
            review = conversion(obj(f"n{number}", act=each), to="example.com/v1")
            connection.request("POST", f"/convert?timeout={timeout if each == act else 30}s", review)
        server.process.send_signal(signal.SIGCONT)
        replies = [json.load(connection.getresponse())["response"] for connection in connections]
        assert failure(replies.pop(5)).startswith(f"cannot convert Thing n5 to example.com/v1: {RULE} {fault}")
        names = [reply["convertedObjects"][0]["metadata"]["name"] for reply in replies]
        assert names == [f"n{number}" for number in range(11) if number != 5]
        assert server.metric("crdhook_conversions_total", result="success") == 10
        assert server.metric("crdhook_stuck_calls_total") == 1


def test_a_worker_that_crashes_on_its_first_call_names_the_rule(tmp_path):
    with serve(APP, tmp_path) as server:
        for _ in range(5):
            assert f"{RULE} crashed" in failure(convert(server, obj(act="quit")))


def test_a_pause_is_held_against_no_call(server, pipe):
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(validate, server, obj(check=str(pipe)), timeout=4)
        wait_for(lambda: workers(server, "busy") == 1, "the check to begin")
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(2.6)  # past its deadline
        server.process.send_signal(signal.SIGCONT)
        assert server.probe("/readyz")[0] == 200
        assert workers(server, "busy") == 1
        release(pipe)
        assert blocked.result()["allowed"]


def test_it_outlives_all_of_its_children(server):
    assert_serving(server)
    children = processes(server)
    for child in children:
        child.kill()
    wait_for(lambda: not any(map(is_alive, children)), "them to end")
    assert server.probe("/readyz")[0] == 200
    assert_serving(server)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SIGIO is ignored")
def test_no_worker_outlives_the_server(tmp_path):
    with serve(APP, tmp_path) as server, ThreadPoolExecutor() as pool:
        pool.submit(convert, server, obj(act="native"))
        wait_for(lambda: workers(server, "busy") == 1 and len(processes(server)) == 2, "the rule to begin")
        children = processes(server)
        server.process.kill()
        wait_for(lambda: not any(map(is_alive, children)), "its children to end")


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


@pytest.mark.parametrize("act", ["exit", "interrupt", "cancel", "recurse"])
def test_a_rule_that_exits_has_merely_raised(server, act):
    [converted] = convert(server, obj(kind="Other", act=act))["convertedObjects"]
    assert "act" not in converted["spec"]
    assert act in converted["metadata"]["annotations"]["others.example.com/stash"]
    assert max(len(entry.get("traceback", "")) for entry in server.logs()) < 50_000

"""Each speed trick that server/tuning.py declares is at work, and still fits the library that it leans on.

The shortcut past aiohttp's task has test_shortcut.py.
"""

import asyncio
import base64
import json
import ssl
import tomllib
import zlib
from importlib.metadata import version

import msgspec
import pytest
import trustme
from pydantic import BaseModel, PrivateAttr

from crdhook import DefinitionError, rename
from crdhook.models.instances import layout_of
from crdhook.resource import kind_of
from crdhook.server import tuning
from crdhook.server.threads import Job, Workers
from crdhook.testing.apiserver.server import Server
from support import APPS, ROOT
from support.sketch import STASH, stepped, thing
from support.wire import admission, answer, conversion, post

LOOP, CHECKS, CONVERSIONS, BULK = "MainThread", "crdhook-checks", "crdhook-conversions", "crdhook-bulk"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(APPS / "whereabouts.py", tmp_path_factory.mktemp("whereabouts")) as served:
        yield served


def job(text="", kind="Thing", **metadata):
    return thing("v1", {"thread": "?", "text": text}, **metadata) | {"kind": kind}


def compressed(size, key="zlib"):
    """An object whose stash is short, and hides this many bytes."""
    entries = [{"path": ["spec", "extra"], "value": "x" * size}]
    stash = json.dumps({"v": 1, "records": [{"version": "v2", "entries": entries}]})
    packed = base64.b64encode(zlib.compress(stash.encode())).decode()
    return job(annotations={STASH: f'{{"v":1,"{key}":"{packed}"}}'})


def converted(server, *objects):
    return answer(server, "/convert", conversion(*objects, to="example.com/v2"))["convertedObjects"]


def checked_on(server, obj):
    return answer(server, "/validate", admission(obj))["status"]["message"]


def mutated_on(server, obj):
    patch = json.loads(base64.b64decode(answer(server, "/mutate", admission(obj))["patch"]))
    return next(step["value"] for step in patch if step["path"] == "/spec/text")


@pytest.mark.parametrize(
    ("obj", "thread"),
    [
        (job(), LOOP),
        (job("built with zlib"), LOOP),
        (compressed(100), LOOP),
        (compressed(20_000), CONVERSIONS),
        (compressed(20_000, key="zl\\u0069b"), CONVERSIONS),
        (job("x" * 20_000), CONVERSIONS),
        (job("x" * 70_000), BULK),
        (job("[" * 5000), BULK),
    ],
    ids=["small", "word", "short-stash", "long-stash", "escaped", "medium", "large", "brackets"],
)
def test_only_short_work_is_done_on_the_event_loop(server, obj, thread):
    [result] = converted(server, obj)
    assert result["spec"]["thread"] == thread
    assert ("extra" in result["spec"]) == ("annotations" in obj["metadata"])
    assert checked_on(server, obj) == (LOOP if thread == LOOP else CHECKS)


def test_stashes_share_the_budget_and_a_review_that_moves_to_a_thread_counts_each_object_once(server):
    before = server.metric("crdhook_conversions_total")
    results = converted(server, *[compressed(6000)] * 4)
    assert [each["spec"]["thread"] for each in results] == [LOOP, LOOP, CONVERSIONS, CONVERSIONS]
    assert [each["spec"]["extra"] for each in results] == ["x" * 6000] * 4
    assert server.metric("crdhook_conversions_total") == before + 4
    assert server.metric("crdhook_stash_events_total", event="corrupt") == 0


@pytest.mark.parametrize(
    ("kind", "check", "mutator"), [("Thing", LOOP, LOOP), ("SlowCheck", CHECKS, CHECKS), ("SlowMutator", LOOP, CHECKS)]
)
def test_hooks_run_on_a_thread_unless_all_that_may_run_are_inline(server, kind, check, mutator):
    assert (checked_on(server, job(kind=kind)), mutated_on(server, job(kind=kind))) == (check, mutator)


def test_what_cannot_be_inline_is_refused_at_load():
    async def waits(obj):
        pass

    resource = stepped({}, {})
    for register in (resource.check, resource.mutate):
        with pytest.raises(DefinitionError, match="waits is async"):
            register("v1", inline=True)(waits)
        with pytest.raises(DefinitionError, match="inline= takes True or False"):
            register("v1", inline="no")(lambda obj: None)


def test_the_event_loop_goes_on_while_it_waits_for_even_the_shortest_job():
    async def turns_while_waiting():
        turns = []
        asyncio.get_running_loop().call_soon(turns.append, "turn")
        await Workers("test", 1).run(Job(lambda: None))
        return list(turns)

    assert asyncio.run(turns_while_waiting()) == ["turn"]


def test_what_no_rule_names_is_copied_without_being_decoded(server):
    def numbers(padding):
        obj = job("x" * padding)
        obj["spec"]["numbers"] = "NUMBERS"
        body = conversion(obj, to="example.com/v2").replace(b'"NUMBERS"', b"[1.50]")
        return post(server, "/convert", body).text.partition('"numbers":')[2][:6]

    assert numbers(tuning.DECODE_WHOLE_BYTES) == "[1.50]"
    assert numbers(0).startswith("[1.5]")


def test_a_plain_rename_needs_no_way_back():
    [up] = kind_of(stepped({"a": int, "b": int}, {"b": int}, rename("spec.a", "spec.b"))).converter.route("v1", "v2")
    may_lose = [up.run(thing("v1", spec), [])[1] for spec in ({"a": 1}, {"a": 1, "b": 2})]
    assert may_lose == [False, True]


def test_the_interpreter_is_tuned_and_collects_garbage_even_during_a_large_review(server):
    small, large = (json.loads(checked_on(server, job("x" * size, "Gauge"))) for size in (0, 70_000))
    assert small["loop"] == "uvloop"
    assert large["collects"]
    assert large["frozen"] > 10_000
    assert large["thresholds"][0] > 2000
    assert large["switch"] < 0.001


def test_aiofastnet_makes_the_transport():
    authority = trustme.CA()
    serving, calling = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(calling)

    class Introducing(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(f"{type(transport).__module__}\n".encode())

    async def transports_module():
        listener = await tuning.server_factory(65536)(Introducing, "127.0.0.1", 0, ssl=serving)
        reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname(), ssl=calling)
        line = await reader.readline()
        writer.close()
        listener.close()
        return line

    assert asyncio.run(transports_module()).startswith(b"aiofastnet")


def test_msgspec_hands_each_hooked_key_to_python():
    keys = []

    def hook(_, text):
        keys.append(text)
        return text

    decoded = msgspec.json.decode(b'{"a":1,"b":2}', type=dict[tuning.HookedKey, int], dec_hook=hook)
    assert (decoded, keys) == ({"a": 1, "b": 2}, ["a", "b"])


def test_a_model_built_through_pydantics_slots_is_the_one_that_pydantic_builds():
    class Plain(BaseModel):
        size: int
        tier: str = "gold"

    class Open(Plain, extra="allow"):
        _cache: list = PrivateAttr(default_factory=list)

    assert set(BaseModel.__slots__) == {
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    }
    for model in (Plain, Open):
        built = layout_of(model).build({"size": 1}, {})
        del vars(built)["_crdhook_source"]  # crdhook's own
        assert built.__getstate__() == model(size=1).__getstate__()


@pytest.mark.parametrize("library", ["aiofastnet", "aiohttp", "msgspec", "pydantic"])
def test_a_library_is_bounded_at_the_minor_version_that_is_tested(library):
    major, minor, *_ = version(library).split(".")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [requirement] = [each.partition(";")[0] for each in declared if each.startswith(f"{library}>")]
    assert requirement.endswith(f",<{major}.{int(minor) + 1}")

"""What is there for speed is at work, and still fits the library that it leans on."""

import base64
import json
import re
import tomllib
import zlib

import psutil
import pytest
from pydantic import BaseModel, PrivateAttr

from crdhook import rename
from crdhook.app.resource import kind_of
from crdhook.models.instances import layout_of
from crdhook.server.convert import DECODE_WHOLE_BYTES
from support import ROOT, wait_for
from support.sketch import STASH, stepped, thing
from support.wire import answer, conversion, post


def compressed(size):
    """An object whose stash is short, and hides this many bytes."""
    entries = [{"path": ["spec", "extra"], "value": "x" * size}]
    stash = json.dumps({"v": 1, "records": [{"version": "v2", "entries": entries}]})
    packed = base64.b64encode(zlib.compress(stash.encode())).decode()
    return thing("v1", {}, annotations={STASH: f'{{"v":1,"zlib":"{packed}"}}'})


@pytest.mark.parametrize(
    ("objects", "needs_worker"),
    [
        ([thing("v1", {"text": "a"})], False),
        ([compressed(100)], True),
        ([thing("v1", {"text": "x" * 20_000})], True),
        ([thing("v1", {"text": "[" * 5000})], True),
        ([thing("v1", {})] * 2, False),
    ],
    ids=["small", "compressed-stash", "long", "brackets", "two"],
)
def test_only_short_work_is_done_without_a_worker(server, objects, needs_worker):
    [spawner] = psutil.Process(server.process.pid).children()
    for worker in spawner.children():
        worker.kill()
    wait_for(lambda: not spawner.children(), "the workers to end")
    before = server.metric("crdhook_conversions_total")
    converted = answer(server, "/convert", conversion(*objects, to="example.com/v2"))["convertedObjects"]
    assert [each["apiVersion"] for each in converted] == ["example.com/v2"] * len(objects)
    assert bool(spawner.children()) == needs_worker
    assert server.metric("crdhook_conversions_total") == before + len(objects)


def test_what_no_rule_names_is_copied_without_being_decoded(server):
    def numbers(padding):
        obj = thing("v1", {"text": "x" * padding, "numbers": "NUMBERS"})
        body = conversion(obj, to="example.com/v2").replace(b'"NUMBERS"', b"[1.50]")
        return post(server, "/convert", body).text

    assert '"numbers":[1.50]' in numbers(DECODE_WHOLE_BYTES)


def test_a_plain_rename_needs_no_way_back():
    [up] = kind_of(stepped({"a": int, "b": int}, {"b": int}, rename("spec.a", "spec.b"))).converter.route("v1", "v2")
    may_lose = [up.run(thing("v1", spec), [])[1] for spec in ({"a": 1}, {"a": 1, "b": 2})]
    assert may_lose == [False, True]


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


def test_pydantic_is_bounded_at_the_minor_version_that_is_tested():
    [(major, minor)] = re.findall(r"(?m)^pydantic==(\d+)\.(\d+)", (ROOT / "requirements.txt").read_text())
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [requirement] = [each for each in declared if each.startswith("pydantic>")]
    assert requirement.endswith(f",<{major}.{int(minor) + 1}")

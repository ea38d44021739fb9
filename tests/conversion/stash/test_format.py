import base64
import json
import random
import zlib
from pathlib import Path

import pytest

from crdhook import ConversionError, added, transform
from crdhook.app.resource import kind_of
from support.sketch import STASH, every_op, stash_of, stepped, there, thing, things

SIMPLE = stepped({"a": int}, {"a": int, "h": int, "big": [str]}, added("spec.h", "spec.big"))
FROZEN = json.loads(Path(__file__).with_name("stash-v1.json").read_text())


@pytest.mark.parametrize("sample", FROZEN, ids=lambda sample: sample["name"])
def test_format_1_opens_whole(sample):
    """The samples are what users have in etcd: never regenerate them."""
    assert every_op().convert(sample["stored"], sample["opens as"]["apiVersion"]) == sample["opens as"]


def stashed(*entries, version="v2"):
    text = json.dumps({"v": 1, "records": [{"version": version, "entries": list(entries)}]})
    return thing("v1", {"a": 1}, annotations={STASH: text})


def bomb(size):
    inner = json.dumps({"v": 1, "records": [{"version": "v2", "entries": [{"path": ["spec", "h"], "value": 1}]}]})
    return json.dumps({"v": 1, "zlib": base64.b64encode(zlib.compress(inner.encode() + b" " * size)).decode()})


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "null", '{"v":0}', '{"v":1,"records":3}', '{"v":1,"zlib":"!"}', "[" * 9999, bomb(5 << 20), 7],
    ids=lambda text: str(text)[:20],
)
def test_junk_is_ignored_and_counted(text):
    events = []
    converted = kind_of(SIMPLE).converter.convert(thing("v1", {"a": 1}, annotations={STASH: text}), "v2", events)
    assert converted == thing("v2", {"a": 1})
    assert [event.kind for event in events] == ["corrupt"]


def test_compression_within_the_bound_is_read():
    assert SIMPLE.convert(thing("v1", {}, annotations={STASH: bomb(1 << 20)}), "v2")["spec"] == {"h": 1}


@pytest.mark.parametrize(
    "entry",
    [
        {"path": ["spec", "big"], "value": [1]},
        {"path": ["metadata", "labels"], "value": {"a": "b"}},
        {"path": ["kind"], "value": "Other"},
        {"path": ["spec", "a"], "value": 2},
        {"path": ["spec", "a"], "op": "delete"},
        {"path": ["spec", "big"], "op": "move", "from": ["spec", "a"]},
        {"path": ["spec", "big", 0], "op": "insert", "value": "x"},
        {"path": ["spec", "big"]},
        {"path": []},
        "text",
    ],
    ids=str,
)
def test_a_bad_entry_costs_only_itself(entry):
    assert SIMPLE.convert(stashed(entry, {"path": ["spec", "h"], "value": 5}), "v2") == thing("v2", {"a": 1, "h": 5})


def test_the_stash_cannot_set_what_the_client_sees():
    forged = stashed({"path": ["spec", "a"], "value": 2})
    forged["spec"] = {}
    assert SIMPLE.convert(forged, "v2") == thing("v2", {})


def test_a_rollback_carries_fields_and_versions_that_it_does_not_know():
    later = things({}, {"h": int, "l": [{"n": str}], "x": int}, {"h": int, "l": [{"n": str, "y": int}], "x": int})
    later.step("v1", "v2", added("spec.h", "spec.l", "spec.x"))
    later.step("v2", "v3", added("spec.l[*].y"))
    earlier = stepped({}, {"h": int, "l": [{"n": str}]}, added("spec.h", "spec.l"))
    spec = {"h": 1, "x": 2, "l": [{"n": "a", "y": 3}]}

    obj = earlier.convert(there(later, "v3", spec, "v1"), "v2")
    assert obj["spec"] == {"h": 1, "l": [{"n": "a"}]}
    obj["spec"]["h"] = 9
    assert later.convert(earlier.convert(obj, "v1"), "v3") == thing("v3", spec | {"h": 9})


def test_a_later_format_is_carried_whole():
    obj = thing("v2", {"h": 1}, annotations={STASH: '{"v":2,"records":"unlike ours"}'})
    assert SIMPLE.convert(SIMPLE.convert(obj, "v1"), "v2") == obj


def test_the_bytes_do_not_depend_on_key_order():
    assert stash_of(there(SIMPLE, "v2", {"h": 1, "big": []})) == stash_of(there(SIMPLE, "v2", {"big": [], "h": 1}))


def test_a_large_stash_is_compressed():
    assert len(stash_of(there(SIMPLE, "v2", {"big": ["the same text"] * 50_000}))) < 5000


def test_the_annotation_limit_is_exact():
    size = len(STASH) + len(stash_of(there(SIMPLE, "v2", {"h": 1}))) + len("big")
    SIMPLE.convert(thing("v2", {"h": 1}, annotations={"big": "x" * (262_144 - size)}), "v1")
    with pytest.raises(ConversionError, match=r"Thing t has no room for its stash in v1: .*\(spec.h\)"):
        SIMPLE.convert(thing("v2", {"h": 1}, annotations={"big": "é" + "x" * (262_143 - size)}), "v1")


@pytest.mark.parametrize("big", [[random.Random(1).randbytes(300_000).hex()], ["x" * (5 << 20)]], ids=["dense", "vast"])
def test_what_could_not_be_stored_or_read_back_is_an_error(big):
    with pytest.raises(ConversionError, match="no room"):
        SIMPLE.convert(thing("v2", {"big": big}), "v1")


def test_functions_see_keys_in_one_order_whoever_calls():
    def parse(text):
        return dict(part.split("=") for part in text.split(","))

    def join(options):
        return ",".join(f"{key}={value}" for key, value in options.items())

    mount = stepped({"options": str}, {"options": {"*": str}}, transform("spec.options", up=parse, down=join))
    stored = json.loads(json.dumps(mount.convert(thing("v1", {"options": "z=1,a=2"}), "v2"), sort_keys=True))
    assert mount.convert(stored, "v1")["spec"] == {"options": "z=1,a=2"}

"""What format 1 has for edits and releases. The samples are what users have in etcd: never regenerate them."""

import json
from pathlib import Path

import pytest

from crdhook import added, removed, transform
from crdhook.app.resource import kind_of
from support.apps.rigs import stored_as_v1
from support.sketch import stepped

ITEM = {"name": str, "a": str, "b": str}
APPS = {
    "hidden in lists": stepped({"l": [ITEM]}, {"l": [ITEM | {"h": int}]}, added("spec.l[*].h")),
    "removed": stepped({"a": int, "h": int}, {"a": int}, removed("spec.h")),
    "later": stepped({"a": int}, {"a": int, "later": int}, added("spec.later")),
    "later in both": stepped({"a": int, "later": int}, {"a": int, "later": int}),
    "shared": stepped({"a": int, "h": int}, {"a": int, "h": int}),
    "exact": stepped({"t": str}, {"t": int}, transform("spec.t", up=int, down=str)),
}
FROZEN = json.loads(Path(__file__).with_name("stash-v1-provenance.json").read_text())


@pytest.mark.parametrize("sample", FROZEN["opens"], ids=lambda sample: sample["name"])
def test_it_opens_whole(sample):
    assert APPS[sample["app"]].convert(sample["stored"], sample["opens in"])["spec"] == sample["spec"]


def test_a_loss_is_still_told():
    [loss] = kind_of(APPS["hidden in lists"]).converter.stash.read(FROZEN["lost"]).lost
    assert (loss.version, loss.path) == ("v2", ("spec", "l", 0, "h"))


def test_a_status_note_overrides_its_annotation():
    assert stored_as_v1.convert(FROZEN["status note"], "v2")["status"] == {"conditions": [{"type": "A"}], "epoch": 5}

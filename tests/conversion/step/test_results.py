"""What a rule may return, and which exceptions are its own failure."""

import asyncio
import datetime
import decimal
import enum
import gc
import signal
from dataclasses import dataclass

import pytest

from crdhook import Unconvertible, function, transform
from crdhook.running import Interrupted
from support.sketch import stepped, there, thing

FREE = ({"type": "object", "x-kubernetes-preserve-unknown-fields": True},)


class Colour(enum.StrEnum):
    RED = "red"


class Odd(enum.Enum):
    ONE = 1
    RAW = b"x"


@dataclass
class Box:
    inside: object


def by_transform(make):
    return stepped({"a": str}, {"a": FREE}, transform("spec.a", up=lambda _: {"b": make()}, down=lambda _: "x"))


def by_function(make):
    def up(obj):
        obj["spec"]["a"] = {"b": make()}

    return stepped({"a": str}, {"a": FREE}, function(up, lambda obj: obj["spec"].update(a="x"), ["spec.a"]))


RULES = pytest.mark.parametrize("rule", [by_transform, by_function])


@RULES
@pytest.mark.parametrize(
    "value",
    [
        {"x"},
        frozenset(),
        b"x",
        bytearray(b"x"),
        [(1, {"c": {"x"}})],
        Box({"x"}),
        Odd.RAW,
        {b"x": 1},
        {1: "a", "1": "b"},
        float("nan"),
        [float("inf")],
    ],
    ids=repr,
)
def test_what_json_cannot_say_is_stashed(rule, value):
    assert there(rule(lambda: value), "v1", {"a": "y"})["spec"] == {}


@RULES
@pytest.mark.parametrize(
    ("value", "written"),
    [
        ((1, ("a",)), [1, ["a"]]),
        (Colour.RED, "red"),
        ({Colour.RED: Odd.ONE}, {"red": 1}),
        ({80: "http"}, {"80": "http"}),
        (Box((1.5, None)), {"inside": [1.5, None]}),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        (decimal.Decimal("1.50"), "1.50"),
    ],
    ids=repr,
)
def test_what_has_one_json_form_is_taken(rule, value, written):
    assert there(rule(lambda: value), "v1", {"a": "x"})["spec"] == {"a": {"b": written}}


def raising(error):
    def make():
        raise error

    return make


@RULES
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit])
def test_an_exit_is_the_rules_failure(rule, error):
    assert there(rule(raising(error)), "v1", {"a": "y"})["spec"] == {}


@RULES
def test_a_declined_value_leaves_nothing_for_the_garbage_collector(rule):
    resource = rule(raising(Unconvertible))
    resource.convert(thing("v1", {"a": "y"}), "v2")
    gc.collect()
    assert resource.convert(thing("v1", {"a": "y"}), "v2")["spec"] == {}
    assert gc.collect() == 0


@RULES
def test_an_interruption_gives_no_result(rule):
    with pytest.raises(Interrupted):
        rule(raising(Interrupted)).convert(thing("v1", {"a": "y"}), "v2")


@RULES
def test_ctrl_c_in_a_rule_still_stops_a_command(rule):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rule(lambda: signal.raise_signal(signal.SIGINT)).convert(thing("v1", {"a": "y"}), "v2")
    finally:
        signal.signal(signal.SIGINT, inherited)

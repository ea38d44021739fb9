"""keep_spelling=False: only a spelling is given up."""

import pytest

from crdhook import map_to_list, removed, rename, transform
from crdhook.app.resource import kind_of
from crdhook.lifecycle.retire import real_data
from crdhook.transforms import (
    duration_to_seconds,
    integer_to_quantity,
    object_to_yaml,
    quantity_to_integer,
    seconds_to_duration,
    yaml_to_object,
)
from support.app_files import at_level, checked
from support.shapes import Raw, keyed, preserving, resource, seconds, step, thing

CONFIG = {"a": int, "b": [str]}
DURATION = duration_to_seconds, seconds_to_duration
QUANTITY = quantity_to_integer, integer_to_quantity
YAML = yaml_to_object, object_to_yaml
WRAPPED = (lambda text: duration_to_seconds(text)), seconds_to_duration
FIRST_KEY = (lambda text: {"a": yaml_to_object(text)["a"]}), object_to_yaml


def loose(path, functions=DURATION, to=None):
    return transform(path, *functions, to, keep_spelling=False)


def trip(made, target="v2", **spec):
    """Whether the converted object has a stash, and the spec that comes back."""
    converted = made.convert(thing("v1", **spec), target)
    return "annotations" in converted["metadata"], made.convert(converted, "v1")["spec"]


@pytest.mark.parametrize(
    ("older", "newer", "functions", "written", "read"),
    [
        (str, int, DURATION, "90s", "1m30s"),
        (str, int, WRAPPED, "0.5m", "30s"),
        (str, int, QUANTITY, "1024Mi", "1Gi"),
        (str, CONFIG, YAML, "# why\nb: [x]\na: 0x10\n", "a: 16\nb:\n- x\n"),
        (str, str, (str.lower, str), "Fast", "fast"),
        ([str], [int], (lambda x: [*map(DURATION[0], x)], lambda x: [*map(DURATION[1], x)]), ["60s"], ["1m0s"]),
    ],
)
def test_a_spelling_is_not_kept(older, newer, functions, written, read):
    made = step({"x": older}, {"y": newer}, loose("spec.x", functions, "spec.y"))
    assert trip(made, x=written) == (False, {"x": read})
    keeping = step({"x": older}, {"y": newer}, transform("spec.x", *functions, "spec.y"))
    assert trip(keeping, x=written) == (True, {"x": written})


@pytest.mark.parametrize(
    ("older", "newer", "functions", "written"),
    [
        (str, int, DURATION, "soon"),
        (str, int, DURATION, "1.5s"),
        (str, int, WRAPPED, "1500ms"),
        (str, int, (duration_to_seconds, lambda count: f"{count // 60}m"), "90s"),
        (str, int, QUANTITY, "1500m"),
        (str, CONFIG, YAML, "a: 1\nunknown: 2\n"),
        (str, CONFIG, YAML, "a: one\n"),
        (str, CONFIG, YAML, "a: 1\n---\na: 2\n"),
        (str, CONFIG, YAML, "# nothing yet\n"),
        (str, CONFIG, FIRST_KEY, "a: 1\nb: [x]\n"),
        (float, int, (round, float), 1.4),
        (CONFIG, int, (lambda config: config["a"], lambda a: {"a": a}), {"a": 1, "b": ["x"]}),
        ([str], [str], (sorted, list), ["b", "a"]),
    ],
)
def test_more_than_a_spelling_is_kept(older, newer, functions, written):
    made = step({"x": older}, {"x": newer}, loose("spec.x", functions))
    assert trip(made, x=written) == (True, {"x": written})


def test_each_item_is_judged_by_itself():
    made = step({"x": [str]}, {"y": [int]}, rename("spec.x", "spec.y"), loose("spec.y[*]"))
    assert trip(made, x=["60s", "1.5s"]) == (True, {"x": ["1m0s", "1.5s"]})


def test_after_a_rule_that_reshapes():
    newer = {"x": [{"name": str, "value": int}]}
    made = step({"x": {str: str}}, newer, map_to_list("spec.x"), loose("spec.x[*].value"))
    assert trip(made, x={"a": "60s"}) == (False, {"x": {"a": "1m0s"}})


def test_the_key_of_a_list_keeps_its_spelling():
    made = step({"x": keyed({"t": str}, "t")}, {"x": keyed({"t": int}, "t")}, loose("spec.x[*].t"))
    assert trip(made, x=[{"t": "60s"}]) == (True, {"x": [{"t": "60s"}]})


def test_a_spelling_that_is_stored_already_still_reads():
    stored = step({"x": str}, {"x": int}, seconds("spec.x")).convert(thing("v1", x="90s"), "v2")
    assert step({"x": str}, {"x": int}, loose("spec.x")).convert(stored, "v1") == thing("v1", x="90s")


def chain():
    made = resource(
        v1={"x": [{"t": str, "secret": str}], "u": str},
        v2={"x": [{"t": str}], "u": str},
        v3={"x": [{"t": int}], "u": int},
    )
    made.step("v1", "v2", removed("spec.x[*].secret"))
    made.step("v2", "v3", loose("spec.x[*].t"), loose("spec.u"))
    return made


def test_a_spelling_that_identifies_an_item_with_hidden_data_is_kept():
    items = [{"t": "60s", "secret": "a"}, {"t": "90s", "secret": "b"}]
    assert trip(chain(), "v3", x=items, u="60s") == (True, {"x": items, "u": "1m0s"})


def both_ways():
    item = {"name": str, "timeout": str, "old": int}
    older = {"timeout": str, "config": str, "free": str, "items": [item], "ttl": int}
    config = CONFIG | {"c": Raw(int, default=3)}
    newer = {"timeout": int, "config": config, "free": preserving({}), "items": [{"name": str, "timeout": int}]}
    return step(
        older,
        newer | {"ttl": str},
        loose("spec.timeout"),
        loose("spec.config", YAML),
        loose("spec.free", YAML),
        loose("spec.items[*].timeout"),
        removed("spec.items[*].old"),
        loose("spec.ttl", DURATION[::-1]),
    )


@pytest.mark.long
@pytest.mark.parametrize("make", [both_ways, chain])
def test_the_laws_accept_it(make):
    samples = [thing("v1", config="# why\na: 1\n", free="{z: 1, a: 2}")] if make is both_ways else []
    findings = checked(make(), 250, samples)
    assert at_level("error", findings) == []
    assert any(each["check"] == "respelled" for each in findings)


@pytest.mark.parametrize(
    ("older", "newer", "rule", "written", "is_data"),
    [
        (str, CONFIG, transform("spec.x", *YAML), "# why\na: 1\n", False),
        (str, CONFIG, transform("spec.x", *YAML), "a: 1\nunknown: 2\n", True),
        (str, CONFIG, transform("spec.x", *FIRST_KEY), "{a: 1} # why", False),
        (str, CONFIG, transform("spec.x", *FIRST_KEY), "{a: 1, b: [x]}", True),
        (Raw(**{"x-kubernetes-int-or-string": True}), int, transform("spec.x", *QUANTITY), 2, False),
        (str, str, transform("spec.x", str.lower, str), "Fast", True),
    ],
)
def test_retire_tells_a_spelling_from_data(older, newer, rule, written, is_data):
    made = step({"x": older}, {"x": newer}, rule)
    stored = made.convert(thing("v1", x=written), "v2")
    assert made.hidden(stored) == {"v1": {"spec.x": written}}
    assert real_data(kind_of(made).converter, stored, "v1") == [(("spec", "x"), written)] * is_data


def test_retire_takes_the_word_of_the_rule():
    stored = step({"x": str}, {"x": str}, transform("spec.x", str.lower, str)).convert(thing("v1", x="Fast"), "v2")
    later = step({"x": str}, {"x": str}, loose("spec.x", (str.lower, str)))
    assert real_data(kind_of(later).converter, stored, "v1") == []

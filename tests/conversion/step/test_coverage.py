import re

import pytest

from crdhook import DefinitionError, added, function, map_to_list, removed, rename, transform
from support.sketch import stepped, thing, things


def faults(older, newer, *rules):
    with pytest.raises(DefinitionError) as raised:
        stepped(older, newer, *rules)
    return str(raised.value)


def test_each_uncovered_path_is_listed_with_its_likely_rule():
    older = {"workerCount": int, "gone": bool, "t": str, "m": {"*": str}, "l": [{"storageSize": str}]}
    newer = {"workerReplicas": int, "x": str, "t": int, "m": [{"name": str}], "l": [{"storage": {"size": str}}]}
    message = faults(older, newer)
    for line in (
        "Thing: step('v1', 'v2')",
        "spec.workerCount is only in v1; likely rename('spec.workerCount', 'spec.workerReplicas')",
        "spec.gone is only in v1; likely removed('spec.gone')",
        "spec.x is only in v2; likely added('spec.x')",
        "spec.t changes from string to integer; likely transform('spec.t'",
        "spec.m changes from map to array; likely map_to_list('spec.m'",
        "rename('spec.l[*].storageSize', 'spec.l[*].storage.size')",
    ):
        assert line in message


@pytest.mark.parametrize(
    ("older", "newer", "rules", "message"),
    [
        ({"size": int}, {"b": int}, [rename("spec.sise", "spec.b")], "does not exist in v1; did you mean spec.size?"),
        ({"a": int}, {"b": int}, [rename("spec.a", "spec.c")], "spec.c does not exist in v2"),
        ({"a": int}, {"b": str}, [rename("spec.a", "spec.b")], "spec.b changes from integer to string"),
        ({"l": [{"a": int}]}, {"l": [{}]}, [removed("spec.l.a")], "whose items are spec.l[*]"),
        ({"a": int}, {"a": int}, [added("spec.a")], "a field that v1 has too"),
        ({}, {}, [function(print, print, ["spec.a"])], "spec.a exists in neither version"),
        ({"p": {"a": int, "b": int}}, {"a": int}, [rename("spec.p.a", "spec.a")], "spec.p.b is only in v1"),
        ({"a": int}, {"a": {"b": int, "c": int}}, [rename("spec.a", "spec.a.b")], "spec.a.c is only in v2"),
        ({"m": {"*": str}}, {"m": [{"name": str, "value": str, "x": int}]}, [map_to_list("spec.m")], "spec.m[*].x is"),
        ({"m": {"*": str}}, {"m": [{"k": str, "v": str}]}, [map_to_list("spec.m")], "key= and value="),
        ({}, {}, [[added("spec.a")]], "unpack a list"),
    ],
)
def test_a_wrong_rule_is_explained(older, newer, rules, message):
    assert message in faults(older, newer, *rules)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: added("spec..a"), "is not a path"),
        (lambda: added(["spec.a"]), "its own string"),
        (lambda: added("spec.l[0].a"), "write [*]"),
        (lambda: added("metadata.labels"), "cannot name metadata"),
        (lambda: rename("spec.a[*].x", "spec.b[*].x"), "rename the list or map"),
        (lambda: transform("spec.a", up=int, down=None), "needs a function"),
    ],
)
def test_a_malformed_rule_is_refused_where_it_is_written(make, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        make()


def test_steps_form_a_tree():
    resource = things({}, {}, {})
    resource.step("v1", "v2")
    with pytest.raises(DefinitionError, match="no steps lead from v1 to v3"):
        resource.convert(thing("v1", {}), "v3")
    resource.step("v2", "v3")
    with pytest.raises(DefinitionError, match="joined already"):
        resource.step("v1", "v3")
    with pytest.raises(DefinitionError, match="no version 'v4'; its versions are v1, v2, v3"):
        resource.step("v3", "v4")

"""`list_to_item`, `item_to_list`, `split` and `number_to_quantity`. support/apps/ready_made.py has more shapes."""

import pytest

from crdhook import DefinitionError, item_to_list, list_to_item, number_to_quantity, removed, split
from support.sketch import edited, stash_of, stepped, there, thing


def blocks():
    older, newer = [{"tag": [{"key": str, "old": int}], "n": int}], {"tag": {"key": str}, "n": int}
    rules = list_to_item("spec.rule"), list_to_item("spec.rule.tag"), removed("spec.rule.tag.old")
    return stepped({"rule": older}, {"rule": newer}, *rules)


def hosts():
    return stepped({"host": str}, {"hosts": [str]}, item_to_list("spec.host", to="spec.hosts"))


def address():
    rule = split("spec.address", into=["spec.host", "spec.port"], by=":")
    return stepped({"address": str}, {"host": str, "port": int}, rule)


def image():
    return stepped({"image": str}, {"image": str, "tag": str}, split("spec.image", ["spec.image", "spec.tag"], ":"))


def size(kind=int):
    return stepped({"gb": kind}, {"size": str}, number_to_quantity("spec.gb", to="spec.size", unit="Gi"))


@pytest.mark.parametrize(
    ("make", "older", "newer"),
    [
        (blocks, {"rule": [{"tag": [{"key": "k"}], "n": 1}]}, {"rule": {"tag": {"key": "k"}, "n": 1}}),
        (blocks, {"rule": [{}]}, {"rule": {}}),
        (blocks, {"rule": None}, {"rule": None}),
        (hosts, {"host": "a"}, {"hosts": ["a"]}),
        (hosts, {"host": 7}, {"hosts": [7]}),
        (address, {"address": "db:5432"}, {"host": "db", "port": 5432}),
        (address, {"address": "[::1]:80"}, {"host": "[::1]", "port": 80}),
        (address, {"address": "db"}, {"host": "db"}),
        (address, {"address": ":80"}, {"port": 80}),
        (address, None, None),
        (image, {"image": "nginx:1.27"}, {"image": "nginx", "tag": "1.27"}),
        (size, {"gb": 10}, {"size": "10Gi"}),
        (lambda: size(float), {"gb": 1.5}, {"size": "1.5Gi"}),
        (lambda: size(float), {"gb": 1e-7}, {"size": "0.0000001Gi"}),
    ],
)
def test_the_usual_values_need_no_stash(make, older, newer):
    assert there(make(), "v1", older) == thing("v2", newer)
    assert there(make(), "v2", newer) == thing("v1", older)


@pytest.mark.parametrize(
    ("make", "version", "spec", "shown"),
    [
        (blocks, "v1", {"rule": []}, {}),
        (blocks, "v1", {"rule": [None]}, {}),
        (blocks, "v1", {"rule": [{"n": 1}, {"n": 2}]}, {"rule": {"n": 1}}),
        (hosts, "v2", {"hosts": ["a", "b"]}, {"host": "a"}),
        (address, "v1", {"address": "db:080"}, {"host": "db", "port": 80}),
        (address, "v1", {"address": "db:http"}, {}),
        (address, "v1", {"address": f"db:{2**63}"}, {}),
        (address, "v1", {"address": ""}, {}),
        (address, "v1", {"address": None}, {}),
        (address, "v2", {"host": "", "port": None}, {}),
        (address, "v2", {"host": "db:1"}, {}),
        (image, "v1", {"image": "registry:5000/nginx:1.27"}, {}),
        (size, "v2", {"size": "1Ti"}, {"gb": 1024}),
        (size, "v2", {"size": "1500Mi"}, {"gb": 2}),
        (size, "v2", {"size": "plenty"}, {}),
        (size, "v1", {"gb": 2**40}, {}),
    ],
)
def test_the_stash_keeps_what_the_other_version_cannot_say(make, version, spec, shown):
    converted = there(make(), version, spec)
    assert converted["spec"] == shown
    assert stash_of(converted)


@pytest.mark.parametrize(
    ("make", "version", "spec", "edit", "result"),
    [
        (hosts, "v2", {"hosts": ["a", "b"]}, {"host": "c"}, {"hosts": ["c", "b"]}),
        (hosts, "v2", {"hosts": ["a", "b"]}, {}, {}),
        (address, "v1", {"address": "db:080"}, {"host": "db"}, {"address": "db"}),
        (address, "v1", {"address": "db:"}, {"host": "db", "port": 1}, {"address": "db:1"}),
        (size, "v2", {"size": "1500Mi"}, {"gb": 3}, {"size": "3Gi"}),
    ],
)
def test_an_edit_wins(make, version, spec, edit, result):
    assert edited(make(), version, spec, edit) == result


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: stepped({"a": int}, {"a": int}, list_to_item("spec.a")), "needs a list in v1, which has integer"),
        (lambda: stepped({"a": int}, {"a": [str]}, item_to_list("spec.a")), r"spec.a\[\*\] changes from integer"),
        (lambda: stepped({"a": str}, {"a": str}, number_to_quantity("spec.a", unit="Gi")), "needs a number in v1"),
        (lambda: number_to_quantity("spec.a", unit="GB"), "'GB' is not a unit of Kubernetes; use one of 'Ki'"),
        (lambda: split("spec.a", "spec.b", ":"), "needs two or more separate fields"),
        (lambda: split("spec.a", ["spec.b", "spec.c"], ""), "needs the text between the parts"),
        (lambda: split("spec.l[*].a", ["spec.b", "spec.c"], ":"), "moves a value out of its list item"),
        (lambda: stepped({"a": str}, {"b": str}, split("spec.a", ["spec.b", "spec.c"], ":")), "c does not exist in v2"),
        (lambda: stepped({"a": str}, {"b": str, "c": [str]}, split("spec.a", ["spec.b", "spec.c"], ":")), "type array"),
    ],
)
def test_a_rule_that_does_not_fit_says_why(make, fault):
    with pytest.raises(DefinitionError, match=fault):
        make()

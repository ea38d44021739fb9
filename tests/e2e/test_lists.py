"""In doubt, refuse; never drop: hidden data in list items, through a real API server."""

import json

import pytest

from support import APPS
from support.kube import Api

STEPS = [{"run": "make tset", "token": "a"}, {"run": "y"}]
MENDED = {"spec": {"steps": [{"run": "make test"}, {"run": "y"}]}}


@pytest.fixture
def cluster_app():
    return APPS / "lists.py"


@pytest.fixture
def versions(cluster):
    return lambda kind: (Api(cluster, f"lists.example.com/{version}", kind) for version in ("v1", "v2"))


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        (STEPS, MENDED["spec"]["steps"]),
        ([{"run": "get", "token": "a"}, {"run": "get", "token": "b"}], [{"run": "get"}]),
    ],
    ids=["a typo is mended", "one of two alike goes"],
)
def test_an_edit_in_doubt_is_refused_and_its_way_out_works(versions, stored, written):
    v1, v2 = versions("Plain")
    v2.create({"steps": stored})
    refused = v1.patch({"spec": {"steps": written}}, check=False)
    assert refused.status == 422
    assert "kubectl edit plains.v2.lists.example.com demo" in refused.body["message"]
    assert v2.spec()["steps"] == stored
    v2.patch({"spec": {"steps": (edited := [written[0] | {"token": "a"}, *written[1:]])}})
    assert (v1.spec()["steps"], v2.spec()["steps"]) == (written, edited)


def test_by_position_lets_the_edit_through(versions):
    v1, v2 = versions("Placed")
    v2.create({"steps": STEPS})
    v1.patch(MENDED)
    assert v2.spec()["steps"] == [{"run": "make test", "token": "a"}, {"run": "y"}]


@pytest.mark.parametrize("kind", ["Plain", "Keyed"])
def test_little_room_costs_no_item_its_identity(versions, kind):
    v1, v2 = versions(kind)
    steps = [{"name": f"step-{number}", "run": "a", "token": "t"} for number in range(300)]
    v2.create({"steps": steps}, metadata={"annotations": {"filler": "x" * 255_000}})
    v1.patch({"spec": {"steps": [{"name": step["name"], "run": "b"} for step in steps]}})
    assert v2.spec()["steps"] == [step | {"run": "b"} for step in steps]


def test_check_names_the_list_that_has_no_identity(run):
    reports = json.loads(run("check", "--app", APPS / "lists.py", "--count=20", "-ojson").stdout)["resources"]
    [(name, finding)] = [(r["name"], each) for r in reports for each in r["findings"] if each["level"] == "warning"]
    assert (name, finding["subject"]) == ("plains.lists.example.com", "spec.steps in v1")
    assert "keyed_by('spec.steps', 'name') or by_position('spec.steps')" in finding["fix"]

"""Bodies as kube-apiserver 1.34.3 sent them, and variations."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from conversions.trainjob import V1alpha1, V1beta1, trainjob
from crdhook import Resource, added, rename
from support import ROOT
from support.reviews import answering
from support.wire import admission, conversion, post, serve

CAPTURED = Path(__file__).with_name("reviews")
ALPHA, BETA = "ml.example.com/v1alpha1", "ml.example.com/v1beta1"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serve(ROOT / "conversions", tmp_path_factory.mktemp("served")) as server:
        routes = ("convert", "validate", "mutate")
        yield SimpleNamespace(**{name: lambda body, name=name: post(server, f"/{name}", body).text for name in routes})


def job(api_version, spec, **metadata):
    return {"apiVersion": api_version, "kind": "TrainJob", "metadata": {"name": "j", **metadata}, "spec": spec}


def response(answer, body):
    review, reply = json.loads(body), json.loads(answer(body))
    assert (reply["apiVersion"], reply["kind"]) == (review["apiVersion"], review["kind"])
    assert reply["response"].pop("uid") == review["request"]["uid"]
    return reply["response"]


def assert_converted(reviews, body):
    request = json.loads(body)["request"]
    [obj], desired = request["objects"], request["desiredAPIVersion"]
    names = ("workerReplicas", "workerCount") if desired == ALPHA else ("workerCount", "workerReplicas")
    if "spec" in obj:
        obj["spec"] = {names[1] if key == names[0] else key: value for key, value in obj["spec"].items()}
    wanted = {"result": {"status": "Success"}, "convertedObjects": [obj | {"apiVersion": desired}]}
    assert response(reviews.convert, body) == wanted


@pytest.mark.parametrize("path", sorted(CAPTURED.glob("conversion-*.json")), ids=lambda path: path.stem)
def test_captured_conversions(served, path):
    assert_converted(served, path.read_bytes())


def test_a_captured_list_through_a_third_version(served):
    three = Resource("ml.example.com", "TrainJob", {"v1alpha1": V1alpha1, "v1beta1": V1beta1, "v1": V1beta1}, "v1beta1")
    hidden = added("spec.priority", "spec.elastic", "status.epoch")
    three.step("v1alpha1", "v1beta1", rename("spec.workerCount", "spec.workerReplicas"), hidden)
    three.step("v1beta1", "v1")
    for line in (CAPTURED / "conversion-mixed-list.jsonl").read_bytes().splitlines():
        assert_converted(answering([three]), line)
        result = response(served.convert, line)["result"]
        assert result["status"] == "Failure"
        assert "TrainJob default/stored-" in result["message"]
        assert "(v1alpha1, v1beta1)" in result["message"]


@pytest.mark.parametrize("name", ["create", "update", "update-equivalent", "delete"])
@pytest.mark.parametrize("route", ["validate", "mutate"])
def test_captured_admissions(served, route, name):
    answer = getattr(served, route)
    assert response(answer, (CAPTURED / f"admission-{name}.json").read_bytes()) == {"allowed": True}


def test_a_captured_scale_is_judged_by_the_object_behind_it(served):
    body = (CAPTURED / "admission-update-scale.json").read_bytes()

    def reading(ps):
        stored = job(BETA, {"image": "a/b:c", "workerReplicas": 5, "psReplicas": ps})
        objects = {("v1beta1", "default", "demo"): stored}
        return answering([trainjob], lambda _, *address: objects[address]).validate

    assert response(reading(3), body) == {"allowed": True}
    assert response(reading(4), body)["status"]["details"]["causes"][0]["field"] == "spec.psReplicas"
    unread = response(served.validate, body)  # it has no cluster
    assert not unread["allowed"] and "the webhook must read" in unread["status"]["message"]
    unread = response(answering([trainjob]).validate, body)
    assert "must read TrainJob demo to check it, and could not" in unread["status"]["message"]


@pytest.mark.parametrize("padding", [0, 3000, 70_000], ids=["small", "medium", "large"])
def test_each_way_of_decoding_gives_what_convert_gives(served, padding):
    specs = [
        {"workerReplicas": 2**63 - 1, "priority": -(2**63), "lr": 10**20, "elastic": {"minReplicas": 1}},
        {"workerReplicas": "five", "priority": None, "env": 3},
        None,
        ["text"],
    ]
    objects = [job(BETA, spec, labels={"pad": "x" * padding}) for spec in specs] + [job(ALPHA, {"workerReplicas": 1})]
    objects += [job(BETA, {"priority": 1}, annotations=None), {"apiVersion": BETA, "kind": "TrainJob"}]
    for version in (ALPHA, BETA):
        wanted = [trainjob.convert(obj, version) for obj in objects]
        objects = response(served.convert, conversion(*objects, to=version))["convertedObjects"]
        assert objects == wanted
    assert objects[0]["spec"] == specs[0]


@pytest.mark.parametrize("padding", [0, 3000, 300_000])
@pytest.mark.parametrize("change", [{"kind": "Other"}, {"apiVersion": "ml.example.com/v9"}])
def test_an_unknown_kind_or_version_is_named(served, change, padding):
    obj = job(BETA, {"image": "x" * padding}, namespace="ns") | change
    failure, denial = response(served.convert, conversion(obj, to=ALPHA)), response(served.validate, admission(obj))
    assert (failure["result"]["status"], denial["allowed"]) == ("Failure", False)
    for message in (failure["result"]["message"], denial["status"]["message"]):
        assert f"{obj['kind']} ns/j" in message
        assert "v1alpha1, v1beta1" in message


def test_no_objects(served):
    assert response(served.convert, conversion(to=ALPHA))["convertedObjects"] == []


def test_a_denial_is_422_with_a_cause_for_each_problem(served):
    spec = {
        "image": "a/b:latest",
        "workerReplicas": 1,
        "psReplicas": 2,
        "elastic": {"minReplicas": 2, "maxReplicas": 3},
    }
    reply = response(served.validate, admission(job(BETA, spec)))
    status = reply["status"]
    assert (reply["allowed"], status["code"], status["reason"], len(reply["warnings"])) == (False, 422, "Invalid", 1)
    assert (status["details"]["kind"], status["details"]["name"]) == ("TrainJob", "j")
    assert [cause["field"] for cause in status["details"]["causes"]] == ["spec.psReplicas", "spec.workerReplicas"]
    assert all(cause["message"] in status["message"] for cause in status["details"]["causes"])

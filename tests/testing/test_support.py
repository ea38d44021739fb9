"""crdhook.testing, used as its users would."""

import pytest
from hypothesis import find, given, settings

import crdhook.testing
from conversions.trainjob import trainjob
from crdhook import ConversionError, Problem
from crdhook.app.resource import kind_of
from crdhook.check.texts import texts
from crdhook.schema.formats import FORMATS
from crdhook.schema.validation import prune, validate
from crdhook.testing import Client, assert_allowed, assert_converts, assert_denied, assert_golden, load, objects
from support import ROOT
from support.shapes import Raw, enum, keyed, resource, thing

STASH = "trainjobs.ml.example.com/stash"
QUICK = settings(max_examples=100, derandomize=True, database=None, deadline=None)
HARD = resource(
    v1={
        "formats": Raw({name: Raw(str, format=name) for name in FORMATS}, required=[*FORMATS]),
        "ports": keyed({"port": Raw(int, minimum=1, maximum=2), "protocol": enum("TCP")}, "port", "protocol"),
        "set": Raw([enum(1, 2, 3)], minItems=2, **{"x-kubernetes-list-type": "set"}),
        "step": Raw(int, minimum=1000, maximum=1100, multipleOf=7),
        "ratio": Raw(float, minimum=0, maximum=0.25, exclusiveMinimum=True, exclusiveMaximum=True),
        "either": Raw({"a": int, "b": int}, oneOf=[{"required": ["a"]}, {"required": ["b"]}]),
        "sized": Raw({str: bool}, minProperties=8, maxProperties=9),
    }
)


def job(version, **spec):
    envelope = {"apiVersion": f"ml.example.com/{version}", "kind": "TrainJob", "metadata": {"name": "a"}}
    return envelope | {"spec": {"image": "repo/image:1"} | spec}


def faults(api, obj):
    schema = kind_of(api).converter.version_of(obj).schema
    return [*prune(schema, obj)[1], *validate(schema, schema.defaulted(obj))]


def test_the_public_names():
    assertions = {f"assert_{name}" for name in ("allowed", "converts", "denied", "golden", "laws")}
    assert set(crdhook.testing.__all__) == {"Client", "Cluster", "Reply", "load", "objects", *assertions}
    assert all(getattr(crdhook.testing, name) for name in crdhook.testing.__all__)


@QUICK
@given(objects(HARD, "v1"))
def test_generated_objects_are_valid(obj):
    assert not faults(HARD, obj)


@pytest.mark.parametrize(
    ("pattern", "least"),
    [
        (r"^((?i)sun|mon)day(?:(:(sun|mon)day)$|$)", 0),
        (r"^\p{Greek}[[:digit:]]{2,}\x{263a}\z", 0),
        (r"\A\Qa.b\E[^\]\w]+?(?P<name>[]x])$", 0),
        (r"^[a-z]([-a-z0-9]*[a-z0-9])?$", 40),
        (r"^sha256:[a-f0-9]{64}$", 0),
        (r"unanchored", 30),
    ],
)
def test_re2_patterns_get_strings(pattern, least):
    found = texts("field", pattern, "", least, None)
    api = resource(v1={"a": Raw(str, pattern=pattern, minLength=least)})
    assert found
    assert not any(faults(api, thing("v1", a=text)) for text in found)


def test_objects_shrink_and_can_be_partial_or_null():
    smallest = find(objects(trainjob, "v1beta1"), lambda obj: "priority" in obj["spec"], settings=QUICK)
    assert smallest["spec"].keys() == {"image", "workerReplicas", "priority"}
    assert find(objects(trainjob, "v1beta1", partial=True), lambda obj: "spec" not in obj, settings=QUICK)
    assert find(objects(trainjob, "v1beta1", nulls=True), lambda obj: obj["spec"] is None, settings=QUICK)


def test_a_wrong_conversion_shows_a_diff():
    assert_converts(trainjob, job("v1beta1", workerReplicas=2, priority=1), job("v1alpha1", workerCount=2))
    with pytest.raises(AssertionError, match=r"(?s)TrainJob a, .*\n-  workerCount: 3\n\+  workerCount: 2"):
        assert_converts(trainjob, job("v1beta1", workerReplicas=2), job("v1alpha1", workerCount=3))


def test_golden_files(tmp_path, monkeypatch):
    path, obj = tmp_path / "golden" / "job.yaml", job("v1beta1", workerReplicas=2, image="yes")
    monkeypatch.delenv("CRDHOOK_UPDATE_GOLDEN", raising=False)
    with pytest.raises(AssertionError, match="does not exist; run with CRDHOOK_UPDATE_GOLDEN=1"):
        assert_golden(obj, path)
    with monkeypatch.context() as updating:
        updating.setenv("CRDHOOK_UPDATE_GOLDEN", "1")
        assert_golden(obj, path)
    assert load(path) == obj
    assert_golden(obj, path)
    with pytest.raises(AssertionError, match=r"\+  workerReplicas: 3"):
        assert_golden(job("v1beta1", workerReplicas=3, image="yes"), path)


def test_the_client_applies_the_schema_and_then_the_checks():
    client = Client(ROOT / "conversions")
    assert_denied(client.create(job("v1beta1", workerReplicas=0)), "spec.workerReplicas", "at least 1")
    reply = client.create(job("v1alpha1", workerCount=1, psReplicas=2, image="a/b:latest"))
    assert reply.problems == [Problem("spec.psReplicas", "must not exceed the number of workers")]
    assert [warning.path for warning in reply.warnings] == ["apiVersion", "spec.image"]
    with pytest.raises(AssertionError, match=r"was denied:\n  spec\.psReplicas: must not exceed"):
        assert_allowed(reply)
    with pytest.raises(AssertionError, match=r"at spec\.image, but .* for other reasons:\n  spec\.psReplicas"):
        assert_denied(reply, "spec.image")
    with pytest.raises(AssertionError, match="was allowed"):
        assert_denied(client.create(job("v1beta1", workerReplicas=1)), "spec.image")


def test_the_client_runs_the_guard_and_the_subresources():
    client, old = Client(trainjob), job("v1beta1", workerReplicas=2, elastic={"minReplicas": 1, "maxReplicas": 3})
    replaced = client.update(job("v1alpha1", workerCount=3), old=old).object
    assert STASH in replaced["metadata"]["annotations"]
    assert client.convert(replaced, "v1beta1")["spec"] == old["spec"] | {"workerReplicas": 3}
    assert client.scale(old, 3).object["spec"]["workerReplicas"] == 3
    assert_denied(client.scale(old, 4), "spec.workerReplicas", "elastic range")
    running = client.update_status(job("v1beta1") | {"status": {"phase": "Running"}}, old=old).object
    assert (running["spec"], running["status"]) == (old["spec"], {"phase": "Running"})
    assert_denied(client.update_status(old | {"status": {"phase": "Lost"}}, old=old), "status.phase")
    assert_denied(client.update(job("v1alpha1", workerCount=2, image="a/b:2"), old=running), "spec.image", "Running")
    with pytest.raises(ConversionError, match="unknown kind or version"):
        client.convert(old, "v9")


def test_the_client_mutates_before_it_validates_and_says_who_is_writing():
    api = resource(v1={"owner": str})

    @api.mutate("v1")
    def sign(obj, request):
        obj["spec"]["owner"] = request.user

    @api.check("v1", on=("CREATE", "DELETE"))
    def owned(obj, request):
        if obj["spec"].get("owner") != request.user:
            yield Problem("", "belongs to someone else")

    created = Client(api, user="ci").create(thing("v1"))
    assert (created.allowed, created.object["spec"]) == (True, {"owner": "ci"})
    assert_allowed(Client(api, user="ci").delete(created.object))
    assert_denied(Client(api).delete(created.object), "", "someone else")

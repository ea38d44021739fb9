"""Objects that predate a mutator stay writable, and a typed client's spellings are no change."""

from datetime import datetime
from typing import Annotated

import pytest
from pydantic import BaseModel

from crdhook import Builtin, Problem, Resource, added, immutable
from crdhook.fields import Cel, ObjectMeta, Quantity
from crdhook.k8s import PodTemplateSpec
from crdhook.testing import Client, assert_allowed, assert_denied
from support.sketch import thing


class SpecV1(BaseModel):
    size: int
    cpus: int | None = None


class SpecV2(SpecV1):
    tier: str | None = None


class V1(BaseModel):
    metadata: ObjectMeta
    spec: SpecV1


class V2(V1):
    spec: SpecV2


class FixedV2(V1):
    spec: Annotated[SpecV2, Cel("self == oldSelf")]


def with_default(model=V2):
    resource = Resource("example.com", "Thing", {"v1": V1, "v2": model}, "v2")
    resource.step("v1", "v2", added("spec.tier"))

    @resource.mutate("v2")
    def default_tier(obj):
        obj.spec.tier = obj.spec.tier or "basic"
        obj.metadata.labels["seen"] = "yes"

    return resource


def fixed_spec(how):
    resource = with_default(FixedV2 if how == "cel" else V2)
    if how == "declared":
        resource.immutable("v2", "spec")
    if how == "helper":
        resource.check("v2", on="UPDATE")(lambda obj, old: immutable(obj, old, "spec"))
    return resource


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("how", ["declared", "helper", "cel"])
def test_a_new_default_does_not_stop_an_immutable_object_from_being_labelled(how, version):
    resource, old = fixed_spec(how), thing("v2", {"size": 1})
    client = Client(resource)
    reply = client.update(thing(version, {"size": 1}, labels={"a": "b"}), old=old)
    assert_allowed(reply)
    assert resource.convert(reply.object, "v2")["spec"] == {"size": 1}
    assert reply.object["metadata"]["labels"] == {"a": "b", "seen": "yes"}
    assert "mutator default_tier was left out" in reply.warnings[0].message
    assert_allowed(client.update(old, old=old))
    assert_denied(client.update(thing("v2", {"size": 1, "tier": "gold"}), old=old), "spec")
    assert client.create(old).object["spec"] == {"size": 1, "tier": "basic"}


def test_it_is_kept_where_nothing_refuses_it_and_left_out_beside_another_change():
    resource, old, new = with_default(), thing("v2", {"size": 1}), thing("v2", {"size": 2})
    resource.check("v2")(lambda obj: None)
    assert Client(resource).update(new, old=old).object["spec"] == {"size": 2, "tier": "basic"}
    resource.immutable("v2", "spec.tier")
    reply = Client(resource).update(new, old=old)
    assert (reply.allowed, reply.object["spec"]) == (True, {"size": 2})


def test_it_does_not_wake_a_check_that_a_label_would_skip():
    resource = with_default()
    resource.check("v2", ratchet=True)(lambda obj: Problem("spec.size", "is too small"))
    reply = Client(resource).update(thing("v2", {"size": 1}, labels={"a": "b"}), old=thing("v2", {"size": 1}))
    assert (reply.allowed, reply.object["spec"]) == (True, {"size": 1})


def test_an_edit_that_the_callers_change_brings_about_is_judged_with_it():
    resource = Resource("example.com", "Thing", {"v1": V1}, "v1")
    resource.mutate("v1")(lambda obj: setattr(obj.spec, "cpus", obj.spec.size * 2))
    resource.immutable("v1", "spec.cpus")
    reply = Client(resource).update(thing("v1", {"size": 2, "cpus": 2}), old=thing("v1", {"size": 1, "cpus": 2}))
    assert_denied(reply, "spec.cpus", "is immutable")


def pod(**spec):
    spec = {"containers": [{"name": "app", "image": "app:1"}]} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}


def test_a_pod_that_predates_an_injector_takes_a_new_image_with_the_mutators_edit_of_it():
    pods = Builtin("v1", "Pod")

    @pods.mutate("v1")
    def inject_and_mirror(obj):
        obj["spec"]["containers"][0]["image"] = "mirror/" + obj["spec"]["containers"][0]["image"]
        obj["spec"]["containers"].insert(0, {"name": "proxy", "image": "proxy:1"})

    reply = Client(pods).update(pod(containers=[{"name": "app", "image": "app:2"}]), old=pod())
    assert reply.object["spec"]["containers"] == [{"name": "app", "image": "mirror/app:2"}]


class Typed(BaseModel):
    size: Quantity | None = None
    text: str | None = None
    port: int | str | None = None
    at: datetime | None = None
    on: bool | None = None
    zones: list[str] | None = None
    tags: dict[str, list[str]] | None = None
    template: PodTemplateSpec | None = None


class TypedV1(BaseModel):
    spec: Typed


def template(volume=None, metadata=None, **container):
    spec = {"containers": [{"name": "a", **container}], "volumes": [{"name": "v", **(volume or {})}]}
    return {"template": {"spec": spec} | ({} if metadata is None else {"metadata": metadata})}


SPELLINGS = [
    ({"size": "1024Mi"}, {"size": "1Gi"}, True),
    ({"size": 2}, {"size": "2"}, True),
    ({"zones": [], "tags": {}}, {}, True),
    ({"at": "2026-01-01T01:00:00+01:00"}, {"at": "2026-01-01T00:00:00Z"}, True),
    ({"text": "90s"}, {"text": "1m30s"}, True),
    (template(), template(metadata={}, resources={}), True),
    (template(resources={"limits": {"cpu": "0.5"}}), template(resources={"limits": {"cpu": "500m"}}), True),
    ({"size": "1G"}, {"size": "1Gi"}, False),
    ({"text": "1024Mi"}, {"text": "1Gi"}, False),
    ({"port": 80}, {"port": "80"}, False),
    ({"on": False}, {}, False),
    ({"tags": {"a": []}}, {"tags": {}}, False),
    ({"zones": ["a", "b"]}, {"zones": ["b", "a"]}, False),
    (template(), template({"emptyDir": {}}), False),
]


@pytest.fixture(scope="module", params=["declared", "helper", "helper on a part"])
def typed(request):
    resource = Resource("example.com", "Thing", {"v1": TypedV1}, "v1")
    if request.param == "declared":
        resource.immutable("v1", "spec")
    elif request.param == "helper":
        resource.check("v1", on="UPDATE")(lambda obj, old: immutable(obj, old, "spec"))
    else:
        resource.check("v1", on="UPDATE")(lambda obj, old: immutable(obj.spec, old.spec, *Typed.model_fields))
    return Client(resource)


@pytest.mark.parametrize(("one", "other", "is_same"), SPELLINGS)
def test_another_spelling_is_no_change_to_immutable(typed, one, other, is_same):
    for old, new in ((one, other), (other, one)):
        assert typed.update(thing("v1", new), old=thing("v1", old)).allowed == is_same


def test_a_typed_controller_removes_its_finalizer_under_a_freeze():
    resource = Resource("example.com", "Thing", {"v1": TypedV1}, "v1")
    resource.check("v1")(lambda obj: Problem("metadata", "is frozen"))
    going = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    old = thing("v1", {"size": "1024Mi", "zones": []}, finalizers=["example.com/a"], **going)
    assert_allowed(Client(resource).update(thing("v1", {"size": "1Gi"}, **going), old=old))
    assert_denied(Client(resource).update(thing("v1", {"size": "2Gi"}, **going), old=old), "metadata")

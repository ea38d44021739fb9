"""The models as typed objects in checks, mutators and transforms: nothing is lost, and nothing is added."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from hypothesis import HealthCheck, given, settings
from pydantic import BaseModel, ValidationError, create_model

from crdhook import Problem, Resource, Unconvertible, immutable, k8s, transform
from crdhook.fields import ObjectMeta
from crdhook.k8s import Container, ContainerPort, EnvVar, JobTemplateSpec, LabelSelector, PodSpec, PodTemplateSpec
from crdhook.testing import Client, assert_allowed, assert_denied, assert_laws, objects

WORKER = {"name": "worker", "image": "a:1", "ports": [{"containerPort": 80, "protocol": "TCP", "hostIP": "::1"}]}


@pytest.mark.long
@pytest.mark.parametrize("name", k8s.__all__)
def test_generated_values_come_back_as_they_were(name):
    model = getattr(k8s, name)
    holder = Resource("example.com", "Root", {"v1": create_model("Root", spec=(model, ...))}, "v1")

    @settings(max_examples=8, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(objects(holder, "v1"))
    def comes_back(obj):
        value = obj["spec"]
        assert json.dumps(model.from_dict(value).to_dict()) == json.dumps(value)
        assert model.model_validate(value).to_dict() == value  # from the fields alone

    comes_back()


def test_partial_wrong_and_unknown_values_survive_an_edit():
    given = {
        "metadata": {"annotations": None, "creationTimestamp": None, "labels": {}},
        "spec": {"containers": [{"image": 5, "later": {"a": 1}, "env": []}, {"name": "b"}], "volumes": "none"},
    }
    expected = deepcopy(given)
    template = PodTemplateSpec.from_dict(given)
    assert template.spec.containers[0].name is None
    template.spec.containers[0].resources.limits["cpu"] = 1
    template.spec.containers.reverse()
    template.metadata.labels["a"] = "b"
    assert given == expected
    expected["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    expected["spec"]["containers"].reverse()
    expected["metadata"]["labels"] = {"a": "b"}
    assert template.to_dict() == expected
    assert PodTemplateSpec(spec=template.spec).to_dict() == {"spec": expected["spec"]}


def test_reading_what_is_absent_adds_nothing():
    job = JobTemplateSpec.from_dict({})
    assert (job.spec.template.spec.containers, job.spec.template.metadata.labels) == ([], {})
    assert job.to_dict() == {}


def test_new_instances_take_python_names_and_give_wire_names():
    container = Container(name="a", image_pull_policy="Never", ports=[ContainerPort(container_port=80, host_ip="::1")])
    wire = {"name": "a", "imagePullPolicy": "Never", "ports": [{"containerPort": 80, "hostIP": "::1"}]}
    template = PodTemplateSpec(metadata=ObjectMeta(labels={"a": "b"}), spec=PodSpec(containers=[container]))
    assert template.to_dict() == {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [wire]}}
    assert Container.model_validate(wire) == container
    assert container.model_dump(exclude_unset=True) == wire
    with pytest.raises(ValidationError, match="imgae"):
        Container(name="a", imgae="a:1")
    with pytest.raises(TypeError, match=r"Container\.from_dict takes a dict, not NoneType"):
        Container.from_dict(None)


def test_threads_can_be_the_first_to_construct_a_model():
    for _ in range(5):
        model = create_model("Sidecar", __base__=Container, order=(int, 0))
        with ThreadPoolExecutor(4) as threads:
            orders = threads.map(lambda order, model=model: model(name="a", order=order).order, range(8))
            assert list(orders) == list(range(8))


class Spec(BaseModel):
    template: PodTemplateSpec


class V1(BaseModel):
    spec: Spec


@pytest.fixture
def pool():
    return Resource("example.com", "Pool", {"v1": V1}, "v1")


def manifest(*containers, **pod):
    spec = {"template": {"spec": {"containers": list(containers), **pod}}}
    return {"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "a"}, "spec": spec}


def test_a_mutator_changes_only_what_it_sets(pool):
    @pool.mutate("v1")
    def inject(obj):
        template = obj.spec.template
        template.metadata.labels["injected"] = "true"
        template.spec.host_pid = False
        template.spec.containers[0].resources.requests["cpu"] = "1"
        template.spec.containers.append(Container(name="proxy", env=[EnvVar(name="A", value="")]))

    proxy = {"name": "proxy", "env": [{"name": "A", "value": ""}]}
    expected = manifest(WORKER | {"resources": {"requests": {"cpu": "1"}}}, proxy, hostPID=False)["spec"]
    expected["template"]["metadata"] = {"labels": {"injected": "true"}}
    assert Client(pool).create(manifest(WORKER)).object["spec"] == expected


@pytest.mark.parametrize(
    "limits_of",
    [lambda container: container.resources.limits, lambda container: container.to_dict().get("resources")],
    ids=["fields", "to_dict"],
)
def test_a_check_is_ratcheted_by_a_field_of_each_container(pool, limits_of):
    @pool.check("v1", ratchet=["spec.template.spec.containers[*].resources"])
    def limited(obj):
        for index, container in enumerate(obj.spec.template.spec.containers):
            if not limits_of(container):
                yield Problem(f"spec.template.spec.containers[{index}].resources", "needs limits")

    client, sidecar = Client(pool), {"name": "sidecar", "resources": {"limits": {"cpu": 1}}}
    assert_denied(client.create(manifest(WORKER)), "spec.template.spec.containers[0].resources")
    assert_allowed(client.update(manifest(sidecar, WORKER), old=manifest(WORKER, sidecar)))
    reply = client.update(manifest(WORKER, {"name": "sidecar"}), old=manifest(WORKER, sidecar))
    assert_denied(reply, "spec.template.spec.containers[1].resources")


def test_immutable_follows_irregular_wire_names(pool):
    @pool.check("v1", on=["UPDATE"])
    def fixed(obj, old):
        yield from immutable(obj, old, "spec.template.spec.hostPID")

    assert_denied(Client(pool).update(manifest(hostPID=True), old=manifest()), "spec.template.spec.hostPID")
    assert_allowed(Client(pool).update(manifest(WORKER), old=manifest()))


def test_a_typed_transform_keeps_the_laws():
    def up(labels):
        return LabelSelector(match_labels=labels).to_dict()

    def down(value):
        selector = LabelSelector.from_dict(value)
        if selector.match_expressions:
            raise Unconvertible("v1 has no expressions")
        return selector.match_labels

    def root(selector):
        return create_model("Root", spec=(create_model("Spec", selector=(selector | None, None)), ...))

    fleet = Resource("example.com", "Fleet", {"v1": root(dict[str, str]), "v2": root(LabelSelector)}, "v2")
    fleet.step("v1", "v2", transform("spec.selector", up=up, down=down))
    old = manifest() | {"kind": "Fleet", "spec": {"selector": {"a": "b"}}}
    assert fleet.convert(old, "v2")["spec"] == {"selector": {"matchLabels": {"a": "b"}}}
    assert_laws(fleet, count=100)

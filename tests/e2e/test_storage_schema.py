"""A write in another version is not held to the storage version's schema, so the webhook warns."""

import pytest

from support.kube import Api, warnings_of

APP = """
from pydantic import BaseModel, Field
from crdhook import Resource, Version, rename, transform
from crdhook.fields import Scale

class Task(BaseModel):
    name: str
class ShortTask(BaseModel):
    name: str = Field(max_length=3)
class Old(BaseModel):
    size: int | None = None
    options: str | None = None
    tasks: list[Task] | None = None
class New(BaseModel):
    replicas: int | None = Field(None, le=10)
    options: dict[str, str] | None = None
    tasks: list[ShortTask] | None = None
class Status(BaseModel):
    replicas: int | None = None
class V1(BaseModel):
    spec: Old
    status: Status | None = None
class V2(BaseModel):
    spec: New
    status: Status | None = None

def parse(text):
    return dict(part.split("=") for part in text.split(","))
def join(options):
    return ",".join(f"{key}={value}" for key, value in options.items())

pool = Resource("example.com", "Pool", {"v1": Version(V1, scale=Scale("spec.size")), "v2": V2}, storage="v2")
pool.step("v1", "v2", rename("spec.size", "spec.replicas"), transform("spec.options", up=parse, down=join))
"""


@pytest.fixture(scope="module")
def cluster_app(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pool") / "pool.py").write_text(APP)
    return path


@pytest.fixture
def v1(cluster):
    return Api(cluster, "example.com/v1", "Pool")


def test_a_new_value_that_breaks_it_is_stored_with_a_warning(v1):
    [warning] = warnings_of(v1.apply("me", {"size": 99}))
    assert warning.startswith("spec.size: is stored as spec.replicas of v2, where it must be at most 10, not 99")
    assert v1.spec() == {"size": 99}
    assert warnings_of(v1.apply("me", {"size": 99, "tasks": [{"name": "a"}]})) == []
    [warning] = warnings_of(v1.apply("me", {"size": 99, "tasks": [{"name": "a"}, {"name": "long"}]}))
    assert warning.startswith("spec.tasks[1].name: ")
    assert warnings_of(v1.apply("me", {"size": 10, "tasks": [{"name": "long"}]})) == []


def test_scale_gets_it_too(v1):
    v1.create({"size": 1})
    assert warnings_of(v1.cluster.kubectl("scale", v1.resource, "demo", "--replicas=10")) == []
    [warning] = warnings_of(v1.cluster.kubectl("scale", v1.resource, "demo", "--replicas=11"))
    assert warning.startswith("spec.size: is stored as spec.replicas of v2, where it must be at most 10")


def test_a_value_whose_form_depends_on_the_order_of_keys_settles(v1):
    for _ in range(3):
        v1.cluster.kubectl("apply", "-f-", stdin=v1.manifest({"options": "z=1,a=2"}))
    assert (v1.spec(), v1.get()["metadata"]["generation"]) == ({"options": "z=1,a=2"}, 1)
    v1.cluster.kubectl("diff", "-f-", stdin=v1.manifest({"options": "z=1,a=2"}))

"""A write in another version is held to the schema and CEL rules of a newer storage version."""

import pytest
from pydantic import BaseModel, Field

from crdhook import Resource
from crdhook.testing import Client, assert_allowed, assert_denied
from support.kube import Api, warnings_of

APP = """
from typing import Annotated
from pydantic import BaseModel, Field
from crdhook import Resource, Version, added, rename, transform
from crdhook.fields import Cel, ListMap, Scale

class Task(BaseModel):
    name: str
    tries: int | None = None
@Cel("!has(self.tries) || self.tries < 5", "has too many tries")
class ShortTask(Task):
    name: str = Field(max_length=3)
class Disk(BaseModel):
    size: int | None = None
class TypedDisk(BaseModel):
    bytes: int
    type: Annotated[str, Field(max_length=9)]
class Spec(BaseModel):
    low: int = 0
    high: int = 9
    zone: str | None = None
    ids: Annotated[list[int] | None, Field(max_length=200), Cel("self.all(a, self.exists_one(b, a == b))")] = None
class Old(Spec):
    size: int | None = None
    options: str | None = None
    tasks: Annotated[list[Task], ListMap("name")] | None = None
    disk: Disk | None = None
@Cel("self.low <= self.high", "low is above high")
@Cel("!has(self.replicas) || self.replicas <= self.high", "is above high", field_path="replicas")
class New(Spec):
    replicas: int | None = Field(None, le=10)
    zone: Annotated[str | None, Cel("self == oldSelf", "is immutable")] = None
    options: dict[str, str] | None = None
    tasks: Annotated[list[ShortTask], ListMap("name")] | None = None
    disk: Annotated[TypedDisk | None, Cel("self.type != 'tape'")] = None
class OldStatus(BaseModel):
    replicas: int | None = None
    done: int | None = None
class NewStatus(BaseModel):
    replicas: int | None = None
    percent: int | None = Field(None, le=100)
class V1(BaseModel):
    spec: Old
    status: OldStatus | None = None
class V2(BaseModel):
    spec: New
    status: NewStatus | None = None

def parse(text):
    return dict(part.split("=") for part in text.split(","))
def join(options):
    return ",".join(f"{key}={value}" for key, value in options.items())

def declare(kind, storage):
    resource = Resource("example.com", kind, {"v1": Version(V1, scale=Scale("spec.size")), "v2": V2}, storage)
    resource.step(
        "v1",
        "v2",
        rename("spec.size", "spec.replicas"),
        rename("spec.disk.size", "spec.disk.bytes"),
        rename("status.done", "status.percent"),
        transform("spec.options", up=parse, down=join),
        added("spec.disk.type"),
    )
    return resource

pool = declare("Pool", storage="v2")
pond = declare("Pond", storage="v1")
"""


@pytest.fixture(scope="module")
def cluster_app(tmp_path_factory):
    (path := tmp_path_factory.mktemp("pool") / "pool.py").write_text(APP)
    return path


@pytest.fixture
def v1(cluster):
    return Api(cluster, "example.com/v1", "Pool")


def causes(response):
    assert response.status == 422, response.body
    return [f"{cause['field']}: {cause['message']}" for cause in response.body["details"]["causes"]]


TOO_MANY = "spec.size: must be at most 10, not 99 (it is stored as spec.replicas of v2)"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"size": 99, "high": 100}, TOO_MANY),
        ({"low": 5, "high": 1}, "spec: low is above high (it is stored as spec of v2)"),
        ({"size": 10}, "spec.size: is above high"),
        ({"tasks": [{"name": "a"}, {"name": "long"}]}, "spec.tasks[1].name: must have 3 or fewer characters"),
        ({"tasks": [{"name": "a", "tries": 5}]}, "spec.tasks[0]: has too many tries"),
        ({"disk": {}}, "spec.disk.size: is required"),
    ],
)
def test_a_new_value_that_breaks_it_is_refused_in_the_callers_names(v1, spec, expected):
    [on_create] = causes(v1.create(spec, check=False))
    v1.create({})
    assert causes(v1.patch({"spec": spec}, check=False)) == [on_create]
    assert on_create.startswith(expected)
    Api(v1.cluster, "example.com/v1", "Pond").create(spec)  # which is stored as it is written


def test_so_is_one_through_scale_or_status(v1):
    v1.create({"size": 1, "high": 5})
    v1.patch({"spec": {"replicas": 5}}, "/scale")
    assert TOO_MANY in causes(v1.patch({"spec": {"replicas": 99}}, "/scale", check=False))
    assert causes(v1.patch({"spec": {"replicas": 6}}, "/scale", check=False))[0].startswith("spec.size: is above high")
    v1.patch({"status": {"done": 100}}, "/status")
    [cause] = causes(v1.patch({"status": {"done": 101}}, "/status", check=False))
    assert cause.startswith("status.done: must be at most 100")


def test_transition_rules_apply(v1):
    v1.create({"zone": "a"})
    assert causes(v1.patch({"spec": {"zone": "b"}}, check=False))[0].startswith("spec.zone: is immutable")


def test_a_required_field_that_the_caller_cannot_set_only_warns(v1):
    assert warnings_of(v1.apply("me", {"disk": {"size": 1}}))[0].startswith("spec.disk.type (in v2): is required")
    assert warnings_of(v1.apply("me", {"disk": {"size": 2}})) == []


def test_a_rule_that_both_versions_have_is_left_to_the_api_server(v1):
    v1.create({"ids": list(range(150))})  # too long for the engine here


BAD = {"size": 99, "low": 5, "high": 1, "tasks": [{"name": "long", "tries": 7}]}


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"zone": "a"}, None),
        ({"tasks": [{"name": "a"}, *BAD["tasks"]]}, None),
        ({"size": 1}, None),
        ({"size": 98}, "spec.size"),
        ({"low": 6}, "spec"),
        ({"tasks": [{"name": "b", "tries": 7}, *BAD["tasks"]]}, "spec.tasks[1]"),
    ],
)
def test_unchanged_values_pass(cluster_app, edit, field):
    old = {"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "a", "uid": "u"}, "spec": BAD}
    reply = Client(cluster_app).update(old | {"spec": BAD | edit}, old=old)
    assert_denied(reply, field) if field else assert_allowed(reply)


@pytest.mark.parametrize(
    ("written", "storage", "allowed"), [("v2", "v1", True), ("v3", "v2", True), ("v2", "v3", False)]
)
def test_a_newer_version_may_allow_more_than_the_stored_one(written, storage, allowed):
    class Tight(BaseModel):
        size: int = Field(le=10)

    class Loose(BaseModel):
        size: int

    versions = {name: Tight if name == storage else Loose for name in ("v1", "v2", "v3")}
    hub = Resource("example.com", "Hub", versions, storage)
    hub.step("v1", "v2")
    hub.step("v1", "v3")
    obj = {"apiVersion": f"example.com/{written}", "kind": "Hub", "metadata": {"name": "a"}, "size": 99}
    assert Client(hub).create(obj).allowed == allowed


def test_a_value_whose_form_depends_on_the_order_of_keys_settles(v1):
    for _ in range(3):
        v1.cluster.kubectl("apply", "-f-", stdin=v1.manifest({"options": "z=1,a=2"}))
    assert (v1.spec()["options"], v1.get()["metadata"]["generation"]) == ("z=1,a=2", 1)
    v1.cluster.kubectl("diff", "-f-", stdin=v1.manifest({"options": "z=1,a=2"}))

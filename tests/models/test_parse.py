"""An operator's use of the models: `Model`, `parse` and `dump`."""

import copy
import pickle
from datetime import UTC, datetime
from types import MappingProxyType

import pytest
from hypothesis import given, settings
from pydantic import BaseModel, Field, create_model

from crdhook import ConversionError, DefinitionError, Model, Resource, added, fields, k8s, rename
from crdhook.fields import Condition, Conditions, ObjectMeta
from crdhook.testing import Client, objects
from support import ROOT


class OldSpec(Model):
    storage_size: str
    storage_class: str | None = None


class Spec(Model):
    size: str
    storage_class: str | None = None
    max_connections: int = 100
    host_ip: str | None = Field(default=None, alias="hostIP")


class Status(Model):
    ready_replicas: int | None = None
    conditions: Conditions | None = None


class V1(Model):
    spec: OldSpec
    status: Status | None = None


class V2(Model):
    metadata: ObjectMeta
    spec: Spec
    status: Status | None = None


db = Resource("example.com", "Database", {"v1": V1, "v2": V2}, "v2")
db.step("v1", "v2", rename("spec.storageSize", "spec.size"), added("spec.maxConnections", "spec.hostIP"))

READY = {"type": "Ready", "status": "True", "reason": "Up", "message": "", "lastTransitionTime": "2026-01-02T03:04:05Z"}
BODY = {
    "apiVersion": "example.com/v2",
    "kind": "Database",
    "metadata": {"name": "a", "resourceVersion": "7", "managedFields": [{"manager": "kubectl"}]},
    "spec": {"size": "1Gi", "storageClass": "fast", "hostIP": "::1", "later": [1]},
    "status": {"readyReplicas": 1, "conditions": [READY]},
}


@pytest.mark.parametrize("read", [db.parse, V2.model_validate, V2.from_dict])
def test_a_model_reads_and_writes_the_names_on_the_wire(read):
    parsed = read(BODY)
    assert (parsed.spec.storage_class, parsed.spec.host_ip, parsed.metadata.resource_version) == ("fast", "::1", "7")
    assert parsed.status.conditions[0].last_transition_time == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert parsed.model_dump(mode="json", exclude_unset=True) == {
        "metadata": {"name": "a", "resourceVersion": "7"},
        "spec": {"size": "1Gi", "storageClass": "fast", "hostIP": "::1"},
        "status": BODY["status"],
    }


@pytest.mark.parametrize("module", [fields, k8s])
def test_every_model_that_is_shipped_is_a_model(module):
    shipped = [getattr(module, name) for name in module.__all__]
    models = [each for each in shipped if isinstance(each, type) and issubclass(each, BaseModel)]
    assert len(models) >= 3
    assert [each for each in models if not issubclass(each, Model)] == []


def test_parse_converts_first_and_loses_nothing_on_the_way_back():
    known = BODY | {"spec": {"size": "1Gi", "hostIP": "::1"}}
    old = db.parse(MappingProxyType(known), V1)
    assert type(old) is V1
    old.spec.storage_size = "2Gi"
    assert db.dump(db.parse(db.dump(old), V2)) == BODY | {"spec": {"size": "2Gi", "hostIP": "::1"}}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(objects(db, "v1") | objects(db, "v2"))
def test_generated_objects_come_back_as_they_were(body):
    assert db.dump(db.parse(body)) == body
    assert db.dump(db.parse(body, V1)) == db.convert(body, "v1")


@pytest.mark.parametrize(
    "duplicate",
    [lambda x: x, copy.copy, copy.deepcopy, lambda x: x.model_copy(deep=True), lambda x: pickle.loads(pickle.dumps(x))],
)
def test_dump_gives_the_edits_and_keeps_what_the_model_lacks(duplicate):
    given = copy.deepcopy(BODY)
    parsed = duplicate(db.parse(given))
    parsed.spec = parsed.spec.model_copy(update={"storage_class": None})
    parsed.metadata.labels["a"] = "b"
    dumped = db.dump(parsed)
    spec = {"size": "1Gi", "hostIP": "::1", "later": [1]}
    assert dumped == BODY | {"metadata": BODY["metadata"] | {"labels": {"a": "b"}}, "spec": spec}
    dumped["spec"]["later"].clear()
    assert (given, db.dump(parsed)["spec"]) == (BODY, spec)


def test_an_instance_made_by_hand_is_a_manifest():
    since = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    status = Status(
        ready_replicas=1,
        conditions=[Condition(type="Ready", status="True", reason="Up", message="", last_transition_time=since)],
    )
    assert db.dump(status) == BODY["status"]
    assert db.parse(BODY, V2).status == status
    assert db.dump(V2(metadata=ObjectMeta(generate_name="a-"), spec=Spec(size="1Gi"))) == {
        "apiVersion": "example.com/v2",
        "kind": "Database",
        "metadata": {"generateName": "a-"},
        "spec": {"size": "1Gi"},
    }


def test_plain_models_do_the_same_in_an_operator_and_in_a_check():
    root = create_model("Root", spec=(create_model("Spec", storage_class=(str, ...)), ...))
    plain = Resource("example.com", "Database", {"v2": root}, "v2")
    assert plain.parse(BODY).spec.storage_class == "fast"
    assert plain.dump(plain.parse(BODY, root).model_copy()) == BODY

    names = []
    plain.check("v2")(lambda obj: names.append(plain.dump(obj)["metadata"]["name"]))
    Client(plain).create(plain.dump(root(spec={"storage_class": "fast"})) | {"metadata": {"name": "a"}})
    assert names == ["a"]


def test_versions_may_share_a_model_and_an_operator_may_subclass_it():
    shared = Resource("example.com", "Database", {"v1": V1, "v2": V1, "v3": V1}, "v2")
    shared.step("v1", "v2")
    shared.step("v2", "v3")
    mine = create_model("Mine", __base__=V1)
    parsed = shared.parse({"apiVersion": "example.com/v3", "kind": "Database"}, mine)
    assert (type(parsed), shared.dump(parsed)["apiVersion"]) == (mine, "example.com/v3")
    assert shared.dump(mine(spec=OldSpec(storage_size="1Gi")))["apiVersion"] == "example.com/v2"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: db.parse(BODY["spec"]), ConversionError, "it has apiVersion None and kind None"),
        (lambda: db.parse(BODY | {"kind": "Other"}, V2), ConversionError, "kind 'Other'"),
        (lambda: db.parse(BODY | {"apiVersion": "example.com/v9"}), ConversionError, "has the versions v1, v2"),
        (lambda: db.parse(None), TypeError, "takes a whole Database as a dict, not NoneType"),
        (lambda: db.parse(BODY, Spec), DefinitionError, "pass one of V1, V2"),
        (lambda: db.parse(BODY, "v1"), DefinitionError, "pass one of V1, V2"),
        (lambda: db.dump(BODY), TypeError, "takes an instance of a model, not dict"),
        (lambda: Resource.from_crd(ROOT / "examples/dagnoderunner/crd.yaml").parse({}), DefinitionError, "no models"),
    ],
)
def test_a_mistake_says_what_is_wrong(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_field_has_one_name_on_the_wire():
    root = create_model("Root", __base__=Model, host_ip=(str, Field(validation_alias="hostIP")))
    with pytest.raises(DefinitionError, match=r"Root\.host_ip: it would be read as 'hostIP' but written as 'hostIp'"):
        Resource("example.com", "Host", {"v1": root}, "v1")

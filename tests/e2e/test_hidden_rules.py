"""Hidden or visible, a change is a change: no way of reaching hidden data gets round a schema, a rule or a check."""

import base64
import json
import subprocess
import sys
import zlib

import pytest

from crdhook.testing import Client, assert_allowed, assert_denied
from support.app_files import resources_of
from support.kube import Api, warnings_of
from support.world import crdhook

APP = """
from typing import Annotated
from pydantic import BaseModel, Field
from crdhook import Problem, Resource, Version, added
from crdhook.fields import Cel, ListMap, ObjectMeta, Scale

class Box(BaseModel):
    size: int | None = None
class SealedBox(Box):
    seal: str | None = None
class Key(BaseModel):
    name: str
class OwnedKey(Key):
    holder: str
class Range(BaseModel):
    low: int | None = None

class Old(BaseModel):
    min: int = 0
    max: int = 9
    note: str | None = None
    box: Box | None = None
    keys: Annotated[list[Key], ListMap("name")] | None = None

@Cel("self.min <= self.max", "min is above max")
@Cel("!has(self.limit) || self.limit >= self.min", "the limit is below min")
@Cel("!has(oldSelf.owner) || has(self.owner)", "an owner cannot be removed", field_path="owner")
@Cel("!has(oldSelf.box) || !has(oldSelf.box.seal) || has(self.box)", "a sealed box cannot be removed")
class New(Old):
    box: Annotated[SealedBox | None, Cel("self == oldSelf", "a box is immutable")] = None
    keys: Annotated[list[OwnedKey], ListMap("name")] | None = None
    code: Annotated[str | None, Field(max_length=9), Cel("self.startsWith('x-')", "must start with x-")] = None
    limit: int | None = Field(None, le=1000)
    owner: str | None = None
    ranges: list[Range] | None = None
    tier: Annotated[int, Cel("self == oldSelf", "is immutable")] = 1
    ids: Annotated[list[int] | None, Field(max_length=200), Cel("self.all(a, self.exists_one(b, a == b))")] = None

class OldStatus(BaseModel):
    replicas: int | None = None
class NewStatus(OldStatus):
    epoch: int | None = Field(None, le=100)

class V1(BaseModel):
    metadata: ObjectMeta
    spec: Old
    status: OldStatus | None = None
class V2(V1):
    spec: New
    status: NewStatus | None = None

def freeze(obj):
    if "frozen" in obj.metadata.labels:
        yield Problem("spec", "is frozen")

def limit_from_note(obj):
    if obj.spec.note and obj.spec.note.isdigit():
        obj.spec.limit = int(obj.spec.note)

def declare(kind, storage):
    versions = {"v1": Version(V1, scale=Scale("spec.min")), "v2": Version(V2, served=True)}
    resource = Resource("example.com", kind, versions, storage=storage)
    hidden = ["spec.code", "spec.limit", "spec.owner", "spec.ranges", "spec.tier", "spec.ids", "status.epoch"]
    resource.step("v1", "v2", added(*hidden, "spec.box.seal", "spec.keys[*].holder"))
    resource.check("v1", on="UPDATE")(freeze)
    resource.mutate("v2")(limit_from_note)
    return resource

vault, safe = declare("Vault", "v1"), declare("Safe", "v2")
"""


@pytest.fixture(scope="module")
def cluster_app(tmp_path_factory):
    (path := tmp_path_factory.mktemp("vault") / "vault.py").write_text(APP)
    return path


@pytest.fixture
def v1(cluster, request):
    """Stored as v1, unless the test asks for each storage version."""
    return Api(cluster, "example.com/v1", getattr(request, "param", "Vault"))


@pytest.fixture
def v2(v1):
    return Api(v1.cluster, "example.com/v2", v1.kind)


each_storage = pytest.mark.parametrize("v1", ["Vault", "Safe"], indirect=True)


def exported(app, spec):
    """A v1 object whose stash holds whatever v2 fields the client likes."""
    obj = {"apiVersion": "example.com/v2", "kind": "Vault", "metadata": {"name": "demo"}, "spec": spec}
    return resources_of(app)[0].convert(obj, "v1")


def stash(path, value, version="v2", **record):
    entries = [{"path": path.split("."), "value": value}]
    return json.dumps({"v": 1, "records": [{"version": version, "entries": entries, **record}]})


def forget(plural="vaults", version="v2"):
    return {"metadata": {"annotations": {f"{plural}.example.com/forget": version}}}


def refusal(response):
    assert response.status == 422, response.body
    return response.body["message"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"code": "x-1", "limit": 5, "tier": 3}, None),
        ({"code": "bad"}, "spec.code (in v2): must start with x-"),
        ({"limit": 999999}, "spec.limit (in v2): must be at most 1000"),
        ({"min": 3, "limit": 2}, "the limit is below min"),
        ({"min": 10, "code": "x-1"}, None),  # v1 allows that, and the stash has no part in it
        ({"ids": list(range(50))}, None),
    ],
)
def test_a_stash_on_create(cluster_app, v1, v2, spec, expected):
    response = v1.cluster.request("POST", v1.path, exported(cluster_app, spec), check=False)
    if expected:
        assert expected in refusal(response)
        assert "from the annotation vaults.example.com/stash" in refusal(response)
    else:
        assert v2.spec().items() >= spec.items()


def test_a_rule_without_a_verdict_refuses_as_the_servers_fault_but_only_a_change(cluster_app, v1, v2):
    spec = {"ids": list(range(150))}
    response = v1.cluster.request("POST", v1.path, exported(cluster_app, spec), check=False)
    assert response.status >= 500
    assert "was skipped, as it loops more than 10,000 times" in response.body["message"]
    v2.create(spec)
    v1.patch({"spec": {"max": 8}})


def wrapped(text):
    return json.dumps({"v": 1, "later": text})


def wrapped_and_compressed(text):
    return json.dumps({"v": 1, "zlib": base64.b64encode(zlib.compress(wrapped(text).encode())).decode()})


@each_storage
@pytest.mark.parametrize("wrap", [wrapped, wrapped_and_compressed])
def test_a_stash_inside_another_never_comes_out(v1, v2, wrap):
    for path, value in [("spec.limit", 999999), ("status.epoch", 9)]:
        text = stash(path, value)
        for layers in range(1, 9):
            text, name = wrap(text), f"{path}-{layers}"
            if layers in (1, 5, 7, 8):
                v1.create({}, name, metadata={"annotations": {v1.stash_key: text}})
                v1.patch({"status": {"replicas": 1}}, "/status", name=name)
                v1.patch({"metadata": {"labels": {"a": "b"}}}, name=name)
                obj = v2.get(name)
                assert (obj["spec"].get("limit"), obj["status"]) == (None, {"replicas": 1})
                assert "annotations" not in obj["metadata"]


UNKNOWN = {
    "spec.limit of v3": stash("spec.limit", 999999, "v3"),
    "spec.next of v2": stash("spec.next", 999999),
    "spec.next of v1": stash("spec.next", 999999, "v1", state="waiting"),
    "spec.spare of v2": stash("spec.spare", 999999, state="spare"),
    "spec.ranges[0].high of v2": stash("spec.ranges", [{"low": 1, "high": 999999}]),
    "a stash of a later format": '{"v":2,"anything":999999}',
}


@each_storage
def test_a_create_cannot_bring_what_only_the_next_release_would_read(v1):
    for name, text in UNKNOWN.items():
        response = v1.create({}, metadata={"annotations": {v1.stash_key: text}}, check=False)
        assert f"holds {name}, which this release does not have" in refusal(response)
    annotations = {v1.stash_key: UNKNOWN["spec.limit of v3"]} | forget(v1.plural, "v3")["metadata"]["annotations"]
    v1.create({}, metadata={"annotations": annotations})
    assert "999999" not in json.dumps(v1.get())


@each_storage
def test_nor_can_the_first_status_or_an_update(v1, v2):
    v1.create({})

    def brought(text):
        return {"metadata": {"annotations": {v1.stash_key: text}}, "status": {"replicas": 1}}

    assert "holds status.shard of v3" in refusal(v1.patch(brought(stash("status.shard", 1, "v3")), "/status", False))
    assert "must be at most 100" in refusal(v1.patch(brought(stash("status.epoch", 101)), "/status", False))
    v1.patch(brought(UNKNOWN["spec.limit of v3"]))
    v1.patch(brought(stash("status.epoch", 9)), "/status")
    assert v2.get()["status"] == {"replicas": 1, "epoch": 9}
    assert "999999" not in json.dumps(v1.get())


@each_storage
@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"tier": 2}, "spec.tier (in v2): is immutable"),
        ({"owner": "a"}, "spec.owner (in v2): an owner cannot be removed"),
        ({"keys": [{"name": "a", "holder": "me"}]}, "spec.keys[0].holder (in v2): is required"),
        ({"code": "x-1"}, None),
    ],
)
def test_forgetting_is_an_update_in_the_version_that_is_forgotten(v1, v2, spec, expected):
    v2.create(spec)
    for also in ({}, {"spec": {"max": 8}}):
        response = v1.patch(forget(v1.plural) | also, check=False)
        assert expected in refusal(response) if expected else response.status == 200
    assert (v2.spec().items() >= spec.items()) == bool(expected)


def test_forgetting_cannot_hide_behind_an_edit_that_breaks_the_same_rule(v1, v2):
    v2.create({"box": {"size": 1, "seal": "wax"}})
    assert "a box is immutable" in refusal(v1.patch(forget() | {"spec": {"box": {"size": 2}}}, check=False))
    v1.patch({"spec": {"box": {"size": 2}}})  # v1 is stored, and allows it
    assert v2.spec()["box"] == {"size": 2, "seal": "wax"}


@each_storage
def test_forgetting_does_not_pass_a_freeze(v1, v2):
    v2.create({"code": "x-1"}, metadata={"labels": {"frozen": "yes"}})
    assert "spec: is frozen" in refusal(v1.patch(forget(v1.plural), check=False))
    assert v2.spec()["code"] == "x-1"


@each_storage
def test_only_a_write_to_status_forgets_status(v1, v2):
    v2.create({"code": "x-1"})
    v2.patch({"status": {"replicas": 1, "epoch": 5}}, "/status")
    [warning] = warnings_of(v1.kubectl_patch(forget(v1.plural)))
    assert warning.startswith("status (in v2): keeps its hidden values")
    assert ("code" in v2.spec(), v2.get()["status"]) == (False, {"replicas": 1, "epoch": 5})

    v2.patch({"spec": {"code": "x-2"}})
    v1.patch(forget(v1.plural), "/status")
    assert (v2.spec()["code"], v2.get()["status"]) == ("x-2", {"replicas": 1})
    v1.patch({"spec": {"max": 8}})
    assert "epoch" not in v1.stash()


def test_retire_drops_hidden_status_too(cluster_app, v1, v2):
    v2.create({"code": "x-1"})
    v2.patch({"status": {"replicas": 1, "epoch": 5}}, "/status")
    flags = f"--app={cluster_app}", f"--kubeconfig={v1.cluster.kubeconfig}", "--drop-data", "--yes", "--settle=0"
    result = crdhook("retire", "Vault", "v2", *flags)
    assert result.exit_code == 0, result.output
    assert (v1.stash(), v2.get()["status"], "crdhook-stash" in v1.owners()) == (None, {"replicas": 1}, False)


@each_storage
@pytest.mark.parametrize(("field", "value", "expected"), [("owner", "a", "cannot be removed"), ("code", "x-1", None)])
def test_an_edit_of_managed_fields_is_held_to_the_rules_like_the_apply_that_it_imitates(v1, v2, field, value, expected):
    v2.apply("owner", {"note": "n", field: value})
    entry = v1.owners()["owner"]
    del entry["fieldsV1"]["f:spec"][f"f:{field}"]
    other = entry | {"manager": "other", "apiVersion": v1.api_version, "fieldsV1": {"f:spec": {"f:max": {}}}}
    patch = {"metadata": {"managedFields": [entry, other]}}
    response = v1.cluster.request("PATCH", f"{v1.path}/demo", patch, query={"fieldManager": "owner"}, check=False)
    assert expected in refusal(response) if expected else response.status == 200
    assert (field in v2.spec()) == bool(expected)


def test_a_visible_edit_is_held_to_the_rules_about_hidden_fields(v1, v2):
    v2.create({"limit": 2, "box": {"seal": "wax"}})
    assert "a sealed box cannot be removed" in refusal(v1.patch({"spec": {"box": None}}, check=False))
    assert "the limit is below min" in refusal(v1.patch({"spec": {"min": 3}}, check=False))
    assert "the limit is below min" in refusal(v1.patch({"spec": {"replicas": 3}}, "/scale", check=False))
    v1.patch({"spec": {"min": 2, "max": 1}})  # a rule about visible fields binds only v2's clients
    v1.patch({"spec": {"note": "n"}})


@each_storage
def test_a_mutator_cannot_hide_a_bad_value_either(v1, v2):
    assert "spec.limit (in v2): must be at most 1000" in refusal(v1.create({"note": "1001"}, check=False))
    v1.create({"note": "1000"})
    assert "spec.limit (in v2): must be at most 1000" in refusal(v1.patch({"spec": {"note": "1001"}}, check=False))
    assert v2.spec()["limit"] == 1000


@each_storage
def test_an_item_may_be_replaced_by_one_that_lacks_a_required_hidden_field(v1, v2):
    v2.create({"keys": [{"name": "a", "holder": "me"}]})
    v1.patch({"spec": {"keys": [{"name": "b"}]}})
    assert v2.spec()["keys"] == [{"name": "b"}]


def test_the_test_client_says_the_same(cluster_app):
    client = Client(cluster_app)
    assert_denied(client.create(exported(cluster_app, {"code": "bad"})), "", "spec.code (in v2): must start with x-")
    old = exported(cluster_app, {"tier": 2})
    assert_denied(client.update(old | {"metadata": {"name": "demo", **forget()["metadata"]}}, old=old), "", "immutable")


def test_a_version_that_is_not_served_can_be_forgotten_but_not_forged(tmp_path):
    (app := tmp_path / "unserved.py").write_text(APP.replace("served=True", "served=False"))
    old = exported(app, {"tier": 2})
    assert_allowed(Client(app).update(old | {"metadata": {"name": "demo", **forget()["metadata"]}}, old=old))
    assert_denied(Client(app).create(exported(app, {"code": "bad"})), "", "must start with x-")


@pytest.mark.parametrize("text", [UNKNOWN["spec.limit of v3"], UNKNOWN["a stash of a later format"]])
def test_what_a_later_release_stored_survives_every_write(cluster_app, text):
    client, key = Client(cluster_app), "vaults.example.com/stash"
    obj = exported(cluster_app, {})
    obj["metadata"] |= {"uid": "u", "annotations": {key: text}}
    obj = client.update_status(obj | {"status": {"replicas": 1}}, old=obj).object
    reply = client.update(obj | {"metadata": {"name": "demo"}, "spec": {"max": 8}}, old=obj)
    assert_allowed(reply)
    assert json.loads(reply.object["metadata"]["annotations"][key]) == json.loads(text)


def test_forgetting_a_version_that_the_app_lacks_is_a_change_too(cluster_app):
    obj = exported(cluster_app, {})
    stored = {"vaults.example.com/stash": UNKNOWN["spec.limit of v3"]}
    obj["metadata"] |= {"uid": "u", "labels": {"frozen": "yes"}, "annotations": stored}
    assert_allowed(Client(cluster_app).update(obj, old=obj))
    forgetting = obj | {"metadata": obj["metadata"] | forget(version="v3")["metadata"]}
    assert_denied(Client(cluster_app).update(forgetting, old=obj), "spec", "is frozen")


WITHOUT_THE_ENGINE = """
import sys
sys.modules["cel_expr_python"] = None
from crdhook.cli.main import main
main()
"""


def test_an_app_with_rules_does_not_serve_without_the_engine(cluster_app, tmp_path):
    command = [sys.executable, "-c", WITHOUT_THE_ENGINE, "serve", f"--app={cluster_app}", "--port=0"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert done.returncode == 1
    assert ".example.com has CEL rules" in done.stderr
    assert "pip install 'crdhook[cel]'" in done.stderr

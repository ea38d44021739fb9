"""A client of one version cannot get round another's CEL rules by bringing a stash, or by having it forgotten."""

import subprocess
import sys

import pytest

from crdhook.app import load_app
from crdhook.testing import Client, assert_allowed, assert_denied
from support.kube import Api

APP = """
from typing import Annotated
from pydantic import BaseModel, Field
from crdhook import Resource, Version, added
from crdhook.fields import Cel

class Old(BaseModel):
    min: int = 0
    max: int = 9

@Cel("self.min <= self.max", "min is above max")
@Cel("!has(self.limit) || self.limit >= self.min", "the limit is below min")
@Cel("!has(oldSelf.owner) || has(self.owner)", "an owner cannot be removed", field_path="owner")
class New(Old):
    code: Annotated[str | None, Field(max_length=9), Cel("self.startsWith('x-')", "must start with x-")] = None
    limit: int | None = None
    owner: str | None = None
    tier: Annotated[int, Cel("self == oldSelf", "is immutable")] = 1
    ids: Annotated[list[int] | None, Field(max_length=200), Cel("self.all(a, self.exists_one(b, a == b))")] = None

class V1(BaseModel):
    spec: Old
class V2(BaseModel):
    spec: New

vault = Resource("example.com", "Vault", {"v1": V1, "v2": Version(V2, served=True)}, storage="v1")
vault.step("v1", "v2", added("spec.code", "spec.limit", "spec.owner", "spec.tier", "spec.ids"))

@vault.mutate("v1")
def stamp(obj):
    obj.spec.max = obj.spec.max
"""
FORGET = {"metadata": {"annotations": {"vaults.example.com/forget": "v2"}}}


@pytest.fixture(scope="module")
def cluster_app(tmp_path_factory):
    (path := tmp_path_factory.mktemp("vault") / "vault.py").write_text(APP)
    return path


@pytest.fixture
def v1(cluster):
    return Api(cluster, "example.com/v1", "Vault")


@pytest.fixture
def v2(cluster):
    return Api(cluster, "example.com/v2", "Vault")


def exported(app, spec):
    """A v1 object whose stash holds whatever v2 fields the client likes."""
    obj = {"apiVersion": "example.com/v2", "kind": "Vault", "metadata": {"name": "demo"}, "spec": spec}
    return load_app(app).resources[0].convert(obj, "v1")


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        ({"code": "x-1", "limit": 5, "tier": 3}, None),
        ({"code": "bad"}, "must start with x-"),
        ({"min": 3, "limit": 2}, "the limit is below min"),
        ({"min": 10, "code": "x-1"}, None),  # v1 allows that, and the stash has no part in it
        ({"ids": list(range(50))}, None),
        ({"ids": [*range(150), 149]}, "was skipped, as it loops more than 10,000 times"),
    ],
)
def test_a_stash_on_create(cluster_app, v1, v2, spec, refusal):
    response = v1.cluster.request("POST", v1.path, exported(cluster_app, spec), check=False)
    if refusal:
        assert refusal in response.body["message"]
        assert "from the annotation vaults.example.com/stash" in response.body["message"]
    else:
        assert v2.spec().items() >= spec.items()


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        ({"tier": 2}, "spec.tier (in v2): is immutable"),
        ({"owner": "a"}, "spec.owner (in v2): an owner cannot be removed"),
        ({"code": "x-1"}, None),
    ],
)
@pytest.mark.parametrize("also", [{}, {"spec": {"max": 8}}])
def test_forgetting(v1, v2, spec, refusal, also):
    v2.create(spec)
    response = v1.patch(FORGET | also, check=False)
    if refusal:
        assert refusal in response.body["message"]
    assert (v2.spec().items() >= spec.items()) == bool(refusal)


def test_the_test_client_says_the_same(cluster_app):
    client = Client(cluster_app)
    assert_denied(client.create(exported(cluster_app, {"code": "bad"})), "", "spec.code (in v2): must start with x-")
    old = exported(cluster_app, {"tier": 2})
    assert_denied(
        client.update(old | {"metadata": {"name": "demo", **FORGET["metadata"]}}, old=old), "", "is immutable"
    )


def test_a_version_that_is_not_served_can_be_forgotten(cluster_app, tmp_path):
    (app := tmp_path / "unserved.py").write_text(APP.replace("served=True", "served=False"))
    old = exported(app, {"tier": 2})
    assert_allowed(Client(app).update(old | {"metadata": {"name": "demo", **FORGET["metadata"]}}, old=old))


ORDINARY_WRITES = """
import sys
from crdhook.app import load_app
from crdhook.admission.request import Write
[kind] = load_app(sys.argv[1]).kinds
new = {"apiVersion": "example.com/v2", "kind": "Vault", "metadata": {"name": "a"}, "spec": {"tier": 2}}
old = kind.converter.convert(new, "v1")
for write in (Write(new), Write(old | {"spec": {"max": 8}}, old, "UPDATE")):
    assert kind.admission.mutate(write).allowed and kind.admission.validate(write).allowed
    assert not kind.admission.may_be_slow(write)
print("cel_expr_python" in sys.modules)
assert kind.admission.may_be_slow(Write(old)) and kind.admission.validate(Write(old)).allowed
print("cel_expr_python" in sys.modules)
"""


def test_only_such_writes_load_the_engine(cluster_app):
    assert subprocess.check_output([sys.executable, "-c", ORDINARY_WRITES, cluster_app], text=True) == "False\nTrue\n"

"""A field with keep_spelling=False, as clients of a real API server see it."""

import pytest

from support.kube import Api, warnings_of

APP = """
from typing import Annotated
from pydantic import BaseModel, Field
from crdhook import Resource, added, transform
from crdhook.fields import Int32
from crdhook.transforms import duration_to_seconds, object_to_yaml, seconds_to_duration, yaml_to_object

class Config(BaseModel):
    level: str | None = None
    port: int = 80
class Old(BaseModel):
    config: str | None = None
    timeout: str | None = None
class New(BaseModel):
    config: Config | None = None
    timeout: Annotated[Int32, Field(ge=0)] | None = None
    priority: int | None = None
class V1(BaseModel):
    spec: Old
class V2(BaseModel):
    spec: New

agent = Resource("example.com", "Agent", {"v1": V1, "v2": V2}, storage="v2")
agent.step(
    "v1",
    "v2",
    transform("spec.config", up=yaml_to_object, down=object_to_yaml, keep_spelling=False),
    transform("spec.timeout", up=duration_to_seconds, down=seconds_to_duration, keep_spelling=False),
    added("spec.priority"),
)
agent.immutable("v1", "spec.timeout")
"""
WRITTEN = {"config": "# why\nlevel:   debug\n", "timeout": "90s"}


@pytest.fixture(scope="module")
def cluster_app(tmp_path_factory):
    (path := tmp_path_factory.mktemp("agent") / "agent.py").write_text(APP)
    return path


@pytest.fixture
def v1(cluster):
    return Api(cluster, "example.com/v1", "Agent")


@pytest.fixture
def v2(cluster):
    return Api(cluster, "example.com/v2", "Agent")


def test_applying_the_original_spelling_again_changes_nothing(v1, v2):
    v1.apply("git", WRITTEN)
    assert v2.stash() is None
    assert v1.spec() == {"config": "level: debug\nport: 80\n", "timeout": "1m30s"}
    v2.apply("operator", {"priority": 7, "timeout": 90})
    before = v2.get()
    assert warnings_of(v1.apply("git", WRITTEN)) == []
    v1.apply("git", WRITTEN | {"config": "level: debug # another comment"})
    v1.kubectl_patch({"spec": WRITTEN}, "--field-manager=editor")
    assert v2.spec() == before["spec"] == {"config": {"level": "debug", "port": 80}, "timeout": 90, "priority": 7}
    assert v2.get()["metadata"]["generation"] == before["metadata"]["generation"]
    assert v2.stash() is None

    v1.apply("git", WRITTEN | {"config": "level: info # edited"}, "--force-conflicts")
    assert v2.spec()["config"]["level"] == "info"


def test_what_is_more_than_a_spelling_is_kept(v1):
    written = {"config": "level: debug\nunknown: 1 # why\n", "timeout": "1.5s"}
    v1.apply("git", written)
    assert v1.spec() == written


def test_what_the_newer_version_cannot_hold_is_refused(v1):
    done = v1.apply("git", {"config": "a: [", "timeout": "-5s"}, check=False)
    assert "must be YAML that Kubernetes can read" in done.stderr
    assert "it is -5 there, and must be at least 0" in done.stderr

"""Admission on a kind that has one version, and no CRD, converter or stash."""

import pytest

from crdhook import Problem
from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.pipeline import Admission
from crdhook.admission.request import Write
from crdhook.admission.target import Target
from crdhook.schema.definition import VersionInfo
from crdhook.schema.structural import Schema

CONTAINER = {"type": "object", "properties": {"name": {"type": "string"}, "image": {"type": "string"}}}
CONTAINERS = {"type": "array", "items": CONTAINER, "x-kubernetes-list-map-keys": ["name"]}
POD = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"containers": CONTAINERS}}}}
V1 = VersionInfo("v1", "v1", True, Schema.read(POD, root=True), has_status=True, replicas=None, model=None)


class Pods(Target):
    def __init__(self):
        self.versions = {"v1": V1}
        self.storage = "v1"

    def version_of(self, obj):
        return V1

    def convert(self, obj, version, events):
        return obj

    def translate(self, path, source, target):
        return path


def pinned(pod):
    for index, container in enumerate(pod["spec"]["containers"]):
        if container["image"].endswith(":latest"):
            yield Problem(f"spec.containers[{index}].image", "pin a version")


def labelled(pod):
    pod["metadata"]["labels"] = {"seen": "yes"}


def pod(**images):
    containers = [{"name": name, "image": image} for name, image in images.items()]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}}


@pytest.fixture
def admission():
    admission = Admission(Pods())
    admission.checks.append(Check(pinned, V1, ("CREATE", "UPDATE"), warn=False))
    admission.mutators.append(Mutator(labelled, V1))
    return admission


def test_the_webhooks_see_only_what_the_hooks_ask_for(admission):
    assert admission.validates() == admission.mutates() == {"": ["CREATE", "UPDATE"]}
    assert Admission(Pods()).validates() == Admission(Pods()).mutates() == {}


def test_a_check_refuses(admission):
    assert admission.validate(Write(pod(app="app:1"))).allowed
    denials = admission.validate(Write(pod(app="app:latest"))).denials
    assert list(map(str, denials)) == ["spec.containers[0].image: pin a version"]


@pytest.mark.parametrize(("old", "operation"), [(None, "CREATE"), (pod(app="app:0"), "UPDATE")])
def test_a_mutator_edits_and_nothing_else_does(admission, old, operation):
    verdict = admission.mutate(Write(pod(app="app:1"), old, operation))
    assert verdict.object == pod(app="app:1") | {"metadata": {"name": "p", "labels": {"seen": "yes"}}}
    assert verdict.allowed and not verdict.warnings


def test_an_old_fault_is_excused_and_a_new_one_is_not(admission):
    verdict = admission.validate(Write(pod(proxy="proxy:latest", app="app:latest"), pod(app="app:latest"), "UPDATE"))
    assert [cause.field for cause in verdict.denials] == ["spec.containers[0].image"]
    assert [cause.field for cause in verdict.excused] == ["spec.containers[1].image"]

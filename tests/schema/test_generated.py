"""Offline verdicts agree with the real API server's on generated objects, valid and damaged."""

import os
import random
from pathlib import Path

import pytest
from pydantic import create_model

from conversions.trainjob import trainjob
from crdhook import Resource
from crdhook.app.resource import kind_of
from crdhook.check.cases import ClientEdit, edit
from crdhook.check.generate import Generator, places
from crdhook.jsontree.values import MISSING, encode
from crdhook.k8s import JobTemplateSpec
from support.agreement import STRICT, assert_agreement, disagreement, offline
from support.apps.zoo import install, zoo

COUNT = int(os.environ.get("CRDHOOK_AGREEMENT_OBJECTS", "100"))
CORPUS = sorted(Path(os.environ.get("CRDHOOK_CORPUS", "absent")).glob("*/crd/*.yaml"))
WRONG = [MISSING, None, "", "x", "9" * 70, -1, 0, 7, 10**6, 0.5, True, {}, {"unknown": 1}, [None], ["a", "a"]]


def generated(resource, version, count=COUNT):
    """Every other object has one value damaged."""
    generator = Generator(random.Random(version).randrange)
    for number in range(count):
        obj = generator.object(kind_of(resource).crd, version)
        if number % 2 and (found := list(places(obj))):
            (path, old), value = generator.pick(found), generator.pick(WRONG)
            value = old + old[:1] if type(old) is list and generator.below(2) else value
            obj = (ClientEdit("remove", path) if value is MISSING else ClientEdit("set", path, value)).apply(obj)
        yield obj


def collection(resource, version):
    crd = kind_of(resource).crd
    return f"/apis/{crd.group}/{version}/namespaces/default/{crd.plural}"


def without_cel(value):
    if type(value) is dict:
        return {key: without_cel(child) for key, child in value.items() if key != "x-kubernetes-validations"}
    return list(map(without_cel, value)) if type(value) is list else value


@pytest.mark.long
@pytest.mark.parametrize("source", [zoo, *CORPUS], ids=lambda source: getattr(source, "stem", "zoo"))
def test_schemas(api_server, tmp_path, source):
    crd = without_cel((source if source is zoo else Resource.from_crd(source)).crd())
    crd["metadata"] = {"name": crd["metadata"]["name"], "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    crd["spec"].pop("conversion", None)
    crd["spec"]["versions"] = [version for version in crd["spec"]["versions"] if version["storage"]]
    (tmp_path / "crd.json").write_bytes(encode(crd))
    resource, version = Resource.from_crd(tmp_path / "crd.json"), crd["spec"]["versions"][0]["name"]
    install(api_server, crd)
    objects = list(generated(resource, version, COUNT * (5 if source is zoo else 1)))
    assert_agreement(api_server, resource, collection(resource, version), objects)
    api_server.remove(crd["metadata"]["name"])


@pytest.mark.long
def test_kubernetes_models(api_server):
    root = create_model("Root", spec=(JobTemplateSpec, ...))
    batch = Resource("example.com", "Batch", {"v1": root}, "v1")
    install(api_server, batch.crd())
    assert_agreement(api_server, batch, collection(batch, "v1"), list(generated(batch, "v1")))
    api_server.remove("batches.example.com")


@pytest.mark.long
@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1"])
def test_creates_behind_the_webhooks(cluster, version):
    assert_agreement(cluster, trainjob, collection(trainjob, version), list(generated(trainjob, version)))


@pytest.mark.long
@pytest.mark.parametrize("version", ["v1alpha1", "v1beta1"])
def test_updates_behind_the_webhooks(cluster, version):
    spec = {"workerReplicas": 3, "psReplicas": 2, "image": "a/b:c", "elastic": {"minReplicas": 2, "maxReplicas": 5}}
    job = {"apiVersion": "ml.example.com/v1beta1", "kind": "TrainJob", "metadata": {"name": "a"}, "spec": spec}
    stored = collection(trainjob, "v1beta1")
    cluster.request("POST", stored, job)
    old = cluster.request("PATCH", f"{stored}/a/status", {"status": {"phase": "Running"}}).body
    seen = cluster.request("GET", path := f"{collection(trainjob, version)}/a").body
    generator, schema = Generator(random.Random(0).randrange), kind_of(trainjob).crd.version(version).schema
    verdicts = set()
    for _ in range(COUNT):
        new = edit(generator, schema, seen, [("spec",)]).apply(seen)
        response = cluster.request("PUT", path, new, query=STRICT, check=False)
        assert not disagreement(offline(trainjob, new, old), response), new
        verdicts.add(response.status)
    assert verdicts == {200, 422}

"""Each public CRD behind a real API server."""

from random import Random

import pytest

from corpus.upstream import APPS, KINDS, read, resource
from crdhook.app.resource import kind_of
from crdhook.check.generate import Generator
from crdhook.schema.validation import validate
from support.app_files import resources_of
from support.kube import CRDS


@pytest.fixture(scope="module")
def served(api_server):
    api_server.reset()
    # cert-manager's files are Helm templates, so the CRDs are created as a chart would, without the placeholders.
    crds = [found.crd() for found in resources_of(APPS)]
    for crd in crds:
        crd["spec"].pop("conversion", None)
        api_server.request("POST", CRDS, crd | {"metadata": {"name": crd["metadata"]["name"]}})
    with api_server.serve(APPS) as server:
        api_server.crdhook("register", f"--app={APPS}", f"--url={server.url}", f"--ca-file={server.ca_file}")
        api_server.settle(*server.crds)
        yield api_server
    api_server.reset()


def url(obj, version=None):
    crd = kind_of(resource(obj["kind"])).crd
    api_version = f"{crd.group}/{version}" if version else obj["apiVersion"]
    return f"/apis/{api_version}/namespaces/default/{crd.plural}/{obj['metadata']['name']}"


def apply(cluster, obj, manager, **query):
    return cluster.request("PATCH", url(obj), obj, patch="apply", query={"fieldManager": manager, **query}).body


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_generated_objects_survive_a_write_in_every_served_version(served, kind):
    api = resource(kind)
    converter = kind_of(api).converter
    crd, generator, writes = converter.crd, Generator(Random(0).randrange), 0
    for number, version in enumerate(crd.served * (8 // len(crd.served))):
        named = [
            path
            for direction in converter.directions
            if direction.source.name == version
            for _, _, path in direction.fields
        ]
        generator.focus(crd.versions[version].schema, [generator.pick(named) for _ in named[:4]])
        obj = generator.object(crd, version) | {"metadata": {"name": f"generated-{number}"}}
        created = served.request("POST", url(obj).rpartition("/")[0], obj, check=False)
        if created.status == 422:  # a CEL rule, or a new value that cannot go up
            assert "denied the request" in created.body["message"] or "unique" in created.body["message"]
            continue
        assert created.status == 201, created.body
        assert contains(created.body.get("spec"), obj.get("spec"))
        for other in crd.served:
            seen = served.request("GET", url(obj, other)).body
            assert contains(seen.get("spec"), api.convert(obj, other).get("spec"))
            if validate(crd.versions[other].schema, seen):
                continue  # such as a field that only that version requires
            seen["metadata"]["labels"] = {"written-as": other}
            served.request("PUT", url(obj, other), seen)
            assert served.request("GET", url(obj)).body.get("spec") == created.body.get("spec")
            writes += 1
    assert writes >= 4


def contains(whole, part):
    """Equal but for the API server's defaults."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.long
def test_cronjob_is_applied_server_side_as_v1_and_then_as_v2(served, corpus):
    (v1,), (v2,) = (read(corpus / f"kubebuilder-cronjob/examples/{name}/cronjob.yaml") for name in ("v1", "v2"))
    assert apply(served, v1, "deployer")["spec"]["schedule"] == "*/1 * * * *"
    assert apply(served, v2, "deployer")["spec"]["schedule"] == {"minute": "*/1"}

    v2["spec"]["schedule"] = {"minute": "5", "hour": "*", "dayOfWeek": "1"}
    del v2["spec"]["startingDeadlineSeconds"]
    assert apply(served, v2, "deployer")["spec"]["schedule"] == v2["spec"]["schedule"]
    stored = served.request("GET", url(v1)).body
    assert stored["spec"]["schedule"] == "5 * * * 1"
    assert "startingDeadlineSeconds" not in stored["spec"]

    del v2["spec"]["schedule"]["dayOfWeek"]
    assert apply(served, v2, "deployer")["spec"]["schedule"] == {"minute": "5", "hour": "*"}

    # Another manager, in the other version, sends an object with no schedule at all.
    assert apply(served, v1 | {"spec": {"suspend": True}}, "pauser")["spec"]["schedule"] == "5 * * * *"
    applied = apply(served, v2, "deployer")
    assert (applied["spec"]["schedule"], applied["spec"]["suspend"]) == ({"minute": "5", "hour": "*"}, True)
    assert apply(served, v2, "deployer")["metadata"]["resourceVersion"] == applied["metadata"]["resourceVersion"]

    # The API server puts back the whole string that the other manager's version shows, though nobody owns it there.
    del v2["spec"]["schedule"]["hour"]
    v2["spec"]["schedule"]["month"] = "2"
    assert apply(served, v2, "deployer")["spec"]["schedule"] == {"minute": "5", "month": "2"}
    del v2["spec"]["schedule"]["month"]
    assert apply(served, v2, "deployer")["spec"]["schedule"] == {"minute": "5"}


@pytest.mark.long
def test_a_new_schedule_that_does_not_parse_is_refused(served, corpus):
    (job,) = read(corpus / "kubebuilder-cronjob/examples/v1/cronjob.yaml")
    job["metadata"]["name"], job["spec"]["schedule"] = "odd", "@hourly"
    refused = served.kubectl("create", "-f", "-", stdin=job, check=False)
    assert refused.returncode == 1
    assert "spec.schedule" in refused.stderr
    assert "five fields" in refused.stderr

"""The guard beside an operator's own mutating webhook, which may run before it or after it."""

import base64

import pytest

from support import APPS
from support.kube import MUTATING, Api


@pytest.fixture
def cluster_app():
    return APPS / "fleets.py"


@pytest.fixture(scope="module")
def operator(api_server):
    with api_server.serve(APPS / "fleet_operator.py") as server:
        yield server


@pytest.fixture(params=["a-first", "z-last"])
def defaulting(request, cluster, operator):
    """Mutating webhooks run in the order of their configurations' names."""
    rule = {"apiGroups": ["example.com"], "apiVersions": ["v2"], "operations": ["CREATE", "UPDATE"]}
    webhook = {
        "name": "operator.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded" if request.param == "a-first" else "Never",
        "rules": [rule | {"resources": ["oldfleets", "newfleets"]}],
        "clientConfig": {
            "url": f"{operator.url}/mutate",
            "caBundle": base64.b64encode(operator.ca_file.read_bytes()).decode(),
        },
    }
    cluster.request("POST", MUTATING, {"metadata": {"name": request.param}, "webhooks": [webhook]})
    cluster.settle()
    yield
    cluster.request("DELETE", f"{MUTATING}/{request.param}")
    cluster.settle()


def apply(api, name, spec):
    api.cluster.request("PATCH", f"{api.path}/{name}", api.manifest(spec, name), patch="apply")


@pytest.mark.parametrize("kind", ["OldFleet", "NewFleet"])
def test_a_field_that_an_apply_drops_gets_the_operators_default(cluster, defaulting, kind):
    old, new = (Api(cluster, f"example.com/{version}", kind) for version in ("v1", "v2"))
    cases = {
        "shown": (old, new, {"size": 1}),
        "hidden": (new, old, {"priority": 1}),
        "other": (new, old, {"priority": 7}),
    }
    for name, (applier, controller, dropped) in cases.items():
        kept = {"steps": [{"run": "x"} | ({"retries": 2} if applier is new else {})]}
        apply(applier, name, kept | dropped)
        labels = {"metadata": {"labels": {"seen": "yes"}}}
        cluster.request("PATCH", f"{controller.path}/{name}", labels, query={"fieldManager": "controller"})
        apply(applier, name, kept)
        assert new.spec(name) == kept | {"replicas": 1, "priority": 1}, name

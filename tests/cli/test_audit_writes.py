"""`audit` compares what is stored for a write, with a Go webhook and with one that spells values as Go does."""

import base64
import json
from itertools import count

import pytest
import trustme

from crdhook.jsontree.values import MISSING
from crdhook.lifecycle.audit_writes import Difference
from crdhook.schema.structural import Schema
from support.cel import ANYTHING, INT_OR_STRING, INTEGER, STRING, crd_of, struct
from support.foreign import foreign_webhook
from support.kube import CRDS, VALIDATING, Api
from support.world import World, crdhook, etcd
from switch.conftest import go_program  # noqa: F401
from switch.go_webhook import GROUP, NAME, GoWebhook, crd

APP = """
from pathlib import Path
from crdhook import *
resource = Resource.from_crd(Path(__file__).with_name("crd.json"))
resource.step("v1", "v2", {})
"""
NEW_IN_V2 = 'added("spec.priority"), added("spec.tasks[*].retries"), added("status.epoch")'
PORTED = f'rename("spec.workerCount", "spec.workers"), {NEW_IN_V2}'
LOSSY = f'removed("spec.workerCount"), added("spec.workers"), {NEW_IN_V2}'
NUMBERS = count()


def audit(kubeconfig, folder, rules, *flags):
    """The exit code, and the findings about writes."""
    (app := folder / f"ported_{next(NUMBERS)}.py").write_text(APP.format(rules))
    result = crdhook("audit", f"--app={app}", f"--kubeconfig={kubeconfig}", "-ojson", *flags)
    [report] = json.loads(result.stdout)["resources"]
    return result.exit_code, [each for each in report["findings"] if each["check"] in ("writes", "differs")]


@pytest.fixture(scope="module")
def go(api_server, go_program, tmp_path_factory):  # noqa: F811
    api_server.reset()
    folder = tmp_path_factory.mktemp("go")
    (folder / "crd.json").write_text(json.dumps(crd("v2")))
    with GoWebhook(go_program, api_server, folder) as webhook:
        webhook.folder = folder
        webhook.install("v2")
        api_server.request("DELETE", f"{VALIDATING}/pipeline-operator")
        yield webhook
        api_server.reset()


def point_at(go, config):
    replace = {"op": "replace", "path": "/spec/conversion/webhook/clientConfig", "value": config}
    go.cluster.request("PATCH", f"{CRDS}/{NAME}", [replace], patch="json")


@pytest.mark.long
def test_a_field_that_go_carries_over_is_missed_with_no_object_in_the_cluster(go):
    arguments = go.cluster.kubeconfig, go.folder
    assert audit(*arguments, PORTED) == (0, [])
    code, [finding] = audit(*arguments, LOSSY, "--allow-equal")
    assert (code, finding["subject"]) == (1, "a generated object")
    assert finding["message"].startswith("spec.workers is stored in v2 as ")
    assert 'and would be absent, for v1 {"spec":{"workerCount":' in finding["message"]
    assert audit(*arguments, LOSSY, "--allow=spec.workers") == (0, [])


def test_a_service_is_asked_through_the_api_servers_proxy(go):
    """Endpoints may not hold a loopback address, so these go straight into etcd."""
    cluster, namespace = go.cluster, "/api/v1/namespaces/default"
    metadata = {"name": "go", "namespace": "default"}
    pod = {"metadata": metadata, "spec": {"serviceAccountName": "go", "containers": [{"name": "go", "image": "go"}]}}
    cluster.request("POST", f"{namespace}/serviceaccounts", {"metadata": metadata})
    cluster.request("POST", f"{namespace}/pods", pod)
    cluster.request("PATCH", f"{namespace}/pods/go/status", {"status": {"podIP": "127.0.0.1"}})
    cluster.request("POST", f"{namespace}/services", {"metadata": metadata, "spec": {"ports": [{"port": 443}]}})
    subset = {"addresses": [{"ip": "127.0.0.1", "targetRef": metadata}], "ports": [{"port": go.port}]}
    endpoints = {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": [subset]}
    etcd(cluster, "put", key=b"/registry/services/endpoints/default/go", value=json.dumps(endpoints).encode())
    reader = [(GROUP, ["pipelines"], ["list"]), ("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"])]
    world = World(cluster, go.folder)
    point_at(go, {"service": metadata | {"path": "/convert"}})
    try:
        allowed = world.account("proxier", ("", ["services/proxy"], ["create"]), *reader)
        assert audit(allowed, go.folder, PORTED) == (0, [])
        assert "spec.workers is stored" in audit(allowed, go.folder, LOSSY)[1][0]["message"]

        refused = world.account("lister", *reader)
        code, [finding] = audit(refused, go.folder, PORTED)
        assert (code, "missing permission" in finding["message"]) == (1, True)
        assert audit(refused, go.folder, PORTED, "--skip=writes") == (0, [])
    finally:
        point_at(go, go.client_config("convert"))
        for collection in ("services", "pods", "serviceaccounts"):
            cluster.request("DELETE", f"{namespace}/{collection}/go")


def test_a_webhook_that_cannot_be_asked_is_an_error(go):
    other_authority = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()
    for config, reason in [
        (go.client_config("convert") | {"caBundle": other_authority}, "certificate verify failed"),
        (go.client_config("elsewhere"), "failed on 30 of 30 objects"),
    ]:
        point_at(go, config)
        code, [finding] = audit(go.cluster.kubeconfig, go.folder, PORTED)
        point_at(go, go.client_config("convert"))
        assert (code, reason in finding["message"]) == (1, True), finding


def test_what_kubectl_last_applied_and_the_samples_are_tried(go):
    """This port goes wrong only for one number, which no object has now and the generator does not pick."""
    picky = f'transform("spec.workerCount", lambda n: n + (n == 77), int), {PORTED}'
    go.cluster.settle(NAME)
    v1 = Api(go.cluster, f"{GROUP}/v1", "Pipeline")
    manifest = v1.manifest({"workerCount": 77}, "a")
    go.cluster.kubectl("apply", "-f-", stdin=manifest)
    v1.patch({"spec": {"workerCount": 2}}, name="a")
    code, [finding] = audit(go.cluster.kubeconfig, go.folder, picky)
    assert (code, finding["subject"]) == (1, "default/a as last applied")
    go.cluster.clear(NAME)

    (go.folder / "samples").mkdir()
    (go.folder / "samples/a.yaml").write_text(json.dumps(manifest))
    code, [finding] = audit(go.cluster.kubeconfig, go.folder, picky)
    assert (code, finding["subject"].startswith("the sample Pipeline")) == (1, True)
    assert finding["message"].startswith("spec.workers is stored in v2 as 77 today, and would be 78")


def convert_as_go_would(request):
    """Its structs respell what they parse, and always have both counters."""
    [obj] = request["objects"]
    up = request["desiredAPIVersion"].endswith("v2")
    spec, counters = obj.get("spec", {}), [("good", "bad"), ("ready", "failed")]
    respelt = {"1024Mi": "1Gi", 4: "4", "10m": "10m0s"}
    converted = {key: respelt.get(spec[key], spec[key]) for key in ("memory", "cpu", "timeout") if key in spec}
    converted |= {new: spec.get(old, 0) for old, new in zip(counters[not up], counters[up], strict=True)}
    converted = obj | {"apiVersion": request["desiredAPIVersion"], "spec": converted}
    return {"result": {"status": "Success"}, "convertedObjects": [converted]}


def test_equal_values_have_one_switch_which_hides_no_swap(api_server, tmp_path):
    shared = {"memory": INT_OR_STRING, "cpu": INT_OR_STRING, "timeout": STRING}
    crd = crd_of(struct(spec=struct(**shared, good=INTEGER, bad=INTEGER)))
    [v1] = crd["spec"]["versions"]
    v2 = {"name": "v2", "schema": {"openAPIV3Schema": struct(spec=struct(**shared, ready=INTEGER, failed=INTEGER))}}
    crd["spec"]["versions"] = [v1 | {"storage": False}, v1 | v2]
    (tmp_path / "crd.json").write_text(json.dumps(crd))
    right = 'rename("spec.good", "spec.ready"), rename("spec.bad", "spec.failed")'
    swapped = 'rename("spec.good", "spec.failed"), rename("spec.bad", "spec.ready")'

    def differing(rules, *flags):
        findings = audit(api_server.kubeconfig, tmp_path, rules, *flags)[1]
        return {each["message"].split()[0] for each in findings}

    with foreign_webhook(convert_as_go_would) as client:
        webhook = {"conversionReviewVersions": ["v1beta1"], "clientConfig": client}
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        api_server.request("POST", CRDS, crd)
        api_server.settle("probes.example.com")
        spec = {"memory": "1024Mi", "cpu": 4, "timeout": "10m"}
        Api(api_server, "example.com/v2", "Probe").create(spec, "a")
        assert differing(right) == {f"spec.{name}" for name in (*spec, "good", "bad")}
        assert differing(right, "--allow-equal") == set()
        assert differing(swapped, "--allow-equal") == {"spec.ready", "spec.failed"}
        api_server.remove("probes.example.com")


@pytest.mark.parametrize(
    ("node", "live", "app", "equal"),
    [
        (INTEGER, 0, MISSING, True),
        (INTEGER | {"default": 1}, 0, MISSING, False),
        (INTEGER | {"default": 1}, 1, MISSING, True),
        (INTEGER, 0, 3, False),
        (INTEGER, 3, MISSING, False),
        (STRING, "1.1", "1.10", False),
        (INT_OR_STRING, "0.5", "500m", True),
        (INT_OR_STRING, "1G", "1Gi", False),
        (STRING, "2024-01-02T03:00:00Z", "2024-01-02T04:00:00+01:00", True),
        (ANYTHING, False, 0, False),
    ],
)
def test_which_values_are_equal(node, live, app, equal):
    assert Difference("v1", ("a",), live, app, "", Schema.read(struct(a=node))).is_equal == equal

"""Built-in kinds on a real API server, from the shipped manifests and under the shipped RBAC."""

import json
import signal

import pytest

from crdhook import Builtin
from crdhook.install.webhooks import needs_configuration
from crdhook.testing import Client
from support.kube import ROUTES
from support.rig import Rig, kinds, logged

APP = "tests.support.apps.natives"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
VALIDATING = f"{ADMISSION}/validatingwebhookconfigurations"
JOBS = "/apis/batch/v1/namespaces/tenant/jobs"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def is_wired(rig):
    needed = [(each, kind) for kind in kinds(APP) for each in ROUTES if needs_configuration(kind, each)]
    return all((rig.get(f"{each}/{kind.configuration_name}") or {}).get("webhooks") for each, kind in needed)


@pytest.fixture(scope="module")
def rig(api_server, tmp_path_factory):
    api_server.reset()
    rig = Rig(api_server, tmp_path_factory.mktemp("rig"))
    api_server.request("POST", "/api/v1/namespaces", {"metadata": {"name": "tenant"}})
    rig.apply(*rig.server(APP))
    for namespace in ("tenant", "kube-system", rig.service.namespace):
        api_server.request("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "app"}})
    rig.replica = rig.start(app=APP)
    rig.until(lambda: is_wired(rig), "every caBundle")
    api_server.settle()
    yield rig
    api_server.reset()
    rig.balancer.shutdown()
    rig.balancer.server_close()


def pods(name="", namespace="tenant"):
    return f"/api/v1/namespaces/{namespace}/pods/{name}".rstrip("/")


def pod(name=None, image="ok/app", **labels):
    metadata = {"name": name} if name else {"generateName": "web-"}
    spec = {"serviceAccountName": "app", "containers": [{"name": "app", "image": image}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"labels": labels}, "spec": spec}


def binding(name, **annotations):
    return {"metadata": {"name": name, "annotations": annotations}, "target": {"name": "node"}}


def deployment(name, label):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod()["spec"]}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    return {"metadata": {"name": name, "labels": {label: ""}}, "spec": spec}


def job(name, **spec):
    own = {"restartPolicy": "Never", "tolerations": [{"key": "own", "operator": "Exists"}]}
    spec |= {"template": {"spec": pod()["spec"] | own}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def tolerations(rig, name):
    return [each["key"] for each in rig.get(f"{JOBS}/{name}")["spec"]["template"]["spec"]["tolerations"]]


def refusal(rig, method, path, body=None, **more):
    """The message of the API server's refusal, or nothing."""
    response = rig.cluster.request(method, path, body, check=False, **more)
    return response.body["message"] if response.status >= 400 else ""


def dry_create(rig, path, body):
    return refusal(rig, "POST", path, body, query={"dryRun": "All"})


def labelled_bad(name):
    return {"metadata": {"name": name, "labels": {"bad": "true"}}}


def doctor(rig, *names):
    done = rig.cluster.crdhook("doctor", f"--app={APP}", "-ojson", *names, check=False)
    return [each for report in json.loads(done.stdout)["resources"] for each in report["findings"]]


def test_a_pod_with_no_name_or_namespace_gets_one_sidecar_and_keeps_the_rest(rig):
    plain = rig.cluster.request("POST", pods(), pod()).body["spec"]
    injected = rig.cluster.request("POST", pods(), pod(inject="true")).body
    app, proxy = injected["spec"]["containers"]
    assert proxy["env"] == [{"name": "NAMESPACE", "value": "tenant"}]
    assert injected["metadata"]["labels"]["containers"] == "2"
    assert [container.keys() for container in plain["containers"]] == [app.keys()]
    assert injected["spec"].keys() == plain.keys()


def test_a_check_sees_creates_debug_containers_and_deletes(rig):
    done = rig.cluster.kubectl("create", "-ntenant", "-f-", stdin=pod("a", "evil/app", inject="true"), check=False)
    assert 'The Pod "a" is invalid: spec.containers[0].image: must come from ok/' in done.stderr
    assert not dry_create(rig, pods(), pod(image="evil/app"))

    rig.cluster.request("POST", pods(), pod("a", inject="true", team="x", keep="true"))
    debug = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "evil/shell"}]}}
    assert "ephemeralContainers[0].image: must come" in refusal(rig, "PATCH", pods("a/ephemeralcontainers"), debug)
    assert "team: is immutable" in refusal(rig, "PATCH", pods("a"), {"metadata": {"labels": {"team": "y"}}})
    image = {"spec": {"containers": [{"name": "proxy", "image": "ok/other"}]}}
    assert "containers[1].image: is immutable" in refusal(rig, "PATCH", pods("a"), image, patch="strategic")
    assert not refusal(rig, "PATCH", pods("a/status"), {"status": {"phase": "Running"}})
    assert "is to be kept" in refusal(rig, "DELETE", pods("a"))
    assert "is to be kept" in refusal(rig, "DELETE", pods(), query={"labelSelector": "keep"})
    rig.patch(pods("a"), {"metadata": {"labels": {"keep": None}}})
    assert not refusal(rig, "DELETE", pods("a"))


def test_a_delete_shows_its_options_and_an_eviction_is_a_delete(rig):
    def evict(name, **options):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        return rig.cluster.request("POST", pods(f"{name}/eviction"), eviction, check=False)

    rig.cluster.request("POST", pods(), pod("kept", inject="true", keep="true"))
    rig.cluster.request("POST", pods(), pod("unselected", keep="true"))
    assert "is to be kept, and this is a DELETE eviction" in evict("kept").body["message"]
    assert not refusal(rig, "DELETE", pods("kept"), query={"propagationPolicy": "Orphan", "dryRun": "All"})
    assert [evict(name, propagationPolicy="Orphan").status for name in ("kept", "absent")] == [201, 404]
    assert evict("unselected").status == 201


def test_no_subresource_changes_metadata_past_a_check(rig):
    owned = {"metadata": {"annotations": {"owner": "x"}}}
    rig.cluster.request("POST", pods(), pod("bound", inject="true", team="x"))
    assert "team: is immutable" in refusal(rig, "PATCH", pods("bound/status"), {"metadata": {"labels": {"team": "y"}}})
    assert "owner: is immutable" in refusal(rig, "PATCH", pods("bound/status"), owned)
    for path in (pods("bound/binding"), "/api/v1/namespaces/tenant/bindings"):
        assert "owner: is immutable" in dry_create(rig, path, binding("bound", owner="x"))
        assert not dry_create(rig, path, binding("bound", other="x"))

    path = "/apis/apps/v1/namespaces/tenant/deployments"
    rig.cluster.request("POST", path, deployment("owned", "small"))
    assert "owner: is immutable" in refusal(rig, "PATCH", f"{path}/owned/status", owned)
    namespace = rig.get("/api/v1/namespaces/tenant")
    namespace["metadata"]["labels"]["bad"] = "true"
    for subresource in ("finalize", "status"):
        assert "is bad" in refusal(rig, "PUT", f"/api/v1/namespaces/tenant/{subresource}", namespace)


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
def test_a_job_with_a_toleration_of_its_own_is_applied_twice(rig, flags):
    name = f"job-{len(flags)}"
    for _ in range(2):
        rig.cluster.kubectl("apply", "-ntenant", *flags, "-f-", stdin=job(name))
    assert tolerations(rig, name) == ["own", "spot"]


@pytest.mark.parametrize(("suspend", "keys"), [(True, ["own", "spot", "gpu"]), (False, ["own", "spot"])])
def test_a_mutator_edits_as_much_of_a_job_as_the_api_server_allows(rig, suspend, keys):
    name = f"suspended-{suspend}".lower()
    rig.cluster.request("POST", JOBS, job(name, suspend=suspend))
    rig.patch(f"{JOBS}/{name}", {"metadata": {"labels": {"gpu": "true"}}})
    assert tolerations(rig, name) == keys


def test_the_edits_of_a_pod_that_are_kept_are_those_that_the_api_server_takes(rig):
    def affinity(*keys):
        term = {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}

    tolerated = {"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    given = {"activeDeadlineSeconds": 9, "nodeSelector": {"a": "b"}, "affinity": affinity("a")}
    for name, gates in (("gated", [{"name": "a.io/a"}]), ("ungated", [])):
        obj = pod(name)
        obj["spec"] |= given | {"schedulingGates": gates, "tolerations": [tolerated]}
        stored = rig.cluster.request("POST", pods(), obj).body
        tolerations = stored["spec"]["tolerations"]
        for edit in (
            *({"activeDeadlineSeconds": seconds} for seconds in (8, 10)),
            {"tolerations": [*tolerations, {"key": "b", "operator": "Exists"}]},
            {"tolerations": [tolerated | {"tolerationSeconds": 6}, *tolerations[1:]]},
            {"tolerations": tolerations[1:]},
            *({"nodeSelector": selector} for selector in ({"a": "b", "c": "d"}, {"a": "c"})),
            *({"affinity": affinity(*keys)} for keys in ("ab", "b")),
            *({"schedulingGates": changed} for changed in ([], [*gates, {"name": "a.io/b"}])),
            {"hostname": "a"},
        ):
            edited, kind = stored | {"spec": stored["spec"] | edit}, Builtin("v1", "Pod")
            kind.mutate("v1")(lambda obj, edit=edit: obj["spec"].update(edit))
            reply = Client(kind).update(stored | {"metadata": stored["metadata"] | {"labels": {"a": "b"}}}, old=stored)
            is_taken = not refusal(rig, "PUT", pods(name), edited, query={"dryRun": "All"})
            assert reply.object["spec"] == (edited if is_taken else stored)["spec"], (name, edit)


def test_a_pod_that_predates_the_injector_can_still_be_updated(rig):
    rig.cluster.request("POST", pods(), pod("early", "evil/app"))
    done = rig.cluster.kubectl("label", "-ntenant", "pod/early", "inject=true")
    assert "mutator inject was left out: a Pod's spec is fixed once it exists" in done.stderr
    assert rig.get(pods("early"))["metadata"]["labels"] == {"inject": "true", "containers": "1"}


def test_scaling_does_not_get_past_a_check_and_heeds_the_selector(rig):
    path = "/apis/apps/v1/namespaces/tenant/deployments"
    for name in ("small", "large"):
        rig.cluster.request("POST", path, deployment(name, name))
    assert "spec.replicas: must be at most 3" in refusal(rig, "PATCH", f"{path}/small/scale", {"spec": {"replicas": 4}})
    assert not refusal(rig, "PATCH", f"{path}/small/scale", {"spec": {"replicas": 3}})
    assert not refusal(rig, "PATCH", f"{path}/large/scale", {"spec": {"replicas": 4}})


def test_a_write_in_another_version_is_converted_for_the_check(rig):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2, "targetCPUUtilizationPercentage": 95}
    path = "/apis/autoscaling/v1/namespaces/tenant/horizontalpodautoscalers"
    assert "spec.metrics[0] (in v2): leaves no" in dry_create(rig, path, {"metadata": {"name": "a"}, "spec": spec})


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces",
        "/api/v1/nodes",
        f"{RBAC}/clusterroles",
        "/api/v1/namespaces/tenant/endpoints",
        "/apis/networking.k8s.io/v1/namespaces/tenant/networkpolicies",
        "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies",
    ],
)
def test_any_scope_and_plural(rig, path):
    assert "metadata.labels.bad: is bad" in dry_create(rig, path, labelled_bad("a"))
    assert not dry_create(rig, path, {"metadata": {"name": "a"}})


def test_with_the_server_down_all_that_brings_it_back_still_works(rig, monkeypatch):
    own = rig.service.namespace
    rig.cluster.request("POST", pods(), pod("running", inject="true"))
    monkeypatch.setattr(rig.balancer, "replicas", [])
    rig.balancer.hang_up()
    assert "failed calling webhook" in dry_create(rig, pods(), pod(inject="true"))
    assert "failed calling webhook" in dry_create(rig, "/api/v1/nodes", {"metadata": {"name": "a"}})
    assert not dry_create(rig, pods(), pod())
    assert not dry_create(rig, pods("running/binding"), binding("running"))
    assert not refusal(rig, "PATCH", pods("running/status"), {"status": {"phase": "Running"}})
    touch, dry = {"metadata": {"labels": {"a": "b"}}}, {"dryRun": "All"}
    for namespace in (own, "kube-system"):
        assert not dry_create(rig, pods(namespace=namespace), pod(inject="true"))
        assert not refusal(rig, "PATCH", f"/api/v1/namespaces/{namespace}", touch, query=dry)
    assert not dry_create(rig, f"/apis/networking.k8s.io/v1/namespaces/{own}/networkpolicies", labelled_bad("a"))
    assert not refusal(rig, "PATCH", f"{RBAC}/clusterroles/crdhook.{own}", touch, query=dry)

    def create_as(user, kind, *groups):
        flags = [f"--as={user}", *(f"--as-group={group}" for group in ("system:masters", *groups))]
        obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}}
        return rig.cluster.kubectl("create", "--dry-run=server", "-f-", *flags, stdin=obj, check=False).returncode

    assert create_as("system:node:a", "Node", "system:nodes") == 0
    assert create_as("system:serviceaccount:kube-system:node-controller", "Node") == 0
    assert create_as("system:apiserver", "Endpoints") == 0
    assert create_as("system:serviceaccount:tenant:app", "Node") == 1


@pytest.mark.long
def test_doctor_is_content_and_then_names_each_fault(rig):
    rig.cluster.request("POST", pods(), pod(inject="true"))
    findings = doctor(rig)
    assert [each for each in findings if each["level"] in ("error", "warning")] == []
    assert len([each for each in findings if (each["check"], each["level"]) == ("write", "ok")]) >= 3
    assert rig.replica.metric("crdhook_schema_drift") == rig.replica.metric("crdhook_wiring_errors_total") == 0
    assert not logged(rig.replica, "cannot watch")

    path = f"{VALIDATING}/pods.crdhook"
    before = rig.get(path)["webhooks"]
    rules = before[0]["rules"][:1]
    broken = before[0] | {"namespaceSelector": {}, "objectSelector": {"matchLabels": {"a": "b"}}, "rules": rules}
    rig.replica.process.send_signal(signal.SIGSTOP)  # or it would mend them at once
    try:
        rig.patch(path, {"webhooks": [broken | {"timeoutSeconds": 1}]})
        errors = " | ".join(each["message"] for each in doctor(rig, "pods") if each["level"] == "error")
    finally:
        rig.replica.process.send_signal(signal.SIGCONT)
    rig.until(lambda: rig.get(path)["webhooks"][0]["rules"] == before[0]["rules"], "the replica to mend them")
    for text in (f"leave out the namespace {rig.service.namespace}", "another objectSelector", "pods/resize"):
        assert text in errors


def test_unregister_holds_while_replicas_run_until_its_mark_is_deleted(rig):
    passes = rig.replica.metric("crdhook_wiring_reconciles_total")
    rig.cluster.crdhook("unregister", f"--app={APP}", "pod")
    rig.cluster.request("DELETE", f"{VALIDATING}/nodes.crdhook")
    rig.until(lambda: rig.get(f"{VALIDATING}/nodes.crdhook"), "a later pass to restore another configuration")
    assert rig.replica.metric("crdhook_wiring_reconciles_total") > passes
    rig.cluster.settle()
    assert not dry_create(rig, pods(), pod(image="evil/app", inject="true"))
    assert {each["level"] for each in doctor(rig, "pods")} == {"ok", "warning"}

    for collection in ROUTES:
        rig.cluster.request("DELETE", f"{collection}/pods.crdhook")
    rig.until(lambda: is_wired(rig), "every caBundle")
    rig.cluster.settle()
    assert "must come from ok/" in dry_create(rig, pods(), pod(image="evil/app", inject="true"))

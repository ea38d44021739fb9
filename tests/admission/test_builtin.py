"""Declaring a built-in kind, and what it does with no cluster."""

import json
import re
import runpy

import pytest
from pydantic import BaseModel

from crdhook import Builtin, CrdhookError, DefinitionError, Problem, Resource
from crdhook.k8s import Container, PodTemplateSpec
from crdhook.testing import Client, assert_allowed, assert_denied
from support import ROOT
from support.reviews import review

APP = "tests.support.apps.natives"
CATALOGUE = json.loads((ROOT / "webhook/crdhook/app/catalogue.json").read_text())


def pod(image="ok/app", namespace="a", **labels):
    metadata = {"generateName": "web-", "namespace": namespace, "labels": {"inject": "true", **labels}}
    spec = {"containers": [{"name": "app", "image": image}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Builtin("v1", "pods"), 'did you mean Builtin("v1", "Pod")'),
        (lambda: Builtin("v1", "Deployment"), 'did you mean Builtin("apps/v1", "Deployment")'),
        (lambda: Builtin("extensions/v1beta1", "Ingress"), 'Builtin("networking.k8s.io/v1", "Ingress")'),
        (lambda: Builtin("example.com/v1", "Lamp"), 'conversion="external"'),
        (lambda: Builtin("example.com/", "Lamp", plural="lamps", scope="Cluster"), "is not an apiVersion"),
        (lambda: Builtin("example.com/v1", "Lamp", plural="lamps", scope="Global"), "scope is"),
        (lambda: Builtin("v1", "Pod", scope="Cluster"), "leave both out"),
        (lambda: Builtin("v1", PodTemplateSpec), "takes an apiVersion and a kind"),
        (lambda: Builtin("v1", "Pod", object_selector="a b"), "is not a label selector"),
        (lambda: Builtin("v1", "Pod", object_selector={"a": "b"}), "takes text"),
        (lambda: Builtin("v1", "Pod", model=dict), "takes a pydantic model"),
        (lambda: Builtin("v1", "Pod", kube_system="no"), "True or False"),
        (lambda: Builtin("v1", "Pod", name="Side Car"), "takes a domain name"),
        (lambda: Builtin("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"), "never sends it"),
        (lambda: Builtin("v1", "Pod").check("v2"), "Pod has no version 'v2'"),
        (lambda: Builtin("v1", "Secret").check("v1", on="STATUS")(lambda secret: None), "no status subresource"),
        (lambda: Builtin("v1", "Pod").immutable("v1", "spec.nodeNmae"), "did you mean spec.nodeName?"),
        (lambda: Resource("networking.k8s.io", "Ingress", {"v1": BaseModel}, "v1"), 'Builtin("networking.k8s.io/v1"'),
        (lambda: Resource("apps", "Deployment", {"v1": BaseModel}, "v1"), 'Builtin("apps/v1", "Deployment")'),
        (lambda: Resource("", "Pod", {"v1": BaseModel}, "v1"), 'Builtin("v1", "Pod")'),
    ],
)
def test_a_mistake_is_named(declare, message):
    with pytest.raises(DefinitionError, match=re.escape(message)):
        declare()


def test_a_crd_in_a_kubernetes_domain_is_still_a_resource():
    class V1(BaseModel):
        spec: dict[str, str]

    assert Resource("gateway.networking.k8s.io", "Gateway", {"v1": V1}, "v1").crd()


def test_every_kind_in_the_catalogue_can_be_declared_and_is_no_resource():
    for key in CATALOGUE["kinds"]:
        api_version, _, kind = key.rpartition("/")
        group, _, version = api_version.rpartition("/")
        with pytest.raises(DefinitionError, match="Builtin"):
            Resource(group, kind, {version: BaseModel}, version)
        if not api_version.startswith("admissionregistration"):
            obj = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}
            assert_allowed(Client(Builtin(api_version, kind)).create(obj))


def test_the_catalogue_is_what_its_release_of_kubernetes_serves(api_server):
    script = runpy.run_path(str(ROOT / "scripts/builtin_kinds.py"))
    served = script["read"](api_server)
    if served["release"] != CATALOGUE["release"]:
        pytest.skip(f"the catalogue is of Kubernetes {CATALOGUE['release']}")
    assert script["render"](served) == script["CATALOGUE"].read_text()


def test_the_client_selects_mutates_and_checks():
    client = Client(APP)
    created = client.create(pod()).object
    assert [container["name"] for container in created["spec"]["containers"]] == ["app", "proxy"]
    assert_denied(client.create(pod("evil/app")), "spec.containers[0].image", "must come from ok/")
    assert_allowed(client.create(pod("evil/app", inject="false")))
    assert_allowed(client.create(pod("evil/app", "kube-system")))
    assert_denied(client.update(pod(team="b"), old=pod(team="a")), "metadata.labels.team", "is immutable")
    assert_denied(client.update(pod(inject="no"), old=pod(team="a")), "metadata.labels.team", "is immutable")
    assert_denied(client.delete(pod(keep="true")), "", "is to be kept")
    assert_allowed(client.update_status(created | {"status": {"phase": "Running"}}, old=created))
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "labels": {"small": ""}}}
    assert_denied(client.scale(deployment | {"spec": {"replicas": 1}}, 4), "spec.replicas", "at most 3")
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "system:a"}}
    assert_allowed(client.create(role))


def test_a_model_patches_only_what_was_edited_even_beside_fields_of_a_later_kubernetes():
    pods = Builtin("v1", "Pod", model=PodTemplateSpec)

    @pods.mutate("v1")
    def inject(pod):
        pod.spec.containers.insert(0, Container(name="proxy", image=pod.metadata.namespace))

    obj = pod()
    obj["spec"] |= {"later": {"a": 1}}
    obj["spec"]["containers"][0] |= {"later": True, "resources": {"limits": {"cpu": 0.5}}}
    assert Client(pods).create(obj).object["spec"]["containers"][1:] == obj["spec"]["containers"]

    del obj["metadata"]["namespace"]  # which the review has all the same
    response = review(pods, "mutate", obj, namespace="team")
    assert response.patch == [{"op": "add", "path": "/spec/containers/0", "value": {"name": "proxy", "image": "team"}}]
    assert response.object["spec"]["later"] == {"a": 1}


def test_an_update_of_a_job_keeps_its_template():
    jobs = Builtin("batch/v1", "Job")
    jobs.mutate("v1")(lambda job: job["spec"]["template"]["spec"].update(hostname="a"))
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"template": {"spec": {}}}}
    assert Client(jobs).create(job).object["spec"]["template"]["spec"] == {"hostname": "a"}
    reply = Client(jobs).update(job | {"metadata": {"name": "a", "labels": {"a": "b"}}}, old=job)
    assert reply.object["spec"] == job["spec"]
    assert "template is fixed" in reply.warnings[0].message


def test_a_kind_that_the_catalogue_lacks():
    routes = Builtin("route.example.com/v1", "Route", plural="routes", scope="Namespaced")
    routes.immutable("v1", "spec.host")
    routes.check("v1")(lambda route: None if route["spec"].get("tls") else Problem("spec.tls", "is required"))
    route = {"apiVersion": "route.example.com/v1", "kind": "Route", "metadata": {"name": "a"}, "spec": {"host": "a"}}
    assert_denied(Client(routes).create(route), "spec.tls", "is required")
    assert_denied(Client(routes).update(route | {"spec": {"tls": True}}, old=route), "spec.host", "is immutable")


def test_one_app_may_mix_all_sorts(tmp_path):
    sources = "conversions.trainjob import *", f"{APP} import pods"
    (tmp_path / "app.py").write_text("".join(f"from {source}\n" for source in sources))
    with pytest.raises(CrdhookError, match=re.escape("Pod (v1); TrainJob.ml.example.com (v1alpha1, v1beta1)")):
        Client(tmp_path / "app.py").create({"apiVersion": "v1", "kind": "Node"})


@pytest.mark.parametrize(("second", "message"), [("Pod", "pods is declared twice"), ("Node", "named a.b")])
def test_two_declarations_cannot_share_a_kind_or_a_name(tmp_path, second, message):
    source = f"from crdhook import Builtin\na, b = (Builtin('v1', kind, name='a.b') for kind in ('Pod', '{second}'))"
    (tmp_path / "app.py").write_text(source)
    with pytest.raises(DefinitionError, match=message):
        Client(tmp_path / "app.py")

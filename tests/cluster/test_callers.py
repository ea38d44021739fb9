"""Only the API server makes the server read the cluster, and it reads only what `looks_up` names."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from crdhook import DefinitionError, Resource
from crdhook.cluster import tokens, wiring
from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service
from crdhook.testing import Client
from support import APPS, wire
from support.apps.gates import V1, gate
from support.kube import MUTATING, VALIDATING
from support.rig import installed, kinds

APP = APPS / "gates.py"
NAME = "gates.example.com"
GATES = "/apis/example.com/v1/namespaces/default/gates"
SECRET = "swordfish"
CODES = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "codes"}, "data": {"code": SECRET}}


def manifest(name="trial", **spec):
    return {"apiVersion": "example.com/v1", "kind": "Gate", "metadata": {"name": name}, "spec": spec}


def scaling(name):
    old, new = ({"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": size}} for size in (1, 9))
    resource = {"group": "example.com", "version": "v1", "resource": "gates"}
    where = {"resource": resource, "subResource": "scale", "namespace": "default", "name": name}
    return wire.admission(new, operation="UPDATE", oldObject=old, **where)


ASKING = wire.admission(manifest(ask="codes"))


class Site:
    def __init__(self, cluster):
        self.cluster, self.server = cluster, cluster.install(APP)

    def path(self, collection=VALIDATING):
        [hook] = self.cluster.request("GET", f"{collection}/{NAME}").body["webhooks"]
        return urlsplit(hook["clientConfig"]["url"]).path

    def tells(self, path, review=ASKING):
        answer = wire.answer(self.server, path, review)
        return SECRET in json.dumps(answer) + base64.b64decode(answer.get("patch", "")).decode()

    def create(self, **spec):
        return self.cluster.request("POST", GATES, manifest(**spec), query={"dryRun": "All"}, check=False)

    def start_again(self):
        flags = f"--port={self.server.port}", f"--cert-dir={self.server.ca_file.parent}"
        ca_file, self.server = self.server.ca_file, self.cluster.serve(APP, *flags)
        self.server.ca_file = ca_file
        self.cluster.settle()


@pytest.fixture(scope="module")
def site(api_server):
    api_server.reset()
    api_server.kubectl("apply", "-f-", stdin=CODES)
    site = Site(api_server)
    api_server.request("POST", GATES, manifest("real", code=SECRET, size=1))
    yield site
    api_server.reset()


@pytest.mark.parametrize(
    ("collection", "review"),
    [(VALIDATING, ASKING), (VALIDATING, scaling("real")), (MUTATING, wire.admission(manifest(code="fill")))],
    ids=["check", "scale", "mutator"],
)
def test_a_made_up_review_gets_nothing(site, collection, review):
    assert site.tells(site.path(collection), review)
    route = site.path(collection).rpartition("/")[0]
    other = site.path(MUTATING if collection == VALIDATING else VALIDATING).rpartition("/")[2]
    for path in (route, f"{route}/{'0' * 32}", f"{route}/{other}"):
        assert not site.tells(path, review)
        assert wire.answer(site.server, path, review)["allowed"] is False


def test_a_made_up_review_cannot_tell_whether_an_object_exists(site):
    there, absent = (json.dumps(wire.answer(site.server, "/validate", scaling(name))) for name in ("real", "fake"))
    assert there == absent.replace("fake", "real")


def test_no_write_fails_while_tokens_are_replaced_and_an_old_one_lapses(site, monkeypatch):
    """This process stands for another replica, with a faster clock."""
    monkeypatch.setattr(tokens, "TOKEN_SECONDS", 0)
    monkeypatch.setattr(wiring, "TOKEN_SECONDS", -1)
    rotation = tokens.TokenRotation(ApiClient(str(site.cluster.kubeconfig)), kinds(APP), lambda link: True)
    paths = [site.path()]
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(site.create, code="fill") for _ in range(30)]
        while len(paths) < 5 or not writes[-1].done():
            rotation.rotate()
            paths.append(site.path())
    assert [write.result().body.get("spec") for write in writes] == [{"code": SECRET}] * 30
    assert len(set(paths)) == len(paths)

    monkeypatch.setattr(wiring, "OVERLAP_SECONDS", -1)
    rotation.rotate()
    assert site.tells(site.path())
    assert not site.tells(paths[-1])


def test_a_path_that_an_outage_has_shown_is_worthless_afterwards(site):
    site.server.stop()
    [leaked] = re.findall(r"/mutate/\w+", site.create().body["message"])
    site.start_again()
    assert not site.tells(leaked, wire.admission(manifest(code="fill")))
    assert site.create(code="fill").body["spec"]["code"] == SECRET


def test_a_server_closes_a_configuration_that_has_no_token(site):
    change = [{"op": "replace", "path": "/webhooks/0/clientConfig/url", "value": f"{site.server.url}/validate"}]
    site.cluster.request("PATCH", f"{VALIDATING}/{NAME}", change, patch="json")
    site.cluster.settle()
    assert SECRET in site.create(ask="codes").body["message"]
    site.server.stop()
    site.start_again()
    assert not site.tells("/validate")
    assert SECRET in site.create(ask="codes").body["message"]


def test_the_install_may_read_only_what_is_declared(site):
    service = Service("default", "gates")
    objects = [obj for obj in installed(kinds(APP), service, "server") if "Role" in obj["kind"]]
    site.cluster.kubectl("apply", "-f-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})

    def may(verb, resource, namespace="", name=""):
        what = {"verb": verb, "resource": resource, "namespace": namespace, "name": name}
        spec = {"user": "system:serviceaccount:default:gates", "resourceAttributes": what}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return site.cluster.request("POST", reviews, {"spec": spec}).body["status"]["allowed"]

    assert may("get", "configmaps", "default", "codes")
    assert may("list", "secrets", "kube-public")
    assert may("get", "namespaces", name="default")
    assert not may("get", "configmaps", "default", "other")
    assert not may("get", "configmaps", "kube-public", "codes")
    assert not may("list", "configmaps", "default")
    assert not may("get", "secrets", "kube-system", "any")
    assert not may("list", "namespaces")


def test_a_read_beyond_the_declared_limits_fails_without_a_cluster_too():
    client = Client(gate, objects=[CODES])
    assert [problem.message for problem in client.create(manifest(ask="codes")).problems] == [SECRET]
    [problem] = client.create(manifest(ask="other")).problems
    assert "ConfigMap default/other: looks_up has only v1/ConfigMap namespace=default name=codes" in problem.message


@pytest.mark.parametrize("limit", ["namespace=", "namespace=A", "name=*", "name=a/b", "in default", "label=a"])
def test_a_wrong_limit_is_refused(limit):
    resource = Resource("example.com", "Gate", {"v1": V1}, "v1")
    with pytest.raises(DefinitionError, match="namespace=policy name=keys"):
        resource.check("v1", looks_up=[f"v1/Secret {limit}"])(lambda obj, cluster: None)

"""The kind of jobs.py on the test cluster, and the commands run in this process."""

import base64
import http.client
import json
from contextlib import closing

from click.testing import CliRunner

from support import APPS, main, wait_for
from support.app_files import resources_of
from support.kube import CRDS, VALIDATING

GROUP = "life.example.com"
NAME = f"jobs.{GROUP}"
CRD = f"{CRDS}/{NAME}"
STASH = f"{NAME}/stash"


def crdhook(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def findings(report, level="error"):
    return [(each["check"], each["subject"]) for each in report["findings"] if each["level"] == level]


def etcd(cluster, call, **body):
    body = {key: base64.b64encode(v).decode() if type(v) is bytes else v for key, v in body.items()}
    with closing(http.client.HTTPConnection(cluster.etcd.removeprefix("http://"), timeout=30)) as connection:
        connection.request("POST", f"/v3/kv/{call}", json.dumps(body))
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return json.load(response)


def stored(cluster, plural="jobs"):
    """Each object's name with the version in etcd's own bytes."""
    prefix = f"/registry/{GROUP}/{plural}".encode()
    found = etcd(cluster, "range", key=prefix + b"/", range_end=prefix + b"0").get("kvs", ())
    objects = (json.loads(base64.b64decode(each["value"])) for each in found)
    return {obj["metadata"]["name"]: obj["apiVersion"].removeprefix(f"{GROUP}/") for obj in objects}


class World:
    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.request = cluster.request

    def app(self, **stage):
        path = self.folder / f"jobs_{'_'.join(map(str, stage.values()))}.py"
        path.write_text(f"{(APPS / 'jobs.py').read_text()}\njob = declare(**{stage!r})\n")
        return path

    def release(self, **stage):
        """Give the CRD the versions of a stage. The server stays, since it converts the same at every stage."""
        self.current = self.app(**stage)
        crd = resources_of(self.current)[0].crd()
        self.request("PATCH", CRD, {"spec": {"versions": crd["spec"]["versions"]}})
        self.cluster.settle(NAME)

    def start(self, storage):
        """No objects, and `storage` alone in storedVersions."""
        self.cluster.clear(NAME)
        self.release(storage=storage)
        self.request("PATCH", f"{CRD}/status", {"status": {"storedVersions": [storage]}})
        wait_for(lambda: not self.request("GET", self.path("v1beta1")).body["items"], "the objects to go")

    def run(self, *arguments, stdin=None, app=None):
        settle = ["--settle=0", "--qps=0"] if arguments[0] in ("migrate", "retire") else []
        flags = [f"--app={app or self.current}", f"--kubeconfig={self.cluster.kubeconfig}", *settle]
        return crdhook(arguments[0], *flags, *arguments[1:], stdin=stdin)

    def report(self, *arguments, code=0, app=None):
        result = self.run(*arguments, "-o", "json", app=app)
        assert result.exit_code == code, result.output
        [report] = json.loads(result.stdout)["resources"]
        assert report["ok"] == (code == 0)
        return report

    def path(self, version, name="", namespace="default"):
        return f"/apis/{GROUP}/{version}/namespaces/{namespace}/jobs/{name}".rstrip("/")

    def apply(self, version, name, spec, manager="deployer", namespace="default", sub="", check=True, **more):
        metadata = {"name": name, **more.pop("metadata", {})}
        body = {"apiVersion": f"{GROUP}/{version}", "kind": "Job", "metadata": metadata, **more}
        body |= {} if spec is None else {"spec": spec}
        path = self.path(version, name, namespace) + sub
        return self.request("PATCH", path, body, patch="apply", query={"fieldManager": manager}, check=check)

    def get(self, name, version="v1beta1"):
        return self.request("GET", self.path(version, name)).body

    def owners(self, name):
        return {
            (entry["manager"], entry["operation"], entry["apiVersion"].removeprefix(f"{GROUP}/")): entry["fieldsV1"]
            for entry in self.get(name)["metadata"].get("managedFields", ())
        }

    def stored_versions(self):
        return self.request("GET", CRD).body["status"]["storedVersions"]

    def revision(self):
        """Changes with any write to the CRD or to an object."""
        objects = self.request("GET", f"/apis/{GROUP}/v1beta1/jobs").body["items"]
        return [each["metadata"]["resourceVersion"] for each in (self.request("GET", CRD).body, *objects)]

    def freeze(self, name):
        """Have the API server refuse every update of one object, without a call to anything."""
        rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]}
        webhook = {
            "name": "frozen.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "matchConditions": [{"name": "frozen", "expression": f"request.name == '{name}' && object.frozen"}],
            "rules": [rule],
        }
        self.request("POST", VALIDATING, {"metadata": {"name": "frozen"}, "webhooks": [webhook]})
        self.cluster.settle()

    def thaw(self):
        if self.request("DELETE", f"{VALIDATING}/frozen", check=False).status == 200:
            self.cluster.settle()

    def account(self, name, *rules):
        """A kubeconfig with only these permissions, each given as (group, resources, verbs)."""
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        rbac, metadata = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": name}}
        self.request("POST", accounts, metadata)
        granted = [{"apiGroups": [group], "resources": resources, "verbs": verbs} for group, resources, verbs in rules]
        self.request("POST", f"{rbac}/clusterroles", metadata | {"rules": granted})
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        binding = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [subject]}
        self.request("POST", f"{rbac}/clusterrolebindings", metadata | binding)
        group, [resource, *_], [verb, *_] = rules[0]
        attributes = {"group": group, "resource": resource, "verb": verb}
        review = {"spec": {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": attributes}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda: self.request("POST", reviews, review).body["status"]["allowed"], "the role to take effect")
        config = json.loads(self.cluster.kubeconfig.read_text())
        token = self.request("POST", f"{accounts}/{name}/token", {"spec": {}}).body["status"]["token"]
        config["users"][0]["user"] = {"token": token}
        (path := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return path

"""In-cluster mode without a kubelet: the shipped manifests, replicas under the shipped RBAC, and a stand-in Service."""

import base64
import itertools
import json
import os
import select
import socket
import socketserver
import threading
from contextlib import nullcontext, suppress
from functools import cache
from unittest import mock

from crdhook.app.loading import load_app
from crdhook.certs.rotation import read_certificates
from crdhook.install import manifests
from crdhook.install.names import Service
from crdhook.install.slots import fill
from crdhook.install.values import with_defaults
from crdhook.jsontree.values import member
from crdhook.testing.control_plane import write_kubeconfig
from support import ROOT, wait_for
from support.kube import CRDS, MUTATING, VALIDATING

APP = ROOT / "conversions"
NAME = "trainjobs.ml.example.com"
CRD, VALIDATOR, MUTATOR = (f"{collection}/{NAME}" for collection in (CRDS, VALIDATING, MUTATING))
SERVER = ("namespace", "server")
_namespaces = (f"hooks-{n}" for n in itertools.count())


def jobs(version, name=""):
    return f"/apis/ml.example.com/{version}/namespaces/default/trainjobs/{name}".rstrip("/")


def job(name, version="v1beta1", **spec):
    workers = {"workerCount" if version == "v1alpha1" else "workerReplicas": 5}
    spec = {"image": "example.com/train:1", **workers, **spec}
    return {"apiVersion": f"ml.example.com/{version}", "kind": "TrainJob", "metadata": {"name": name}, "spec": spec}


@cache
def kinds(app=APP):
    return load_app(app).kinds


def installed(kinds, service, *parts, app=None, **values):
    """The objects of these parts of an install."""
    everything = manifests.everything(kinds, service, app)
    return fill([obj for part in parts for obj in everything[part]], with_defaults(values))


def is_ready(server):
    with suppress(OSError):
        return server.probe("/readyz")[0] == 200


def logged(server, text):
    return [entry for entry in server.logs() if text in entry["message"]]


class Balancer(socketserver.ThreadingTCPServer):
    """Like a Service: each new connection goes to the next Ready replica."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self.replicas, self.open, self.turns = [], {}, itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, caller, _):
        ready = list(filter(is_ready, self.replicas))
        if not ready:
            return
        self.open[caller] = closed = threading.Event()
        port = ready[next(self.turns) % len(ready)].port
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as replica:
            other = {caller: replica, replica: caller}
            for side in other:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (side := select.select(list(other), [], [])[0][0]).recv(65536):
                other[side].sendall(data)
        del self.open[caller]
        closed.set()

    def hang_up(self):
        """Return once the API server has dropped its connections, so that its next call checks a certificate."""
        for caller, closed in list(self.open.items()):
            with suppress(OSError):
                caller.shutdown(socket.SHUT_WR)
            assert closed.wait(30)


class Rig:
    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.balancer = Balancer()
        self.service = Service(next(_namespaces), "crdhook", self.balancer.port)
        self.secret_path = f"{self.service.collection('secrets')}/crdhook-tls"
        self.token_file = folder / "token"

    def get(self, path):
        response = self.cluster.request("GET", path, check=False)
        return response.body if response.status == 200 else None

    def patch(self, path, body, how="merge"):
        return self.cluster.request("PATCH", path, body, patch=how).body

    def apply(self, *objects):
        self.cluster.kubectl("apply", "-f-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})

    def crds(self, app=APP):
        return manifests.crds(kinds(app), self.service)

    def server(self, app=APP, without=(), **values):
        objects = installed(kinds(app), self.service, *SERVER, **values)
        objects = [self.external_name() if obj["kind"] == "Service" else obj for obj in objects]
        return [obj for obj in objects if not obj["kind"].endswith(without)]

    def external_name(self):
        metadata = {"name": "crdhook", "namespace": self.service.namespace}
        spec = {"type": "ExternalName", "externalName": "localhost"}
        return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}

    def list_pods(self, *ready, unready=(), terminating=()):
        """What the EndpointSlice controller would write. Nothing calls these addresses."""
        states = {name: {"ready": True} for name in ready} | {name: {"ready": False} for name in unready}
        states |= {name: {"ready": False, "terminating": True} for name in terminating}
        endpoints = [
            {"addresses": [f"192.0.2.{number}"], "conditions": state, "targetRef": {"kind": "Pod", "name": name}}
            for number, (name, state) in enumerate(states.items(), 1)
        ]
        slice = self.service.object("discovery.k8s.io/v1", "EndpointSlice", "crdhook-x7k2p")
        slice["metadata"]["labels"] = {"kubernetes.io/service-name": "crdhook"}
        self.apply(slice | {"addressType": "IPv4", "endpoints": endpoints})

    def install(self):
        self.apply(*self.server(), *self.crds())
        self.cluster.settle(NAME)

    def kubeconfig(self, name="crdhook", cluster=None):
        cluster = cluster or self.cluster
        path = self.folder / ("kubeconfig" if cluster is self.cluster else "other-kubeconfig")
        if not path.exists():
            account = f"{self.service.collection('serviceaccounts')}/{name}/token"
            self.token_file.write_text(self.cluster.request("POST", account, {"spec": {}}).body["status"]["token"])
            admin = json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
            write_kubeconfig(path, admin["server"], admin["certificate-authority"], {"tokenFile": str(self.token_file)})
        return path

    def pod(self, revision, env="POD_UID"):
        """What the Deployment's controllers would make for this revision. Returns the Pod's metadata."""
        labels = {"app.kubernetes.io/name": "crdhook"}
        container = {"name": "crdhook", "image": "crdhook", "env": [{"name": env}]}
        template = {
            "metadata": {"labels": labels},
            "spec": {"serviceAccountName": "crdhook", "containers": [container]},
        }
        metadata = {"labels": labels, "annotations": {"deployment.kubernetes.io/revision": str(revision)}}
        metadata["name"] = f"crdhook-{revision}"
        spec = {"selector": {"matchLabels": labels}, "template": template}
        path = f"/apis/apps/v1/namespaces/{self.service.namespace}/replicasets/crdhook-{revision}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
        stored = self.patch(path, owner | {"metadata": metadata, "spec": spec}, "apply")["metadata"]
        owner |= {"name": stored["name"], "uid": stored["uid"], "controller": True}
        template["metadata"] = {"generateName": "crdhook-", "labels": labels, "ownerReferences": [owner]}
        return self.cluster.request("POST", self.service.collection("pods"), template).body["metadata"]

    def delete_pod(self, pod):
        self.cluster.request("DELETE", f"{self.service.collection('pods')}/{pod['name']}")

    def start(self, *flags, app=APP, ready=True, pod=None):
        """Without a `pod`, a replica takes itself to be alone."""
        service = f"--service={self.service}:{self.service.port}"
        with mock.patch.dict(os.environ, POD_UID=pod["uid"]) if pod else nullcontext():
            replica = self.cluster.serve(app, service, f"--kubeconfig={self.kubeconfig()}", *flags)
        self.balancer.replicas.append(replica)
        if ready:
            self.until(lambda: is_ready(replica), "the replica to be Ready")
        return replica

    def until(self, condition, what):
        try:
            return wait_for(condition, what)
        except TimeoutError as error:
            for replica in self.balancer.replicas:
                error.add_note("\n".join(map(json.dumps, replica.logs()[-15:])))
            raise

    def secret(self, key):
        return base64.b64decode(member(self.get(self.secret_path), "data", key) or "")

    def trusted(self):
        return read_certificates(self.secret("ca.crt"))

    def bundles(self):
        hooks = [member(self.get(CRD), "spec", "conversion", "webhook")]
        hooks += [(member(self.get(path), "webhooks") or [None])[0] for path in (VALIDATOR, MUTATOR)]
        return [base64.b64decode(member(hook, "clientConfig", "caBundle") or "") for hook in hooks]

    def is_wired(self):
        bundle = self.secret("ca.crt")
        return bundle and self.bundles() == [bundle] * 3

    def await_wired(self):
        self.until(self.is_wired, "the Secret's CAs to be in every caBundle")
        self.cluster.settle(NAME)


class Traffic:
    """Reads and writes through both versions, each round on fresh connections. Leaving the block asserts no failure."""

    def __init__(self, rig, versions=("v1alpha1", "v1beta1"), through=None, hang_up=True):
        """Hanging up cuts the calls of others too, so it is only for a test that makes none meanwhile."""
        self.hang_up = hang_up
        self.api_servers = itertools.cycle(through or [rig.cluster])
        self.rig, self.versions = rig, versions
        self.rounds, self.failures, self.done = 0, [], threading.Event()
        self.thread = threading.Thread(target=self._run)

    def __enter__(self):
        self.rig.cluster.request("POST", jobs("v1beta1"), job("busy", priority=7))
        self.thread.start()
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.flow()
        finally:
            self.done.set()
            self.thread.join()
        assert self.failures == []
        assert self.rig.get(jobs("v1beta1", "busy"))["spec"]["priority"] == 7

    def flow(self):
        goal = self.rounds + 5
        wait_for(lambda: self.rounds >= goal, "calls to be made")

    def _run(self):
        while not self.done.wait(0.02):
            request = next(self.api_servers).request
            try:
                if self.hang_up:
                    self.rig.balancer.hang_up()
                for version in self.versions:
                    change = {"spec": {"image": f"example.com/{version}:{self.rounds}"}}
                    request("PATCH", jobs(version, "busy"), change)
                    spec = request("GET", jobs(version, "busy")).body["spec"]
                    assert spec["workerCount" if version == "v1alpha1" else "workerReplicas"] == 5
            except Exception as error:
                self.failures.append(repr(error))
            self.rounds += 1

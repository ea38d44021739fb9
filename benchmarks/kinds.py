"""What `register` and a replica cost with 20 and with 200 kinds, on a real API server and under the shipped RBAC."""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

from crdhook.install.names import CRDS, VALIDATING
from crdhook.testing.cluster import Cluster
from crdhook.testing.control_plane import wait_for, write_kubeconfig

APP = """
from pydantic import BaseModel
from crdhook import Problem, Resource, added, rename

class OldSpec(BaseModel):
    size: int = 1
class NewSpec(BaseModel):
    replicas: int = 1
    priority: int | None = None
class V1(BaseModel):
    spec: OldSpec
class V2(BaseModel):
    spec: NewSpec

def small(obj):
    if obj.spec.replicas > 10:
        yield Problem("spec.replicas", "must be at most 10")

for number in range({count}):
    resource = Resource("many.example.com", f"Kind{{number}}", {{"v1": V1, "v2": V2}}, "v2")
    resource.step("v1", "v2", rename("spec.size", "spec.replicas"), added("spec.priority"))
    resource.check("v2")(small)
    globals()[f"kind{{number}}"] = resource
"""
NAMESPACE = "/api/v1/namespaces/crdhook-system"


def write_app(folder: Path, count: int) -> Path:
    """An app whose kinds each have two versions, a check and the guard: `kind0s.many.example.com` and so on."""
    path = folder / f"kinds{count}.py"
    path.write_text(APP.format(count=count))
    return path


def api_calls(cluster: Cluster, metric: str, verb: str) -> int:
    """By the API server's own count, for CRDs and webhook configurations."""
    text = cluster.kubectl("get", "--raw=/metrics").stdout
    resources = "customresourcedefinitions|(?:mutating|validating)webhookconfigurations"
    lines = re.findall(rf'^{metric}{{.*resource="(?:{resources})".*verb="{verb}".*}} (\S+)$', text, re.MULTILINE)
    return int(sum(map(float, lines)))


def _start_replica(cluster: Cluster, folder: Path, app: Path):
    objects = json.loads(cluster.crdhook("manifests", f"--app={app}", "--only=server", "-ojson").stdout)["items"]
    for obj in objects:
        if obj["kind"] == "Service":
            obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
    cluster.kubectl("apply", "-f-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})
    token = cluster.request("POST", f"{NAMESPACE}/serviceaccounts/crdhook/token", {"spec": {}}).body["status"]["token"]
    admin = json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    kubeconfig = write_kubeconfig(folder / "replica", admin["server"], admin["certificate-authority"], {"token": token})
    # The port is one that nothing listens on. There are no objects, so the API server never calls it.
    return cluster.serve(app, "--service=crdhook-system/crdhook:1", f"--kubeconfig={kubeconfig}")


def _await_quiet(replica) -> None:
    def is_quiet() -> bool:
        before = replica.metric("crdhook_wiring_reconciles_total")
        time.sleep(2)
        return replica.metric("crdhook_wiring_reconciles_total") == before

    wait_for(is_quiet, "the replica to have nothing to do", 300)


def measure(count: int, folder: Path) -> dict[str, float]:
    app = write_app(folder, count)
    with Cluster() as cluster:
        server = cluster.serve(app)
        started = time.monotonic()
        cluster.crdhook("register", f"--app={app}", f"--url={server.url}", f"--ca-file={server.ca_file}")
        figures = {"register, s": time.monotonic() - started}
        server.stop()

        watches = api_calls(cluster, "apiserver_longrunning_requests", "WATCH")
        replica = _start_replica(cluster, folder, app)
        wait_for(lambda: replica.metric("crdhook_wiring_repairs_total") >= 3 * count, "the switch", 600)
        _await_quiet(replica)
        status = Path(f"/proc/{replica.process.pid}/status").read_text()
        figures["threads"] = int(re.findall(r"Threads:\s*(\d+)", status)[0])
        figures["memory, MB"] = replica.metric("crdhook_memory_bytes") / 1e6
        figures["watches"] = api_calls(cluster, "apiserver_longrunning_requests", "WATCH") - watches

        reads = api_calls(cluster, "apiserver_request_total", "GET")
        for collection in (CRDS, VALIDATING):
            cluster.request("PATCH", f"{collection}/kind0s.many.example.com", {"metadata": {"labels": {"a": "b"}}})
            _await_quiet(replica)
        figures["reads for an event"] = (api_calls(cluster, "apiserver_request_total", "GET") - reads) / 2
        return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for count in map(int, sys.argv[1:] or (20, 200)):
            print(f"{count} kinds:", "; ".join(f"{name} {n:.3g}" for name, n in measure(count, Path(scratch)).items()))

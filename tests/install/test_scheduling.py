"""Where the real kube-scheduler puts the replicas, on nodes that exist only as objects."""

import shutil
import subprocess
from pathlib import Path

import pytest

from crdhook.install.names import Service
from crdhook.testing.control_plane import find_programs
from support import wait_for
from support.rig import installed, kinds

NAMESPACE = "spread"
NODES, PODS = "/api/v1/nodes", f"/api/v1/namespaces/{NAMESPACE}/pods"


@pytest.fixture(scope="module")
def scheduled(api_server):
    program = shutil.which("kube-scheduler", path=Path(find_programs()["kube-apiserver"]).parent)
    assert program, "kube-scheduler must be beside kube-apiserver"
    api_server.request("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    api_server.request("POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", {"metadata": {"name": "crdhook"}})
    command = [program, f"--kubeconfig={api_server.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler:
        yield api_server
        scheduler.kill()


def add_node(cluster, name, cpus, labels):
    room = {"cpu": str(cpus), "memory": f"{cpus}Gi", "pods": "100"}
    metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **labels}}
    cluster.request("POST", NODES, {"metadata": metadata, "status": {"capacity": room, "allocatable": room}})
    cluster.request("PATCH", f"{NODES}/{name}", {"spec": {"taints": None}})  # a new node is marked as not ready


def place(cluster, name, pool):
    """The node that one more replica gets."""
    objects = installed(kinds(), Service(NAMESPACE, "crdhook"), "server", nodeSelector={"pool": pool})
    [pod] = [obj["spec"]["template"] for obj in objects if obj["kind"] == "Deployment"]
    pod["metadata"]["name"] = name
    pod["metadata"]["labels"]["pod-template-hash"] = "a"
    cluster.request("POST", PODS, pod)
    return wait_for(lambda: cluster.request("GET", f"{PODS}/{name}").body["spec"].get("nodeName"), "a node")


@pytest.mark.parametrize(("pool", "zones"), [("metal", ["", "", ""]), ("cloud", ["a", "a", "b"])])
def test_replicas_land_on_different_nodes_and_in_different_zones(scheduled, pool, zones):
    # By room alone, both replicas would take the first node.
    zone_of = {f"{pool}-{number}": zone for number, zone in enumerate(zones)}
    for (name, zone), cpus in zip(zone_of.items(), (64, 2, 1), strict=True):
        add_node(scheduled, name, cpus, {"pool": pool} | ({"topology.kubernetes.io/zone": zone} if zone else {}))
    for trial in range(5):
        nodes = {place(scheduled, f"{pool}-{trial}-{replica}", pool) for replica in range(2)}
        assert len(nodes) == 2
        assert {zone_of[node] for node in nodes} == set(zones)
        scheduled.request("DELETE", PODS, {"gracePeriodSeconds": 0})
    scheduled.request("DELETE", NODES)

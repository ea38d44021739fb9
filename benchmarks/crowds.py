"""Look-ups under load: the memory that large lists take, and more writers than their priority level has seats."""

import asyncio
import json
import ssl
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from benchmarks.harness import memory_samples, table
from crdhook.install.names import Service
from crdhook.testing.cluster import Cluster
from crdhook.testing.control_plane import free_ports
from support.rig import Rig

APP = """
from pydantic import BaseModel
from crdhook import Problem, Resource, rename

class V1(BaseModel):
    spec: dict[str, str]

site = Resource("example.com", "Site", {"v1": V1}, "v1")

@site.check("v1", looks_up=["v1/ConfigMap"])
def look(obj, cluster):
    if "name" in obj.spec:
        found = cluster.get("v1", "ConfigMap", obj.spec["name"], namespace="small")
    else:
        found = cluster.list("v1", "ConfigMap", namespace=obj.spec["namespace"])
    if not found:
        yield Problem("spec", "finds nothing")

class Old(BaseModel):
    size: int

class New(BaseModel):
    replicas: int

lamp = Resource("example.com", "Lamp", {"v1": Old, "v2": New}, "v2")
lamp.step("v1", "v2", rename("size", "replicas"))
"""
SITES = "/apis/example.com/v1/namespaces/default/sites"
LAMPS = "/apis/example.com/v1/namespaces/default/lamps"
SECONDS = 30
CASES = (
    ("`list` of 2,000 ConfigMaps of 5 KB", {"namespace": "small"}, 15),
    ("`list` of 160 ConfigMaps of 0.9 MB, which is over the limit", {"namespace": "large"}, 1),
    ("`get` of one ConfigMap", {"name": "small-0"}, 600),
)


def prepare(rig: Rig, app: Path) -> str:
    """Install the app, and make what it looks up. Returns the token of a service account that may write."""
    cluster = rig.cluster
    rig.apply(*rig.server(app, flowControl={"enabled": "--no-flow-control" not in sys.argv}), *rig.crds(app))
    for size, count, length in (("small", 2000, 5000), ("large", 160, 900_000)):
        cluster.kubectl("create", "namespace", size)
        for number in range(count):
            config_map = {"metadata": {"name": f"{size}-{number}"}, "data": {"text": "x" * length}}
            cluster.request("POST", f"/api/v1/namespaces/{size}/configmaps", config_map)
    cluster.kubectl("create", "serviceaccount", "writer")
    cluster.kubectl("create", "rolebinding", "writer", "--clusterrole=cluster-admin", "--serviceaccount=default:writer")
    return cluster.kubectl("create", "token", "writer").stdout.strip()


async def crowd(rig: Rig, token: str, spec: dict[str, str], writers: int) -> tuple[Counter[int], float]:
    """The writers' statuses, and the longest that an administrator's read of another kind took meanwhile."""
    admin = json.loads(rig.cluster.kubeconfig.read_text())["clusters"][0]["cluster"]
    tls = ssl.create_default_context(cafile=admin["certificate-authority"])
    site = {"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "s"}, "spec": spec}
    statuses: Counter[int] = Counter()
    end = time.monotonic() + SECONDS

    async def write(session: aiohttp.ClientSession) -> None:
        while time.monotonic() < end:
            async with session.post(f"{SITES}?dryRun=All", json=site) as response:
                await response.read()
            statuses[response.status] += 1
            if response.status == 429:  # the API server's queue is full
                await asyncio.sleep(1)

    def longest_read() -> float:
        longest = 0.0
        while (began := time.monotonic()) < end:
            rig.cluster.request("GET", f"{LAMPS}/lamp")
            longest = max(longest, time.monotonic() - began)
            time.sleep(0.05)
        return longest

    connector, headers = aiohttp.TCPConnector(ssl=tls, limit=0), {"Authorization": f"Bearer {token}"}
    async with aiohttp.ClientSession(admin["server"], connector=connector, headers=headers) as session:
        longest, *_ = await asyncio.gather(asyncio.to_thread(longest_read), *(write(session) for _ in range(writers)))
    return statuses, longest


def main() -> None:
    with Cluster() as cluster, TemporaryDirectory() as folder:
        (app := Path(folder, "sites.py")).write_text(APP)
        rig = Rig(cluster, Path(folder))
        # The API server calls the replica itself, since the rig's stand-in for a Service cannot take such a crowd.
        [port] = free_ports(1)
        rig.service = Service(rig.service.namespace, rig.service.name, port)
        token = prepare(rig, app)
        replica = rig.start(f"--port={port}", app=app)
        cluster.settle("sites.example.com", "lamps.example.com")
        lamp = {"apiVersion": "example.com/v1", "kind": "Lamp", "metadata": {"name": "lamp"}, "size": 1}
        cluster.request("POST", LAMPS, lamp)
        with table("Look-up", "Writers", "Statuses", "Longest read of another kind, s", "Peak, MB") as row:
            for name, spec, writers in CASES:
                with memory_samples(replica) as memory:
                    statuses, longest = asyncio.run(crowd(rig, token, spec, writers))
                counts = ", ".join(f"{count:,} of {status}" for status, count in sorted(statuses.items()))
                row(name, writers, counts, f"{longest:.2f}", f"{max(memory):.0f}")


if __name__ == "__main__":
    main()

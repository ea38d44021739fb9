"""What a look-up adds to a write, as a client of a real API server sees it."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import table
from crdhook.testing.cluster import Cluster

APP = """
from pydantic import BaseModel
from crdhook import Problem, Resource

class V1(BaseModel):
    spec: dict[str, str]

site = Resource("example.com", "Site", {"v1": V1}, "v1")

@site.check("v1", looks_up=["v1/ConfigMap"])
def look(obj, cluster):
    if obj.spec["call"] == "get" and not cluster.get("v1", "ConfigMap", "map-0", namespace="default"):
        yield Problem("spec", "the ConfigMap is missing")
    if obj.spec["call"] == "list" and len(cluster.list("v1", "ConfigMap", namespace="default")) != 100:
        yield Problem("spec", "some ConfigMaps are missing")
"""
CASES = {"none": "None", "get": "`get` of a 1 KB ConfigMap", "list": "`list` of 100 of them"}
WARM_UP, ROUNDS = 20, 300


def milliseconds(cluster: Cluster, call: str) -> float:
    """Of one create. It is a dry run, so that etcd's disk stays out of the figure."""
    site = {"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "s"}, "spec": {"call": call}}
    began = time.perf_counter()
    cluster.request("POST", "/apis/example.com/v1/namespaces/default/sites", site, query={"dryRun": "All"})
    return (time.perf_counter() - began) * 1000


def main() -> None:
    with Cluster() as cluster, TemporaryDirectory() as folder:
        (app := Path(folder, "sites.py")).write_text(APP)
        cluster.install(app)
        for number in range(100):
            config_map = {"metadata": {"name": f"map-{number}"}, "data": {"text": "x" * 1000}}
            cluster.request("POST", "/api/v1/namespaces/default/configmaps", config_map)
        times: dict[str, list[float]] = {call: [] for call in CASES}
        for _ in range(WARM_UP + ROUNDS):
            for call in CASES:  # in turns, so that noise falls on all
                times[call].append(milliseconds(cluster, call))
    with table("Look-up", "Median", "99th percentile") as row:
        for call, label in CASES.items():
            percentiles = statistics.quantiles(times[call][WARM_UP:], n=100)
            row(label, f"{percentiles[49]:.1f} ms", f"{percentiles[98]:.1f} ms")


if __name__ == "__main__":
    main()

"""crdhook's median latency over the Go baseline's."""

import argparse
import base64
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import long_list
from benchmarks.harness import HERE, Bench, alternate, body, of_size, sample, size_of, table
from conversions.trainjob import trainjob
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object
from crdhook.testing.cluster import Cluster

OBJECTS = 1000


def median(bench: Bench, port: int, review: Path, calls: int, callers: int, path: str) -> float:
    return bench.load(port, review, calls, callers, path)["p50_ms"]


def fill(cluster: Cluster, bench: Bench, group: str, port: int) -> str:
    """A copy of the CRD that converts through `port`, and the path that lists its objects in the other version."""
    crd = trainjob.crd()
    crd["metadata"]["name"], crd["spec"]["group"] = f"trainjobs.{group}", group
    # Through a Service the API server speaks HTTP/1.1, as it does in production.
    client = {
        "service": {"namespace": "default", "name": "webhook", "port": port, "path": "/convert"},
        "caBundle": base64.b64encode((bench.certs / "ca.crt").read_bytes()).decode(),
    }
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
    crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    cluster.request("POST", CRDS, crd)
    cluster.settle(crd["metadata"]["name"])
    spec = trainjob.convert(sample("convert-1kb"), "v1beta1")["spec"]
    for number in range(OBJECTS):
        obj = {
            "apiVersion": f"{group}/v1beta1",
            "kind": "TrainJob",
            "metadata": {"name": f"job-{number}"},
            "spec": spec,
        }
        cluster.request("POST", f"/apis/{group}/v1beta1/namespaces/default/trainjobs", obj)
    return f"/apis/{group}/v1alpha1/trainjobs"


def listing(cluster: Cluster, path: str) -> float:
    began = time.perf_counter()
    items = cluster.request("GET", path).body["items"]
    elapsed = time.perf_counter() - began
    assert [item["spec"]["workerCount"] for item in items] == [5] * OBJECTS
    return elapsed * 1000


def train_job(variables: int) -> Object:
    job = sample("convert-1kb")
    env = [{"name": f"VARIABLE_{number}", "value": f"value-{number}"} for number in range(variables)]
    return job | {"spec": job["spec"] | {"env": env}}


def beside_go(bench: Bench, go: int, turns: int, report: Callable[..., None]) -> None:
    """Public kinds with a `function`."""
    from benchmarks import real_kinds

    port = bench.crdhook(app=HERE / "real_kinds.py").port
    for work, target, obj, desired, callers in real_kinds.cases():
        report(work, target, *same_size(bench, (port, go), obj, desired, callers, turns))


def same_size(
    bench: Bench, ports: tuple[int, int], obj: Object, desired: str, callers: int, turns: int, calls: int = 1500
) -> tuple[float, float]:
    """Go gets a TrainJob review of the same size, since the baseline knows no other kind."""
    twin = of_size(train_job, size_of(obj))
    reviews = bench.review([obj], desired), bench.review([twin], "ml.example.com/v1beta1")
    runs = (partial(median, bench, *each, calls, callers, "/convert") for each in zip(ports, reviews, strict=True))
    return alternate(*runs, turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=11)
    parser.add_argument("--no-cluster", action="store_true", help="leave out the LIST")
    flags = parser.parse_args()
    with Bench() as bench, table("Work", "crdhook, ms", "Go, ms", "Ratio", "Target") as row:
        ports = bench.crdhook().port, bench.baseline()

        def report(work: str, target: float | None, ours: float, theirs: float) -> None:
            verdict = f"{target}, missed" if target and ours / theirs > target else target or ""
            row(work, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}", verdict)

        for work, target, *load in (
            ("Convert one 1 KB TrainJob", 0.9, body("convert-1kb"), 3000, 1, "/convert"),
            ("The same, 10 callers", 1.1, body("convert-1kb"), 6000, 10, "/convert"),
            ("The same, 1 caller, down with a stash", 1.3, body("convert-1kb-stash"), 3000, 1, "/convert"),
            ("Convert one 10 KB TrainJob", 0.5, body("convert-10kb"), 1000, 1, "/convert"),
            ("Validate an UPDATE", 1.15, body("validate-update"), 3000, 1, "/validate"),
            ("1,500 objects of 10 KB in one review", 0.3, bench.batch(1500), 3, 1, "/convert"),
        ):
            report(work, target, *alternate(*(partial(median, bench, port, *load) for port in ports), flags.turns))
        pool_ports = bench.crdhook(app=HERE / "long_list.py").port, ports[1]
        for work, callers in (("A `function` that expands a list of 1,000 items", 1), ("The same, 10 callers", 10)):
            times = same_size(bench, pool_ports, long_list.pool(), "example.com/v2", callers, flags.turns, calls=200)
            report(work, None, *times)
        if not flags.no_cluster:
            cluster = bench.enter_context(Cluster())
            service = {"metadata": {"name": "webhook"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
            cluster.request("POST", "/api/v1/namespaces/default/services", service)
            paths = fill(cluster, bench, "ml.example.com", ports[0]), fill(cluster, bench, "go.example.com", ports[1])
            lists = (partial(listing, cluster, path) for path in paths)
            report("LIST of 1,000 objects through kube-apiserver", 1.05, *alternate(*lists, flags.turns))
        if "CRDHOOK_CORPUS" in os.environ:
            beside_go(bench, ports[1], flags.turns, report)
        else:
            print("Skipped the kinds with a function: CRDHOOK_CORPUS is not set.", file=sys.stderr)


if __name__ == "__main__":
    main()

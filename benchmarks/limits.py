"""Kubernetes' own targets for conversion, memory, and start-up."""

import statistics
import time

from benchmarks.harness import APP, Bench, body, megabytes, memory_samples, table
from crdhook.testing.cluster import Cluster
from crdhook.testing.control_plane import Server, wait_for


def kubernetes_targets(bench: Bench) -> None:
    with table("Objects of 10 KB", "Calls", "p99, ms", "Target, ms", "Peak memory above idle, over the body") as row:
        for count, calls, target in ((1, 5000, 50), (1500, 100, 1000), (10_000, 20, 6000)):
            with bench.crdhook("--max-body=128Mi", "--max-memory=1Gi") as server, memory_samples(server) as memory:
                review = bench.batch(count)
                p99 = bench.load(server.port, review, calls)["p99_ms"]
                growth = (max(memory) - memory[0]) * 1e6 / review.stat().st_size
                row(f"{count:,}", f"{calls:,}", f"{p99:.2f}", f"{target:,}", f"{growth:.1f}" if count > 1 else "")


def seconds_to_ready(bench: Bench) -> float:
    began = time.perf_counter()
    folder = bench.folder / f"start-{began}"
    with Server(APP, folder) as server:
        wait_for(lambda: server.probe("/readyz")[0] == 200, "readiness")
        return time.perf_counter() - began


def footprint(bench: Bench) -> None:
    with table("Measure", "Result") as row:
        row(
            "Ready, locally, making certificates",
            f"{statistics.median(seconds_to_ready(bench) for _ in range(5)):.2f} s",
        )
        with Cluster() as cluster:
            service = {"metadata": {"name": "webhook"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
            cluster.request("POST", "/api/v1/namespaces/default/services", service)
            cluster.kubectl("apply", "-f-", stdin=cluster.crdhook("manifests", "--only=crds").stdout)
            began = time.perf_counter()
            replica = cluster.serve(APP, "--service=default/webhook")
            wait_for(lambda: replica.probe("/readyz")[0] == 200, "readiness")
            row("Ready, with `--service`, making the Secret", f"{time.perf_counter() - began:.2f} s")
            time.sleep(5)
            row("Idle, with `--service`", f"{megabytes(replica):.0f} MB")
        with bench.crdhook() as server:
            for calls, total in ((10_000, "20,000"), (90_000, "200,000")):
                bench.load(server.port, body("convert-1kb-stash"), calls, 4)
                bench.load(server.port, body("validate-update"), calls, 4, "/validate")
                row(f"After {total} calls, half of them admission", f"{megabytes(server):.1f} MB")


def main() -> None:
    with Bench() as bench:
        kubernetes_targets(bench)
        footprint(bench)


if __name__ == "__main__":
    main()

"""Kubernetes' own targets for conversion, a kind with hand-written rules, memory, and start-up."""

import json
import os
import statistics
import time
from pathlib import Path

from benchmarks.harness import APP, HERE, Bench, body, megabytes, table
from crdhook.app import load_app
from crdhook.testing.apiserver.cluster import Cluster
from crdhook.testing.apiserver.control_plane import wait_for
from crdhook.testing.apiserver.server import Server


def kubernetes_targets(bench: Bench) -> None:
    with table("Objects of 10 KB", "Calls", "p99, ms", "Target, ms", "Peak memory above idle, over the body") as row:
        for count, calls, target in ((1, 5000, 50), (1500, 100, 1000), (10_000, 20, 6000)):
            with bench.crdhook("--max-body=128Mi") as server:
                review, idle = bench.batch(count), megabytes(server)
                p99 = bench.load(server.port, review, calls)["p99_ms"]
                growth = (megabytes(server, "VmHWM") - idle) * 1e6 / review.stat().st_size
                row(f"{count:,}", f"{calls:,}", f"{p99:.2f}", f"{target:,}", f"{growth:.1f}" if count > 1 else "")


def hand_written(bench: Bench, corpus: Path) -> None:
    app = HERE.parent / "tests/corpus/apps/alertmanager.py"
    [resource], group = load_app(app).resources, "monitoring.coreos.com"
    spec = json.loads((corpus / "prometheus-operator/convert/happy_path_v1alpha1_v1beta1.spec.json").read_text())
    # The old way to say "match as a regular expression", which the function has to merge and the stash to keep.
    spec["route"]["routes"] = [{"matchers": [{"name": "team", "value": "a|b", "regex": True}]}]
    spec["inhibitRules"] = [{"sourceMatch": [{"name": "severity", "value": "warn.*", "regex": True}]}]
    with bench.crdhook(app=app) as server, table("AlertmanagerConfig", "Bytes", "Up, ms", "Down, ms") as row:
        for name, times in (("Usual size", 1), ("Ten times that", 10)):
            grown = {key: value * times if isinstance(value, list) else value for key, value in spec.items()}
            grown["route"] = spec["route"] | {"routes": spec["route"]["routes"] * times}
            old = {"apiVersion": f"{group}/v1alpha1", "kind": "AlertmanagerConfig", "metadata": {"name": "a"}}
            old["spec"] = grown
            legs = (old, "v1beta1"), (resource.convert(old, "v1beta1"), "v1alpha1")
            medians = (
                bench.load(server.port, bench.review([obj], f"{group}/{to}"), 2000)["p50_ms"] for obj, to in legs
            )
            row(name, f"{len(json.dumps(grown, separators=(',', ':'))):,}", *(f"{ms:.2f}" for ms in medians))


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
            for calls, total in ((10_000, "20,000"), (240_000, "500,000"), (250_000, "1,000,000")):
                bench.load(server.port, body("convert-1kb-stash"), calls, 4)
                bench.load(server.port, body("validate-update"), calls, 4, "/validate")
                row(f"After {total} calls, half of them admission", f"{megabytes(server):.1f} MB")


def main() -> None:
    with Bench() as bench:
        kubernetes_targets(bench)
        if corpus := os.environ.get("CRDHOOK_CORPUS"):
            hand_written(bench, Path(corpus))
        else:
            print("Skipped the kind with hand-written rules: CRDHOOK_CORPUS is not set.\n")
        footprint(bench)


if __name__ == "__main__":
    main()

"""The peak memory of `crdhook migrate` over 10,000 objects, which may be 1.2 times that over 1,000. Needs Linux."""

import base64
import json
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

from crdhook.cluster.names import CRDS
from crdhook.testing.cluster import Cluster

APP = Path(__file__).parents[1] / "conversions"
NAME = "trainjobs.ml.example.com"
SIZES = (1_000, 10_000)
TARGET = 1.2
# The process reports its own peak: the one that wait4 gives is never below its parent's.
MEASURED = (
    "import atexit, sys; from crdhook.cli.main import main; "
    "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()"
)


def store_as(cluster: Cluster, storage: str) -> None:
    versions = cluster.request("GET", f"{CRDS}/{NAME}").body["spec"]["versions"]
    versions = [version | {"storage": version["name"] == storage} for version in versions]
    cluster.request("PATCH", f"{CRDS}/{NAME}", {"spec": {"versions": versions}})
    cluster.settle(NAME)


def fill(cluster: Cluster, size: int) -> None:
    env = [{"name": f"SETTING_{number}", "value": "x" * 20} for number in range(8)]
    spec = {"image": "registry.example.com/trainer:1", "workerCount": 2, "env": env}

    def create(number: int) -> None:
        obj = {"apiVersion": "ml.example.com/v1alpha1", "kind": "TrainJob", "metadata": {"name": f"job-{number}"}}
        cluster.request("POST", "/apis/ml.example.com/v1alpha1/namespaces/default/trainjobs", obj | {"spec": spec})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(size)))


def in_etcd(cluster: Cluster) -> Counter[str]:
    """The versions in etcd's own bytes, read in pages since its gateway answers with at most 4 MiB."""
    prefix = b"/registry/ml.example.com/trainjobs"
    start, end, found = prefix + b"/", base64.b64encode(prefix + b"0").decode(), Counter[str]()
    while True:
        query = {"key": base64.b64encode(start).decode(), "range_end": end, "limit": 400}
        with urlopen(f"{cluster.etcd}/v3/kv/range", json.dumps(query).encode(), timeout=120) as response:
            page = json.load(response)
        found.update(json.loads(base64.b64decode(each["value"]))["apiVersion"] for each in page["kvs"])
        if not page.get("more"):
            return found
        start = base64.b64decode(page["kvs"][-1]["key"]) + b"\0"


def measure(cluster: Cluster, size: int) -> tuple[float, float]:
    """Seconds and MiB."""
    with cluster.installed(APP):
        store_as(cluster, "v1alpha1")
        fill(cluster, size)
        store_as(cluster, "v1beta1")
        assert in_etcd(cluster) == {"ml.example.com/v1alpha1": size}
        flags = [f"--kubeconfig={cluster.kubeconfig}", "--qps=0", "--settle=0"]
        started = time.monotonic()
        done = subprocess.run([sys.executable, "-c", MEASURED, "migrate", NAME, *flags], capture_output=True, text=True)
        seconds = time.monotonic() - started
        assert done.returncode == 0, done.stdout + done.stderr
        assert in_etcd(cluster) == {"ml.example.com/v1beta1": size}
    return seconds, int(re.findall(r"VmHWM:\s*(\d+) kB", done.stderr)[0]) / 1024


def main() -> int:
    print("| Objects | Seconds | Peak memory |\n|---|---|---|")
    peaks = []
    with Cluster() as cluster:
        for size in SIZES:
            seconds, peak = measure(cluster, size)
            peaks.append(peak)
            print(f"| {size:,} | {seconds:.0f} | {peak:.1f} MiB |", flush=True)
    ratio = peaks[1] / peaks[0]
    print(f"\nRatio {ratio:.2f}; the target is at most {TARGET}.")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())

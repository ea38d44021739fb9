"""The peak memory of `audit` and `migrate` over 10,000 objects, which may be 1.2 times that over 1,000. Needs Linux."""

import base64
import json
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from crdhook.install.names import CRDS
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
IMAGE = "registry.example.com/trainer:1"


def store_as(cluster: Cluster, storage: str) -> None:
    versions = cluster.request("GET", f"{CRDS}/{NAME}").body["spec"]["versions"]
    versions = [version | {"storage": version["name"] == storage} for version in versions]
    cluster.request("PATCH", f"{CRDS}/{NAME}", {"spec": {"versions": versions}})
    cluster.settle(NAME)


def fill(cluster: Cluster, size: int) -> None:
    env = [{"name": f"SETTING_{number}", "value": "x" * 20} for number in range(8)]
    spec = {"image": IMAGE, "workerCount": 2, "env": env}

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


def peak(cluster: Cluster, *arguments: str, exit_code: int = 0) -> float:
    """In MiB."""
    command = [sys.executable, "-c", MEASURED, *arguments, f"--kubeconfig={cluster.kubeconfig}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stdout[-2000:] + done.stderr
    return int(re.findall(r"VmHWM:\s*(\d+) kB", done.stderr)[0]) / 1024


def measure(cluster: Cluster, size: int, folder: Path) -> tuple[float, float]:
    """The audit is of an app under which every object differs, so that it has a finding for each."""
    rule = f"values('spec.image', {{{IMAGE!r}: 'other/image:1'}})"
    source = (APP / "trainjob.py").read_text().replace("    added(", f"    {rule}, added(")
    (other := folder / "other.py").write_text(f"from crdhook import values\n{source}")
    with cluster.installed(APP):
        store_as(cluster, "v1alpha1")
        fill(cluster, size)
        audit = peak(cluster, "audit", f"--app={other}", "-ojson", exit_code=1)
        store_as(cluster, "v1beta1")
        assert in_etcd(cluster) == {"ml.example.com/v1alpha1": size}
        migrate = peak(cluster, "migrate", NAME, "--qps=0", "--settle=0")
        assert in_etcd(cluster) == {"ml.example.com/v1beta1": size}
    return audit, migrate


def main() -> int:
    with Cluster() as cluster, TemporaryDirectory() as folder:
        few, many = (measure(cluster, size, Path(folder)) for size in SIZES)
    print(f"| Command | {SIZES[0]:,} objects | {SIZES[1]:,} objects | Ratio |\n|---|---|---|---|")
    for name, small, large in zip(("audit", "migrate"), few, many, strict=True):
        print(f"| `{name}` | {small:.1f} MiB | {large:.1f} MiB | {large / small:.2f} |")
    return int(any(large / small > TARGET for small, large in zip(few, many, strict=True)))


if __name__ == "__main__":
    sys.exit(main())

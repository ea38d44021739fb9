"""What the benchmarks share: the Go programs, certificates, servers and bodies."""

import json
import socket
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import trustme

from crdhook.testing.control_plane import Server, wait_for

HERE = Path(__file__).parent
APP = HERE.parent / "conversions"


class Bench(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="crdhook-bench-")))
        self.certs = self.folder / "certs"
        self.certs.mkdir()
        authority = trustme.CA()
        leaf = authority.issue_cert("127.0.0.1", "webhook.default.svc")
        authority.cert_pem.write_to_path(self.certs / "ca.crt")
        leaf.cert_chain_pems[0].write_to_path(self.certs / "tls.crt")
        leaf.private_key_pem.write_to_path(self.certs / "tls.key")
        for program in ("baseline", "load"):
            command = ["env", "CGO_ENABLED=0", "go", "build", "-o", str(self.folder / program), f"./{program}"]
            subprocess.run(command, cwd=HERE, check=True)

    def crdhook(self, *flags: str, app: Path = APP) -> Server:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        return self.enter_context(Server(app, folder, [f"--cert-dir={self.certs}", *flags]))

    def baseline(self) -> int:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port: int = free.getsockname()[1]
        command = [str(self.folder / "baseline"), f"-port={port}", f"-cert-dir={self.certs}"]
        self.callback(self.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)

        def listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listening, "the baseline to listen")
        return port

    def load(self, port: int, body: Path, calls: int, callers: int = 1, path: str = "/convert") -> dict[str, float]:
        """`p50_ms`, `p99_ms` and `per_second`. Any reply that is not a success is an error."""
        flags = {"port": port, "path": path, "ca": self.certs / "ca.crt", "body": body, "n": calls, "c": callers}
        command = [str(self.folder / "load"), *(f"-{name}={value}" for name, value in flags.items())]
        result: dict[str, float] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return result

    def review(self, objects: list[Any], desired: str) -> Path:
        request = {"uid": "u", "desiredAPIVersion": desired, "objects": objects}
        review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}
        with tempfile.NamedTemporaryFile("w", dir=self.folder, suffix=".json", delete=False) as file:
            json.dump(review, file, separators=(",", ":"))
        return Path(file.name)

    def batch(self, count: int) -> Path:
        """A review of this many 10 KB objects."""
        return self.review([sample("convert-10kb")] * count, "ml.example.com/v1beta1")


def body(name: str) -> Path:
    return HERE / "bodies" / f"{name}.json"


def sample(name: str) -> Any:
    return json.loads(body(name).read_text())["request"]["objects"][0]


def of_size(make: Callable[[int], Any], size: int) -> Any:
    """The object, of all that `make` gives for 0, 1, 2 and so on, whose JSON is nearest to this many bytes."""
    return min(map(make, range(700)), key=lambda obj: abs(size_of(obj) - size))


def size_of(obj: Any) -> int:
    return len(json.dumps(obj, separators=(",", ":")))


def alternate(ours: Callable[[], float], theirs: Callable[[], float], turns: int) -> tuple[float, float]:
    """The median of each. They take turns to go first, after one turn of warming up, so that noise falls on both."""
    results: dict[Callable[[], float], list[float]] = {ours: [], theirs: []}
    for turn in range(turns + 1):
        for run in (ours, theirs) if turn % 2 else (theirs, ours):
            results[run].append(run())
    return statistics.median(results[ours][1:]), statistics.median(results[theirs][1:])


def megabytes(server: Server) -> float:
    """The memory of a replica and its workers. A page that they share counts once, as it does for a container."""
    parent, total = psutil.Process(server.process.pid), 0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


@contextmanager
def memory_samples(server: Server) -> Iterator[list[float]]:
    """`megabytes`, every 20 ms while the block runs."""
    samples, done = [megabytes(server)], threading.Event()

    def keep_sampling() -> None:
        while not done.wait(0.02):
            samples.append(megabytes(server))

    threading.Thread(target=keep_sampling).start()
    try:
        yield samples
    finally:
        done.set()


@contextmanager
def table(*columns: str) -> Iterator[Callable[..., None]]:
    """Print Markdown, a row at a time."""

    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    row(*columns)
    print("|---" * len(columns) + "|")
    yield row
    print()

"""etcd, kube-apiserver and `crdhook serve` as child processes on loopback."""

import http.client
import json
import os
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self, TypeVar

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object

# etcd and kube-apiserver as child processes on loopback.

_T = TypeVar("_T")
_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")


class MissingPrograms(CrdhookError):
    """etcd, kube-apiserver or kubectl is not installed."""


def find_programs() -> dict[str, str]:
    """The paths of etcd, kube-apiserver and kubectl, by name. KUBEBUILDER_ASSETS is searched before PATH."""
    search = os.pathsep.join(filter(None, (os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH"))))
    found = {}
    for name in _PROGRAMS:
        if path := shutil.which(name, path=search):
            found[name] = os.path.abspath(path)
    if missing := [name for name in _PROGRAMS if name not in found]:
        raise MissingPrograms(
            f"{', '.join(missing)} not found in KUBEBUILDER_ASSETS or on PATH; get them with setup-envtest, or with "
            "`micromamba create -p DIR -c conda-forge etcd kubernetes-server kubernetes-client`"
        )
    return found


def wait_for(condition: Callable[[], _T | None], what: str, seconds: float = 60) -> _T:
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        pause = min(pause * 1.5, 0.2)
        time.sleep(pause)
    return result


def free_ports(count: int) -> list[int]:
    """Loopback ports that nothing listens on. All are held until the last is found, so that they differ."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def write_kubeconfig(path: Path, url: str, ca_file: Path, user: dict[str, str]) -> Path:
    """Write a kubeconfig with one context, and return its path. `user` holds credentials: `{"token": ...}`."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(ca_file)}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path.write_text(json.dumps(config))
    return path


class ControlPlane:
    """The two processes, with their data and logs in `folder`. Each can be stopped, and started on the same port."""

    def __init__(self, folder: Path) -> None:
        self.programs = find_programs()
        self.folder = folder
        self.token = secrets.token_hex(16)
        self.ca_file = folder / "certs" / "apiserver.crt"
        self._etcd_port, self._peer_port, self.port = free_ports(3)
        self.etcd = f"http://127.0.0.1:{self._etcd_port}"
        self.url = f"https://127.0.0.1:{self.port}"
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start_etcd(self) -> None:
        """Returns at once; the API server waits for it."""
        peer = f"http://127.0.0.1:{self._peer_port}"
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def start_api_server(self) -> None:
        """Returns at once; poll `is_ready`. After a restart, the tokens that it issued are still valid."""
        key, tokens = self.folder / "sa.key", self.folder / "tokens.csv"
        if not key.exists():
            from crdhook.certs.rotation import key_pem, new_key

            key.write_bytes(key_pem(new_key()))
            tokens.write_text(f"{self.token},admin,1,system:masters\n")
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--cert-dir={self.ca_file.parent}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )

    def is_ready(self) -> bool:
        """Whether `/readyz` passes. If a process has exited, this raises with the end of its log."""
        for name, process in self._running.items():
            if process.poll() is not None:
                log = (self.folder / f"{name}.log").read_text(errors="replace")
                raise CrdhookError(f"{name} exited with {process.returncode}:\n{log[-2000:]}")
        try:
            tls = ssl.create_default_context(cafile=self.ca_file)
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            with closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=10)) as connection:
                connection.request("GET", "/readyz", headers={"Authorization": f"Bearer {self.token}"})
                return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False

    def stop(self, *names: str) -> None:
        """Kill "etcd", "kube-apiserver" or, with no names, all that is running."""
        for name in names or list(reversed(self._running)):
            process = self._running.pop(name)
            process.kill()  # nothing here is worth a graceful shutdown, which waits for open watches
            process.wait()

    def _start(self, name: str, *arguments: str) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            command = [self.programs[name], *arguments]
            self._running[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


# `crdhook serve` as a child process.

CRDHOOK = (sys.executable, "-m", "crdhook")
_RECORD = '{"time"'
"""How a line of the server's log begins."""


class Server:
    """A running `crdhook serve`, on free loopback ports and with its files in `folder`. A `with` block stops it."""

    def __init__(self, app: str | os.PathLike[str], folder: Path, arguments: Sequence[str] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.app = os.fspath(app)
        self.ca_file = folder / "certs" / "ca.crt"
        self._log = folder / "serve.log"
        self._read_to = 0
        command = [*CRDHOOK, "serve", f"--app={self.app}", "--port=0", "--probe-port=0"]
        if not any(argument.startswith("--service") for argument in arguments):
            command.append(f"--cert-dir={self.ca_file.parent}")
        # Without --kubeconfig it must find no cluster, rather than the one that the developer works with.
        environment = {**os.environ, "KUBECONFIG": str(folder / "no-kubeconfig")}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *arguments], env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            started = wait_for(self._started, "crdhook serve to listen")
        except BaseException:
            self.stop()
            raise
        self.port: int = started["port"]
        self.probe_port: int = started["probePort"]
        admission_only: dict[str, str] = started.get("admissionOnly", {})
        self.crds: list[str] = [name for name in started["resources"] if name not in admission_only]
        """The names of the app's own CRDs."""
        self.configurations = [*self.crds, *admission_only.values()]
        """The names that its webhook configurations may have."""
        self.url = f"https://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def logs(self) -> list[Object]:
        """The JSON records that it has logged so far."""
        lines = self._log.read_text(errors="replace").split("\n")[:-1]  # the last may be half written
        return [json.loads(line) for line in lines if line.startswith(_RECORD)]

    def new_output(self) -> list[Object | str]:
        """What it has written since the last call: log records, and lines that the app printed."""
        with self._log.open("rb") as log:
            log.seek(self._read_to)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._read_to += len(whole + newline)
        lines = whole.decode(errors="replace").splitlines()
        return [json.loads(line) if line.startswith(_RECORD) else line for line in lines]

    def probe(self, path: str) -> tuple[int, str]:
        """The status and text of `/healthz`, `/readyz` or `/metrics`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.probe_port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have this name and at least these labels."""
        from prometheus_client.parser import text_string_to_metric_families

        _, text = self.probe("/metrics")
        values = []
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                if sample.name == name and labels.items() <= sample.labels.items():
                    values.append(sample.value)
        return sum(values)

    def stop(self) -> None:
        """Stop it as Ctrl-C would, and kill it after 10 s. Safe to call again."""
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _started(self) -> Object | None:
        """The log record that gives its ports, or None while it is starting."""
        if self.process.poll() is not None:
            raise CrdhookError(f"crdhook serve exited with {self.process.returncode}:\n{self._log.read_text()}")
        return next((entry for entry in self.logs() if entry["message"] == "listening"), None)

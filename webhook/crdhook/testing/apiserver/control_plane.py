"""etcd and kube-apiserver as child processes on loopback."""

import http.client
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TypeVar

from crdhook.errors import CrdhookError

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
            from crdhook.certs.issue import key_pem, new_key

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

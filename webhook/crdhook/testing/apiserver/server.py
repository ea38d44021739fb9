"""`crdhook serve` as a child process."""

import http.client
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object
from crdhook.testing.apiserver.control_plane import wait_for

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

"""Certificates in a folder: made for local use where there are none, and reloaded when they change."""

import logging
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from prometheus_client import Counter

from crdhook.certs.issue import key_pem, new_ca, new_leaf, pem
from crdhook.certs.tls import Tls
from crdhook.errors import CrdhookError
from crdhook.metrics import REGISTRY

_log = logging.getLogger(__name__)
_LOCAL_LIFETIME = timedelta(days=825)  # the longest that macOS accepts
_ALL_ADDRESSES = ("", "0.0.0.0", "::")  # these can be listened on, but no client dials them
_ERRORS = Counter("crdhook_certificate_reload_errors", "Broken pairs found in --cert-dir.", registry=REGISTRY)


def make_local(folder: Path, host: str) -> None:
    """Write a pair for this machine, unless the folder has one. The CA's key is not kept: it signs nothing else."""
    if any(os.path.lexists(folder / name) for name in ("tls.crt", "tls.key")):
        return
    hosts = ["localhost", "127.0.0.1", "::1"]
    if host not in hosts and host not in _ALL_ADDRESSES:
        hosts.append(host)
    now = datetime.now(UTC)
    ca = new_ca(now, _LOCAL_LIFETIME)
    leaf = new_leaf(ca, hosts, now, _LOCAL_LIFETIME)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(os.open(folder / "tls.key", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(key_pem(leaf.key))
        (folder / "ca.crt").write_bytes(pem(ca.certificate))
        (folder / "tls.crt").write_bytes(pem(leaf.certificate))
    except OSError as error:
        raise CrdhookError(f"cannot write certificates to {folder}: {error.strerror}; pass --cert-dir") from None


class Folder:
    """Serves the tls.crt and tls.key in a folder.

    It compares contents, not times or inodes, so it follows any way of replacing the files.
    """

    def __init__(self, path: Path, tls: Tls) -> None:
        self._path = path
        self._tls = tls
        self._in_use: tuple[bytes, bytes] | None = None
        self.problem: str | None = None
        """Why the last `reload` failed, or None if it did not."""

    def load(self) -> None:
        """Serve the files if they have changed. Raises if they cannot be read, or are not a pair."""
        try:
            files = (self._path / "tls.crt").read_bytes(), (self._path / "tls.key").read_bytes()
        except OSError as error:
            raise CrdhookError(f"cannot read {error.filename}: {error.strerror}") from None
        if files != self._in_use:
            try:
                self._tls.use(*files)
            except CrdhookError as error:
                raise CrdhookError(f"in {self._path}, {error}") from None
            self._in_use = files
            _log.info("loaded the serving certificate", extra={"fields": {"folder": str(self._path)}})

    def reload(self) -> None:
        """Like `load`, but a fault leaves the last good pair in use, and is logged and counted once."""
        try:
            self.load()
            self.problem = None
        except CrdhookError as error:
            if str(error) != self.problem:
                _ERRORS.inc()
                _log.warning("%s; %s", error, "keeping the last good pair" if self._in_use else "waiting")
            self.problem = str(error)

"""The server's TLS context. New handshakes get a new certificate; open connections are untouched."""

import logging
import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from prometheus_client import Counter, Gauge

from crdhook.certs.rotation import key_pem, new_ca, new_key, new_leaf, pem, read_certificates
from crdhook.errors import CrdhookError
from crdhook.metrics import REGISTRY

EXPIRY = Gauge(
    "crdhook_certificate_expiry_timestamp_seconds", "When a certificate expires.", ["certificate"], registry=REGISTRY
)
ISSUED = Gauge(
    "crdhook_certificate_start_timestamp_seconds",
    "When a certificate became valid.",
    ["certificate"],
    registry=REGISTRY,
)


def report(role: str, certificate: x509.Certificate) -> None:
    """Publish a certificate's dates as metrics. `role` is "serving" or "ca"."""
    EXPIRY.labels(role).set(certificate.not_valid_after_utc.timestamp())
    ISSUED.labels(role).set(certificate.not_valid_before_utc.timestamp())


def check_pair(chain: bytes, key: bytes) -> x509.Certificate:
    """Return the leaf, once OpenSSL has accepted the pair. A failed load would damage the live context."""
    certificates = read_certificates(chain)
    if not certificates:
        raise CrdhookError("tls.crt holds no PEM certificate")
    try:
        _load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), chain + b"\n" + key)
    except ssl.SSLError as error:
        raise CrdhookError(f"tls.key is not an unencrypted key for tls.crt: {error.reason or 'bad PEM'}") from None
    return certificates[0]


class Tls:
    """One SSLContext for the life of the server, whose certificate can be replaced.

    Use it from the event loop's thread only: OpenSSL does not lock a context that is being changed.
    """

    def __init__(self, client_ca_file: str | None = None) -> None:
        self.certificate: x509.Certificate | None = None
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        self.context.num_tickets = 0  # the API server resumes no sessions
        self.context.set_alpn_protocols(["http/1.1"])
        if client_ca_file:
            try:
                self.context.load_verify_locations(client_ca_file)
            except OSError as error:
                raise CrdhookError(f"cannot read PEM certificates from {client_ca_file}: {error}") from None
            self.context.verify_mode = ssl.CERT_REQUIRED

    def use(self, chain: bytes, key: bytes) -> None:
        """Serve this pair from now on, or raise and keep the last one."""
        certificate = check_pair(chain, key)
        if self.certificate and self.certificate.public_key_algorithm_oid != certificate.public_key_algorithm_oid:
            self._withdraw(self.certificate)
        _load(self.context, chain + b"\n" + key)
        self.certificate = certificate
        report("serving", certificate)

    def unready(self) -> str | None:
        """Why a handshake would fail now, or None if it would not."""
        if self.certificate is None:
            return "no serving certificate yet"
        if self.certificate.not_valid_after_utc <= datetime.now(UTC):
            return f"the serving certificate expired at {self.certificate.not_valid_after_utc}"
        return None

    def _withdraw(self, old: x509.Certificate) -> None:
        """Stop offering a certificate whose key is of another type than the next one's, such as RSA before ECDSA.

        OpenSSL keeps one pair per key type, and would go on offering the old one. Python cannot remove it, but
        loading an unrelated certificate of that type, without its key, makes OpenSSL discard the old key.
        """
        unrelated_key = _new_key_like(old).public_key()
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(old.issuer, old.subject, unrelated_key, 1, now, now)
        with suppress(ssl.SSLError):
            _load(self.context, pem(builder.sign(new_key(), hashes.SHA256())))


def _new_key_like(
    certificate: x509.Certificate,
) -> rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey:
    public = certificate.public_key()
    if isinstance(public, rsa.RSAPublicKey):
        return rsa.generate_private_key(65537, 2048)
    if isinstance(public, ec.EllipticCurvePublicKey):
        return new_key()
    return ed25519.Ed25519PrivateKey.generate()


def _load(context: ssl.SSLContext, data: bytes) -> None:
    with _as_file(data) as path:
        context.load_cert_chain(path, password="")  # with no password given, OpenSSL would prompt for one


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """`ssl` reads keys from files only. On Linux this one is in memory, so the root may be read-only."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("tls"), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "tls.pem")
            with open(path, "wb") as on_disk:
                on_disk.write(data)
            yield path


# Certificates in a folder: made for local use where there are none, and reloaded when they change.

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

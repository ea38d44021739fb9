"""Where a replica's certificates come from: the shared Secret, which it keeps, or a folder that someone else fills."""

import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from crdhook.certs import rotation
from crdhook.certs.rotation import Keyring, Lifetimes, file, is_newer, pem, read, read_certificates, write
from crdhook.certs.tls import report
from crdhook.cluster.client import ApiClient
from crdhook.cluster.watches import Backoff
from crdhook.errors import CrdhookError
from crdhook.install.names import Service
from crdhook.jsontree.values import Object

_log = logging.getLogger(__name__)
_SETTLE_SECONDS = 1  # for the API server to act on a caBundle that it has stored
_REREAD_SECONDS = 10


class MountedCertificates:
    """The CA in `--cert-dir`, with the methods of `SharedCertificates`. The server loads the leaf by itself."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "ca.crt"
        self._ca = b""
        self._in_use: list[bytes] = []

    def refresh(self, bundles: list[bytes]) -> float:
        self._ca = pem(*read_certificates(self._file.read_bytes())) if self._file.exists() else b""
        self._in_use = bundles
        return _REREAD_SECONDS

    def bundle_for(self, live: list[bytes]) -> bytes:
        """A bundle that holds the CA stays as it is, so that an injector may keep it too. Empty if none is known."""
        needed = set(read_certificates(self._ca))
        candidates = filter(None, [*live, self._ca, *self._in_use])
        return next((each for each in candidates if needed <= set(read_certificates(each))), b"")

    def serve(self, bundles: list[bytes]) -> float:
        return math.inf

    def trusted(self, bundles: list[bytes]) -> bool:
        return all(bundle == self.bundle_for([bundle]) for bundle in bundles)


class SharedCertificates:
    """The certificates in the Secret NAME-tls.

    Each pass calls `refresh`, then writes `bundle` to every link, then calls `serve`. In that order, a CA is trusted
    before a leaf that it signed is served.
    """

    def __init__(
        self, client: ApiClient, service: Service, lifetimes: Lifetimes, use: Callable[[bytes, bytes], None]
    ) -> None:
        """`use` takes a PEM certificate and key, and returns once they are served."""
        self._client = client
        self._lifetimes = lifetimes
        self._use = use
        self._hosts = [service.host, f"{service.host}.cluster.local"]
        self._name = service.secret
        self._path = f"{service.collection('secrets')}/{service.secret}"
        self._backoff = Backoff(f"secret/{service.secret}")
        self._data: dict[str, str] = {}
        self._ring: Keyring | None = None
        self._trusted_since: dict[x509.Certificate, float] = {}
        self.serving: x509.Certificate | None = None

    @property
    def bundle(self) -> bytes:
        """What every caBundle should hold, as of the last `refresh`."""
        return file(self._data, "ca.crt")

    def bundle_for(self, live: list[bytes]) -> bytes:
        return self.bundle

    def refresh(self, bundles: list[bytes]) -> float:
        """Bring the Secret up to date, given the caBundles in use. Returns the seconds until that is next needed."""
        live = self._client.find(self._path) or self._create()
        data = live.get("data") or {}
        if is_newer(data):
            self._data, self._ring = data, None
            return math.inf
        now = datetime.now(UTC).replace(microsecond=0)  # certificates and the Secret hold whole seconds
        ring = read(data)
        was_unusable = ring is None
        if ring is None:
            if seconds := self._backoff.wait(None, live):
                return seconds
            ring = self._replacement(now, bundles)
        published = all(bundle == ring.bundle for bundle in bundles)
        ring = rotation.advance(ring, self._hosts, now, self._lifetimes, published=published)
        changes = {name: value for name, value in write(ring).items() if value != data.get(name)}
        if changes:
            precondition = {"resourceVersion": live["metadata"]["resourceVersion"]}
            data = self._client.patch(self._path, {"metadata": precondition, "data": changes})["data"]
            _log.info("updated the Secret", extra={"fields": {"secret": self._name, "changed": sorted(changes)}})
            if was_unusable:
                self._backoff.wrote()
        self._data, self._ring = data, ring
        report("ca", ring.ca.certificate)
        next_deadline = min(deadline for deadline in ring.deadlines if deadline > now)
        return math.ceil(next_deadline.timestamp()) - time.time()

    def serve(self, bundles: list[bytes]) -> float:
        """Switch to the Secret's leaf, unless that would fail calls that now succeed.

        Returns the seconds until it is worth trying again, which is infinity once the leaf is served.
        """
        chain = file(self._data, "tls.crt")
        leaf = next(iter(read_certificates(chain)), None)
        if leaf is None:
            raise CrdhookError(f"the Secret {self._name} has no usable certificate; delete it to get a new one")
        now = time.monotonic()
        trusted_everywhere = set(read_certificates(self.bundle)).intersection(*map(read_certificates, bundles))
        self._trusted_since = {ca: self._trusted_since.get(ca, now) for ca in trusted_everywhere}
        if leaf == self.serving:
            return math.inf
        if self._switch_could_fail_calls(leaf, bundles):
            issuer_trusted_since = [since for ca, since in self._trusted_since.items() if rotation.issued_by(leaf, ca)]
            safe_at = min(issuer_trusted_since, default=now) + _SETTLE_SECONDS
            if now < safe_at:
                return safe_at - now
        self._use(chain, file(self._data, "tls.key"))
        self.serving = leaf
        fields = {"serial": f"{leaf.serial_number:x}", "expires": leaf.not_valid_after_utc.isoformat()}
        _log.info("serving a new certificate", extra={"fields": fields})
        return math.inf

    def trusted(self, bundles: list[bytes]) -> bool:
        """Whether each of these bundles accepts the leaf being served."""
        leaf = self.serving
        return leaf is not None and all(
            any(rotation.issued_by(leaf, ca) for ca in read_certificates(bundle)) for bundle in bundles
        )

    def _switch_could_fail_calls(self, leaf: x509.Certificate, bundles: list[bytes]) -> bool:
        """Whether the new leaf has another CA than the one being served, while that one still works."""
        if self.serving is None or self.serving.issuer == leaf.issuer:
            return False
        return self.serving.not_valid_after_utc > datetime.now(UTC) and self.trusted(bundles)

    def _create(self) -> Object:
        """An empty Secret, which racing replicas can all apply. A POST could not be limited by resourceNames."""
        metadata = {"name": self._name, "labels": {"app.kubernetes.io/managed-by": "crdhook"}}
        return self._client.patch(self._path, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}, "apply")

    def _replacement(self, now: datetime, bundles: list[bytes]) -> Keyring:
        """The keyring for a Secret that is new, deleted or corrupt."""
        if self._ring:
            # Restoring fails no call. Whoever deleted the Secret probably wanted new keys, so those follow in stages.
            _log.warning("the Secret is gone or corrupt; restoring it, then rotating the CA")
            return rotation.begin_rotation(self._ring, now, self._lifetimes)
        trusted: list[x509.Certificate] = []
        for bundle in bundles:
            trusted += read_certificates(bundle)
        return rotation.start(now, self._lifetimes, trusted)

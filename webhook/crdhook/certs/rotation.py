"""The certificates that replicas share, and what happens to them next. Pure: the time is an argument.

A CA is `upcoming` (trusted, signs nothing), then `ca` (signs leaves), then `retired` (trusted until its last leaf
expires). So whichever leaf a lagging replica still serves, it is trusted for as long as it is valid.
"""

import base64
import ipaddress
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# Make CAs and serving certificates: P-256 keys, with the extensions that strict verifiers demand.

Key = ec.EllipticCurvePrivateKey

BACKDATE = timedelta(hours=1)
"""An API server whose clock is behind would refuse a certificate that starts now."""


@dataclass(frozen=True)
class Pair:
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: Key = field(compare=False, repr=False)

    @property
    def expires(self) -> datetime:
        """The certificate's notAfter, in UTC."""
        return self.certificate.not_valid_after_utc

    @property
    def renew_at(self) -> datetime:
        """Two thirds through its life. Taken from the certificate, so that replicas with different flags agree."""
        issued = self.certificate.not_valid_before_utc + BACKDATE
        return self.expires - (self.expires - issued) / 3

    def valid_at(self, now: datetime) -> bool:
        """Whether the time is within the certificate's dates. Its issuer is not looked at."""
        return self.certificate.not_valid_before_utc <= now < self.expires


def new_key() -> Key:
    """An ECDSA key on P-256."""
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: Key) -> bytes:
    """The key as a `tls.key` holds it: in PEM, with no password."""
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def pem(*certificates: x509.Certificate) -> bytes:
    """The certificates one after another, as a `tls.crt` or a caBundle holds them."""
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def read_certificates(data: bytes) -> list[x509.Certificate]:
    """The certificates in PEM data, or none if it is broken."""
    try:
        return x509.load_pem_x509_certificates(data)
    except (ValueError, x509.InvalidVersion):
        return []


def new_ca(now: datetime, lifetime: timedelta) -> Pair:
    """A self-signed CA that may sign leaves, but no other CA."""
    key = new_key()
    name = _name(f"crdhook CA {secrets.token_hex(4)}")  # distinct, since a bundle holds several
    builder = _builder(name, name, key, now, now + lifetime, ca=True)
    return Pair(builder.sign(key, hashes.SHA256()), key)


def new_leaf(ca: Pair, hosts: Sequence[str], now: datetime, lifetime: timedelta) -> Pair:
    """A serving certificate for these DNS names and IP addresses. It expires no later than its CA."""
    key = new_key()
    builder = (
        _builder(_name("crdhook"), ca.certificate.subject, key, now, min(now + lifetime, ca.expires), ca=False)
        .add_extension(x509.SubjectAlternativeName([_host(host) for host in hosts]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False)
    )
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _builder(
    subject: x509.Name, issuer: x509.Name, key: Key, now: datetime, expires: datetime, *, ca: bool
) -> x509.CertificateBuilder:
    """What CAs and leaves have in common, ready for more extensions and a signature."""
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=ca,
        crl_sign=ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - BACKDATE)
        .not_valid_after(expires)
        .add_extension(x509.BasicConstraints(ca=ca, path_length=0 if ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


# The keyring, and its next step.


@dataclass(frozen=True)
class Lifetimes:
    """How long new certificates last: `--ca-lifetime` and `--cert-lifetime`."""

    ca: timedelta = timedelta(days=3650)
    leaf: timedelta = timedelta(days=30)

    @property
    def propagation(self) -> timedelta:
        """How long every API server gets to see a new bundle before a leaf depends on it."""
        return min(timedelta(minutes=1), self.leaf / 3)


@dataclass(frozen=True)
class Keyring:
    """All that the shared Secret holds: the CA that signs, its leaf, and the CAs that come after and before it."""

    ca: Pair
    leaf: Pair | None
    upcoming: Pair | None = None
    switch_at: datetime | None = None
    """When `upcoming` takes over. Set once it is in every caBundle."""
    retired: tuple[tuple[x509.Certificate, datetime], ...] = ()
    """Earlier CAs, each with the time until which it stays in the bundle."""

    @property
    def bundle(self) -> bytes:
        """Every trusted CA, in PEM: what each caBundle should hold.

        Sorted, so that the bytes stay the same when a CA changes role: each new bundle ends the CRD's watches.
        """
        trusted = [self.ca.certificate, *(certificate for certificate, _ in self.retired)]
        if self.upcoming:
            trusted.append(self.upcoming.certificate)
        return b"".join(sorted(set(map(pem, trusted))))

    @property
    def deadlines(self) -> list[datetime]:
        """The times at which `advance` may have something to do."""
        times = [self.ca.renew_at, self.ca.expires]
        if self.switch_at:
            times.append(self.switch_at)
        if self.leaf:
            times.append(self.leaf.renew_at)
        return times + [until for _, until in self.retired]


def start(now: datetime, lifetimes: Lifetimes, trusted: Iterable[x509.Certificate] = ()) -> Keyring:
    """A new CA. Those `trusted` so far stay for one leaf's lifetime, since other pods may still serve under them."""
    retired = tuple((certificate, now + lifetimes.leaf) for certificate in dict.fromkeys(trusted))
    return Keyring(new_ca(now, lifetimes.ca), None, retired=retired)


def begin_rotation(ring: Keyring, now: datetime, lifetimes: Lifetimes) -> Keyring:
    """The ring with an upcoming CA. A rotation that is under way is left to go on."""
    if ring.upcoming:
        return ring
    return replace(ring, upcoming=new_ca(now, lifetimes.ca), switch_at=None)


def advance(ring: Keyring, hosts: Sequence[str], now: datetime, lifetimes: Lifetimes, *, published: bool) -> Keyring:
    """The ring as it should be now. `published` says that every caBundle holds `ring.bundle`."""
    ring = _schedule_switch(ring, now, lifetimes, published=published)
    if now >= ring.ca.renew_at or not ring.ca.valid_at(now):
        ring = begin_rotation(ring, now, lifetimes)
    ring = _switch_if_due(ring, now, lifetimes)
    if _needs_leaf(ring, hosts, now):
        ring = replace(ring, leaf=new_leaf(ring.ca, hosts, now, lifetimes.leaf))
    kept = tuple((ca, until) for ca, until in ring.retired if now < min(until, ca.not_valid_after_utc))
    return replace(ring, retired=kept)


def _schedule_switch(ring: Keyring, now: datetime, lifetimes: Lifetimes, *, published: bool) -> Keyring:
    """Start the countdown to the upcoming CA once every caBundle has it, and cancel it if one has lost it."""
    if not ring.upcoming:
        return ring
    if not ring.upcoming.valid_at(now):
        return replace(ring, upcoming=None, switch_at=None)
    if not published:
        return replace(ring, switch_at=None)
    return replace(ring, switch_at=ring.switch_at or now + lifetimes.propagation)


def _switch_if_due(ring: Keyring, now: datetime, lifetimes: Lifetimes) -> Keyring:
    """Let the upcoming CA sign and retire the present one. The new ring has no leaf yet."""
    if not ring.upcoming:
        return ring
    due = ring.switch_at is not None and now >= ring.switch_at
    if not due and ring.ca.valid_at(now):  # under an invalid CA calls fail already, so waiting would protect nothing
        return ring
    last_leaf_expires = ring.leaf.expires if ring.leaf else now + lifetimes.leaf
    return Keyring(ring.upcoming, None, retired=(*ring.retired, (ring.ca.certificate, last_leaf_expires)))


def issued_by(leaf: x509.Certificate, ca: x509.Certificate) -> bool:
    """Whether this CA signed the leaf. Dates are not looked at."""
    try:
        leaf.verify_directly_issued_by(ca)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _needs_leaf(ring: Keyring, hosts: Sequence[str], now: datetime) -> bool:
    leaf = ring.leaf
    if leaf is None or not leaf.valid_at(now) or not issued_by(leaf.certificate, ring.ca.certificate):
        return True
    names = [e.value for e in leaf.certificate.extensions if isinstance(e.value, x509.SubjectAlternativeName)]
    if not names or not set(hosts) <= set(names[0].get_values_for_type(x509.DNSName)):
        return True
    # A leaf that ends with its CA gains nothing from renewal: the next would end at the same time.
    return now >= leaf.renew_at and leaf.expires < ring.ca.expires


# A keyring as the `data` of a Secret. docs/deploying.md describes the format.

VERSION = 1


class _State(msgspec.Struct, rename="camel"):
    """The Secret's `state.json`: the dates that no certificate holds, in seconds since the epoch."""

    version: int = VERSION
    switch_at: int | None = None
    retired: dict[str, int] = {}
    """By the SHA-256 fingerprint of the CA."""


def write(ring: Keyring) -> dict[str, str | None]:
    """The Secret's `data` as a merge patch: the values are in base64, and None removes a key."""
    state = _State(retired={_fingerprint(ca): int(until.timestamp()) for ca, until in ring.retired})
    if ring.switch_at:
        state.switch_at = int(ring.switch_at.timestamp())
    files = {
        "tls.crt": ring.leaf and pem(ring.leaf.certificate),
        "tls.key": ring.leaf and key_pem(ring.leaf.key),
        "ca.crt": ring.bundle,
        "ca.key": key_pem(ring.ca.key),
        "next-ca.key": ring.upcoming and key_pem(ring.upcoming.key),
        "state.json": msgspec.json.encode(state, order="deterministic"),
    }
    return {name: base64.b64encode(data).decode() if data else None for name, data in files.items()}


def is_newer(data: Mapping[str, str]) -> bool:
    """Whether a later release wrote it. Such a Secret is used as it is, and never rewritten."""
    try:
        return bool(json.loads(file(data, "state.json"))["version"] > VERSION)
    except (ValueError, TypeError, KeyError):
        return False


def read(data: Mapping[str, str]) -> Keyring | None:
    """The keyring in a Secret's `data`, without the parts that are broken. None if there is no CA to sign with."""
    trusted = read_certificates(file(data, "ca.crt"))
    ca = _pair(trusted, file(data, "ca.key"))
    if ca is None:
        return None
    upcoming = _pair(trusted, file(data, "next-ca.key"))
    leaf = _pair(read_certificates(file(data, "tls.crt")), file(data, "tls.key"))
    with_keys = [pair.certificate for pair in (ca, upcoming) if pair]
    earlier_cas = [certificate for certificate in trusted if certificate not in with_keys]
    try:
        state = msgspec.json.decode(file(data, "state.json"), type=_State)
        switch_at = _time(state.switch_at) if state.switch_at and upcoming else None
        retired = tuple((old, _time(state.retired.get(_fingerprint(old), 0))) for old in earlier_cas)
    except (ValueError, OverflowError, OSError, msgspec.DecodeError):
        # The dates are lost. No earlier leaf outlives the present one, so its end is a safe date for all.
        switch_at = None
        retired = tuple((old, (leaf or ca).expires) for old in earlier_cas)
    return Keyring(ca, leaf, upcoming, switch_at, retired)


def file(data: Mapping[str, str], name: str) -> bytes:
    """One entry of a Secret's `data`, decoded. Empty if it is missing."""
    return base64.b64decode(data.get(name) or "")


def _pair(certificates: list[x509.Certificate], key_data: bytes) -> Pair | None:
    """The PEM key together with whichever certificate it belongs to. None if it is broken, or belongs to none."""
    try:
        key = load_pem_private_key(key_data, None)
        if isinstance(key, Key):
            return next((Pair(c, key) for c in certificates if c.public_key() == key.public_key()), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    return None


def _fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def _time(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

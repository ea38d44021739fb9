"""Make CAs and serving certificates: P-256 keys, with the extensions that strict verifiers demand."""

import ipaddress
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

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

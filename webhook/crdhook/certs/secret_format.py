"""A keyring as the `data` of a Secret. docs/deploying.md describes the format."""

import base64
import json
from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from crdhook.certs.issue import Key, Pair, key_pem, pem, read_certificates
from crdhook.certs.rotation import Keyring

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

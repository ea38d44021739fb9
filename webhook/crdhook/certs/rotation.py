"""The certificates that replicas share, and what happens to them next. Pure: the time is an argument.

A CA is `upcoming` (trusted, signs nothing), then `ca` (signs leaves), then `retired` (trusted until its last leaf
expires). So whichever leaf a lagging replica still serves, it is trusted for as long as it is valid.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from crdhook.certs.issue import Pair, new_ca, new_leaf, pem


@dataclass(frozen=True)
class Lifetimes:
    ca: timedelta = timedelta(days=3650)
    leaf: timedelta = timedelta(days=30)

    @property
    def propagation(self) -> timedelta:
        """How long every API server gets to see a new bundle before a leaf depends on it."""
        return min(timedelta(minutes=1), self.leaf / 3)


@dataclass(frozen=True)
class Keyring:
    ca: Pair
    leaf: Pair | None
    upcoming: Pair | None = None
    switch_at: datetime | None = None
    """When `upcoming` takes over. Set once it is in every caBundle."""
    retired: tuple[tuple[x509.Certificate, datetime], ...] = ()

    @property
    def bundle(self) -> bytes:
        """Sorted, so that the bytes stay the same when a CA changes role: each new bundle ends the CRD's watches."""
        trusted = [self.ca.certificate, *(certificate for certificate, _ in self.retired)]
        trusted += [self.upcoming.certificate] if self.upcoming else []
        return b"".join(sorted(set(map(pem, trusted))))

    @property
    def deadlines(self) -> list[datetime]:
        """The times at which `advance` may have something to do."""
        times = [self.ca.renew_at, self.ca.expires, self.switch_at, self.leaf and self.leaf.renew_at]
        return [time for time in times if time] + [until for _, until in self.retired]


def start(now: datetime, lifetimes: Lifetimes, trusted: Iterable[x509.Certificate] = ()) -> Keyring:
    """A new CA. Those `trusted` so far stay for one leaf's lifetime, since other pods may still serve under them."""
    retired = tuple((certificate, now + lifetimes.leaf) for certificate in dict.fromkeys(trusted))
    return Keyring(new_ca(now, lifetimes.ca), None, retired=retired)


def begin_rotation(ring: Keyring, now: datetime, lifetimes: Lifetimes) -> Keyring:
    return ring if ring.upcoming else replace(ring, upcoming=new_ca(now, lifetimes.ca), switch_at=None)


def advance(ring: Keyring, hosts: Sequence[str], now: datetime, lifetimes: Lifetimes, *, published: bool) -> Keyring:
    """The ring as it should be now. `published` says that every caBundle holds `ring.bundle`."""
    if ring.upcoming and not ring.upcoming.valid_at(now):
        ring = replace(ring, upcoming=None, switch_at=None)
    if ring.upcoming:
        ring = replace(ring, switch_at=(ring.switch_at or now + lifetimes.propagation) if published else None)
    if now >= ring.ca.renew_at or not ring.ca.valid_at(now):
        ring = begin_rotation(ring, now, lifetimes)
    if ring.upcoming and (not ring.ca.valid_at(now) or (ring.switch_at and now >= ring.switch_at)):
        last_leaf = ring.leaf.expires if ring.leaf else now + lifetimes.leaf
        ring = Keyring(ring.upcoming, None, retired=(*ring.retired, (ring.ca.certificate, last_leaf)))
    if _needs_leaf(ring, hosts, now):
        ring = replace(ring, leaf=new_leaf(ring.ca, hosts, now, lifetimes.leaf))
    kept = tuple((ca, until) for ca, until in ring.retired if now < min(until, ca.not_valid_after_utc))
    return replace(ring, retired=kept)


def issued_by(leaf: x509.Certificate, ca: x509.Certificate) -> bool:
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
    return now >= leaf.renew_at and leaf.expires < ring.ca.expires

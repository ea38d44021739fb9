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

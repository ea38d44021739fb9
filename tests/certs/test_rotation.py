"""The keyring's stages, on a simulated clock, and its stored format."""

import base64
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crdhook.certs.rotation import (
    Lifetimes,
    advance,
    begin_rotation,
    is_newer,
    issued_by,
    new_ca,
    read,
    read_certificates,
    start,
    write,
)

T0 = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
LIFETIMES = Lifetimes(ca=36 * HOUR, leaf=9 * HOUR)
HOSTS = ["crdhook.hooks.svc"]


def step(ring, now, published=True):
    """One pass, through the Secret."""
    return read(write(advance(ring, HOSTS, now, LIFETIMES, published=published)))


def trusts(bundle, leaf):
    return any(issued_by(leaf.certificate, ca) for ca in read_certificates(bundle))


@pytest.mark.long
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 150), st.sampled_from(["wired"] * 6 + ["blocked", "rotate"])), min_size=60))
def test_every_valid_leaf_is_trusted_however_far_a_replica_lags(passes):
    now, ring = T0, step(start(T0, LIFETIMES), T0)
    live, leaves = ring.bundle, {ring.leaf}
    for minutes, event in passes:
        now += timedelta(minutes=minutes)
        had_time = ring.ca.valid_at(now)
        ring = step(begin_rotation(ring, now, LIFETIMES) if event == "rotate" else ring, now, live == ring.bundle)
        assert trusts(live, ring.leaf) or not had_time  # no leaf is used before its CA is out
        assert ring.leaf.valid_at(now)
        assert step(ring, now, published=ring.switch_at is not None) == ring  # another replica finds nothing to do
        live = live if event == "blocked" and had_time else ring.bundle
        leaves = {leaf for leaf in (*leaves, ring.leaf) if leaf.valid_at(now)}
        assert all(trusts(ring.bundle, leaf) for leaf in leaves)


def test_the_stages():
    first = step(start(T0, LIFETIMES), T0)
    assert first.leaf.valid_at(T0 - timedelta(minutes=30))
    assert step(first, T0 + 5 * HOUR) == first
    renewed = step(first, T0 + 6 * HOUR)
    assert (renewed.leaf != first.leaf, renewed.bundle) == (True, first.bundle)

    both = step(step(renewed, T0 + 23 * HOUR), T0 + 24 * HOUR)
    assert len(read_certificates(both.bundle)) == 2
    assert step(both, T0 + 26 * HOUR, published=False) == both
    waiting = step(both, T0 + 26 * HOUR)
    assert waiting.ca == first.ca
    switched = step(waiting, waiting.switch_at)
    assert (switched.ca, switched.bundle) == (both.upcoming, both.bundle)
    assert step(switched, both.leaf.expires - timedelta(seconds=1)).bundle == both.bundle
    assert read_certificates(step(switched, both.leaf.expires).bundle) == [switched.ca.certificate]


def test_a_new_keyring_trusts_its_predecessor_for_one_leafs_lifetime():
    stranger = new_ca(T0, 1000 * HOUR).certificate
    ring = step(start(T0, LIFETIMES, [stranger, stranger]), T0)
    assert set(read_certificates(ring.bundle)) == {stranger, ring.ca.certificate}
    assert read_certificates(step(ring, T0 + LIFETIMES.leaf).bundle) == [ring.ca.certificate]


def test_a_leaf_for_other_names_is_replaced():
    ring = step(start(T0, LIFETIMES), T0)
    assert advance(ring, ["other.hooks.svc"], T0, LIFETIMES, published=True).leaf != ring.leaf


def test_format_1_is_frozen():
    """The sample's keys were made for this test and protect nothing."""
    data = json.loads(Path(__file__).with_name("secret-v1.json").read_text())
    ring = read(data)
    assert write(ring) == data
    assert ring.switch_at == T0 + HOUR + timedelta(minutes=1)
    assert [until for _, until in ring.retired] == [T0 + 9 * HOUR]
    assert issued_by(ring.leaf.certificate, ring.ca.certificate)
    assert not is_newer(data)
    assert read(data | {"state.json": None}).bundle == ring.bundle
    no_dates = read(data | {"state.json": base64.b64encode(b'{"version": 1}').decode()})
    assert step(no_dates, T0 + HOUR).retired == ()
    assert read(data | {"ca.key": data["tls.key"]}) is None

"""Law 7: what a client wrote reads the same after a later release, and after a rollback."""

import os
import random

import pytest

from crdhook.lifecycle.audit_writes import differences
from releases.pairs import ORDINARY, Pair, generated
from releases.stores import Simulated

SEEDS = int(os.environ.get("RELEASE_PAIRS", "100"))
ONE_WAY = {"a mapping is refined", "backport into a string"}
"""The second release stores a value that the first takes for another. No stash can undo that, so audit must say so."""


def live_through(pair, rng):
    store = Simulated(pair)
    store.fill()
    for when, release in [("first", 1), ("released", 2), ("rolled back", 1), ("released again", 2)]:
        read_before = {version: store.read(version) for version in store.versions}
        live = store.crd
        store.deploy(release)
        if when == "rolled back" and not store.is_as_written() and any(name in ONE_WAY for _, name in pair.changes):
            views = {version: obj for version, obj in read_before.items() if version in store.versions}
            assert pair.writer in {found.version for found in differences(store.converter, live, views)}, pair
            return
        store.assert_as_written(when)
        for version in rng.sample(list(store.versions), rng.randint(1, 2)):
            store.touch(version)
            store.assert_as_written(f"{when}, and written as {version}")
    assert store.warnings == [], pair


@pytest.mark.parametrize("pair", ORDINARY, ids=lambda pair: pair.kind)
def test_ordinary_releases(pair):
    for seed in range(5):
        live_through(pair, random.Random(seed))


def test_a_value_that_two_records_hold_is_not_reported_lost_when_one_of_them_is_in_doubt():
    backports = ("backport of a part", "backport under another name", "backport with a transform")
    pair = Pair("Twice", [("spec.plain[*]", name) for name in backports], "v2", "v1", hub=True)
    for seed in range(8):
        live_through(pair, random.Random(seed))


@pytest.mark.long
def test_generated_releases():
    for seed in range(SEEDS):
        live_through(generated(seed), random.Random(seed))

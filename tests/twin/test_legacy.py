"""Law 6 holds while a Go webhook's annotation is kept current, although that changes with every write."""

import os

import pytest

from support import APPS
from twin.stories import story
from twin.twins import Telling, install_twins

WRITES = int(os.environ.get("TWIN_WRITES", "1800")) // 18
FIRST_SEED = int(os.environ.get("TWIN_SEED", "0"))


@pytest.fixture(scope="module")
def rigs(api_server):
    with api_server.installed(APPS / "legacy_rigs.py"):
        twins = install_twins(api_server)
        yield
        api_server.remove(*twins)


@pytest.mark.long
@pytest.mark.parametrize("clients", [1, 3])
@pytest.mark.parametrize("storage", ["v1", "v3"])
def test_random_writes(api_server, rigs, storage, clients):
    telling, seed = Telling(api_server, f"Rig{storage}"), FIRST_SEED
    while telling.writes < WRITES:
        told = story(f"{seed} in {storage}", clients, 20)
        if found := telling.divergence(told):
            pytest.fail(f"seed {seed}:\n{telling.shrunk(told, found)}", pytrace=False)
        seed += 1

"""Law 6: a client cannot tell a converted CRD from a twin that has only its own version."""

import os

import pytest

from support import APPS
from twin.stories import story
from twin.twins import Telling, install_twins

WRITES = int(os.environ.get("TWIN_WRITES", "1800"))
FIRST_SEED = int(os.environ.get("TWIN_SEED", "0"))
CASES = [
    pytest.param(storage, clients, marks=[] if (storage, clients) == ("v2", 3) else pytest.mark.long)
    for storage in ("v1", "v2", "v3")
    for clients in (1, 3)
]
LENGTH = 20


@pytest.fixture(scope="module")
def rigs(api_server):
    with api_server.installed(APPS / "rigs.py") as server:
        twins = install_twins(api_server)
        yield server, twins
        api_server.remove(*twins)


@pytest.mark.parametrize(("storage", "clients"), CASES)
def test_random_writes(api_server, rigs, storage, clients):
    server, twins = rigs
    telling, seed = Telling(api_server, f"Rig{storage}"), FIRST_SEED
    while telling.writes < WRITES / len(CASES):
        told = story(f"{seed} in {storage}", clients, LENGTH)
        if found := telling.divergence(told):
            pytest.fail(f"seed {seed}:\n{telling.shrunk(told, found)}", pytrace=False)
        seed += 1
        if seed % 100 == 0:
            api_server.clear(*server.crds, *twins)
    print(f"{telling.writes} writes in {seed - FIRST_SEED} stories")
    assert server.metric("crdhook_stash_events_total", event="restored") > 0

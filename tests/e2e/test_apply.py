"""Server-side apply through two versions ends where it would through one. The API server is its own oracle."""

import os
import random

import pytest

from support import APPS
from support.apps.fleets import stored_new

STORIES = int(os.environ.get("APPLY_STORIES", "12"))


@pytest.fixture
def cluster_app():
    return APPS / "fleets.py"


def some(rng, fields):
    return {name: rng.choice(options) for name, options in fields.items() if rng.random() < 0.5}


def wish(rng, newer):
    """A manifest's spec in v2, with hidden fields only if the manager uses v2."""
    spec = some(rng, {"replicas": [1, 2], "timeoutSeconds": [5, 90]})
    spec |= some(rng, {"priority": [1, 2], "tier": ["a", "b"]}) if newer else {}
    item = {"zone": ["x", "y"]} | ({"weight": [1, 2], "spot": [True, False]} if newer else {})
    pools = [{"name": name, **some(rng, item)} for name in rng.sample("abc", rng.randrange(4))]
    return spec | ({"pools": pools} if pools else {})


@pytest.mark.long
def test_random_applies(old, new):
    def apply(api, name, manager, spec):
        query = {"fieldManager": manager, "force": "true"}
        api.cluster.request("PATCH", f"{api.path}/{name}", api.manifest(spec, name), patch="apply", query=query)

    def result(name):
        spec = new.spec(name)
        return spec | {"pools": sorted(spec.get("pools", ()), key=lambda pool: pool["name"])}

    for seed in range(STORIES):
        rng, story = random.Random(seed), []
        mixed, plain = f"mixed-{seed}", f"plain-{seed}"
        for name in (mixed, plain):
            apply(new, name, "founder", {"steps": [{"run": "x", "retries": 1}]})
        for _ in range(8):
            manager = rng.choice(["old", "new", "fickle"])
            newer = manager == "new" or (manager == "fickle" and rng.random() < 0.5)
            spec = wish(rng, newer)
            story.append((manager, newer, spec))
            older = stored_new.convert(new.manifest(spec) | {"kind": "NewFleet"}, "v1")["spec"]
            apply(new if newer else old, mixed, manager, spec if newer else older)
            apply(new, plain, manager, spec)
            assert result(mixed) == result(plain), (seed, story)

"""crdhook 0.1.0 itself: what it stored opens whole, and it opens what this release stores, as during a rollout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from crdhook.app.resource import kind_of
from crdhook.check.client_edits import stored
from crdhook.check.generate import Generator
from releases.pairs import ORDINARY
from releases.stores import Live, app_of
from support.apps.synthetic import APIS
from support.kube import warnings_of
from support.world import crdhook

CONVERT = """
import json, sys, crdhook
from support.apps.synthetic import APIS
assert not hasattr(crdhook, "keyed_by"), "this is not 0.1.0"
apis = {name: make() for name, make in APIS.items()}
json.dump([apis[name].convert(obj, version) for name, obj, version in json.load(sys.stdin)], sys.stdout)
"""


def by_first_release(site, conversions):
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{Path(__file__).parents[1]}"}
    text = json.dumps(conversions, sort_keys=True)
    done = subprocess.run([sys.executable, "-c", CONVERT], input=text, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def trips():
    """Each small API with generated objects: its name, an object, the object's version and another."""
    found, generator = [], Generator(Random(0).randrange)
    for name, make in APIS.items():
        versions = kind_of(resource := make()).crd.versions
        for source, target in ((a, b) for a in versions for b in versions if a != b):
            for _ in range(120 // len(versions) ** 2):
                obj = stored(versions[source].schema, generator.object(kind_of(resource).crd, source))
                found.append((resource, name, obj, source, target))
    return found


def test_each_opens_what_the_other_stashed(first_release, trips):
    theirs = by_first_release(first_release, [(name, obj, target) for _, name, obj, _, target in trips])
    ours = [resource.convert(obj, target) for resource, _, obj, _, target in trips]
    assert sum("things.example.com/stash" in json.dumps(obj) for obj in theirs) > len(trips) / 3
    returned = by_first_release(first_release, [(trip[1], obj, trip[3]) for trip, obj in zip(trips, ours, strict=True)])
    for (resource, name, obj, source, _), stashed_by_them, opened_by_them in zip(trips, theirs, returned, strict=True):
        assert resource.convert(stashed_by_them, source) == obj, name
        assert opened_by_them == obj, name


def test_a_rollout_from_it_and_then_a_release_of_the_app(empty_cluster, first_release, tmp_path, monkeypatch):
    def run(*arguments, app):
        return crdhook(*arguments, f"--app={app}", f"--kubeconfig={empty_cluster.kubeconfig}")

    def switch_to(server):
        assert run("register", f"--url={server.url}", f"--ca-file={server.ca_file}", app=first).exit_code == 0
        empty_cluster.settle(*server.crds)

    first, second = (app_of(tmp_path, release, ORDINARY) for release in (1, 2))
    stores = [Live(empty_cluster, pair) for pair in ORDINARY]
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(first_release))
        old = empty_cluster.install(first)
    for store in stores:
        store.fill()
        assert '"to"' not in store.api(store.pair.storage).stash()

    new = empty_cluster.serve(first)
    for server in (new, old, new):
        switch_to(server)
        for store in stores:
            store.assert_as_written("during the rollout")
            if server is old:
                store.touch(store.pair.writer)

    # Its stashes do not say how they were saved, so they cannot tell the next release from an edit.
    report = json.loads(run("audit", "-ojson", app=second).stdout)
    failing = {each["name"].partition(".")[0] for each in report["resources"] if not each["ok"]}
    assert failing == {"backports", "comebacks", "renames", "fixs", "hubs", "reports"}
    for store in stores[1:]:
        assert run("migrate", store.pair.kind, "--settle=0", app=first).exit_code == 0
    report = json.loads(run("audit", "-ojson", app=second).stdout)
    assert [each["name"].partition(".")[0] for each in report["resources"] if not each["ok"]] == ["backports"]

    empty_cluster.install(second, upgrade=True)
    for store in stores[1:]:
        store.assert_as_written("after migrate and the release")
    [warning] = warnings_of(stores[0].api("v2").kubectl_patch({"metadata": {"labels": {"a": "b"}}}))
    assert warning.startswith("spec.priority: a hidden value was dropped: crdhook 0.1.0 saved it")

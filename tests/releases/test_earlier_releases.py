"""Earlier releases of crdhook itself: what they stored opens whole, and the last opens what this one stores."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from crdhook.app.resource import kind_of
from crdhook.check.cases import stored
from crdhook.check.generate import Generator
from releases.pairs import ORDINARY
from releases.stores import Live, app_of
from support.apps.synthetic import EARLY_APIS
from support.world import crdhook

CONVERT = """
import json, os, sys, crdhook
from support.apps.synthetic import EARLY_APIS
assert crdhook.__file__.startswith(os.environ["PYTHONPATH"].partition(os.pathsep)[0])
apis = {name: make() for name, make in EARLY_APIS.items()}
json.dump([apis[name].convert(obj, version) for name, obj, version in json.load(sys.stdin)], sys.stdout)
"""


def converted_by(site, conversions):
    environment = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{Path(__file__).parents[1]}"}
    text = json.dumps(conversions, sort_keys=True)
    done = subprocess.run([sys.executable, "-c", CONVERT], input=text, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def trips():
    """Each small API with generated objects: its name, an object, the object's version and another."""
    found, generator = [], Generator(Random(0).randrange)
    for name, make in EARLY_APIS.items():
        versions = kind_of(resource := make()).crd.versions
        for source, target in ((a, b) for a in versions for b in versions if a != b):
            for _ in range(120 // len(versions) ** 2):
                obj = stored(versions[source].schema, generator.object(kind_of(resource).crd, source))
                found.append((resource, name, obj, source, target))
    return found


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_what_it_stashed_opens_whole(released, trips, version):
    theirs = converted_by(released(version), [(name, obj, target) for _, name, obj, _, target in trips])
    assert sum("things.example.com/stash" in json.dumps(obj) for obj in theirs) > len(trips) / 3
    for (resource, name, obj, source, _), stashed in zip(trips, theirs, strict=True):
        assert resource.convert(stashed, source) == obj, name


def test_the_last_release_opens_what_this_one_stashes_as_during_a_rollout(released, trips):
    ours = [(name, resource.convert(obj, target), source) for resource, name, obj, source, target in trips]
    assert converted_by(released("0.2.0"), ours) == [obj for _, _, obj, _, _ in trips]


@pytest.mark.long
def test_what_the_first_release_stored_outlives_a_release_once_migrated(empty_cluster, released, tmp_path, monkeypatch):
    def run(*arguments, app):
        return crdhook(*arguments, f"--app={app}", f"--kubeconfig={empty_cluster.kubeconfig}")

    def switch_to(server):
        assert run("register", f"--url={server.url}", f"--ca-file={server.ca_file}", app=first).exit_code == 0
        empty_cluster.settle(*server.crds)

    first, second = (app_of(tmp_path, release, ORDINARY) for release in (1, 2))
    stores = [Live(empty_cluster, pair) for pair in ORDINARY]
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(released("0.1.0")))
        empty_cluster.install(first)
    for store in stores:
        store.fill()
        assert '"to"' not in store.api(store.pair.storage).stash()

    switch_to(empty_cluster.serve(first))
    for store in stores:
        store.assert_as_written("after the upgrade")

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
    refused = stores[0].api("v2").kubectl_patch({"metadata": {"labels": {"a": "b"}}}, check=False)
    assert "spec.priority: a hidden value would be lost: crdhook 0.1.0 saved it" in refused.stderr

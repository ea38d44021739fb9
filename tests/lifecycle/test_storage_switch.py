"""A write that began before a storage switch is stored in the old version, however late it ends."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from crdhook.lifecycle import migrate
from support.foreign import foreign_webhook
from support.kube import VALIDATING
from support.world import CRD, GROUP, stored

pytestmark = pytest.mark.long


@pytest.fixture
def gate(world):
    """An admission webhook that holds every create until it is opened."""
    gate = SimpleNamespace(reached=threading.Event(), opened=threading.Event())

    def hold(review):
        gate.reached.set()
        gate.opened.wait(30)
        return {"allowed": True}

    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["jobs"]}
    with foreign_webhook(hold) as client:
        webhook = {"name": "gate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
        webhook |= {"clientConfig": client, "rules": [rule], "timeoutSeconds": 30}
        world.request("POST", VALIDATING, {"metadata": {"name": "gate"}, "webhooks": [webhook]})
        world.cluster.settle()
        yield gate
        world.request("DELETE", f"{VALIDATING}/gate")
        world.cluster.settle()


def pauses(monkeypatch, meanwhile=lambda: None):
    """The seconds that a migration would sleep. `meanwhile` runs in their place."""
    slept = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: (slept.append(seconds), meanwhile()))
    monkeypatch.setattr(migrate, "time", clock)
    return slept


@pytest.mark.parametrize("command", [["migrate", "Job"], ["retire", "Job", "v1alpha1", "--yes"]], ids=lambda c: c[0])
def test_the_sweep_waits_for_it(world, gate, monkeypatch, command):
    def finish_the_create():
        gate.opened.set()
        late.result()
        assert stored(world.cluster) == {"late": "v1alpha1"}

    with ThreadPoolExecutor() as pool:
        late = pool.submit(world.apply, "v1alpha1", "late", {"workerCount": 1})
        assert gate.reached.wait(30)
        world.release(storage="v1beta1")
        slept = pauses(monkeypatch, finish_the_create)
        result = world.run(*command, "--settle=100s")
    assert result.exit_code == 0, result.output
    assert "for writes that began before the CRD's versions last changed" in result.stderr
    assert 130 < sum(slept) <= 160
    assert (stored(world.cluster), world.stored_versions()) == ({"late": "v1beta1"}, ["v1beta1"])


@pytest.mark.parametrize(("age", "waits"), [(timedelta(hours=1), False), (None, True)], ids=["long ago", "unknown"])
def test_the_wait_counts_from_the_switch(world, monkeypatch, age, waits):
    world.release(storage="v1beta1")
    managers = world.request("GET", CRD).body["metadata"]["managedFields"]
    then = age and f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%SZ}"
    # The API server ignores a write that changes only these times.
    metadata = {"managedFields": [entry | {"time": then} for entry in managers], "labels": {"aged": str(waits)}}
    world.request("PATCH", CRD, {"metadata": metadata}, query={"fieldManager": "time-machine"})
    slept = pauses(monkeypatch)
    world.report("migrate", "Job", "--settle=5s")
    assert slept == [65] * waits

"""From v1alpha1 as the storage version to a CRD without it, by hand, as docs/releases.md tells it."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_for
from support.world import NAME, STASH, findings, stored

OBJECTS = 48
SPEC = {"image": "a", "workerCount": 3, "timeout": "90s", "env": {"A": "1", "B": "2"}, "address": "db:5432"}
NAMESPACES = ("default", "kube-public")


@pytest.mark.long
def test_a_version_is_retired_and_its_manager_carries_on(world):
    cluster = world.cluster
    homes = {f"job-{number:02}": NAMESPACES[number % 2] for number in range(OBJECTS)}
    for name, namespace in homes.items():
        world.apply("v1alpha1", name, SPEC, namespace=namespace)
    world.apply("v1beta1", "job-00", {"priority": 7}, manager="scheduler")
    generation = world.get("job-00")["metadata"]["generation"]
    assert set(stored(cluster).values()) == {"v1alpha1"}

    assert findings(world.report("diff", app=world.app(alpha="gone"), code=1)) == [("version-stored", "v1alpha1")]
    assert findings(world.report("audit", app=world.app()), "warning") == [("manager", "deployer")]
    world.release(storage="v1beta1")

    flags = [f"--app={world.current}", f"--kubeconfig={cluster.kubeconfig}", "--settle=0", "--qps=3"]
    command = [sys.executable, "-m", "crdhook", "migrate", "Job", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: list(stored(cluster).values()).count("v1beta1") >= 3, "the migration to be under way")
        finally:
            process.kill()
    assert set(stored(cluster).values()) == {"v1alpha1", "v1beta1"}
    assert world.stored_versions() == ["v1alpha1", "v1beta1"]

    edited, doomed = list(homes)[10:20], list(homes)[-10:]
    done, written = threading.Event(), {}

    def write():
        for number, name in enumerate(itertools.cycle(edited)):
            change = {"metadata": {"labels": {"edit": str(number)}}}
            cluster.request("PATCH", world.path("v1alpha1", name, homes[name]), change)
            written[name] = str(number)
            if done.is_set() and number >= len(edited):
                return

    def delete():
        wait_for(lambda: stored(cluster)["job-20"] == "v1beta1", "the second migration to be under way")
        for name in doomed:
            cluster.request("DELETE", world.path("v1beta1", name, homes[name]))

    with ThreadPoolExecutor() as pool:
        others = [pool.submit(write), pool.submit(delete)]
        try:
            world.report("migrate", "jobs", "--chunk-size=7", "--qps=60")
        finally:
            done.set()
        for other in others:
            other.result()
    assert stored(cluster) == {name: "v1beta1" for name in homes if name not in doomed}
    assert world.stored_versions() == ["v1beta1"]
    for name, label in written.items():
        assert cluster.request("GET", world.path("v1beta1", name, homes[name])).body["metadata"]["labels"] == {
            "edit": label
        }

    world.release(alpha="unserved")
    assert ("managed-fields", "deployer") in findings(world.report("doctor", code=1))
    report = world.report("retire", NAME, "v1alpha1", "--yes")
    assert 'delete step("v1alpha1", "v1beta1", ...)' in report["summary"]
    assert findings(world.report("doctor"), "warning") == []
    assert world.get("job-00")["metadata"]["generation"] == generation

    last = world.app(alpha="gone")
    assert findings(world.report("diff", app=last)) == []
    world.release(alpha="gone")
    world.server.stop()
    with cluster.install(last, upgrade=True):
        audited = world.report("audit")
        assert (audited["counts"]["objects"], audited["findings"]) == (OBJECTS - len(doomed), [])
        before = world.get("job-00")
        assert STASH not in before["metadata"].get("annotations", {})
        env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
        whole = {"image": "a", "workerReplicas": 3, "limits": {"seconds": 90}, "env": env, "host": "db", "port": 5432}
        assert before["spec"] == whole | {"priority": 7}

        assert world.apply("v1beta1", "job-00", {"workerReplicas": 4}, manager="rival", check=False).status == 409
        less = {"image": "a", "env": env[:1]}
        assert world.apply("v1beta1", "job-00", less).body["spec"] == less | {"priority": 7}

"""Two API servers on one etcd, as a highly available control plane has. Each learns of a change in its own time."""

import copy
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdhook.cluster.client import ApiClient
from crdhook.testing.control_plane import ControlPlane, write_kubeconfig
from support import wait_for
from support.rig import NAME, Traffic, logged
from support.world import NAME as JOBS
from support.world import World, stored


@pytest.fixture(scope="module")
def second(api_server, tmp_path_factory):
    """The same cluster, through another API server."""
    folder, first = tmp_path_factory.mktemp("second"), api_server._control
    control = ControlPlane(folder)
    control.etcd, control.token = first.etcd, first.token
    for name in ("sa.key", "tokens.csv"):
        shutil.copy(first.folder / name, folder)
    other = copy.copy(api_server)
    other.kubeconfig = write_kubeconfig(folder / "kubeconfig", control.url, control.ca_file, {"token": control.token})
    other._client = ApiClient(str(other.kubeconfig))
    try:
        control.start_api_server()
        wait_for(control.is_ready, "the second kube-apiserver", 180)
        yield other
    finally:
        control.stop()


@pytest.mark.long
def test_no_call_fails_through_a_ca_rotation(rig, second):
    rig.install()
    kubeconfigs = [rig.kubeconfig(cluster=cluster) for cluster in (rig.cluster, second)]
    lifetimes = "--cert-lifetime=7s", "--ca-lifetime=21s"
    with ThreadPoolExecutor() as pool:
        replicas = list(pool.map(lambda path: rig.start(f"--kubeconfig={path}", *lifetimes), kubeconfigs))
    rig.await_wired()
    second.settle(NAME)
    assert len({logged(replica, "using")[0]["server"] for replica in replicas}) == 2
    first_ca = min(rig.trusted(), key=lambda ca: ca.not_valid_after_utc)
    with Traffic(rig, through=[rig.cluster, second]):
        rig.until(lambda: first_ca not in rig.trusted() and rig.is_wired(), "the first CA to be dropped")


@pytest.mark.long
def test_migrate_through_one_while_the_other_takes_writes(empty_cluster, second, tmp_path):
    world = World(empty_cluster, tmp_path)
    world.current = world.app(storage="v1alpha1")
    empty_cluster.install(world.current)
    second.settle(JOBS)
    elsewhere = World(second, tmp_path)
    names = [f"job-{number}" for number in range(40)]
    for name in names:
        world.apply("v1beta1", name, {"priority": 7}, manager="new")
        elsewhere.apply("v1alpha1", name, {"workerCount": 1}, manager="old")
    assert set(stored(empty_cluster).values()) == {"v1alpha1"}

    def switch_and_migrate():
        world.release(storage="v1beta1")
        second.settle(JOBS)  # in place of the wait that --settle sets
        return world.run("migrate", "Job")

    with ThreadPoolExecutor() as pool:
        migration = pool.submit(switch_and_migrate)
        workers = 1
        while not migration.done():
            workers += 1
            for name in names[::4]:
                elsewhere.apply("v1alpha1", name, {"workerCount": workers}, manager="old")
    assert migration.result().exit_code == 0, migration.result().output
    assert (stored(empty_cluster), world.stored_versions()) == (dict.fromkeys(names, "v1beta1"), ["v1beta1"])
    for name in names:
        spec = elsewhere.get(name)["spec"]
        assert (spec["priority"], spec["workerReplicas"]) == (7, workers if name in names[::4] else 1)

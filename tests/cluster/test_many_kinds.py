"""A replica's work does not grow with the number of kinds."""

import os

import pytest

from benchmarks.kinds import api_calls, write_app
from support.kube import CRDS, VALIDATING
from support.rig import logged

WIPE = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
FIRST = f"{VALIDATING}/kind0s.many.example.com"


def wipe_and_await_repair(rig):
    rig.patch(FIRST, WIPE, "json")
    # Listed, so as not to count among the replica's reads.
    query = {"fieldSelector": f"metadata.name={FIRST.rpartition('/')[2]}"}

    def is_repaired():
        [configuration] = rig.cluster.request("GET", VALIDATING, query=query).body["items"]
        return "caBundle" in configuration["webhooks"][0]["clientConfig"]

    rig.until(is_repaired, "a repair")


@pytest.mark.long
def test_an_event_costs_the_reads_of_one_kind_and_threads_stay_few(rig):
    app = write_app(rig.folder, 12)
    rig.apply(*rig.server(app), *rig.crds(app))
    replica = rig.start(app=app)
    rig.until(lambda: rig.get(f"{VALIDATING}/kind11s.many.example.com"), "the last configuration")
    rig.cluster.settle(*replica.crds)
    wipe_and_await_repair(rig)
    before = api_calls(rig.cluster, "apiserver_request_total", "GET")
    for _ in range(3):
        wipe_and_await_repair(rig)
    assert 3 * 3 <= api_calls(rig.cluster, "apiserver_request_total", "GET") - before < 12 * 3
    assert len(os.listdir(f"/proc/{replica.process.pid}/task")) < 20
    assert not logged(replica, "cannot watch")

    last = f"{CRDS}/kind11s.many.example.com"
    rig.patch(last, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    rig.until(lambda: rig.get(last)["spec"]["conversion"]["strategy"] == "Webhook", "a repair of the last kind")

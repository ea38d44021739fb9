"""What Go has left in etcd, under the writes and the commands that the guide does not come to."""

import json

import pytest

from support import wait_for
from support.kube import CRDS, VALIDATING, Api
from support.world import crdhook
from switch.go_webhook import DATA, GROUP, NAME, GoWebhook, crd

APP = f"""
from pathlib import Path
from crdhook import Resource, added, rename

resource = Resource.from_crd(Path(__file__).with_name("crd.json"))
new_fields = added("spec.priority", "spec.tasks[*].retries", "status.epoch")
resource.step("v1", "v2", rename("spec.workerCount", "spec.workers"), new_fields)
resource.legacy_annotation("{DATA}", version="v2")
"""
SPEC = {"workers": 1, "priority": 7, "tasks": [{"name": "a", "retries": 2}]}

pytestmark = pytest.mark.long


class Switched:
    """Objects that were stored as v1 under Go, and an app that reads their annotation."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.v1, self.v2 = (Api(cluster, f"{GROUP}/{version}", "Pipeline") for version in ("v1", "v2"))
        (folder / "crd.json").write_text(json.dumps(crd("v1")))
        self.app = folder / "app.py"
        self.app.write_text(APP)

    def annotations(self, name):
        return self.v1.get(name)["metadata"].get("annotations", {})

    def legacy_findings(self, *arguments, code=0):
        result = crdhook(*arguments, f"--kubeconfig={self.cluster.kubeconfig}", "-ojson")
        assert result.exit_code == code, result.output
        [report] = json.loads(result.stdout)["resources"]
        return [(each["level"], each["message"]) for each in report["findings"] if each["check"] == "legacy"]


@pytest.fixture(scope="module")
def switched(api_server, go_program, tmp_path_factory):
    api_server.reset()
    found = Switched(api_server, tmp_path_factory.mktemp("switched"))
    with GoWebhook(go_program, api_server, found.folder) as go:
        go.install("v1")
        api_server.request("DELETE", f"{VALIDATING}/pipeline-operator")
        for name in ("replaced", "applied", "exported", "untouched"):
            found.v2.apply("modern", SPEC, name=name)
        found.v2.patch({"status": {"phase": "Running", "epoch": 5}}, "/status", name="exported")
        found.v1.create({}, "other", metadata={"annotations": {"example.com/other": '{"spec":{}}'}})
        found.under_go = {
            "audit": found.legacy_findings("audit", f"--app={found.app}"),
            "migrate": found.legacy_findings("migrate", "Pipeline", f"--app={found.app}", code=1),
        }
        server = api_server.install(found.app, upgrade=True)
        wait_for(lambda: found.v2.get("untouched") and server.metric("crdhook_conversions_total"), "the switch")
    assert server.url in str(api_server.request("GET", f"{CRDS}/{NAME}").body["spec"]["conversion"])
    yield found
    api_server.reset()


def test_the_commands_warn_while_go_converts(switched):
    [(level, message)] = switched.under_go["audit"]
    assert (level, message.partition(".")[0]) == ("warning", "is on 4 objects")
    assert switched.under_go["migrate"] == [("error", "stays on 4 objects")]


def test_a_replace_without_it_keeps_the_data_and_its_owner(switched):
    switched.cluster.kubectl("replace", "-f-", stdin=switched.v1.manifest({"workerCount": 1}, "replaced"))
    assert DATA not in switched.annotations("replaced")
    assert switched.v2.spec("replaced") == {"workers": 1, "priority": 7}
    switched.v2.apply("modern", {"workers": 1}, name="replaced")
    assert switched.v2.spec("replaced") == {"workers": 1}


def test_an_apply_removes_a_field_that_only_the_annotation_held(switched):
    switched.v1.apply("old", {"workerCount": 1}, name="applied")
    assert switched.v2.spec("applied") == SPEC
    switched.v2.apply("modern", {"tasks": SPEC["tasks"]}, name="applied")
    assert switched.v2.spec("applied") == {"workers": 1, "tasks": SPEC["tasks"]}


def test_a_backup_that_go_made_is_restored_with_its_status(switched):
    export = switched.v1.get("exported")
    export["metadata"] = {"name": "restored", "annotations": {DATA: export["metadata"]["annotations"][DATA]}}
    created = switched.cluster.request("POST", switched.v1.path, export).body
    export["metadata"]["resourceVersion"] = created["metadata"]["resourceVersion"]
    switched.v1.put(export, "/status")
    restored = switched.v2.get("restored")
    assert (restored["spec"], restored["status"]) == (SPEC, {"phase": "Running", "epoch": 5})


def test_migrate_needs_no_app_to_move_it(switched):
    switched.v1.patch({"status": {"phase": "Idle"}}, "/status", name="untouched")
    before, other = switched.v2.get("untouched"), switched.v1.get("other")
    [(_, message)] = switched.legacy_findings("migrate", NAME, "--dry-run")
    assert message.startswith("would be moved")
    assert DATA in switched.annotations("untouched")

    switched.legacy_findings("migrate", NAME)
    after = switched.v2.get("untouched")
    assert DATA not in switched.annotations("untouched")
    assert (after["spec"], after["status"]) == (SPEC, {"phase": "Idle"})
    assert after["metadata"]["generation"] == before["metadata"]["generation"]
    assert switched.v1.get("other") == other
    assert switched.legacy_findings("audit", f"--app={switched.app}") == []

    going_back = switched.folder / "going_back.py"
    going_back.write_text(APP.replace('version="v2"', 'version="v2", write=True'))
    [(level, message)] = switched.legacy_findings("audit", f"--app={going_back}")
    assert (level, message.startswith("is missing from")) == ("warning", True)

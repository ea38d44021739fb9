"""`crdhook retire` on a real API server."""

import pytest

from crdhook.app.loading import load_app
from crdhook.cluster.client import ApiClient
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.retire import Retirement
from support.kube import MUTATING
from support.world import NAME, STASH, findings

RETIRE = ("retire", "Job", "v1alpha1")

# What each manager applies as v1alpha1, and the same as v1beta1.
MANIFESTS = {
    "renamed": ({"workerCount": 2, "image": "a"}, {"workerReplicas": 2, "image": "a"}),
    "sharing": ({"workerReplicas": 2}, {"workerReplicas": 2}),
    "moved": ({"timeout": "90s"}, {"limits": {"seconds": 90}}),
    "entry-b": ({"env": {"B": "2"}}, {"env": [{"name": "B", "value": "2"}]}),
    "entry-a": ({"env": {"A": "1"}}, {"env": [{"name": "A", "value": "1"}]}),
    "item": ({"ports": [{"id": "web", "number": 80}]}, {"ports": [{"name": "web", "number": 80}]}),
    "same-item": ({"ports": [{"id": "web", "note": "n"}]}, {"ports": [{"name": "web", "note": "n"}]}),
    "key-only": ({"ports": [{"id": "web"}, {"id": "x"}]}, {"ports": [{"name": "web"}, {"name": "x"}]}),
    "split": ({"address": "db:1"}, {"host": "db", "port": 1}),
    "by-hand": ({"user": "me"}, {"login": "me"}),
}


def test_ownership_becomes_what_applying_the_new_version_would_have_given(world):
    world.release(storage="v1beta1")
    metadata = {"labels": {"team": "ml"}, "finalizers": ["example.com/hold"]}
    for index, (name, version) in enumerate([("old", "v1alpha1"), ("new", "v1beta1")]):
        for manager, specs in MANIFESTS.items():
            world.apply(version, name, specs[index], manager)
        world.apply(version, name, None, "labeller", metadata=metadata)
        world.apply(version, name, None, "operator", sub="/status", status={("state", "phase")[index]: "Running"})
        world.apply("v1beta1", name, {"priority": 1, "ports": [{"name": "web", "public": True}]}, "newcomer")
    before = world.get("old")
    report = world.report(*RETIRE, "--yes")
    assert world.owners("old") == world.owners("new")
    after = world.get("old")
    assert (after["spec"], after["status"]) == (before["spec"], before["status"])
    assert after["metadata"]["generation"] == before["metadata"]["generation"]
    assert "annotations" not in after["metadata"]
    assert findings(report, "warning") == [("served", "v1alpha1")]


def test_the_updates_of_one_manager_in_both_versions_become_one_entry(world):
    world.apply("v1beta1", "job", {"image": "a"})
    world.request("PATCH", world.path("v1alpha1", "job"), {"spec": {"workerCount": 2}})
    world.request("PATCH", world.path("v1beta1", "job"), {"spec": {"priority": 2}})
    world.release(storage="v1beta1")
    world.report(*RETIRE, "--yes")
    assert world.owners("job") == {
        ("deployer", "Apply", "v1beta1"): {"f:spec": {"f:image": {}}},
        ("test", "Update", "v1beta1"): {"f:spec": {"f:priority": {}, "f:workerReplicas": {}}},
    }


def test_real_data_goes_only_with_the_flag_and_after_asking(world):
    world.apply("v1alpha1", "spelled", {"workerReplicas": 1, "timeout": "90s"})
    world.apply("v1alpha1", "holding", {"image": "a", "legacy": "keep \x1b me", "timeout": "1500ms"})
    world.release(storage="v1beta1")
    before = world.revision()

    refused = world.report(*RETIRE, "--yes", code=1)
    assert [(each["subject"], each["message"]) for each in refused["findings"] if each["level"] == "error"] == [
        ("default/holding", 'spec.legacy = "keep \\u001b me"'),
        ("default/holding", 'spec.timeout = "1500ms"'),
    ]
    assert refused["counts"] == {"objects": 2, "managedFields": 2, "stashes": 2, "stashesWithData": 1}
    assert world.report(*RETIRE, "--drop-data", "--dry-run")["summary"].endswith("Nothing was changed.")
    for answer in ("n\n", ""):
        declined = world.run(*RETIRE, "--drop-data", stdin=answer)
        assert (declined.exit_code, declined.stdout) == (1, "")
        assert declined.stderr.index("spec.legacy") < declined.stderr.index("Go ahead?")
    assert world.revision() == before

    assert world.run(*RETIRE, "--drop-data", stdin="y\n").exit_code == 0
    assert world.get("holding", "v1alpha1")["spec"] == {"image": "a", "timeout": "1s"}
    assert world.get("spelled", "v1alpha1")["spec"] == {"workerCount": 1, "timeout": "1m30s"}
    before = world.revision()
    world.report(*RETIRE, "--yes")
    assert world.revision() == before


def test_writes_during_the_run_keep_their_data_and_make_removal_unsafe(world):
    for name in ("a", "b", "c"):
        world.apply("v1alpha1", name, {"workerCount": 1})
    world.release(storage="v1beta1")

    def retire(after_first_object):
        api = ApiClient(str(world.cluster.kubeconfig)).paced(page_size=1)
        progress = lambda done, _: done == 1 and after_first_object()  # noqa: E731
        migration = Migration(api, api.crd(NAME), progress, dry_run=False, settle=0)
        retirement = Retirement(migration, load_app(world.current).kinds[0], "v1alpha1", drop_data=True)
        retirement.carry_out(report := retirement.survey())
        assert "NOT safe" in report.summary
        return [(each.check, each.subject) for each in report.findings if each.level == "error"]

    assert retire(lambda: world.apply("v1alpha1", "c", {"legacy": "late"}, "late")) == [("failed", "default/c")]
    assert world.get("c", "v1alpha1")["spec"]["legacy"] == "late"
    assert retire(lambda: world.apply("v1alpha1", "a", {"image": "b"}, "late")) == [("rewritten", "default/a")]


@pytest.mark.long
def test_it_works_without_the_guard_and_after_a_removal_that_came_too_early(world):
    world.apply("v1alpha1", "job", {"workerReplicas": 1, "image": "a"})
    world.release(storage="v1beta1")
    world.report("migrate", "Job")
    app, guard = world.current, f"{MUTATING}/{NAME}"
    webhooks = world.request("GET", guard).body["webhooks"]
    world.request("PATCH", guard, {"webhooks": []})
    try:
        world.release(alpha="gone")
        assert STASH in world.get("job")["metadata"]["annotations"]
        assert findings(world.report("audit", code=1)) == [("manager", "deployer")]
        assert world.apply("v1beta1", "job", {"image": "a"}, check=False).status == 500
        assert findings(world.report("migrate", "Job", code=1)) == [("failed", "default/job")]
        assert ("managed-fields", "deployer") in findings(world.report("doctor", code=1))
        world.report(*RETIRE, "--dry-run", app=app)
        world.report(*RETIRE, "--yes", app=app)
        assert not world.get("job")["metadata"].get("annotations")
        assert world.apply("v1beta1", "job", {"image": "a"}).body["spec"] == {"image": "a"}
    finally:
        world.request("PATCH", guard, {"webhooks": webhooks})


def test_refusals(world):
    world.apply("v1alpha1", "job", {"workerCount": 1})
    before = world.revision()
    for version, reason in [
        ("v1alpha1", "the storage version in the cluster"),
        ("v1beta1", "the storage version in the app"),
    ]:
        result = world.run("retire", "Job", version, "--yes", app=world.app())
        assert result.exit_code == 1 and reason in result.stderr
    assert "use an app that still has it" in world.run(*RETIRE, app=world.app(alpha="gone")).stderr
    assert world.revision() == before

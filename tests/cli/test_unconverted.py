"""Every command, with an app that has only built-in kinds or only external conversion."""

import json
import re

import pytest
import yaml

from crdhook import ConversionError, DefinitionError, Resource
from crdhook.testing import Client, assert_denied, assert_laws
from support.apps import bystander, natives
from support.rig import job

NATIVES, BYSTANDER = "--app=tests.support.apps.natives", "--app=tests.support.apps.bystander"
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "a", "labels": {"inject": "true"}},
    "spec": {"containers": [{"name": "a", "image": "evil/a"}]},
}


@pytest.fixture
def file(tmp_path):
    def write(*objects):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        path.write_text(yaml.safe_dump_all(objects))
        return path

    return write


@pytest.mark.parametrize(
    ("app", "name", "reason"),
    [(NATIVES, "pods", "is a built-in kind"), (BYSTANDER, "trainjobs", 'conversion="external"')],
)
def test_commands_about_conversion_skip_or_refuse_by_name(run, file, app, name, reason):
    for command in (["diff"], ["diff", file(POD)]):
        done = run(*command, app)
        assert done.exit_code == 0, done.output
        assert re.search(f"note: {name}.* {reason}, so it is skipped", done.stderr)
    for command in (
        ["migrate", name],
        ["retire", name, "v1"],
        ["convert", file(POD), "--to=v1"],
        ["explain", file(POD), "--to=v1"],
    ):
        done = run(*command, app)
        assert (done.exit_code, reason in done.stderr) == (1, True), done.output


@pytest.mark.parametrize("app", [NATIVES, BYSTANDER])
def test_the_manifests_hold_no_crd_and_no_right_to_change_one(run, app):
    objects = json.loads(run("manifests", "-ojson", app).stdout)["items"]
    assert "CustomResourceDefinition" not in [obj["kind"] for obj in objects]
    rules = [rule for obj in objects if obj["kind"] == "ClusterRole" for rule in obj.get("rules", ())]
    for rule in rules:
        assert "resourceNames" in rule or rule["verbs"] in (["get"], ["watch"])
    patched = {resource for rule in rules if "patch" in rule["verbs"] for resource in rule["resources"]}
    assert patched == {"mutatingwebhookconfigurations", "validatingwebhookconfigurations", "clusterroles"}
    assert run("manifests", "--only=crds", app).stdout.strip() == ""
    assert run("manifests", "--only=patch", app).exit_code == 1


def test_validate_runs_the_checks_of_a_built_in_kind_and_skips_its_neighbours(run, file):
    neighbours = [{"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}} for kind in ("Service", "PodTemplate")]
    custom = {"apiVersion": "example.com/v1", "kind": "Node", "metadata": {"name": "a"}}
    done = run("validate", file(POD, *neighbours, custom), NATIVES)
    assert done.exit_code == 1
    assert done.stdout.endswith(": spec.containers[0].image: must come from ok/ (Pod a)\n")
    assert done.stderr == "0 valid, 1 invalid, 3 of other kinds skipped\n"


def test_offline_says_which_checks_need_a_cluster_to_convert_for_them(run, file):
    done = run("validate", file(job("a", workerReplicas=9, priority=6)), BYSTANDER)
    assert "spec.priority: must be at most 5" in done.stdout
    assert "check few_workers did not run" in done.stdout
    reply = Client(bystander.jobs).create(job("a", "v1alpha1", workerCount=9))
    assert_denied(reply, "spec.workerCount", "at most 8")
    assert "mutator label_size, check modest did not run" in reply.warnings[-1].message
    assert (
        "only a cluster can" in run("validate", file(job("a")), "--old", file(job("a", "v1alpha1")), BYSTANDER).stderr
    )
    with pytest.raises(ConversionError, match="only a cluster can"):
        Client(bystander.jobs).update(job("a"), old=job("a", "v1alpha1"))


def test_external_conversion_takes_no_steps_and_has_no_laws(file):
    with pytest.raises(DefinitionError, match="cannot convert it"):
        bystander.jobs.step("v1alpha1", "v1beta1")
    with pytest.raises(ConversionError, match="only a cluster can"):
        bystander.jobs.convert(job("a"), "v1alpha1")
    for declared in (bystander.jobs, natives.pods):
        with pytest.raises(DefinitionError, match="no laws"):
            assert_laws(declared)
    crd = bystander.jobs.crd()
    with pytest.raises(DefinitionError, match='conversion= takes "external"'):
        Resource.from_crd(file(crd), conversion="None")
    crd["spec"]["versions"][0]["served"] = False
    unserved = Resource.from_crd(file(crd), conversion="external")
    unserved.check("v1alpha1")(lambda obj: None)
    with pytest.raises(DefinitionError, match="v1alpha1 is not served"):
        Client(unserved)

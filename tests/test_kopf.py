"""The example operator, and operators like it, run by the real kopf against the API server."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import kopf
import pytest
from kopf._core.engines.activities import ActivityError, run_activity
from kopf._core.intents.causes import Activity

from crdhook import DefinitionError
from crdhook.kopf import setup
from support import ROOT, wait_for
from support.app_files import resources_of

EXAMPLE = ROOT / "examples/postgres"
[postgres] = resources_of(EXAMPLE / "conversions")
LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"
STASH = "postgresclusters.db.example.com/stash"

RECORDER = """
import json, logging, kopf

@kopf.on.create("postgresclusters")
@kopf.on.update("postgresclusters")
@kopf.on.resume("postgresclusters")
def record(name, reason, body, diff, **_):
    changes = sorted([".".join(path), old, new] for _, path, old, new in diff) if reason == "update" else []
    logging.info("handled %s", json.dumps([name, reason, body["apiVersion"], changes]))
"""
IN_V1 = """
import crdhook.kopf
from conversions import postgres

crdhook.kopf.setup(postgres, "v1")
"""


@pytest.fixture
def cluster_app():
    return EXAMPLE / "conversions"


@contextmanager
def operator(cluster, folder, *files):
    """Runs kopf, and gives a function that returns what the recorder has handled."""
    log = folder / "kopf.log"
    (folder / "recorder.py").write_text(RECORDER)
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "-A", *files, folder / "recorder.py"]
    environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=EXAMPLE, env=environment, stdout=output, stderr=output)

    def handled():
        assert process.poll() is None, log.read_text()
        return sorted(map(json.loads, re.findall(r"\] handled (.*)\n", log.read_text())))

    try:
        yield handled
        assert "[ERROR" not in log.read_text()
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


@pytest.mark.long
def test_an_operator_moves_from_v1_to_v2(cluster, tmp_path):
    def request(method, version, name="", body=None):
        return cluster.request(
            method, f"/apis/db.example.com/{version}/namespaces/default/postgresclusters/{name}", body
        )

    def create(version, name, **spec):
        body = {"apiVersion": f"db.example.com/{version}", "kind": "PostgresCluster", "spec": spec}
        request("POST", version, body=body | {"metadata": {"name": name}})

    def last_handled(name):
        return json.loads(request("GET", "v2", name).body["metadata"].get("annotations", {}).get(LAST_HANDLED, "{}"))

    def settled(version, *names):
        def is_handled(name):
            return last_handled(name).get("spec") == request("GET", version, name).body["spec"]

        wait_for(lambda: handled() and all(map(is_handled, names)), f"kopf to handle {names}")

    create("v1", "same", instances=3, storageClass="fast", timeoutSeconds=90)
    create("v1", "scaled", instances=1)
    create("v2", "spelt", replicas=1, timeout="90s")
    create("v2", "hidden", replicas=1)
    names = ["hidden", "same", "scaled", "spelt"]

    # The API server prefers v2, and the handlers name no version.
    (tmp_path / "in_v1.py").write_text(IN_V1)
    with operator(cluster, tmp_path, tmp_path / "in_v1.py") as handled:
        settled("v1", *names)
        request("PATCH", "v2", "hidden/status", {"status": {"configMap": "elsewhere"}})
        request("PATCH", "v2", "hidden", {"spec": {"maxConnections": 7}})
        request("PATCH", "v2", "hidden", {"spec": {"replicas": 3}})
        settled("v1", "hidden")
        update = ["hidden", "update", "db.example.com/v1", [["spec.instances", 1, 3]]]
        assert handled() == sorted([update, *([name, "create", "db.example.com/v1", []] for name in names)])

    request("PATCH", "v1", "scaled", {"spec": {"instances": 5}})
    with operator(cluster, tmp_path, "handlers.py") as handled:
        settled("v2", *names)
        wait_for(lambda: len(handled()) == len(names), "kopf to resume")
        assert handled() == [
            ["hidden", "update", "db.example.com/v2", [["spec.maxConnections", 100, 7]]],
            ["same", "resume", "db.example.com/v2", []],
            ["scaled", "update", "db.example.com/v2", [["spec.replicas", 1, 5]]],
            ["spelt", "resume", "db.example.com/v2", []],
        ]
        assert "Scaled from 1 to 5 replicas" in (tmp_path / "kopf.log").read_text()
        settings = cluster.request("GET", "/api/v1/namespaces/default/configmaps/hidden-settings").body
        assert settings["data"] == {"max_connections": "7", "max_wal_senders": "2", "statement_timeout": "0s"}
        wait_for(lambda: request("GET", "v2", "hidden").body["status"].get("conditions"), "the status")
        db = postgres.parse(request("GET", "v2", "hidden").body)
        assert (db.status.config_map, db.status.conditions[0].status) == ("hidden-settings", "True")


def started(registry):
    """The storage that an operator has once it has started."""
    settings = kopf.OperatorSettings()
    options = {"lifecycle": kopf.lifecycles.all_at_once, "activity": Activity.STARTUP, "indices": {}, "memo": None}
    asyncio.run(run_activity(registry=registry, settings=settings, **options))
    return settings.persistence.diffbase_storage


def body_of(version, spec, annotations):
    metadata = {"name": "a", "namespace": "b", "labels": {"c": "d"}, "annotations": annotations}
    return kopf.Body({"apiVersion": version, "kind": "PostgresCluster", "metadata": metadata, "spec": spec})


@pytest.mark.parametrize(
    ("stored", "spec"),
    [
        ({"spec": {"replicas": 1}}, {"replicas": 1}),
        ({"spec": {"instances": 1, "timeoutSeconds": 60}}, {"replicas": 1, "timeout": "1m0s"}),
        ({"spec": {"instances": 1}, "metadata": {"annotations": {STASH: "{}"}}}, {"replicas": 1}),
        ({"apiVersion": "db.example.com/v3", "spec": {"size": 1, "timeout": "1s"}}, {"timeout": "1s"}),
    ],
    ids=["before setup", "before setup and a move", "with a stash", "after a rollback"],
)
def test_old_is_in_the_operators_version_whoever_stored_it(stored, spec):
    registry = kopf.OperatorRegistry()
    setup(postgres, "v2", registry=registry)
    body = body_of("db.example.com/v2", {"replicas": 3}, {LAST_HANDLED: json.dumps(stored)})
    old = started(registry).fetch(body=body)
    assert old == {"apiVersion": "db.example.com/v2", "kind": "PostgresCluster", "spec": spec}


def test_the_operators_own_storage_is_used_and_other_kinds_are_left_alone():
    registry, own = kopf.OperatorRegistry(), kopf.AnnotationsDiffBaseStorage(prefix="mine.example.com")
    setup(postgres, "v1", registry=registry)
    kopf.on.startup(registry=registry)(lambda settings, **_: setattr(settings.persistence, "diffbase_storage", own))
    storage, patch = started(registry), kopf.Patch()
    body = body_of("db.example.com/v1", {"instances": 1}, {STASH: "{}"})
    storage.store(body=body, patch=patch, essence=storage.build(body=body))
    assert json.loads(patch.metadata.annotations["mine.example.com/last-handled-configuration"]) == {
        "apiVersion": "db.example.com/v1",
        "kind": "PostgresCluster",
        "metadata": {"labels": {"c": "d"}},
        "spec": {"instances": 1},
    }
    other = body_of("other.example.com/v1", {}, {STASH: "{}"})
    assert storage.build(body=other) == own.build(body=other)


@pytest.mark.parametrize("selector", [("db.example.com/v2", "pg"), ("db.example.com", kopf.EVERYTHING)])
def test_a_handler_that_may_get_another_version_stops_the_start(selector):
    registry = kopf.OperatorRegistry()
    setup(postgres, "v1", registry=registry)
    kopf.on.update(*selector, id="late", registry=registry)(lambda **_: None)
    with pytest.raises(ActivityError) as raised:
        started(registry)
    assert "the handler late may get postgresclusters.db.example.com as v2" in str(raised.value.__cause__)


def test_the_version_must_exist():
    with pytest.raises(DefinitionError, match="has no version 'v3'; its versions are v1, v2"):
        setup(postgres, "v3", registry=kopf.OperatorRegistry())

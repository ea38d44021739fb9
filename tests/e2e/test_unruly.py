"""Stuck rules and checks, and deep objects, on a real API server."""

import json
import sys

import pytest

from support import APPS
from support.kube import MUTATING, VALIDATING

APP = APPS / "sticky.py"

MOST_LEVELS = 9_997


@pytest.fixture(scope="module")
def server(api_server):
    with api_server.installed(APP) as served:
        yield served


@pytest.fixture
def cluster(api_server, server):
    yield api_server
    api_server.clear(*server.crds)


def path(version, plural="things"):
    return f"/apis/example.com/{version}/namespaces/default/{plural}"


def manifest(name, kind="Thing", version="v2", **spec):
    return {"apiVersion": f"example.com/{version}", "kind": kind, "metadata": {"name": name}, "spec": spec}


def create_deep(cluster, name, nest, version="v2", **spec):
    """As text, since this process cannot decode it."""
    text = json.dumps(manifest(name, "Plain", version, free={"a": "NEST"}, **spec)).replace('"NEST"', nest)
    return cluster.kubectl("create", "--raw", path(version, "plains"), "-f-", stdin=text, check=False)


def lists(levels):
    """Gives an object this many levels."""
    return "[" * (levels - 3) + "]" * (levels - 3)


@pytest.mark.long
def test_a_scale_whose_check_loops_is_denied_and_named(cluster, server):
    cluster.request("POST", path("v2"), manifest("scaled", replicas=1))
    scale, hurry = f"{path('v2')}/scaled/scale", {"timeout": "4s"}
    refused = cluster.request("PATCH", scale, {"spec": {"replicas": 13}}, query=hurry, check=False)
    assert "check sticky did not finish" in refused.body["message"]
    assert [e["object"] for e in server.logs() if e.get("running") == "check sticky"] == ["Thing default/scaled"]
    assert cluster.request("PATCH", scale, {"spec": {"replicas": 2}}).body["spec"]["replicas"] == 2


@pytest.mark.long
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_object_on_which_a_rule_loops_is_not_stored(cluster, version):
    body = manifest("loop", "Plain", version, act="spin")
    refused = cluster.request("POST", path(version, "plains"), body, check=False)
    assert "rule transform('spec.act') did not finish" in refused.body["message"]
    assert cluster.request("GET", f"{path('v2', 'plains')}/loop", check=False).status == 404


@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="later Pythons have a fixed limit on recursion in C")
def test_deep_objects_are_converted_and_the_commands_cope(cluster):
    nests = {"maps": '{"a":' * 1100 + "1" + "}" * 1100, "lists": lists(MOST_LEVELS)}
    for name, nest in nests.items():
        created = create_deep(cluster, name, nest)
        assert created.returncode == 0, created.stderr
    for version in ("v1", "v2"):
        listed = cluster.kubectl("get", "--raw", path(version, "plains")).stdout
        assert all(nest in listed for nest in nests.values())
    app = f"--app={APP}"
    assert "2 objects: 0 would not convert" in cluster.crdhook("audit", app, "plains").stdout
    assert cluster.crdhook("doctor", app, "plains").stdout.count("listed 2 objects") == 2
    assert "2 objects" in cluster.crdhook("migrate", app, "plains", "--settle=0").stdout


def test_an_object_too_deep_for_any_webhook_is_refused(cluster):
    refused = create_deep(cluster, "abyss", lists(MOST_LEVELS + 1))
    assert "Plain default/abyss is nested 9998 levels deep in spec.free" in refused.stderr


@pytest.mark.long
def test_objects_that_were_stored_unchecked_are_named_and_harm_no_other(cluster, server):
    """This one comes last, as it takes admission away."""
    for collection in (MUTATING, VALIDATING):
        cluster.request("DELETE", f"{collection}/plains.example.com")
    cluster.settle()
    assert create_deep(cluster, "abyss", lists(MOST_LEVELS + 1)).returncode == 0
    for name, act in (("loop", "spin"), ("good", "pass")):
        cluster.request("POST", path("v2", "plains"), manifest(name, "Plain", act=act))

    def read(name, version="v1"):
        return cluster.request("GET", f"{path(version, 'plains')}/{name}", check=False).body

    assert "Plain default/abyss is nested 9998 levels deep in spec.free" in read("abyss")["message"]
    assert "Plain default/loop to example.com/v1: rule transform('spec.act') did not" in read("loop")["message"]
    assert read("loop", "v2")["spec"] == {"act": "spin"}
    assert read("good")["spec"] == {"act": "pass"}
    diagnosis = cluster.crdhook("doctor", f"--app={APP}", "plains", check=False)
    assert (diagnosis.returncode, "Plain default/abyss is nested" in diagnosis.stdout) == (1, True)
    assert server.probe("/healthz")[0] == 200


@pytest.mark.long
@pytest.mark.parametrize("command", [["convert", "--to=v1"], ["validate"]])
@pytest.mark.parametrize("levels", [1100, 100_000])
def test_the_offline_commands_name_a_file_that_is_too_deep(api_server, command, levels):
    text = json.dumps(manifest("deep", free={"a": "NEST"})).replace('"NEST"', lists(levels))
    done = api_server.crdhook(*command, f"--app={APP}", "-", stdin=text, check=False)
    assert done.returncode == 1
    assert ":1: values are nested more than 100 deep" in done.stdout + done.stderr

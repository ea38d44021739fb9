"""A CRD that was made under apiextensions.k8s.io/v1beta1, which no API server can create any more."""

import base64
import json
import re
import shlex

import pytest
import trustme
import yaml

from support import wait_for
from support.kube import CRDS
from support.shapes import crd
from support.world import crdhook, etcd, findings

NAME = "things.example.com"
THINGS = "/apis/example.com/v1/namespaces/default/things"
FOUND = ("preserve-unknown", "spec.preserveUnknownFields")
APP = "from support.sketch import stepped\nthing = stepped({'size': int}, {'size': int})\n"


def make_unpruned(cluster, *, schema):
    key = f"/registry/apiextensions.k8s.io/customresourcedefinitions/{NAME}".encode()
    [entry] = etcd(cluster, "range", key=key)["kvs"]
    stored = json.loads(base64.b64decode(entry["value"]))
    stored["spec"]["preserveUnknownFields"] = True
    if not schema:
        del stored["spec"]["validation"]
    etcd(cluster, "put", key=key, value=json.dumps(stored).encode())


@pytest.fixture
def command(api_server, tmp_path):
    """Runs a command with an app of two versions, on a cluster whose CRD has the first."""
    (tmp_path / "app.py").write_text(APP)
    api_server.request("POST", CRDS, crd(v1={"size": int}))
    wait_for(lambda: api_server.request("GET", THINGS, check=False).status == 200, "the CRD to be served")
    yield lambda *args: crdhook(*args, f"--app={tmp_path / 'app.py'}", f"--kubeconfig={api_server.kubeconfig}")
    api_server.remove(NAME)


def report(result):
    return json.loads(result.stdout)["resources"][0]


def test_each_command_names_it_and_the_fix_works(api_server, command, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.crt")
    make_unpruned(api_server, schema=True)
    obj = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}, "spec": {"size": 1, "hue": 2}}

    def keeps_unknown_fields():
        """A request can fail while the API server takes up a changed CRD."""
        return "hue" in api_server.request("POST", THINGS, obj, query={"dryRun": "All"}, check=False).body.get(
            "spec", ()
        )

    wait_for(keeps_unknown_fields, "pruning to stop")
    api_server.request("POST", THINGS, obj)
    assert findings(report(command("diff", "-o", "json"))) == [FOUND]
    doctor = report(command("doctor", "-o", "json"))
    assert findings(doctor)[0] == FOUND
    assert "starts pruning" in doctor["findings"][0]["message"]
    refusal = command("register", "--url=https://127.0.0.1:9443", f"--ca-file={tmp_path / 'ca.crt'}")
    assert refusal.exit_code == 1 and doctor["findings"][0]["fix"] in refusal.stderr

    [pruned] = [each for each in report(command("audit", NAME, "-o", "json"))["findings"] if each["check"] == "pruned"]
    assert "spec.hue" in pruned["message"]
    api_server.kubectl(*shlex.split(re.search("kubectl (.*)", doctor["findings"][0]["fix"])[1]))
    wait_for(lambda: api_server.request("GET", f"{THINGS}/t", check=False).body.get("spec") == {"size": 1}, "pruning")
    assert command("diff").exit_code == 0


def test_it_may_have_no_schema(api_server, command, tmp_path):
    make_unpruned(api_server, schema=False)
    exported = api_server.request("GET", f"{CRDS}/{NAME}").body
    assert "schema" not in exported["spec"]["versions"][0]
    assert FOUND in findings(report(command("doctor", "-o", "json")))
    live = report(command("diff", "-o", "json"))
    assert FOUND in findings(live)
    assert report(crdhook("diff", "-", "-ojson", "--app", tmp_path / "app.py", stdin=yaml.safe_dump(exported))) == live

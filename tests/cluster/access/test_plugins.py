"""Exec credential plugins, beside kubectl."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from crdhook import CrdhookError
from crdhook.cluster.client import ApiClient
from crdhook.errors import PermissionDenied
from support.desk import SECRET, b64, token, whoami

V1 = "client.authentication.k8s.io/v1"
# Notes how it was called, and prints the file `answer`.
SCRIPT = """#!/bin/sh
here=$(dirname "$0")
echo "$KUBERNETES_EXEC_INFO" | head -n 1 >> "$here/requests"
echo "$PWD|$1|$COLOUR|$(head -n 1)" >> "$here/calls"
echo "Open the login page" >&2
cat "$here/answer"
"""
CONNECT = [sys.executable, "-c", "from crdhook.cluster.client import ApiClient; ApiClient().connect(); print(input())"]


@pytest.fixture
def plugin(desk):
    desk.write("bin/get-token", SCRIPT).chmod(0o755)
    answer(desk, token=token("alice"))
    return {"apiVersion": V1, "command": "bin/get-token", "interactiveMode": "Never"}


def answer(desk, **status):
    desk.write("bin/answer", json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}))


def noted(desk, file="calls"):
    return (desk.folder / "bin" / file).read_text().splitlines()


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def certificate_of(desk, name):
    certificate, key = desk.plane.certificate(name)
    return {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}


@pytest.mark.parametrize("informed", [False, True])
def test_it_is_called_as_kubectl_calls_it(desk, plugin, informed):
    plugin |= {"args": ["a b"], "env": [{"name": "COLOUR", "value": "red"}], "provideClusterInfo": informed}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x", "none": None}}
    desk.use({"exec": plugin}, {"extensions": [extension], "tls-server-name": "kubernetes"})
    assert desk.agreed()["username"] == "alice"
    assert noted(desk) == [f"{os.getcwd()}|a b|red|"] * 2
    ours, theirs = map(json.loads, noted(desk, "requests"))
    assert ours == theirs and ("cluster" in ours["spec"]) == informed


def test_a_bare_name_is_found_on_our_path_not_the_plugins(desk, plugin, monkeypatch):
    own_path = {"name": "PATH", "value": os.environ["PATH"]}
    monkeypatch.setenv("PATH", f"{desk.folder / 'bin'}:{os.environ['PATH']}")
    desk.use({"exec": plugin | {"command": "get-token", "env": [own_path], "args": None}})
    assert desk.agreed()["username"] == "alice"


@pytest.mark.parametrize("form", ["token", "certificate"])
def test_a_credential_is_used_until_it_expires(desk, plugin, monkeypatch, form):
    def issue(name, expires):
        credential = {"token": token(name)} if form == "token" else certificate_of(desk, name)
        answer(desk, **credential, expirationTimestamp=timestamp(expires))

    now, client = int(time.time()), ApiClient(str(desk.use({"exec": plugin})))
    monkeypatch.setattr(time, "time", lambda: now)
    issue("alice", now + 30)
    with ThreadPoolExecutor(4) as threads:
        assert {user["username"] for user in threads.map(whoami, [client] * 8)} == {"alice"}
    assert len(noted(desk)) == 1
    now += 31
    issue("bob", now + 3600)
    assert whoami(client)["username"] == whoami(client)["username"] == "bob"
    assert len(noted(desk)) == 2
    assert whoami(client) == desk.kubectl_user()


def test_a_refused_token_is_replaced_once(desk, plugin):
    answer(desk, token=token("revoked"))
    desk.use({"exec": plugin})
    assert "refused the credentials" in desk.refusal()
    assert len(noted(desk)) == 2
    (client := ApiClient()).connect()
    answer(desk, token=token("bob"))
    assert whoami(client)["username"] == "bob"


def test_a_token_or_certificate_in_the_file_comes_first(desk, plugin):
    certificate, key = desk.plane.certificate("bob")
    for user in ({"token": token("bob")}, {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}):
        desk.use(user | {"exec": plugin})
        assert desk.agreed()["username"] == "bob"
    assert not (desk.folder / "bin/calls").exists()


@pytest.mark.parametrize(
    ("change", "output", "message"),
    [
        ({"command": "no-such-login", "installHint": "Get it\nwith apt"}, "", "no such executable. Get it with apt"),
        ({"command": "false"}, "", "plugin false: it exited with 1"),
        ({"interactiveMode": "Always"}, "", "stdin is not a terminal"),
        ({}, SECRET, "did not print an ExecCredential"),
        ({}, {"apiVersion": f"{V1}beta1", "status": {"token": token("bob")}}, f"answered in {V1}beta1"),
        ({}, {"apiVersion": V1, "status": {}}, "neither a token nor a certificate"),
        ({}, {"apiVersion": V1, "status": {"clientKeyData": SECRET}}, "but not both"),
    ],
)
def test_its_failure_is_the_error(desk, plugin, monkeypatch, change, output, message):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    desk.write("bin/answer", output if isinstance(output, str) else json.dumps(output | {"kind": "ExecCredential"}))
    desk.use({"exec": plugin | change})
    assert message in desk.both_refuse()


def test_its_failure_ends_a_migration_rather_than_failing_one_object(desk, plugin):
    desk.use({"exec": plugin | {"command": "false"}})
    with pytest.raises(CrdhookError) as raised:
        ApiClient().connect()
    assert isinstance(raised.value, PermissionDenied)


def test_it_can_prompt_on_a_terminal_while_stdout_is_piped(desk, plugin):
    desk.use({"exec": plugin | {"interactiveMode": "IfAvailable"}})
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(b"123456\nyes\n")
        done = subprocess.run(CONNECT, stdin=stdin, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("yes\n", "Open the login page\n")
    assert noted(desk)[0].endswith("|123456")
    assert json.loads(noted(desk, "requests")[0])["spec"] == {"interactive": True}


def test_it_leaves_piped_input_to_the_command(desk, plugin):
    desk.use({"exec": plugin | {"interactiveMode": "IfAvailable"}})
    done = subprocess.run(CONNECT, input="yes\n", capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("yes\n", "Open the login page\n")

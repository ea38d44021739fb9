"""A built wheel in a fresh environment, outside the checkout. Installing it needs a package index."""

import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import zipfile
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import pytest

from crdhook.testing.apiserver.control_plane import find_programs, wait_for
from crdhook.testing.apiserver.server import Server
from support import ROOT

OFFLINE, _, WITH_A_CLUSTER = (ROOT / "docs/tutorial.md").read_text().partition("## Start an API server")
SHOWN_URL = "https://127.0.0.1:9443"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip(folder / "bin", "-c", ROOT / "requirements.txt", f"{wheel}[test]")
    return folder / "bin"


def pip(programs, *args, cwd=None):
    command = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile"]
    subprocess.run([*command, *args], check=True, cwd=cwd)


def environment(path):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST"))}
    return inherited | {"PATH": str(path)}


def shell(path, folder, command, status=0):
    done = subprocess.run(command, shell=True, cwd=folder, env=environment(path), capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def package(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheel_holds_one_typed_package(wheel):
    assert {name.partition("/")[0] for name in package(wheel)} == {"crdhook"}
    assert "crdhook/py.typed" in package(wheel)


def test_init_then_pytest_check_and_serve(wheel, programs, tmp_path, monkeypatch):
    output = shell(programs, tmp_path, "crdhook init && pytest && crdhook check && pytest --fixtures")
    for expected in ("3 passed", "widgets.example.com: ok", "\ncluster -- "):
        assert expected in output

    # The rest runs on the wheel that the project's Dockerfile installs.
    assert package(next((tmp_path / "vendor").iterdir())) == package(wheel)
    pip(programs, "--force-reinstall", "--no-deps", "--no-index", "-r", "requirements.txt", cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crdhook.testing.apiserver.server.CRDHOOK", [programs / "crdhook"])
    obj = {"apiVersion": "example.com/v1alpha1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"size": 2}}
    request = {"uid": "1", "desiredAPIVersion": "example.com/v1beta1", "objects": [obj]}
    review = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}
    with Server("conversions", tmp_path) as server:
        context = ssl.create_default_context(cafile=server.ca_file)
        with closing(http.client.HTTPSConnection("127.0.0.1", server.port, context=context, timeout=60)) as connection:
            connection.request("POST", "/convert", json.dumps(review), {"Content-Type": "application/json"})
            response = json.load(connection.getresponse())["response"]
    assert response["convertedObjects"][0]["spec"] == {"replicas": 2}


def patched(text, hunk):
    lines = hunk.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert text.count(old) == 1, old
    return text.replace(old, new)


def blocks(text):
    return re.finditer(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    """Each command after a `$`, with the lines of output that are shown for it."""
    found = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).+\n)*)", text, re.MULTILINE)
    return [(command, shown.splitlines()) for command, shown in found]


def perform(path, folder, command, shown):
    """Each line of output shown must be part of what is printed."""
    output = shell(path, folder, command, int(command.endswith("# exits with 1")))
    assert [line for line in shown if line not in output] == [], output


@pytest.fixture(scope="module")
def project(programs, tmp_path_factory):
    """The tutorial's folder when it first needs a cluster. A diff goes to the file last named with `In`."""
    folder, performed = tmp_path_factory.mktemp("tutorial"), 0
    for block in blocks(OFFLINE):
        if block[1] == "diff":
            path = folder / re.findall(r"In `(\S+)`:", OFFLINE[: block.start()])[-1]
            for hunk in block[2].split("@@\n"):
                path.write_text(patched(path.read_text(), hunk))
        for command, shown in commands(block[2]):
            perform(programs, folder, command, shown)
            performed += 1
    assert performed == OFFLINE.count("\n$ ")
    return folder


def test_the_tutorial_adds_a_third_version(programs, project):
    assert "name: v1\n" in shell(programs, project, "crdhook manifests --only crds")


@contextmanager
def second_terminal(path, folder, command):
    """Run the tutorial's `crdhook serve`, but on free ports, and give what it prints at start."""
    screen = folder / "serve.txt"
    with screen.open("w") as output:
        arguments = [*command.split(), "--port=0", "--probe-port=0"]
        server = subprocess.Popen(arguments, cwd=folder, env=environment(path), stdout=output, stderr=output)
    try:
        wait_for(lambda: "Ctrl-C" in screen.read_text() or server.poll() is not None, "crdhook serve to listen")
        assert server.poll() is None, screen.read_text()
        yield screen.read_text()
    finally:
        server.kill()
        server.wait()


def test_the_tutorial_reads_one_object_in_every_version(programs, project, empty_cluster, monkeypatch, tmp_path):
    # playground.py gets the API server that is running already. The line that it prints is pasted, as a reader would.
    monkeypatch.setattr("crdhook.testing.Cluster", lambda: nullcontext(empty_cluster))
    [playground] = [block[2] for block in blocks(WITH_A_CLUSTER) if block[1] == "python"]
    exports = []
    exec(playground, {"print": exports.append, "input": str})
    [export] = exports
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    path = f"{programs}{os.pathsep}{Path(find_programs()['kubectl']).parent}"

    (serve, [serving]), *steps = commands(WITH_A_CLUSTER)
    assert 1 + len(steps) == WITH_A_CLUSTER.count("\n$ ")
    with second_terminal(path, project, serve) as screen:
        url = re.search(r"https://127\.0\.0\.1:\d+", screen)[0]
        assert serving.replace(SHOWN_URL, url) in screen
        for command, shown in steps:
            perform(path, project, f"{export}; {command.replace(SHOWN_URL, url)}", shown)
            if command.startswith("crdhook register"):
                empty_cluster.settle("widgets.example.com")  # a reader types more slowly than this takes

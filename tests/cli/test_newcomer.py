"""A built wheel in a fresh environment, outside the checkout. Installing it needs a package index."""

import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from crdhook.testing.apiserver.server import Server
from support import ROOT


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


def shell(programs, folder, command, status=0):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST"))}
    environment["PATH"] = str(programs)
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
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


def test_the_tutorial(programs, tmp_path):
    """A diff goes to the file last named with `In`. Each line of output shown must be part of what is printed."""
    page, commands = (ROOT / "docs/tutorial.md").read_text(), 0
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if block[1] == "diff":
            path = tmp_path / re.findall(r"In `(\S+)`:", page[: block.start()])[-1]
            for hunk in block[2].split("@@\n"):
                path.write_text(patched(path.read_text(), hunk))
            continue
        for command, *expected in map(str.splitlines, re.split(r"^\$ ", block[2], flags=re.MULTILINE)[1:]):
            output = shell(programs, tmp_path, command, int(command.endswith("# exits with 1")))
            assert [line for line in expected if line not in output] == [], output
            commands += 1
    assert commands == page.count("\n$ ")

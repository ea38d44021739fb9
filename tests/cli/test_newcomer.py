"""A built wheel in a fresh environment, outside the checkout. Installing it needs a package index."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from crdhook.testing.control_plane import MissingPrograms, find_programs
from support import ROOT, wait_for

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip(folder / "bin", "-c", ROOT / "requirements.txt", f"{wheel}[test,kopf]")
    return folder / "bin"


def pip(programs, *args, cwd=None):
    command = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile"]
    subprocess.run([*command, *args], check=True, cwd=cwd)


class Terminal:
    """A command that runs until Ctrl-C, which like a real one reaches all of its processes."""

    def __init__(self, command, folder, environment, screen):
        self.screen, self.seen = screen, 0
        with screen.open("w") as output:
            options = {"cwd": folder, "env": environment, "stdout": output, "stderr": output, "process_group": 0}
            self.process = subprocess.Popen(command.split(), stdin=subprocess.DEVNULL, **options)

    def says(self, *lines):
        """Wait for these, in order and after those that were last waited for. Returns all up to the last."""

        def find():
            assert self.process.poll() is None
            return re.compile(".*?" + ".*?".join(map(re.escape, lines)) + r"[^\n]*\n", re.DOTALL).match(
                self.screen.read_text(), self.seen
            )

        try:
            found = wait_for(find, f"the output {lines}", 120)
        finally:
            print(self.screen.read_text()[self.seen :])
        self.seen = found.end()
        return found[0]

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)


class Reader:
    """Someone in a project's folder, with `crdhook dev` and `kopf run` in terminals of their own."""

    def __init__(self, folder, *path):
        self.folder, self.terminals = folder / "project", {}
        self.folder.mkdir()
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST"))}
        self.environment["PATH"] = os.pathsep.join(map(str, path))
        self.environment |= {"KUBECONFIG": str(folder / "none"), "KUBECACHEDIR": str(folder / "cache")}

    def run(self, command, status=0):
        options = {"cwd": self.folder, "env": self.environment, "capture_output": True, "text": True}
        done = subprocess.run(command, shell=True, **options)
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def type(self, command, shown):
        """Each line of output shown must be part of what is printed."""
        if not command.startswith(("crdhook dev", "kopf run")):
            output = self.run(command, int(command.endswith("# exits with 1")))
            assert [line for line in shown if line not in output] == [], output
            return
        program = command.split()[0]
        self.terminals[program] = Terminal(command, self.folder, self.environment, self.folder.parent / program)
        self.environment |= re.findall(r"export (KUBECONFIG)=(.*)", self.terminals[program].says(*shown))

    def edit(self, name, diff):
        path = self.folder / name
        text = path.read_text()
        for hunk in diff.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        path.write_text(text)

    def dev_says(self, *lines):
        return self.terminals["crdhook"].says(*lines)

    def get(self, what):
        return json.loads(self.run(f"kubectl get {what} -ojson --show-managed-fields"))


def package(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def test_the_wheel_holds_one_typed_package(wheel):
    assert {name.partition("/")[0] for name in package(wheel)} == {"crdhook"}
    assert "crdhook/py.typed" in package(wheel)


@pytest.fixture
def reader(request, goes_on, tmp_path_factory):
    """The long run installs the wheel. The short one takes the programs that the tests run with."""
    programs = request.getfixturevalue("programs") if goes_on else Path(sys.executable).parent
    try:
        kubernetes = {Path(program).parent for program in find_programs().values()}
    except MissingPrograms as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    reader = Reader(tmp_path_factory.mktemp("tutorial"), programs, *kubernetes)
    yield reader
    for terminal in reader.terminals.values():
        terminal.stop()


def follow_the_tutorial(reader):
    """Code goes to the file last named with `In`, and a block of text is what `crdhook dev` says next."""
    typed = 0
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE):
        before, language, text = TUTORIAL[: block.start()], block[1], block[2]
        files = re.findall(r"In\s`(\S+)`:", before)
        if "Stop kopf" in before.rpartition("```")[2]:
            reader.terminals["kopf"].stop()
        if language == "python":
            (reader.folder / files[-1]).write_text(text)
        elif language == "diff":
            reader.edit(files[-1], text)
        elif language == "text":
            reader.dev_says(*text.splitlines())
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).+\n)*)", text, re.MULTILINE):
            reader.type(command, shown.splitlines())
            typed += 1
    assert typed == TUTORIAL.count("\n$ ")


def remove_the_storage_version_and_another(reader):
    """What is left is in the middle of the chain, and has a new field."""
    reader.run("kubectl apply --server-side --force-conflicts -f conversions/samples/widget-v1alpha1.yaml")
    path = reader.folder / "conversions/widget.py"
    text = re.sub(r"resource\.step\(\n.*?\n\)\n", "", path.read_text(), flags=re.DOTALL)
    text = re.sub(r"versions=.*\n.*", 'versions={"v1beta1": V1beta1}, storage="v1beta1",', text)
    path.write_text(text.replace("class BetaSpec(Model):", "class BetaSpec(Model):\n    color: str | None = None"))
    reader.dev_says("Serving Widget.example.com (v1beta1)")
    reader.run("""kubectl patch widget demo --type=merge -p '{"spec": {"color": "red"}}'""")
    widget = reader.get("widget demo")
    assert widget["spec"] == {"image": "nginx:1.29", "replicas": 3, "timeout": "90s", "paused": True, "color": "red"}
    [applied] = [entry for entry in widget["metadata"]["managedFields"] if entry["operation"] == "Apply"]
    assert (applied["apiVersion"], "f:replicas" in applied["fieldsV1"]["f:spec"]) == ("example.com/v1beta1", True)


def make_edits_that_are_refused(reader):
    path = reader.folder / "conversions/widget.py"
    text = path.read_text()
    costly = """Field(json_schema_extra={"x-kubernetes-validations": [{"rule": "self.nothing"}]})"""
    for edited, message in [
        (text.replace('"v1beta1"', '"v2"'), "none of its versions any more"),
        (text.replace("color: str | None = None", f"color: str = {costly}"), "the API server refuses the CRD"),
    ]:
        path.write_text(edited)
        reader.dev_says("Changed: conversions/widget.py", message, "Still serving Widget.example.com (v1beta1)")
    assert "at most 100" in reader.run("""kubectl patch widget demo --type=merge -p '{"spec": {"replicas": 500}}'""", 1)
    path.write_text(text + "    print('checked', obj.metadata.name)\n    raise KeyError(obj.spec.color)\n")
    reader.dev_says("Serving")
    reader.run("""kubectl patch widget demo --type=merge -p '{"spec": {"replicas": 2}}'""", 1)
    reader.dev_says("checked demo", "KeyError: 'red'")


@pytest.mark.parametrize("goes_on", [False, pytest.param(True, marks=pytest.mark.long)], ids=["", "then harder edits"])
def test_the_tutorial(reader, goes_on):
    """One test, since each part goes on with the cluster of the last."""
    follow_the_tutorial(reader)
    reader.terminals["kopf"].stop()
    assert reader.get("crd widgets.example.com")["status"]["storedVersions"] == ["v1"]
    if goes_on:
        remove_the_storage_version_and_another(reader)
        make_edits_that_are_refused(reader)

    dev = reader.terminals["crdhook"]
    assert dev.stop() == 0
    assert dev.screen.read_text()[dev.seen :].endswith("Stopped\n")
    assert not Path(reader.environment["KUBECONFIG"]).parent.exists()


@pytest.mark.long
def test_a_new_project_holds_the_wheel_that_its_image_installs(wheel, programs, tmp_path):
    reader = Reader(tmp_path, programs)
    assert "\ncluster -- " in reader.run("crdhook init && pytest --fixtures")
    assert package(next((reader.folder / "vendor").iterdir())) == package(wheel)
    pip(programs, "--force-reinstall", "--no-deps", "--no-index", "-r", "requirements.txt", cwd=reader.folder)
    assert "widgets.example.com: ok" in reader.run("crdhook check --count=10")

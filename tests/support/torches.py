"""The clients of apps/torches.py, and all that they have written, to compare with what a cluster holds."""

import itertools
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from crdhook import CrdhookError
from crdhook.cluster.client import ApiError
from support import APPS, wait_for
from support.kube import CRDS
from support.tools import tool
from support.world import crdhook

APP = APPS / "torches.py"
GROUP = "releases.example.com"
FUSES = "v1 v2* +check"
NAMES = {
    "v1": {"power": "watts", "legacy": "legacy"},
    "v2": {"power": "power", "priority": "priority"},
    "v3": {"power": "output", "priority": "priority"},
}
"""What each version calls the values that it can express, beside `note` and `color`."""
PHASE = {"v1": "state", "v2": "phase", "v3": "phase"}


def versions(release):
    """Each version of a release such as `v1 v2* (v3) +color`, with whether it is served and whether it is stored."""
    return {word.strip("(*)"): ("(" not in word, "*" in word) for word in release.split() if word[0] != "+"}


def served(*releases):
    """The versions that all of these releases serve."""
    return [name for name in NAMES if all(versions(each).get(name, [False])[0] for each in releases)]


def spec_in(version, values, color=True):
    names = NAMES[version] | {"note": "note"} | ({"color": "color"} if color else {})
    return {names[key]: value for key, value in values.items() if key in names}


class Objects:
    def __init__(self, client, namespace, kind="Torch", plural="torches"):
        self.client, self.namespace, self.kind, self.plural = client, namespace, kind, plural
        self.crd_path = f"{CRDS}/{plural}.{GROUP}"
        self.values = {}
        self.calls = 0
        self._numbers = itertools.count(1)

    def path(self, version, name=""):
        return f"/apis/{GROUP}/{version}/namespaces/{self.namespace}/{self.plural}/{name}".rstrip("/")

    def apply(self, version, name, spec, manager="deployer", query=None, **metadata):
        body = {"apiVersion": f"{GROUP}/{version}", "kind": self.kind, "metadata": {"name": name, **metadata}}
        query = {"fieldManager": manager, "force": "true", **(query or {})}
        return self.client.patch(self.path(version, name), body | {"spec": spec}, "apply", query)

    def add(self, release, count=1):
        """New objects through each served version, with every field that it has, and a status by another manager."""
        for version in served(release) * count:
            number = next(self._numbers)
            values = {"power": number, "legacy": f"old {number}", "priority": number + 1, "color": f"#{number}"}
            values = {key: values[key] for key in (*NAMES[version], *["color"] * ("+color" in release))}
            name = f"{version}-{number}"
            self.apply(version, name, spec_in(version, values))
            self.values[name] = values
            self._set_phase(version, name, "Lit")

    def _set_phase(self, version, name, phase):
        status = {"status": {PHASE[version]: phase}}
        self.client.patch(self.path(version, f"{name}/status"), status, query={"fieldManager": "operator"})
        self.values[name]["phase"] = phase

    def refuses_rudeness(self, version):
        try:
            self.apply(version, "rude", {"note": "rude"}, query={"dryRun": "All"})
        except ApiError as error:
            assert "must be polite" in str(error)
            return True
        return False

    def verify(self, release):
        """The CRD is the release's, and every object reads as it was written, in every version, and has its owners."""
        crd, wanted = self.client.get(self.crd_path), versions(release)
        assert {each["name"]: (each["served"], each["storage"]) for each in crd["spec"]["versions"]} == wanted
        assert crd["status"]["storedVersions"] == [name for name, (_, stored) in wanted.items() if stored]
        for version in served(release):
            found = {obj["metadata"]["name"]: obj for obj in self.client.get(self.path(version))["items"]}
            assert found.keys() == self.values.keys()
            for name, obj in found.items():
                values, has_color = self.values[name], "+color" in release
                spec = {key: value for key, value in obj["spec"].items() if has_color or key != "color"}
                assert spec == spec_in(version, values, has_color), obj
                assert obj["status"] == {PHASE[version]: values["phase"]}, obj
                entries = obj["metadata"]["managedFields"]
                assert {entry["apiVersion"].split("/")[1] for entry in entries} <= wanted.keys(), obj
                for manager, part, names in (("deployer", "spec", NAMES), ("operator", "status", PHASE)):
                    assert any(_owns(entry, manager, part, names) for entry in entries), obj
            assert self.refuses_rudeness(version) == ("+check" in release)

    @contextmanager
    def writers(self, through, pause=0.02):
        """One for each of these versions, which writes in every way and reads back. Asserts that no call failed."""
        done, failures = threading.Event(), []
        objects = list(self.values)[::2]  # the others are rewritten by the release alone

        def write(index, version):
            for name in itertools.cycle(objects[index :: len(through)]):
                try:
                    self._write(version, name, next(self._numbers))
                except (CrdhookError, AssertionError) as error:
                    failures.append(f"{version} {name}: {error}")
                if done.wait(pause):
                    return

        with ThreadPoolExecutor(3) as pool:
            running = [pool.submit(write, *each) for each in enumerate(through)]
            try:
                yield
                goal = self.calls + 5 * len(through)
                wait_for(lambda: self.calls >= goal or failures, "calls after the release", 120)
            finally:
                done.set()
            for writer in running:
                writer.result()
        assert failures == []

    def _write(self, version, name, number):
        path, values = self.path(version, name), self.values[name]
        self.apply(version, name, {"note": f"note {number}"}, f"writer-{version}")
        values["note"] = f"note {number}"
        self._set_phase(version, name, str(number))
        self.client.patch(path, {"metadata": {"labels": {"turn": str(number)}}}, query={"fieldManager": "labeller"})
        spec = self.client.get(path)["spec"]
        spec.pop("color", None)
        assert spec == spec_in(version, values, color=False)
        self.client.get(self.path(version), {"limit": 5})
        self.calls += 5


def _owns(entry, manager, part, names):
    """Whether the entry is the manager's, and has the field that every object got from it."""
    name = names[entry["apiVersion"].split("/")[1]]
    field = name["power"] if part == "spec" else name
    return entry["manager"] == manager and f"f:{field}" in entry["fieldsV1"].get(f"f:{part}", {})


def run_for(release, *arguments, source=""):
    """A command with the app at this release, and with the crdhook in the folder `source` if one is given."""
    command = [sys.executable, "-m", "crdhook", *map(str, arguments)]
    return tool(*command, env=os.environ | {"TORCHES": release, "PYTHONPATH": source}, cwd=APPS).stdout


class Install:
    """An install of the app. A subclass has `apply(release)`, which returns once Kubernetes has been told."""

    def __init__(self, client, kubeconfig, namespace, name="crdhook"):
        self.client, self.namespace, self.name = client, namespace, name
        self.flags = [name, "-n", namespace, f"--kubeconfig={kubeconfig}"]
        self.torches, self.fuses = Objects(client, namespace), Objects(client, namespace, "Fuse", "fuses")
        self.current = ""

    def wait(self, code=0, timeout="10m"):
        """The findings of `crdhook wait`, as text."""
        result = crdhook("wait", *self.flags, f"--timeout={timeout}", "-ojson")
        assert result.exit_code == code, result.output
        [report] = json.loads(result.stdout)["resources"]
        return "\n".join(f"{each['check']} {each['subject']}: {each['message']}" for each in report["findings"])

    def release(self, release, start=None):
        """Apply it, or call `start`, and wait: under writers, with every object compared afterwards."""
        with self.writers(self.current, release):
            (start or partial(self.apply, release))()
            said = self.wait()
        self.verify(release)
        return said

    @contextmanager
    def writers(self, *releases):
        """In each version that all of these releases serve. A kind that leaves the app keeps its storage version."""
        fuses = ["v1", "v2"] if all("+fuses" in each for each in releases) else ["v2"]
        with self.torches.writers(served(*releases)), self.fuses.writers(fuses if self.fuses.values else []):
            yield

    def verify(self, release):
        """Then adds objects, so that each version has some, and managers, when the next release comes."""
        self.current = release
        self.torches.verify(release)
        self.torches.add(release, 2)
        if "+fuses" in release:
            self.fuses.verify(FUSES)
            self.fuses.add(FUSES, 2)
        elif self.fuses.values:
            self.fuses.verify("v2*")

    def events(self):
        listed = self.client.get(f"/api/v1/namespaces/{self.namespace}/events", {"fieldSelector": "reason=Release"})
        return [f"{event['type']} {event['message']}" for event in listed["items"]]

"""The steps of docs/kopf-and-go.md, with its own commands and code, against a Go webhook and under a writer."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support import ROOT
from support.kube import CRDS, MUTATING, VALIDATING
from switch.go_webhook import DATA, NAME
from switch.writer import Writer

PAGE = (ROOT / "docs/kopf-and-go.md").read_text()


def blocks(step, language):
    [section] = re.findall(rf"^### {step}\. .*?(?=^### )", PAGE, re.DOTALL | re.MULTILINE)
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


class Team:
    """Types the guide's commands in a project's folder. There is no kubelet, so the rig stands in for the pods."""

    def __init__(self, rig):
        self.rig, self.releases, self.replica, self.pod = rig, 0, None, None
        self.project = rig.folder / "project"
        self.project.mkdir()

    def write(self, *code):
        (self.project / "conversions/pipeline.py").write_text("\n\n".join(code))

    def run(self, commands, code=0):
        output = ""
        for line in commands.splitlines():
            if line.startswith("crdhook manifests"):
                self._apply()
            elif line == "crdhook wait":
                self._roll_out()
            else:
                output += self._shell(line, code)
        return output

    def _shell(self, line, code):
        script = f'set -o pipefail; crdhook() {{ "{sys.executable}" -B -m crdhook "$@"; }}; {line}'
        cluster = {"KUBECONFIG": str(self.rig.cluster.kubeconfig), "KUBECACHEDIR": str(self.rig.folder / "cache")}
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.project, env=os.environ | cluster, capture_output=True, text=True
        )
        assert done.returncode == code, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def _apply(self):
        self.releases += 1
        self.image = shutil.copytree(self.project / "conversions", self.rig.folder / f"image-{self.releases}")
        self.rig.apply(*self.rig.server(self.image, without="Service", crds={"create": False}))

    def _roll_out(self):
        old, old_pod, self.pod = self.replica, self.pod, self.rig.pod(self.releases)
        self.replica = self.rig.start("--shutdown-delay=0", app=self.image, pod=self.pod)
        # Only now, since an ExternalName counts as ready at once, and the replica would send calls to nobody.
        self.rig.apply(self.rig.external_name())
        if old:
            old.process.send_signal(signal.SIGTERM)
            assert old.process.wait(60) == 0
            self.rig.delete_pod(old_pod)
        self.rig.until(lambda: self.replica.metric("crdhook_release_pending") == 0, "the release")

    def restart(self):
        self.replica = self.rig.start("--shutdown-delay=0", app=self.image, pod=self.pod)

    def conversions(self):
        return self.replica.metric("crdhook_conversions_total")


@pytest.mark.long
@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_a_switch_and_a_rollback_fail_no_call_and_lose_no_field(go, rig, storage):
    go.install(storage)
    team, writer = Team(rig), Writer(rig.cluster)
    [app], [legacy], [check, external] = blocks(2, "python"), blocks(4, "python"), blocks(5, "python")
    [init], [check_command], [audit], [move_admission], [deploy], [roll_back, switch], [migrate] = (
        blocks(step, "sh") for step in (1, 3, 4, 5, 6, 7, 8)
    )

    def refusal():
        return writer.v1.create({"workerCount": 101}, "large", check=False).body["message"]

    def await_converting(now, before):
        """Until the writer's calls all go to one webhook."""

        def has_changed_over():
            counts = now(), before()
            writer.verify()
            return now() > counts[0] and before() == counts[1]

        rig.until(has_changed_over, "the API server to call the other webhook")

    writer.add("under-go")
    assert "Go allows" in refusal()

    team.run(init)
    assert "todo" in team.run(check_command, code=1)
    team.write(app)
    assert legacy in team.run(audit, code=int(storage == "v1"))  # only there does Go's annotation hold the sole copy
    team.write(app, legacy)
    team.run(check_command)

    with writer:
        team.run(audit)

        team.write(app.partition("resource = ")[0], external, check)
        team.run(move_admission)
        rig.cluster.settle()
        assert "spec.workers (in v2): must be at most 100" in refusal()
        assert team.conversions() == 0

        team.write(app, legacy, check)
        team.run(deploy)
        await_converting(team.conversions, go.conversions)
        assert rig.get(f"{MUTATING}/{NAME}") and rig.get(f"{VALIDATING}/{NAME}")
        assert not rig.get(f"{VALIDATING}/{NAME}.crdhook")
        rig.cluster.settle()
        assert "spec.workerCount: must be at most 100" in refusal()
        writer.add("under-crdhook")
        writer.add("under-both")

    team.replica.stop()
    team.run(roll_back)
    rig.cluster.settle(NAME)
    with writer:
        writer.verify()
        assert "url" in rig.get(f"{CRDS}/{NAME}")["spec"]["conversion"]["webhook"]["clientConfig"]
        writer.edit("under-both", 30)
        team.restart()
        team.run(switch)
        await_converting(team.conversions, go.conversions)

        team.write(app, legacy.replace("write=True", "write=False"), check)
        team.run("\n".join(deploy.splitlines()[1:]))
        go.stop()
        moved = team.run(migrate)
        assert ("was moved into the stash of 3 objects" in moved) == (storage == "v1")

    stored = {"v1": writer.v1, "v2": writer.v2}[storage]
    assert [name for name in writer.expected if DATA in stored.get(name)["metadata"].get("annotations", {})] == []

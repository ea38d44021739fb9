"""The commands in the deployment pages, in order, on a real API server."""

import os
import re
import subprocess
import sys
from pathlib import Path

from crdhook.testing.apiserver.control_plane import find_programs
from support.rig import ROOT

# These need an image, pods, another operator or a second terminal. Other tests cover the crdhook commands among them.
ELSEWHERE = re.compile(r"docker |kind |tests/pods|rollout|logs |monitoring|certs/|crdhook (serve|register|doctor)")
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "crdhook-tls", "namespace": "crdhook-system"}}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [line.strip() for block in blocks for line in block.strip().splitlines() if not ELSEWHERE.search(line)]


def test_the_commands_work(empty_cluster, tmp_path):
    for name in ("conversions", "manifests"):
        (tmp_path / name).symlink_to(ROOT / name)
    folders = [str(Path(program).parent) for program in (sys.executable, find_programs()["kubectl"])]
    environment = os.environ | {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "KUBECONFIG": str(empty_cluster.kubeconfig),
        "KUBECACHEDIR": str(tmp_path / "cache"),
    }
    lines = [line for page in ("deploy.md", "certificates.md", "operations.md") for line in commands(page)]
    assert len(lines) >= 10
    for line in lines:
        if "secret crdhook-tls" in line:
            empty_cluster.kubectl("apply", "-f-", stdin=SECRET)  # a replica would have made it
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        if "component!=admission" in line:
            assert "deployment.apps/crdhook" in done.stdout
            assert "webhookconfiguration" not in done.stdout
    empty_cluster.kubectl(
        "delete", "--wait=false", "-l", "app.kubernetes.io/component=server", "-k", f"{ROOT}/manifests"
    )

"""The commands in the deployment pages, in order, on a real API server."""

import os
import re
import subprocess
import sys
from pathlib import Path

from crdhook.install.values import SCHEMA
from crdhook.testing.control_plane import find_programs
from support.rig import ROOT
from support.tools import tool

# These need an image, pods, another operator or a second terminal. Other tests cover the crdhook commands among them.
ELSEWHERE = re.compile(r"docker |rollout|logs |monitor|helm |crdhook (serve|register|wait|chart)")
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "crdhook-tls", "namespace": "crdhook-system"}}


def commands(page, left_out=ELSEWHERE):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return [line.strip() for block in blocks for line in block.strip().splitlines() if not left_out.search(line)]


def environment(cluster, folder):
    folders = [str(Path(program).parent) for program in (sys.executable, find_programs()["kubectl"])]
    return os.environ | {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "KUBECONFIG": str(cluster.kubeconfig),
        "KUBECACHEDIR": str(folder / "cache"),
    }


def test_the_commands_work(empty_cluster, tmp_path):
    for name in ("conversions", "manifests"):
        (tmp_path / name).symlink_to(ROOT / name)
    variables = environment(empty_cluster, tmp_path)
    lines = [line for page in ("deploying.md", "operations.md") for line in commands(page)]
    assert len(lines) >= 7
    empty_cluster.kubectl("apply", "-f", str(ROOT / "manifests/crds.yaml"))  # a replica would
    for line in lines:
        if "secret crdhook-tls" in line:
            empty_cluster.kubectl("apply", "-f-", stdin=SECRET)  # a replica would have made it
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
    empty_cluster.kubectl(
        "delete", "--wait=false", "-l", "app.kubernetes.io/component=server", "-k", f"{ROOT}/manifests"
    )


def test_the_helm_page(empty_cluster, tmp_path):
    page = (ROOT / "docs/deploying.md").read_text()
    (tmp_path / "production.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])
    (tmp_path / "conversions").symlink_to(ROOT / "conversions")
    options = {"cwd": tmp_path, "env": environment(empty_cluster, tmp_path)}
    tool("helm", "version")
    for line in commands("deploying.md", re.compile(r"^(?!helm|crdhook chart)")):
        tool("bash", "-c", line, **options)
    deployment = empty_cluster.request("GET", "/apis/apps/v1/namespaces/hooks/deployments/crdhook").body
    assert (deployment["spec"]["replicas"], deployment["metadata"]["labels"]["team"]) == (3, "ml")
    tool("helm", "uninstall", "crdhook", "-n", "hooks", "--no-hooks", **options)

    table = page.partition("| Value |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", "".join(row.split("|")[1] for row in table.splitlines() if row.startswith("| `")))
    assert sorted(listed) == sorted(SCHEMA["properties"])

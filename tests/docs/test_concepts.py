"""The kubectl session in docs/concepts.md, on a real API server."""

import re
import shlex

from support import ROOT


def test_kubectl_prints_what_is_shown(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/concepts.md").read_text()
    session = re.findall(r"^\$ kubectl (.*)\n((?:(?!\$ |```).+\n)*)", page, re.MULTILINE)
    assert 0 < len(session) == page.count("\n$ ")
    for command, shown in session:
        done = cluster.kubectl(*shlex.split(command, comments=True), check=False)
        output = done.stdout + done.stderr
        assert done.returncode == int(command.endswith("# exits with 1")), output
        in_order = ".*".join(map(re.escape, shown.splitlines()))
        assert re.search(in_order, output, re.DOTALL), output

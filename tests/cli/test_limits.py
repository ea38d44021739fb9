"""The offline commands stop users' code where the server would, and name it."""

import subprocess
import sys

import pytest

APP = """
import re
from pydantic import create_model
from crdhook import Resource, transform

def version(kind):
    return create_model("Thing", spec=(create_model("Spec", count=(kind, ...)), ...))

things = Resource("example.com", "Thing", {{"v1": version(int), "v2": version(list[int])}}, "v2")
things.step("v1", "v2", transform("spec.count", up=lambda count: {up}, down=len))
"""
THING = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: big}, spec: {count: 2147483647}}"
EXPANDS = "[number for number in range(count)]"


@pytest.mark.parametrize(
    ("command", "up", "fault"),
    [
        ("check", EXPANDS, "MiB of memory"),
        ("convert thing.yaml --to v2", EXPANDS, "MiB of memory on Thing big, given 2147483647"),
        pytest.param(
            "validate thing.yaml",
            "re.fullmatch('(a+)+b', 'a' * 80)",
            "did not finish within 5 s of CPU time on Thing",
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_rule_that_would_never_end_is_named(tmp_path, command, up, fault):
    (tmp_path / "app.py").write_text(APP.format(up=up))
    (tmp_path / "thing.yaml").write_text(THING)
    bounded = f"ulimit -v 4000000; exec {sys.executable} -m crdhook {command} --app app.py"
    done = subprocess.run(["bash", "-c", bounded], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "Error: rule transform('spec.count') " in done.stderr and fault in done.stderr, done.stderr

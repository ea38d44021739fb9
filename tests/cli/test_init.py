import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT
from support.shapes import crd


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def python(*args, cwd=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, *args], cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_init_overwrites_nothing(run, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert f"kept  {tmp_path}/README.md" in run("init", tmp_path).stdout
    before = contents(tmp_path)
    assert before[tmp_path / "README.md"] == b"mine"

    again = run("init", tmp_path, "--group", "other.example.com")
    assert again.exit_code == 1
    assert "widget.py exists, so nothing was written" in again.stderr
    assert contents(tmp_path) == before

    assert run("init", tmp_path, "--group", "shop.example.org", "--kind", "Import").exit_code == 0
    assert before.items() < contents(tmp_path).items()
    assert "imports.shop.example.org: ok" in run("check", "--app", tmp_path / "conversions", "--count", 10).stdout


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--kind", "my kind"], 1, "CamelCase"),
        (["--kind", "widget"], 1, "CamelCase"),
        (["--group", 'a"b'], 1, "domain name"),
        (["--from-crd", "missing.yaml"], 1, "missing.yaml: cannot be read"),
        (["--from-crd", ROOT / "conversions/samples/v1beta1.yaml"], 1, "no object of kind CustomResourceDefinition"),
        (["--from-crd", "crd.yaml", "--group", "a.b"], 2, "leave out --group"),
    ],
)
def test_a_mistake_writes_nothing(run, tmp_path, args, status, message):
    done = run("init", tmp_path / "new", *args)
    assert (done.exit_code, list(tmp_path.iterdir())) == (status, [])
    assert message in done.stderr


@pytest.mark.parametrize("version", ["Zoë", "/../../../v1", 'v1"'])
def test_a_version_that_is_no_dns_label_writes_nothing(run, tmp_path, version):
    (source := tmp_path / "crd.json").write_text(json.dumps(crd(**{version: {"size": int}})))
    done = run("init", tmp_path / "new", "--from-crd", source)
    assert (done.exit_code, list(tmp_path.iterdir())) == (1, [source])
    assert f"{source}: Thing: " in done.stderr
    assert repr(version) in done.stderr


@pytest.mark.parametrize("command", ["init", "chart", "docs"])
def test_a_closed_pipe_leaves_no_half_written_folder(run, tmp_path, command):
    flags = [] if command == "init" else [f"--app={ROOT / 'conversions'}"]
    assert run(command, tmp_path / "whole", *flags).exit_code == 0
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([sys.executable, "-m", "crdhook", command, tmp_path / "piped", *flags], stdout=writer)
    os.close(writer)
    whole, piped = (
        {path.relative_to(top) for path in contents(top)} for top in (tmp_path / "whole", tmp_path / "piped")
    )
    assert piped == whole and len(whole) > 1


OFFLINE = """
import sys
sys.modules["hypothesis"] = sys.modules["pytest"] = None
from crdhook.cli.main import main
for args in ("init", "check --count=5", "validate conversions/samples", "convert conversions/samples --to=v1beta1"):
    assert not main(args.split(), standalone_mode=False), args
print("loaded:", sorted({"kubernetes", "aiohttp", "cryptography"} & sys.modules.keys()))
"""


def test_offline_commands_need_neither_the_kubernetes_client_nor_the_test_extra(tmp_path):
    assert python("-c", OFFLINE, cwd=tmp_path).stdout.endswith("loaded: []\n")


def test_the_plugin_is_light():
    heavy = "{'hypothesis', 'pydantic', 'kubernetes', 'aiohttp', 'yaml'}"
    assert python("-c", f"import sys, crdhook.testing.plugin; print({heavy} & sys.modules.keys())").stdout == "set()\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [("c", ["check", "convert", "chart"]), ("check --se", ["--seed"]), ("init --fr", ["--from-crd"])],
)
def test_bash_completes_commands_and_flags(words, expected):
    script = f"""
        eval "$(_CRDHOOK_COMPLETE=bash_source crdhook)"
        COMP_WORDS=(crdhook {words}) COMP_CWORD={len(words.split())}
        _crdhook_completion crdhook
        echo "${{COMPREPLY[@]}}"
    """
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=os.environ | path, text=True).split() == expected

import codecs
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ALPHA = """\
# Nightly training.
apiVersion: ml.example.com/v1alpha1
kind: TrainJob
metadata:
    name: nightly
    annotations: {owner: Zoë}
spec:
    workerCount: 5   # one per GPU
    image: 'r.example.com/a:1'
"""
BETA = ALPHA.replace("v1alpha1", "v1beta1").replace("workerCount", "workerReplicas")
OTHER = "apiVersion: v1\nkind:   ConfigMap\nmetadata: {name: c}\ndata:\n      mode:  '0755'   # as it is\n"
STASH = "trainjobs.ml.example.com/stash"


def test_standard_input_to_standard_output(crdhook):
    result = crdhook("convert", "-", "--to=v1beta1", stdin=f"# licence\n---\n{OTHER}---\n{ALPHA}")
    assert (result.exit_code, result.stdout, result.stderr) == (0, f"# licence\n---\n{OTHER}---\n{BETA}", "")


def test_json_output_is_one_object_or_a_list(crdhook):
    one = crdhook("convert", "-", "--to=ml.example.com/v1beta1", "-ojson", stdin=ALPHA)
    several = crdhook("convert", "-", "--to=v1beta1", "-ojson", stdin=f"{ALPHA}---\n{OTHER}")
    assert json.loads(one.stdout) == yaml.safe_load(BETA)
    items = [yaml.safe_load(BETA), yaml.safe_load(OTHER)]
    assert json.loads(several.stdout) == {"apiVersion": "v1", "kind": "List", "items": items}


def test_files_are_joined_as_documents(crdhook):
    Path("a.yaml").write_text(f"---\n{ALPHA}---\n")
    Path("b.json").write_text(json.dumps(yaml.safe_load(ALPHA)))
    Path("c.yml").write_text(OTHER[:-1])
    printed = crdhook("convert", ".", "a.yaml", "--to=v1beta1").stdout
    assert list(yaml.safe_load_all(printed)) == list(map(yaml.safe_load, (BETA, BETA, OTHER)))


@pytest.mark.parametrize(("api_version", "kind"), [("v1", "List"), ("ml.example.com/v1alpha1", "TrainJobList")])
def test_a_list_stays_a_list(crdhook, api_version, kind):
    items = "".join(f"  {line}\n" for line in ALPHA.splitlines()[2:])
    before = (
        f"apiVersion: {api_version}\nkind: {kind}\nitems:\n" + f"- apiVersion: ml.example.com/v1alpha1\n{items}" * 2
    )
    after = before.replace("v1alpha1", "v1beta1").replace("workerCount", "workerReplicas")
    assert crdhook("convert", "-", "--to=v1beta1", stdin=before).stdout == after


@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n")],
)
def test_in_place_keeps_everything_else(crdhook, mark, encoding, newline):
    def saved(text):
        return mark + f"{OTHER}--- # next\n{text}---\n".replace("\n", newline).encode(encoding)

    Path("repo/.git").mkdir(parents=True)
    (job := Path("job.yaml")).write_bytes(saved(ALPHA))
    job.chmod(0o640)
    Path("repo/link.yaml").symlink_to("../job.yaml")
    untouched = {"repo/other.yaml": OTHER, "repo/values.yaml": "- a\n", "repo/.git/job.yaml": ALPHA, "repo/a.md": "{"}
    for name, text in untouched.items():
        Path(name).write_text(text)
        os.utime(name, (1, 1))
    result = crdhook("convert", "repo", "--to=v1beta1", "--in-place")
    assert (result.stdout, result.stderr) == ("", "converted 1 object in 1 file\n")
    assert (job.read_bytes(), job.stat().st_mode & 0o777) == (saved(BETA), 0o640)
    assert Path("repo/link.yaml").is_symlink()
    assert {Path(name).stat().st_mtime for name in untouched} == {1}
    assert crdhook("convert", "repo", "--to=v1beta1", "-i").stderr == "converted 0 objects in 0 files\n"


def test_one_bad_file_stops_every_write(crdhook):
    Path("a.yaml").write_text(ALPHA)
    Path("b.yaml").write_text(ALPHA.replace("v1alpha1", "v9"))
    Path("c.yaml").write_text(ALPHA + "spec: {}\n")
    result = crdhook("convert", ".", "--to=v1beta1", "--in-place")
    assert (result.exit_code, Path("a.yaml").read_text()) == (1, ALPHA)
    assert 'b.yaml:2: apiVersion: TrainJob has no version "v9"; it has v1alpha1, v1beta1' in result.stderr
    assert "c.yaml:10: duplicate key 'spec'" in result.stderr


def test_a_failed_write_leaves_the_file_whole(crdhook, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("a.yaml").write_text(ALPHA)
    monkeypatch.setattr(os, "fsync", full)
    result = crdhook("convert", "a.yaml", "--to=v1beta1", "--in-place")
    assert (result.exit_code, os.listdir(), Path("a.yaml").read_text()) == (1, ["a.yaml"], ALPHA)
    assert "a.yaml: cannot be written: No space left on device" in result.stderr


def test_diff_previews(crdhook):
    Path("a.yaml").write_text(ALPHA)
    result = crdhook("convert", "a.yaml", "--to=v1beta1", "--diff")
    assert (result.exit_code, Path("a.yaml").read_text()) == (0, ALPHA)
    assert [line for line in result.stdout.splitlines() if line[0] in "+-"] == [
        "--- a.yaml",
        "+++ a.yaml",
        "-apiVersion: ml.example.com/v1alpha1",
        "+apiVersion: ml.example.com/v1beta1",
        "-    workerCount: 5   # one per GPU",
        "+    workerReplicas: 5   # one per GPU",
    ]


def test_the_stash_is_announced_and_brings_the_fields_back(crdhook):
    down = crdhook("convert", "-", "--to=v1alpha1", stdin=BETA + "    priority: 7\n")
    assert STASH in yaml.safe_load(down.stdout)["metadata"]["annotations"]
    assert "spec.priority" in down.stderr
    assert "--no-stash" in down.stderr
    assert crdhook("convert", "-", "--to=v1beta1", stdin=down.stdout).stdout == BETA + "    priority: 7\n"


def test_no_stash_says_what_is_lost(crdhook):
    result = crdhook("convert", "-", "--to=v1alpha1", "--no-stash", stdin=BETA + "    priority: 7\n")
    assert result.stdout == ALPHA
    assert "cannot express spec.priority as written, so it is lost" in result.stderr


def test_a_result_that_the_target_refuses_gets_a_warning(crdhook):
    result = crdhook("convert", "-", "--to=v1beta1", stdin=ALPHA.replace("workerCount", "psReplicas"))
    assert "warning: in v1beta1, spec.workerReplicas is required" in result.stderr


def test_faults_that_a_rule_would_pass_over_get_warnings(crdhook):
    result = crdhook("convert", "-", "--to=v1beta1", stdin=ALPHA.replace("workerCount", "workercount") + "    env: 1\n")
    assert ":8: warning: spec.workercount: is unknown in v1alpha1" in result.stderr
    assert ":10: warning: spec.env: should be of type array in v1alpha1, not 1" in result.stderr


APP = """
from pydantic import create_model
from crdhook import Resource, Unconvertible, transform

def root(**fields):
    return create_model("Root", spec=(create_model("Spec", **fields), ...))

def number(text):
    if not text.isdigit():
        raise Unconvertible("is not a number")
    return int(text)

versions = {"v1": root(mode=(str, "a"), size=(str | None, None)), "v2": root(mode=(str, "b"), size=(int | None, None))}
thing = Resource("example.com", "Thing", versions, "v2")
thing.step("v1", "v2", transform("spec.size", number, str))
"""


def test_changed_defaults_and_declined_values_get_warnings(crdhook, tmp_path):
    (app := tmp_path / "things.py").write_text(APP)
    thing = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  size: big\n"
    warnings = crdhook("convert", "-", "--to=v2", app=app, stdin=thing).stderr
    assert "<stdin>:5: warning: spec.size: transform('spec.size') declined: is not a number" in warnings
    assert 'spec.mode defaults to "a" through v1 but not v2; set it' in warnings


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["-", "--to=v2"], 1, "no kind has this version; the app has TrainJob.ml.example.com (v1alpha1, v1beta1)"),
        (["absent.yaml", "--to=v1beta1"], 1, "absent.yaml: cannot be read: No such file"),
        ([".", "--to=v1beta1"], 1, "no objects in ."),
        (["-", "--to=v1beta1", "--in-place"], 2, "needs files"),
        (["-", "--to=v1beta1", "--diff", "-ojson"], 2, "leave out -o"),
    ],
)
def test_mistakes(crdhook, args, code, message):
    result = crdhook("convert", *args, stdin=ALPHA)
    assert (result.exit_code, result.stdout) == (code, "")
    assert message in result.stderr


@pytest.mark.parametrize("command", [["convert", "--to=v1beta1"], ["validate"]])
def test_offline_commands_import_no_client_and_no_server(request, command):
    argv = [sys.executable, "-Ximporttime", "-m", "crdhook", *command, "conversions/samples"]
    done = subprocess.run(argv, cwd=request.config.rootpath, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"pydantic", "kubernetes", "aiohttp", "hypothesis", "cryptography"} == {"pydantic"}

"""What the lifecycle commands share, and the parts of them that need no cluster."""

import json
import re
import shlex
import socket

import click
import pytest
from pydantic import BaseModel

from crdhook import CrdhookError, Resource, list_to_map, removed, rename, transform
from crdhook.app.loading import load_app
from crdhook.app.resource import kind_of
from crdhook.cli.reports import ProgressLine, finish, table
from crdhook.cluster.client import ApiClient
from crdhook.jsontree.paths import show
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.report import Report
from crdhook.lifecycle.retire import Retirement, real_data, stashed_versions
from crdhook.transforms import duration_to_seconds, integer_to_quantity, quantity_to_integer, seconds_to_duration
from support import ROOT, main
from support.app_files import resources_of
from support.world import crdhook

APP = f"--app={ROOT / 'conversions'}"
COMMANDS = ["diff", "audit", "migrate TrainJob", "retire TrainJob v1alpha1", "doctor", "unregister"]


@pytest.mark.long
@pytest.mark.parametrize("command", COMMANDS)
def test_no_kubeconfig_and_no_cluster_are_one_line_each(command, tmp_path):
    path = tmp_path / "kubeconfig"
    missing = crdhook(*command.split(), APP, f"--kubeconfig={path}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"name": "c", "cluster": {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}}
        context = {"name": "c", "context": {"cluster": "c"}}
        path.write_text(json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "c"}))
        unreachable = crdhook(*command.split(), APP, f"--kubeconfig={path}")
    writes = command.split()[0] in ("migrate", "retire", "unregister")
    using = [f'Using context "c" at {cluster["cluster"]["server"]}'] if writes else []
    for result, first, cause in ((missing, [], "no kubeconfig at"), (unreachable, using, "cannot reach the cluster")):
        *before, line = result.stderr.splitlines()
        assert before == first
        assert (result.exit_code, result.stdout) == (1, "") and cause in line


@pytest.mark.parametrize("command", COMMANDS[2:4])
@pytest.mark.parametrize(("flag", "reason"), [("-nteam", "all namespaces"), ("--qps=nan", "0 for no limit")])
def test_wrong_usage(command, flag, reason):
    result = crdhook(*command.split(), APP, flag)
    assert result.exit_code == 2 and reason in result.stderr


def test_the_table_keeps_text_as_text_and_says_what_it_leaves_out():
    report = Report("things.example.com", "Done.")
    report.add("info", "note", "a", "[red]\x1b[2Jx\ny")
    for number in range(23):
        report.add("error", "failed", f"n{number}", "broke", "mend it")
    lines = click.unstyle(table(report)).splitlines()
    assert lines[1:3] == ["LEVEL    CHECK   SUBJECT  FINDING", "error    failed  n0       broke"]
    assert lines[-4:] == [
        "         fix: mend it",
        r"info     note    a        [red]\x1b[2Jx\ny",
        "... and 3 more of error failed; -o json lists them",
        "Done.",
    ]


def test_the_json_format_is_frozen(capsys):
    report = Report("things.example.com", "Done.")
    report.add("warning", "served", "v1", "is served", "stop")
    report.counts["objects"] = 2
    with pytest.raises(click.exceptions.Exit):
        finish([report], "json")
    finding = {"level": "warning", "check": "served", "subject": "v1", "message": "is served", "fix": "stop"}
    resource = {"name": "things.example.com", "ok": True, "summary": "Done.", "counts": {"objects": 2}}
    expected = {"format": 1, "ok": True, "resources": [resource | {"findings": [finding]}]}
    assert json.loads(capsys.readouterr().out) == expected


def test_progress_estimates_from_the_rate_so_far(monkeypatch, capsys):
    progress = ProgressLine()
    for now, done in ((0, 1), (0.5, 2), (20, 101), (21, 102)):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        progress(done, 1001)
    assert capsys.readouterr().err == "101 of 1,001 objects, about 0:03:00 left\n"


class Pair(BaseModel):
    name: str
    value: str


class Inner(BaseModel):
    size: int | None = None


class Old(BaseModel):
    wait: str | None = None
    disk: str | None = None
    release: str | None = None
    inner: Inner | None = None
    pairs: list[Pair] | None = None
    retries: int = 3


class New(BaseModel):
    wait: int | None = None
    disk: int | None = None
    release: float | None = None
    size: int | None = None
    pairs: dict[str, str] | None = None


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ({"wait": "90s", "disk": "1024Mi", "inner": {}}, []),
        ({"wait": "0.5m", "disk": "1073741824"}, []),
        ({"wait": "90.5s", "disk": "1500m"}, ["disk", "wait"]),
        ({"wait": "soon"}, ["wait"]),
        ({"release": "1.10"}, ["release"]),
        ({"pairs": [{"name": "b", "value": ""}, {"name": "a", "value": ""}]}, []),
        ({"pairs": [{"name": "b", "value": "1"}, {"name": "a", "value": ""}, {"name": "b", "value": "2"}]}, ["pairs"]),
        ({"retries": 3}, []),
        ({"retries": 4}, ["retries"]),
    ],
)
def test_spellings_are_told_from_data(fields, data):
    thing = Resource("example.com", "Thing", versions={"v1": Old, "v2": New}, storage="v2")
    thing.step(
        "v1",
        "v2",
        transform("wait", up=duration_to_seconds, down=seconds_to_duration),
        transform("disk", up=quantity_to_integer, down=integer_to_quantity),
        transform("release", up=float, down=str),
        rename("inner.size", "size"),
        list_to_map("pairs"),
        removed("retries"),
    )
    stored = thing.convert({"apiVersion": "example.com/v1", "kind": "Thing", **fields}, "v2")
    converter = kind_of(thing).converter
    assert stashed_versions(converter, stored) == {"v1"}
    assert [show(path) for path, _ in real_data(converter, stored, "v1")] == data


def test_an_app_without_the_first_version_reads_the_stashes_that_remain():
    source = (ROOT / "examples/promotion/__init__.py").read_text()
    [full] = [each for each in resources_of(ROOT / "examples/promotion") if "global" not in repr(each)]
    shorter = re.sub(r'"v1alpha1": Version\(.*?\), |    resource\.step\("v1alpha1".*\n', "", source)
    exec(shorter, scope := {"__name__": "shorter"})
    spec = {"discountPercentage": 5, "couponCode": "X", "expiresAt": "2030-01-01T00:00:00Z"}
    obj = {"apiVersion": "shop.example.com/v1", "kind": "Promotion", "metadata": {"name": "p"}}
    obj["spec"] = spec | {"approval": {"by": "a", "ticket": "T-1"}}
    stored = full.convert(full.convert(obj, "v1alpha1"), "v1beta1")
    assert "annotations" in stored["metadata"] and len(scope["promotion"].crd()["spec"]["versions"]) == 2
    assert scope["promotion"].convert(stored, "v1") == obj


def test_ownership_follows_a_chain_of_steps():
    converter = load_app(ROOT / "examples/promotion").named("Promotion").converter

    def entry(version, fields):
        return {"manager": "m", "apiVersion": f"shop.example.com/{version}", "fieldsV1": {"f:spec": fields}}

    old = entry("v1alpha1", {".": {}, "f:code": {}, "f:audience": {}, "f:approver": {}, "f:absent": {}})
    spec = {"discountPercentage": 5, "couponCode": "X", "audience": "Members", "approval": {"by": "a", "ticket": "T"}}
    obj = {"apiVersion": "shop.example.com/v1", "kind": "Promotion", "metadata": {"managedFields": [old]}, "spec": spec}
    expected = {".": {}, "f:couponCode": {}, "f:audience": {}, "f:approval": {"f:by": {}}}
    assert moved_entries(converter, obj, "v1alpha1") == [entry("v1", expected)]


def test_a_version_in_the_middle_cannot_be_retired_first():
    kind = load_app(ROOT / "examples/promotion").named("Promotion")
    migration = Migration(ApiClient().paced(), kind.crd, ProgressLine(), dry_run=True, settle=0)
    with pytest.raises(CrdhookError, match="retire and delete v1alpha1 first"):
        Retirement(migration, kind, "v1beta1", drop_data=False)


def test_the_commands_in_the_runbook_parse():
    lines = re.findall(r"^(?:\$ |.*\| )?crdhook (.*?)(?: +[#>|].*)?$", (ROOT / "docs/releases.md").read_text(), re.M)
    used = [shlex.split(line) for line in lines]
    assert {name for name, *_ in used} >= {"wait", "diff", "audit", "migrate", "retire"}
    for name, *arguments in used:
        main.get_command(None, name).make_context(name, arguments)

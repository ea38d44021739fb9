"""The rules that `crdhook init --from-crd` guesses."""

import json

import pytest

from support.app_files import resources_of
from support.shapes import crd


@pytest.fixture
def drafted(run, tmp_path):
    def drafted(older, newer):
        (tmp_path / "crd.json").write_text(json.dumps(crd(v1=older, v2=newer)))
        assert run("init", tmp_path / "p", "--from-crd", tmp_path / "crd.json").exit_code == 0
        resources_of(tmp_path / "p/conversions")
        lines = (tmp_path / "p/conversions/thing.py").read_text().splitlines()
        return [line.strip()[:-1].replace('"', "").replace("spec.", "") for line in lines if line.endswith("),")]

    return drafted


def test_nested_lists_of_one_object_leave_nothing_to_do(drafted, run, tmp_path):
    older, newer = {"n": int}, {"n": int}
    for _ in range(10):
        older, newer = {"a": [older], "all": [{"n": int}]}, {"a": newer, "all": [{"n": int}]}
    assert drafted(older, newer) == [f"list_to_item({'.'.join('a' * depth)})" for depth in range(1, 11)]
    assert run("check", "--app", tmp_path / "p/conversions", "--count", 30).exit_code == 0


@pytest.mark.parametrize(
    ("older", "newer", "rule"),
    [
        ({"host": str}, {"hostname": bool, "hosts": [str]}, "item_to_list(host, to=hosts)"),
        ({"zones": [str]}, {"zones": str}, "list_to_item(zones)"),
        ({"address": str}, {"host": str, "port": int}, "split(address, into=[host, port], by=:)"),
        ({"image": str}, {"image": {"tag": str, "repo": str}}, "split(image, into=[image.repo, image.tag], by=:)"),
        ({"sizeGb": int}, {"size": str}, "number_to_quantity(sizeGb, to=size, unit=Gi)"),
        (
            {"storageGB": int},
            {"storage": {"class": str, "size": str}},
            "number_to_quantity(storageGB, to=storage.size, unit=Gi)",
        ),
        ({"version": str}, {"versionPolicy": str, "pgVersion": str}, "rename(version, pgVersion)"),
        (
            {"storageClass": str},
            {"backup": {"storageClass": str}, "storage": {"class": str}},
            "rename(storageClass, storage.class)",
        ),
        ({"size": int}, {"backup": {"volume": {"size": int}}, "disk": {"size": int}}, "rename(size, disk.size)"),
    ],
)
def test_a_guess_is_the_nearest_and_has_a_todo(drafted, older, newer, rule):
    guess, question, *_ = drafted(older, newer)
    assert guess == rule
    assert question.startswith("todo(")

"""`--check-mode`, and the flags of `validate` that are about look-ups."""

import json
from pathlib import Path

import pytest

from crdhook.admission.checks import ADJUSTABLE, FIXED
from support import ROOT

APP = "tests/support/apps/shelves.py"
CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: site}\n"
SHELF = "apiVersion: example.com/v1\nkind: Shelf\nmetadata: {name: %s}\nspec: %s\n"
USER = SHELF % ("a", "{config: site}")


@pytest.mark.parametrize("command", ["serve", "manifests"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("not_rad=warn", "the app has no check 'not_rad'; did you mean not_red?"),
        ("zzz=off", "name one of: answer, config_exists, convertible,"),
        ("not_red", "is not CHECK=deny"),
        ("not_red=audit", "is not CHECK=deny"),
        ("not_red=off,not_pink=off", "repeat the flag"),
        ("inherit_tier=off", "is a mutator"),
        ("stash-room=warn", "must stay at deny: one object with no room for its stash breaks every LIST"),
        ("legacy-room=off", "must stay at warn"),
    ],
)
def test_a_wrong_mode_is_an_error_at_start(crdhook, monkeypatch, command, value, message):
    monkeypatch.setattr("crdhook.server.logs.configure", lambda level: None)  # it would outlast the test
    result = crdhook(command, f"--check-mode={value}", app=APP)
    assert result.exit_code == 2
    assert message in result.stderr


def test_manifests_changes_only_the_server_s_arguments(crdhook):
    modes = ["not_red=off", "stash-room=deny", "config_exists=off", "not_red=warn"]
    plain = json.loads(crdhook("manifests", "-ojson", app=APP).stdout)["items"]
    moded = json.loads(crdhook("manifests", "-ojson", *(f"--check-mode={each}" for each in modes), app=APP).stdout)[
        "items"
    ]
    [changed] = [obj for obj in moded if obj not in plain]
    assert changed["spec"]["template"]["spec"]["containers"][0]["args"][-3:] == [
        "--check-mode=config_exists=off",
        "--check-mode=not_red=warn",
        "--check-mode=stash-room=deny",
    ]


def test_the_manual_names_every_built_in_check():
    page = (ROOT / "docs/admission.md").read_text()
    assert [name for name in (*ADJUSTABLE, *FIXED) if f"`{name}`" not in page] == []


def test_validate_looks_up_in_with_and_among_its_inputs(crdhook):
    Path("site.yaml").write_text(CONFIG)
    alone = crdhook("validate", "-", app=APP, stdin=USER)
    assert alone.exit_code == 1
    assert "spec.config: names no ConfigMap" in alone.stdout
    assert "--with" in alone.stderr
    assert crdhook("validate", "-", "--with=site.yaml", app=APP, stdin=USER).stderr == "1 valid, 0 invalid\n"
    assert crdhook("validate", "-", app=APP, stdin=f"{USER}---\n{CONFIG}").exit_code == 0


def test_validate_shows_an_object_the_others_and_its_own_old_self(crdhook):
    count = json.dumps({"ask": json.dumps(["list", "example.com/v2", "Shelf"])})
    Path("new.yaml").write_text(f"{SHELF % ('b', count)}---\n{SHELF % ('a', '{}')}")
    Path("old.yaml").write_text(f"{SHELF % ('a', '{}')}---\n{SHELF % ('b', '{}')}")
    assert '[1, "example.com/v2 Shelf a"]' in crdhook("validate", "new.yaml", app=APP).stdout
    assert '[2, "example.com/v2 Shelf b"]' in crdhook("validate", "new.yaml", "--old=old.yaml", app=APP).stdout


def test_validate_skips_a_check_and_says_so(crdhook):
    result = crdhook("validate", "-", "--skip=config_exists", app=APP, stdin=USER)
    assert (result.exit_code, result.stderr) == (0, "note: the check config_exists was skipped\n1 valid, 0 invalid\n")
    result = crdhook("validate", "-", "--skip=config_exist", app=APP, stdin=USER)
    assert (result.exit_code, "did you mean config_exists?" in result.stderr) == (2, True)


def test_validate_needs_all_of_with(crdhook):
    Path("bad.yaml").write_text("a: [")
    result = crdhook("validate", "-", "--with=bad.yaml", app=APP, stdin=USER)
    assert (result.exit_code, "--with could not be read" in result.stderr) == (1, True)
    assert crdhook("validate", "-", "--with=-", app=APP, stdin=USER).exit_code == 2

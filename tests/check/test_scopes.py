"""`crdhook check` verifies the `reads` of a function, and suggests them."""

import copy
import json
import re
from ast import literal_eval

import pytest
from click.testing import CliRunner

from crdhook import function
from support import main
from support.app_files import checked
from support.sketch import stepped

SHARED = {"mode": str, "tls": {"port": int, "name": str}, "items": [{"n": int, "rest": str}], "pools": {"*": int}}


def declare(use, reads=None):
    """The function moves spec.a to spec.b, unless `use(obj)` is true."""

    def move(old, new):
        def edit(obj):
            if isinstance(obj.get("spec"), dict) and old in obj["spec"] and not use(obj):
                obj["spec"][new] = obj["spec"].pop(old)

        return edit

    rule = function(move("a", "b"), move("b", "a"), ["spec.a", "spec.b"], reads=reads)
    return stepped(SHARED | {"a": int}, SHARED | {"b": int}, rule)


def scope_faults(resource):
    return [each["message"].splitlines()[1] for each in checked(resource, 150) if each["check"] == "scope"]


def suggested_reads(resource):
    said = "".join(each["message"] + each["fix"] for each in checked(resource, 1))
    return [literal_eval(each) for each in re.findall(r"add reads=(\[(?:'[^']*',? ?)*\])", said)]


USES = {
    "nothing": (lambda obj: False, []),
    "a value that no object has": (lambda obj: obj["spec"].get("mode") == "very rare", ["spec.mode"]),
    "a nested value": (lambda obj: obj["spec"].get("tls", {}).get("port") == 443, ["spec.tls.port"]),
    "presence": (lambda obj: "tls" in obj["spec"], ["spec.tls"]),
    "items": (lambda obj: any(each.get("n") for each in obj["spec"].get("items", ())), ["spec.items[*].n"]),
    "a map": (lambda obj: obj["spec"].get("pools", {}).get("main"), ["spec.pools"]),
    "labels": (lambda obj: obj["metadata"].get("labels", {}).get("old"), ["metadata.labels"]),
    "a field that does not exist": (lambda obj: obj["spec"].get("ghost"), []),
    "all of spec": (lambda obj: len(json.dumps(obj["spec"])) > 60, ["spec"]),
    "a count": (lambda obj: len(obj["spec"]) > 2, ["spec"]),
    "an exact type": (lambda obj: type(obj["spec"]) is dict and "mode" in obj["spec"], ["spec"]),
    "a copy": (lambda obj: "port" in copy.deepcopy(obj["spec"].get("tls", {})), ["spec.tls"]),
}


@pytest.mark.long
@pytest.mark.parametrize(("use", "reads"), USES.values(), ids=USES)
def test_the_suggestion_is_what_the_function_uses_and_passes(use, reads):
    assert suggested_reads(declare(use)) == [reads]
    assert scope_faults(declare(use, reads)) == []
    assert suggested_reads(declare(use, reads)) == []


@pytest.mark.parametrize("name", [name for name, (_, reads) in USES.items() if reads])
def test_a_list_that_is_too_short_is_a_fault(name):
    [message] = scope_faults(declare(USES[name][0], []))
    assert message.endswith("to reads")


def test_the_fault_names_the_field_even_if_no_object_shows_its_effect():
    use, _ = USES["a value that no object has"]
    assert scope_faults(declare(use, [])) == ["the function uses spec.mode, and is not given it; add it to reads"]


@pytest.mark.parametrize("use", [lambda obj: len(json.dumps(obj)) > 150, lambda obj: len(obj) > 3])
def test_nothing_is_suggested_that_would_change_a_result(use):
    assert suggested_reads(declare(use)) == []


APP = """
from pydantic import BaseModel
from crdhook import Resource, function

class Old(BaseModel):
    a: int | None = None
    mode: str | None = None
class New(BaseModel):
    b: int | None = None
    mode: str | None = None
class V1(BaseModel):
    spec: Old
class V2(BaseModel):
    spec: New

def move(old, new):
    def edit(obj):
        spec = obj.get("spec") or {{}}
        if old in spec and spec.get("mode") != "off":
            spec[new] = spec.pop(old)
    return edit

thing = Resource("example.com", "Thing", {{"v1": V1, "v2": V2}}, "v2")
thing.step("v1", "v2", function(move("a", "b"), move("b", "a"), ["spec.a", "spec.b"], reads={}))
"""


@pytest.mark.parametrize(
    ("reads", "code", "line"),
    [(None, 0, "add reads=['spec.mode']"), ([], 1, "the function uses spec.mode"), (["spec.mode"], 0, ": ok (")],
)
def test_the_command(tmp_path, reads, code, line):
    (app := tmp_path / "app.py").write_text(APP.format(reads))
    result = CliRunner().invoke(main, ["check", f"--app={app}", "--count=100"])
    assert (result.exit_code, line in result.output) == (code, True), result.output
    assert ("add reads=" in result.output) == (reads is None)

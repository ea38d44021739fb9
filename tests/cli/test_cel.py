"""CEL rules in `validate`, `check`, `init` and the test support, with the extra and without it."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from crdhook.app.resource import kind_of
from crdhook.check.generate import Generator
from crdhook.testing import Client, assert_allowed, assert_denied
from support.cel import BOOLEAN, INTEGER, STRING, array, crd_of, probe, resource_of, ruled, struct, without_rules

SPEC = ruled(
    struct(
        min=INTEGER,
        max=INTEGER,
        zone=ruled(STRING, {"rule": "self == oldSelf", "message": "is immutable"}),
        ids=ruled(array(INTEGER) | {"maxItems": 200}, "self.all(a, self.exists_one(b, a == b))"),
    )
    | {"required": ["min", "max"]},
    {
        "rule": "self.min <= self.max",
        "messageExpression": "'must be at least %d'.format([self.min])",
        "fieldPath": ".max",
    },
)
APP = "from crdhook import Resource\nprobe = Resource.from_crd('crd.json')\n"
MANIFEST = "apiVersion: example.com/v1\nkind: Probe\nmetadata: {name: a}\nspec:\n  min: 2\n  max: 3\n  zone: a\n"
WITHOUT_THE_EXTRA = """
import sys
sys.modules["cel_expr_python"] = None
from crdhook.cli.main import main
main()
"""


@pytest.fixture
def app(tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(crd_of(struct(spec=SPEC))))
    (tmp_path / "app.py").write_text(APP)
    return tmp_path / "app.py"


def test_validate_names_the_line_and_judges_updates(crdhook, app):
    too_low = crdhook("validate", "-", app=app, stdin=MANIFEST.replace("3", "1"))
    assert (too_low.exit_code, too_low.stdout) == (1, "<stdin>:6: spec.max: must be at least 2 (Probe a)\n")
    Path("old.yaml").write_text(MANIFEST.replace("3", "1"))
    unchanged = crdhook("validate", "old.yaml", "--old=old.yaml", app=app)
    assert (unchanged.exit_code, "warning: spec.max: must be at least 2" in unchanged.stderr) == (0, True)
    moved = crdhook("validate", "-", "--old=old.yaml", app=app, stdin=MANIFEST.replace("zone: a", "zone: b"))
    assert moved.stdout == "<stdin>:7: spec.zone: is immutable (Probe a)\n"


def test_validate_says_when_rules_did_not_run(crdhook, app):
    mistyped = crdhook("validate", "-", app=app, stdin=MANIFEST.replace("3", "x"))
    assert "the CEL rules of probes.example.com run only once" in mistyped.stderr
    long = crdhook("validate", "-", app=app, stdin=f"{MANIFEST}  ids: {list(range(150))}\n")
    assert (long.exit_code, long.stderr) == (1, "0 valid, 0 invalid, 1 could not be judged\n")
    assert long.stdout.startswith("<stdin>:8: spec.ids: the CEL rule")
    assert long.stdout.endswith("or pass --skip cel:spec.ids\n")


@pytest.mark.parametrize(("name", "code"), [("cel:spec.ids", 0), ("cel", 0), ("cel:spec", 1), ("cel:spec.id", 2)])
def test_a_rule_without_a_verdict_passes_only_by_its_name(crdhook, app, name, code):
    long = f"{MANIFEST}  ids: {list(range(150))}\n"
    assert crdhook("validate", "-", f"--skip={name}", app=app, stdin=long).exit_code == code
    assert crdhook("validate", "-", f"--skip={name}", app=app, stdin=long.replace("max: 3", "max: 1")).exit_code


def test_check_compiles_every_rule(crdhook, app):
    assert "3 CEL rules compiled, but cost is not estimated" in crdhook("check", "--count=5", app=app).stdout


def test_check_refuses_a_misspelt_field(crdhook, app):
    Path("crd.json").write_text(Path("crd.json").read_text().replace("<= self.max", "<= self.maxx"))
    misspelt = crdhook("check", app=app)
    assert misspelt.exit_code == 1
    assert 'v1: spec: the CEL rule "self.min <= self.maxx" does not compile: undefined field' in misspelt.stdout
    assert "rule compile error" in crdhook("validate", "-", app=app, stdin=MANIFEST).stdout


@pytest.mark.parametrize(("command", "code"), [(["validate", "-"], 1), (["check", "--count=5"], 0)])
def test_without_the_extra_the_rules_are_skipped(app, command, code):
    arguments = [sys.executable, "-c", WITHOUT_THE_EXTRA, *command, f"--app={app}"]
    done = subprocess.run(arguments, input=MANIFEST, capture_output=True, text=True, cwd=app.parent)
    assert done.returncode == code
    assert "were skipped" in done.stdout + done.stderr
    assert "pip install 'crdhook[cel]'" in done.stdout + done.stderr
    assert "1 valid" not in done.stderr
    assert "compiled" not in done.stdout


NO_RULES = """
import sys
import crdhook.testing, crdhook.server.process
from crdhook.cli.main import main
for args in ("init", "check --count=5", "validate conversions/samples"):
    assert not main(args.split(), standalone_mode=False), args
print("loaded:", sorted({"cel_expr_python", "google.protobuf"} & sys.modules.keys()))
"""


def test_an_app_without_rules_never_loads_the_engine(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", NO_RULES], cwd=tmp_path, text=True).endswith("loaded: []\n")
    assert "[cel]" not in (tmp_path / "requirements.txt").read_text()


def test_init_asks_for_the_extra(run, app, tmp_path):
    run("init", tmp_path / "p", "--from-crd", tmp_path / "crd.json")
    assert (tmp_path / "p/requirements.txt").read_text().endswith(".whl[cel]\n")


def test_the_client_runs_rules_on_every_kind_of_write(tmp_path):
    status = struct(done=ruled(BOOLEAN, "self || !oldSelf"), replicas=INTEGER)
    crd = crd_of(struct(spec=SPEC, status=status))
    scale = {"specReplicasPath": ".spec.min", "statusReplicasPath": ".status.replicas"}
    crd["spec"]["versions"][0]["subresources"] = {"status": {}, "scale": scale}
    client, old = (
        Client(resource_of(crd, tmp_path)),
        probe(spec={"min": 1, "max": 2, "zone": "a"}, status={"done": True}),
    )
    assert_allowed(client.create(old))
    assert_denied(client.update(probe(spec=old["spec"] | {"zone": "b"}), old=old), "spec.zone", "is immutable")
    assert_denied(client.update_status(old | {"status": {"done": False}}, old=old), "status.done", "failed rule")
    assert_denied(client.scale(old, 3), "spec.max", "must be at least 3")
    assert_allowed(client.delete(probe(spec={"min": 3, "max": 2})))
    with pytest.warns(UserWarning, match="was skipped"):
        reply = client.create(probe(spec={"min": 1, "max": 2, "ids": list(range(150))}))
    assert [warning.path for warning in reply.warnings] == ["spec.ids"]


def test_generated_objects_obey_the_rules(tmp_path):
    fields = {
        "min": INTEGER,
        "max": ruled(INTEGER, "self > 41"),
        "image": ruled(STRING, "self.startsWith('registry/')"),
        "code": ruled(STRING, "self.matches('^[A-F]{3}-[0-9]+$')"),
        "site": ruled(STRING, "isURL(self)"),
        "ports": ruled(array(struct(name=STRING) | {"required": ["name"]}), "self.all(a, self.exists_one(b, a == b))"),
    }
    spec = struct(**fields, a=INTEGER, b=INTEGER) | {"required": list(fields)}
    crd = crd_of(struct(spec=ruled(spec, "self.min < self.max", "has(self.a) != has(self.b)")) | {"required": ["spec"]})
    client = Client(resource_of(crd, tmp_path))

    def allowed(source):
        generator, definition = Generator(random.Random(0).randrange), kind_of(resource_of(source, tmp_path)).crd
        return sum(client.create(generator.object(definition, "v1")).allowed for _ in range(40))

    assert allowed(without_rules(crd)) == 0
    assert allowed(crd) >= 36

"""ARCHITECTURE.md describes the code as it is."""

import ast
import re
import tomllib

from support import ROOT

PAGE = (ROOT / "ARCHITECTURE.md").read_text()
PACKAGE = ROOT / "webhook/crdhook"
# The generated models of Kubernetes' types have Kubernetes' names.
MODULES = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py") if path.parent.name != "k8s"]
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
DEFINITIONS = [node for module in MODULES for node in module.body if isinstance(node, ast.ClassDef | FUNCTIONS)]


def section(heading):
    return PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def test_the_layers_are_those_that_import_linter_checks():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    rows = re.findall(r"^\| (`.*?) \|", section("Layers"), re.MULTILINE)
    assert [re.findall(r"\w+", row) for row in rows] == [re.findall(r"\w+", layer) for layer in contract["layers"]]


def test_the_traced_functions_exist():
    defined = {node.name for node in DEFINITIONS}
    for node in DEFINITIONS:
        defined |= {f"{node.name}.{inner.name}" for inner in node.body if isinstance(inner, FUNCTIONS)}
    named = set(re.findall(r"`([A-Z][\w.]+|[a-z_]+)`", section("One object, down and up") + section("Processes")))
    assert len(named) > 20
    assert named - defined == set()

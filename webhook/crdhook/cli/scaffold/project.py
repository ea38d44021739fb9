"""A new project's files, by path. A kind's own files start with its module."""

import keyword
import re
import sys
from importlib.resources import files
from pathlib import Path
from string import Template

from crdhook.cli.scaffold import drafts, vendoring
from crdhook.errors import DefinitionError
from crdhook.files.crd import read_crd
from crdhook.files.emit import dump
from crdhook.laws.generate import Generator, Unsatisfiable
from crdhook.models.crd import dns_labels
from crdhook.schema.definition import Definition

Files = dict[str, bytes]


def _render(template: str, **fields: str) -> bytes:
    text = (files(__package__) / "templates" / f"{template}.tmpl").read_text(encoding="utf-8")
    return Template(text).substitute(fields).encode()


def _module(kind: str) -> str:
    name = kind.lower().replace("-", "_")
    # An app's loader passes over the modules that are not part of one.
    return f"{name}_api" if keyword.iskeyword(name) or name in ("conftest", "tests", "setup") else name


def _require_names(group: str, kind: str) -> None:
    from pydantic import BaseModel, create_model

    from crdhook.resource import Resource

    model: type[BaseModel] = create_model("Empty", spec=(dict[str, str], ...))
    Resource(group, kind, {"v1": model}, "v1")
    if not re.fullmatch("[A-Z][A-Za-z0-9]*", kind):
        raise DefinitionError(f"the kind {kind!r} must be letters and digits in CamelCase, such as TrainJob")


def fresh(group: str, kind: str) -> Files:
    _require_names(group, kind)
    module = _module(kind)
    specs = {"v1alpha1": {"size": 3}, "v1beta1": {"replicas": 3, "paused": True}}
    made = {f"conversions/{module}.py": _render("kind.py", group=group, kind=kind)}
    for version, spec in specs.items():
        sample = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "demo"}}
        text = dump(sample | {"spec": {"image": "nginx:1.29", "timeout": "90s"} | spec})
        made[f"conversions/samples/{module}-{version}.yaml"] = text.encode()
    return made | {f"tests/test_{module}.py": _render("test_kind.py", module=module)}


def adopted(path: Path) -> Files:
    definition = Definition(read_crd(path))
    _require_names(definition.group, definition.kind)
    dns_labels(f"{path}: {definition.kind}", "versions", definition.versions)  # they become file names and code
    module = _module(definition.kind)
    imports, steps = drafts.steps(definition)
    made = {
        f"conversions/{module}.py": _render(
            "adopted.py", kind=definition.kind, module=module, imports=imports, steps=steps
        ),
        f"conversions/{module}.crd.yaml": path.read_bytes(),
        f"tests/test_{module}.py": _render("test_adopted.py", module=module),
    }
    simplest = Generator(lambda _: 0)
    for version in definition.served:
        try:
            sample, spec = simplest.object(definition, version), definition.versions[version].schema.child("spec")
            sample |= {"spec": simplest.value(spec, name="spec")} if spec else {}
        except Unsatisfiable:
            continue
        made[f"conversions/samples/{module}-{version}.yaml"] = dump(sample).encode()
    return made


def shared() -> Files:
    name, wheel = vendoring.wheel()
    return {
        "README.md": _render("README.md"),
        "Dockerfile": _render("Dockerfile", python=f"{sys.version_info.major}.{sys.version_info.minor}"),
        ".dockerignore": b".*\n**/__pycache__\ncerts\ntests\n",
        ".gitignore": b"__pycache__/\n.hypothesis/\n.pytest_cache/\n.venv/\ncerts/\n",
        "requirements.txt": f"-c constraints.txt\n./vendor/{name}\n".encode(),
        "constraints.txt": vendoring.constraints().encode(),
        f"vendor/{name}": wheel,
        "conversions/__init__.py": b"",
        "tests/__init__.py": b"# Makes pytest put the project's folder on the import path.\n",
    }

"""A new project's files: those of a kind, which is `fresh` or `adopted`, and those that all kinds share."""

import keyword
import re
import sys
from collections import Counter
from importlib.resources import files
from random import Random
from string import Template
from typing import NamedTuple

from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.obey_rules import obey_rules
from crdhook.cli.scaffold import drafts, vendoring
from crdhook.errors import DefinitionError
from crdhook.files.crd import FileObject, well_formed
from crdhook.files.emit import dump
from crdhook.jsontree.values import Object
from crdhook.schema.crd import Crd
from crdhook.schema.names import GROUP, dns_labels

Files = dict[str, bytes]
"""Contents by path within the project."""


class KindFiles(NamedTuple):
    """What a project has for one kind."""

    module: str
    """The path of its Python module, which is one of the files."""
    files: Files
    todos: int = 0


def _render(template: str, **fields: str) -> bytes:
    text = (files(__package__) / "templates" / f"{template}.tmpl").read_text(encoding="utf-8")
    return Template(text).substitute(fields).encode()


def _module(kind: str) -> str:
    """The name of the kind's module: one that can be imported, and that `load_app` does not skip."""
    name = re.sub("[-.]", "_", kind.lower())
    if keyword.iskeyword(name) or name in ("conftest", "tests", "setup"):
        return f"{name}_api"
    if name.startswith("test_"):
        return f"api_{name}"
    return name


def _require_names(group: str, kind: str) -> None:
    """Refuse a group or a kind that `Resource` would refuse, before a project is written with it."""
    from pydantic import BaseModel, create_model

    from crdhook.app.resource import Resource

    model: type[BaseModel] = create_model("Empty", spec=(dict[str, str], ...))
    Resource(group, kind, {"v1": model}, "v1")
    if not re.fullmatch("[A-Z][A-Za-z0-9]*", kind):
        raise DefinitionError(f"the kind {kind!r} must be letters and digits in CamelCase, such as TrainJob")


def fresh(group: str, kind: str) -> KindFiles:
    """An example kind with two versions: its module, a sample in each version, and its tests."""
    _require_names(group, kind)
    module = _module(kind)
    specs = {"v1alpha1": {"size": 3}, "v1beta1": {"replicas": 3, "paused": True}}
    made = {f"conversions/{module}.py": _render("kind.py", group=group, kind=kind)}
    for version, spec in specs.items():
        sample = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "demo"}}
        text = dump(sample | {"spec": {"image": "nginx:1.29", "timeout": "90s"} | spec})
        made[f"conversions/samples/{module}-{version}.yaml"] = text.encode()
    made[f"tests/test_{module}.py"] = _render("test_kind.py", module=module)
    return KindFiles(f"conversions/{module}.py", made)


def adopted(crds: list[FileObject]) -> list[KindFiles]:
    """For each CRD: a module with drafted steps, a copy of the CRD, a test, and samples."""
    definitions = [_definition(crd) for crd in crds]
    uses = Counter(_module(definition.kind) for definition in definitions)
    made = []
    for crd, definition in zip(crds, definitions, strict=True):
        module = _module(definition.kind)
        if uses[module] > 1:  # two groups have this kind
            module = _module(f"{definition.kind}.{definition.group}")
        made.append(_adopted(crd, definition, module))
    return made


def _definition(crd: FileObject) -> Crd:
    """Refuses names that the API server would, since they become file names and code."""
    definition = Crd(well_formed(crd))
    where = f"{crd.document.source.name}: {definition.kind}"
    dns_labels(where, "kind", [definition.kind.lower()])
    dns_labels(where, "versions", definition.versions)
    if not GROUP.fullmatch(definition.group):
        raise crd.error(("spec", "group"), "must be a lower-case domain name, such as example.com")
    return definition


def _adopted(crd: FileObject, definition: Crd, module: str) -> KindFiles:
    draft = drafts.draft(definition)
    made = {
        f"conversions/{module}.py": _render(
            "adopted.py", kind=definition.kind, module=module, imports=draft.imports, steps=draft.code
        ),
        f"conversions/{module}.crd.yaml": crd.text().encode(),
        f"tests/test_{module}.py": _render("test_adopted.py", module=module),
    }
    for version in definition.served:
        try:
            sample = _simplest_object(definition, version)
        except Unsatisfiable:
            continue
        made[f"conversions/samples/{module}-{version}.yaml"] = dump(sample).encode()
    return KindFiles(f"conversions/{module}.py", made, draft.todos)


def _simplest_object(crd: Crd, version: str) -> Object:
    """An object with only what the schema requires, and with a `spec` even where that is optional."""
    generator = Generator(lambda _: 0)  # the first of each choice is the simplest
    sample = generator.object(crd, version)
    if spec := crd.versions[version].schema.child("spec"):
        sample["spec"] = generator.value(spec, name="spec")
    return obey_rules(Generator(Random(0).randrange), crd.versions[version].schema, sample)


def shared(*, with_cel: bool) -> Files:
    """The files that a project has once, however many kinds it holds."""
    name, wheel = vendoring.wheel()
    extras = "[cel]" if with_cel else ""
    return {
        "README.md": _render("README.md"),
        "Dockerfile": _render("Dockerfile", python=f"{sys.version_info.major}.{sys.version_info.minor}"),
        ".dockerignore": b".*\n**/__pycache__\ncerts\ntests\n",
        ".gitignore": b"__pycache__/\n.hypothesis/\n.pytest_cache/\n.venv/\ncerts/\n",
        "requirements.txt": f"-c constraints.txt\n./vendor/{name}{extras}\n".encode(),
        "constraints.txt": vendoring.constraints().encode(),
        f"vendor/{name}": wheel,
        "conversions/__init__.py": b"",
        "tests/__init__.py": b"# Makes pytest put the project's folder on the import path.\n",
    }

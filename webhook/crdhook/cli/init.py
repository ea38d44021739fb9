"""`crdhook init`: write a project that works at once."""

import io
import keyword
import re
import shlex
import sys
from base64 import urlsafe_b64encode
from collections import Counter
from contextlib import suppress
from hashlib import sha256
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from random import Random
from string import Template
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import click
from click.core import ParameterSource

from crdhook.cel.rules import RULES
from crdhook.check.generate import Generator, Unsatisfiable, obey_rules
from crdhook.cli import drafts
from crdhook.errors import CrdhookError, DefinitionError
from crdhook.files.crd import FileObject, choose_crds, named_files, objects_in, well_formed
from crdhook.files.scalars import dump
from crdhook.jsontree.values import Object
from crdhook.problems import counted
from crdhook.schema.crd import GROUP, Crd, dns_labels

# The installed crdhook as a wheel, so that a project's image builds with no crdhook on a package index.

_PACKAGE = Path(__file__).parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: crdhook\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel() -> tuple[str, bytes]:
    """The file's name and content. The same installation gives the same bytes."""
    installed = metadata.distribution("crdhook")
    stem = f"crdhook-{installed.version}"
    sources = (path for path in sorted(_PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    members = {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sources}
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        members[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in members.items()]
    members[record] = "".join([*rows, f"{record},,\n"]).encode()
    return f"{stem}-py3-none-any.whl", _zipped(members)


def _zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            entry = ZipInfo(name)  # has a fixed date
            entry.external_attr = 0o100644 << 16  # a regular file, rw-r--r--
            archive.writestr(entry, content, ZIP_DEFLATED)
    return buffer.getvalue()


def _digest(content: bytes) -> str:
    """A hash as a wheel's RECORD spells it."""
    return urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")


def constraints() -> str:
    """Pins crdhook's dependencies at the versions installed, which are those that the project's tests run with."""
    pins: dict[str, str] = {}
    waiting = list(metadata.requires("crdhook") or ())
    while waiting:
        requirement = waiting.pop()
        name = _package_name(requirement)
        only_for_another_extra = re.search(r"\bextra\s*==(?!\s*['\"]cel['\"])", requirement)
        if name in pins or only_for_another_extra:
            continue
        with suppress(metadata.PackageNotFoundError):  # for another platform, or the CEL engine
            pins[name] = metadata.version(name)
            waiting += metadata.requires(name) or ()
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def _package_name(requirement: str) -> str:
    """The normalised name: `Typing_Extensions>=4` gives `typing-extensions`."""
    name = re.split(r"[^-\w.]", requirement)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


# A new project's files: those of a kind, which is `fresh` or `adopted`, and those that all kinds share.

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
    name, packed = wheel()
    extras = "[cel]" if with_cel else ""
    return {
        "README.md": _render("README.md"),
        "Dockerfile": _render("Dockerfile", python=f"{sys.version_info.major}.{sys.version_info.minor}"),
        ".dockerignore": b".*\n**/__pycache__\ncerts\ntests\n",
        ".gitignore": b"__pycache__/\n.hypothesis/\n.pytest_cache/\n.venv/\ncerts/\n",
        "requirements.txt": f"-c constraints.txt\n./vendor/{name}{extras}\n".encode(),
        "constraints.txt": constraints().encode(),
        f"vendor/{name}": packed,
        "conversions/__init__.py": b"",
        "tests/__init__.py": b"# Makes pytest put the project's folder on the import path.\n",
    }


# The command.


@click.command("init")
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option("--group", default="example.com", show_default=True, help="The API group.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    help="The kind, in CamelCase. Default: Widget. With --from-crd, a kind to adopt; default: all. May be repeated.",
)
@click.option(
    "--from-crd",
    "paths",
    metavar="PATH",
    multiple=True,
    type=click.Path(allow_dash=True),
    help="Adopt the CRDs in this file or folder, or - for stdin, and draft their steps. May be repeated.",
)
@click.pass_context
def init_command(
    context: click.Context, folder: Path, group: str, kinds: tuple[str, ...], paths: tuple[str, ...]
) -> None:
    """Write a working project: a kind with two versions, samples, tests and a Dockerfile.

    It overwrites nothing. In a project that exists, it adds the kind and keeps the shared files.
    """
    if paths and context.get_parameter_source("group") is not ParameterSource.DEFAULT:
        raise click.UsageError("--from-crd takes the group from the file; leave out --group")
    if paths:
        made = adopted(choose_crds(objects_in(paths), kinds, named_files(paths)))
    else:
        made = [fresh(group, kind) for kind in kinds or ["Widget"]]
    own: Files = {}
    for kind in made:
        own |= kind.files
    if taken := [name for name in own if _exists(folder / name)]:
        raise CrdhookError(f"{folder / taken[0]} exists, so nothing was written; name another folder or another --kind")
    with_cel = any(RULES.encode() in content for content in own.values())
    _write(folder, own | shared(with_cel=with_cel))
    _print_next_steps(folder, made)


def _print_next_steps(folder: Path, made: list[KindFiles]) -> None:
    unfinished = [f"{folder / kind.module} has {counted(kind.todos, 'todo')}." for kind in made if kind.todos]
    if unfinished:
        advice = "Each hides a field from the other version, and fails the tests and `crdhook check` until it is gone."
        click.echo("\n".join(["", *unfinished, advice]), err=True)
    commands = "pytest && crdhook check && crdhook dev"
    if folder != Path():
        commands = f"cd {shlex.quote(str(folder))} && {commands}"
    click.echo(f"\nNext: {commands}", err=True)


def _write(folder: Path, files: Files) -> None:
    """Write those of the files that do not exist. Writes none if a file stands where one of them needs a folder."""
    for name in files:
        for parent in (folder / name).parents:
            if _exists(parent) and not parent.is_dir():
                raise CrdhookError(f"{parent} is not a folder, so nothing was written; move it, or name another folder")
    done = []
    for name, content in sorted(files.items()):
        path = folder / name
        if _exists(path):
            done.append(f"kept  {path}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
        done.append(f"wrote {path}")
    click.echo("\n".join(done))  # only now, since a closed pipe ends the command


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this counts a broken link."""
    return path.is_symlink() or path.exists()

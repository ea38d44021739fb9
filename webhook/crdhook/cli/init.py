"""`crdhook init`: write a project that works at once."""

import shlex
from pathlib import Path

import click
from click.core import ParameterSource

from crdhook.cli.scaffold import project
from crdhook.errors import CrdhookError
from crdhook.schema.cel.rules import RULES
from crdhook.text import counted


@click.command("init")
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option("--group", default="example.com", show_default=True, help="The API group.")
@click.option("--kind", default="Widget", show_default=True, help="The kind, in CamelCase.")
@click.option(
    "--from-crd",
    "crd",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Adopt this CRD, and draft its steps from the differences between its schemas.",
)
@click.pass_context
def command(context: click.Context, folder: Path, group: str, kind: str, crd: Path | None) -> None:
    """Write a working project: a kind with two versions, samples, tests and a Dockerfile.

    It overwrites nothing. In a project that exists, it adds the kind and keeps the shared files.
    """
    if crd and any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in ("group", "kind")):
        raise click.UsageError("--from-crd takes the group and the kind from the file; leave out --group and --kind")
    own = project.adopted(crd) if crd else project.fresh(group, kind)
    if taken := [name for name in own if _exists(folder / name)]:
        raise CrdhookError(f"{folder / taken[0]} exists, so nothing was written; name another folder or another kind")
    with_cel = any(RULES.encode() in content for content in own.values())
    _write(folder, own | project.shared(with_cel=with_cel))
    module = next(iter(own))
    if guesses := own[module].count(b"# REVIEW"):
        click.echo(f"\n{folder / module} has {counted(guesses, 'guessed rule')}, each marked REVIEW.", err=True)
    commands = "pytest && crdhook check && crdhook serve"
    if folder != Path():
        commands = f"cd {shlex.quote(str(folder))} && {commands}"
    click.echo(f"\nNext: {commands}", err=True)


def _write(folder: Path, files: project.Files) -> None:
    """Write those of the files that do not exist. Writes none if a file stands where one of them needs a folder."""
    for name in files:
        for parent in (folder / name).parents:
            if _exists(parent) and not parent.is_dir():
                raise CrdhookError(f"{parent} is not a folder, so nothing was written; move it, or name another folder")
    for name, content in sorted(files.items()):
        path = folder / name
        if _exists(path):
            click.echo(f"kept  {path}")
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
        click.echo(f"wrote {path}")


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this counts a broken link."""
    return path.is_symlink() or path.exists()

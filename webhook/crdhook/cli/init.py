"""`crdhook init`: write a project that works at once."""

import shlex
from pathlib import Path

import click
from click.core import ParameterSource

from crdhook.cel.rules import RULES
from crdhook.cli.scaffold import project
from crdhook.errors import CrdhookError
from crdhook.files.crd import choose_crds, named_files, objects_in
from crdhook.text import counted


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
def command(context: click.Context, folder: Path, group: str, kinds: tuple[str, ...], paths: tuple[str, ...]) -> None:
    """Write a working project: a kind with two versions, samples, tests and a Dockerfile.

    It overwrites nothing. In a project that exists, it adds the kind and keeps the shared files.
    """
    if paths and context.get_parameter_source("group") is not ParameterSource.DEFAULT:
        raise click.UsageError("--from-crd takes the group from the file; leave out --group")
    if paths:
        made = project.adopted(choose_crds(objects_in(paths), kinds, named_files(paths)))
    else:
        made = [project.fresh(group, kind) for kind in kinds or ["Widget"]]
    own: project.Files = {}
    for kind in made:
        own |= kind.files
    if taken := [name for name in own if _exists(folder / name)]:
        raise CrdhookError(f"{folder / taken[0]} exists, so nothing was written; name another folder or another --kind")
    with_cel = any(RULES.encode() in content for content in own.values())
    _write(folder, own | project.shared(with_cel=with_cel))
    _print_next_steps(folder, made)


def _print_next_steps(folder: Path, made: list[project.KindFiles]) -> None:
    unfinished = [f"{folder / kind.module} has {counted(kind.todos, 'todo')}." for kind in made if kind.todos]
    if unfinished:
        advice = "Each hides a field from the other version, and fails the tests and `crdhook check` until it is gone."
        click.echo("\n".join(["", *unfinished, advice]), err=True)
    commands = "pytest && crdhook check && crdhook dev"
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

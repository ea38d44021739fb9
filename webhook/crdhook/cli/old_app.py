"""For `crdhook diff --old-app`: an earlier release of the app, in a process of its own.

Two releases have modules of the same names, and may each set up a library, so no process can import both.
"""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import click

from crdhook.app.loading import App, load_app
from crdhook.check.releases import HookOutline, Release, hook_outlines, release_of
from crdhook.cli.inputs import read_samples, samples_folder
from crdhook.errors import ConversionError, CrdhookError
from crdhook.jsontree.values import Object
from crdhook.schema.crd import Crd
from crdhook.workers.child import limited


class OldKind(NamedTuple):
    crd: Crd
    release: Release | None
    """None if the old app does not convert the kind."""
    hooks: list[HookOutline]
    samples: list[Object]


@contextmanager
def old_kinds(location: str, new_location: str) -> Iterator[list[OldKind]]:
    """Enter it before the new app is loaded, as it forks."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_serve, args=(location, new_location, theirs, ours))
    process.start()
    theirs.close()

    def convert(name: str, obj: Object, version: str) -> Object:
        ours.send((name, obj, version))
        converted: Object = _receive(ours)
        return converted

    with closing(ours):
        kinds = []
        for manifest, named, hooks, samples in _receive(ours):
            crd = Crd(manifest)
            release = None if named is None else Release(crd, named, partial(convert, crd.name))
            kinds.append(OldKind(crd, release, hooks, samples))
        yield kinds


def _receive(connection: Connection) -> Any:
    try:
        answer = connection.recv()
    except EOFError:  # the old app has passed a limit, and its supervisor has said which
        raise click.ClickException("the old app was stopped") from None
    if isinstance(answer, CrdhookError):
        raise answer
    return answer


def _serve(location: str, new_location: str, connection: Connection, other_end: Connection) -> None:
    """The other process: it describes the old app, and then converts with it until the pipe is closed."""
    other_end.close()
    with limited(), suppress(EOFError, ConnectionError, KeyboardInterrupt):
        try:
            app = _load_apart(location, new_location)
            has_own_samples = samples_folder(Path(location)).resolve() != samples_folder(Path(new_location)).resolve()
            samples = read_samples(app, Path(location)) if has_own_samples else {}
        except (CrdhookError, OSError) as error:
            connection.send(CrdhookError(str(error)))
            return

        releases = {kind.crd.name: release_of(kind.require_converter()) for kind in app.converted}
        outlines = []
        for kind in app.kinds:
            named = releases[kind.crd.name].named if kind.converter else None
            outlines.append((kind.crd.manifest, named, hook_outlines(kind), samples.get(kind, [])))
        connection.send(outlines)

        while True:
            name, obj, version = connection.recv()
            try:
                connection.send(releases[name].convert(obj, version))
            except ConversionError as error:
                connection.send(ConversionError(str(error)))


def _load_apart(location: str, new_location: str) -> App:
    """Refuses an old app that is partly made of the new one, which would hide changes."""
    old, new = Path(location).resolve(), Path(new_location).resolve()
    hidden = set(_import_folders(new)) - set(_import_folders(old))
    sys.path = [entry for entry in sys.path if Path(entry).resolve() not in hidden]
    sys.path += map(str, _import_folders(old))  # last, so that the app's files hide no installed module
    sys.meta_path.insert(0, _OwnPackages(old))

    imported_before = set(sys.modules)
    app = load_app(location)
    for name in sorted(sys.modules.keys() - imported_before):
        file = Path(getattr(sys.modules[name], "__file__", None) or old).resolve()
        if file.is_relative_to(new) and not file.is_relative_to(old):
            raise CrdhookError(
                f"the old app {location} imports {name} from the new one, {file}; check out the whole of its "
                "release, as `git worktree add ../old TAG` does, and name the app in there"
            )
    return app


class _OwnPackages:
    """For `sys.meta_path`: the name of the app's package means this copy, even if another is installed."""

    def __init__(self, app: Path) -> None:
        self._folders = {package.name: package.parent for package in _packages(app)}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._folders or name in sys.stdlib_module_names:
            return None
        return PathFinder.find_spec(name, [str(self._folders[name])])


def _packages(app: Path) -> list[Path]:
    """The app if it is a folder, and the packages that it is in, innermost first."""
    around = takewhile(lambda folder: (folder / "__init__.py").exists(), app.parents)
    return [app, *around] if app.is_dir() else list(around)


def _import_folders(app: Path) -> list[Path]:
    """Where an app's absolute imports may start: beside it, and beside each of its packages."""
    if not app.exists():  # a module's name
        return [Path.cwd()]
    folders = [app.parent, *(package.parent for package in _packages(app))]
    if app.is_file():
        folders.append(app.parent.parent)  # its folder is a package even without an __init__.py
    return list(dict.fromkeys(folders))

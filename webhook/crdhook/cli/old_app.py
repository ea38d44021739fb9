"""For `crdhook diff --old-app`: the kinds that two apps share, and the objects to convert with both."""

import sys
from collections import defaultdict
from importlib.machinery import ModuleSpec, PathFinder
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import click

from crdhook.app import Kind
from crdhook.app.loading import App, load_app
from crdhook.check.releases import Comparison, Release, lost_hooks
from crdhook.cli.inputs import read_samples, samples_folder
from crdhook.errors import CrdhookError
from crdhook.files.crd import FileObject
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.report import Report
from crdhook.problems import Finding

# Two releases of an app in one process, though their folders and modules have the same names.


class Imports:
    """One app's own modules and import path. They are in `sys` only inside `with`, where its code is to run.

    Libraries are shared, and stay imported.
    """

    def __init__(self, own: Path, other: Path) -> None:
        own_folders, other_folders = _import_folders(own), _import_folders(other)
        self._packages = {package.name: package.parent for package in _packages(own)}
        hidden = set(other_folders) - set(own_folders)
        self._path = [entry for entry in sys.path if Path(entry).resolve() not in hidden]
        self._path += map(str, own_folders)  # last, so that the app's files hide no installed module
        self._library_folders = {Path(entry).resolve() for entry in sys.path} - {*own_folders, *other_folders}
        self._outer_path: list[str] = []
        self._known = set(sys.modules)
        self._module_count = 0
        self.modules: dict[str, ModuleType] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """For `sys.meta_path`: the name of the app's package means this copy, even if another is installed."""
        if name not in self._packages or name in sys.stdlib_module_names:
            return None
        return PathFinder.find_spec(name, [str(self._packages[name])])

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)
        self._outer_path, sys.path = sys.path, self._path
        sys.modules.update(self.modules)
        self._module_count = len(sys.modules)

    def __exit__(self, *_: object) -> None:
        if len(sys.modules) != self._module_count:  # also later on, since a rule may import as it runs
            self._take_new_modules()
        for name in self.modules:
            sys.modules.pop(name, None)
        self._path, sys.path = sys.path, self._outer_path
        sys.meta_path.remove(self)

    def _take_new_modules(self) -> None:
        folders = {Path(entry).resolve() for entry in sys.path} - self._library_folders
        for name in sorted(sys.modules.keys() - self._known):  # a package comes before its modules
            package = name.partition(".")[0]
            module = sys.modules[name]
            if package in self.modules or (package == name and _is_directly_in(module, folders)):
                self.modules[name] = module
            self._known.add(name)


def _is_directly_in(module: ModuleType, folders: set[Path]) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return any(Path(place).resolve().parent in folders for place in places if place)


class SeparateApp(NamedTuple):
    app: App
    imports: Imports


def load_both(old_location: str, new_location: str) -> tuple[SeparateApp, SeparateApp]:
    """The old app and the new. Refuses an old one that is partly made of the new, which would hide changes."""
    old_place, new_place = Path(old_location).resolve(), Path(new_location).resolve()
    old = _load(old_location, Imports(old_place, new_place))
    for name, module in old.imports.modules.items():
        file = Path(getattr(module, "__file__", None) or old_place).resolve()
        if file.is_relative_to(new_place) and not file.is_relative_to(old_place):
            raise CrdhookError(
                f"the old app {old_location} imports {name} from the new one, {file}; check out the whole of its "
                "release, as `git worktree add ../old TAG` does, and name the app in there"
            )
    return old, _load(new_location, Imports(new_place, old_place))


def _load(location: str, imports: Imports) -> SeparateApp:
    with imports:
        return SeparateApp(load_app(location), imports)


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


# For `crdhook diff --old-app`: the kinds that two apps share, and the objects to convert with both.


class OldApp:
    """Loads both apps, with the samples of each."""

    def __init__(self, old_location: str, new_location: str) -> None:
        self.old, self.new = load_both(old_location, new_location)
        self._shared: dict[str, tuple[Kind, Kind]] = {}
        """The old and the new kind, by the name of the new one's CRD."""
        for new in self.new.app.converted:
            old = self.old.app.find(new.crd.group, new.crd.kind)
            if old and old.converter:
                self._shared[new.crd.name] = old, new
        self._objects: dict[Kind, list[Object]] = defaultdict(list)
        self._objects |= read_samples(self.new.app, Path(new_location))
        if samples_folder(Path(old_location)).resolve() != samples_folder(Path(new_location)).resolve():
            self._objects |= read_samples(self.old.app, Path(old_location))

    def take_objects(self, given: list[FileObject]) -> int:
        """Keep those that both apps can convert. Returns how many that is."""
        taken = 0
        for found in given:
            group, _, version = str(member(found.value, "apiVersion")).rpartition("/")
            new = self.new.app.find(group, str(member(found.value, "kind")))
            if new is None or new.crd.name not in self._shared:
                continue
            if all(version in kind.crd.versions for kind in self._shared[new.crd.name]):
                self._objects[new].append(found.value)
                taken += 1
            else:
                skipped = found.error(("apiVersion",), f"{version!r} is not in both apps, so the object is skipped")
                click.echo(f"note: {skipped}", err=True)
        return taken

    def lost_hooks(self) -> dict[str, list[Finding]]:
        """By the name of each kind that has lost any. A CRD that has left the app is a finding by itself."""
        found = {}
        for old in self.old.app.kinds:
            new = self.new.app.find(old.crd.group, old.crd.kind)
            if (new or not old.converter) and (findings := list(lost_hooks(old, new))):
                found[(new or old).crd.name] = findings
        return found

    def compare_conversions(self, report: Report) -> None:
        """Add each field that reads differently to the report of a kind, if both apps have that."""
        if report.resource not in self._shared:
            return
        old, new = self._shared[report.resource]
        comparison = Comparison(
            Release(old.require_converter(), self.old.imports), Release(new.require_converter(), self.new.imports)
        )
        for obj in self._objects[new] + self._objects[old]:
            comparison.try_given(obj)
        comparison.try_generated()
        report.findings += comparison.findings()
        report.counts["objects"] = comparison.objects

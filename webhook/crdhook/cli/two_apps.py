"""Two releases of an app in one process, though their folders and modules have the same names."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from crdhook.app.loading import App, load_app
from crdhook.errors import CrdhookError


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

"""An app: the resources at the top level of a file, a folder's modules, or an importable module."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from crdhook.errors import CrdhookError, DefinitionError
from crdhook.resource import Kind, Resource, kind_of


class App:
    def __init__(self, resources: Iterable[Resource]) -> None:
        self.resources = list(dict.fromkeys(resources))
        self.kinds = sorted(map(kind_of, self.resources), key=lambda kind: kind.definition.name)
        self.by_name = {kind.definition.name: kind for kind in self.kinds}
        self._by_kind: dict[tuple[str, str], Kind] = {}
        for kind in self.kinds:
            definition = kind.definition
            if self._by_kind.setdefault((definition.group, definition.kind), kind) is not kind:
                raise DefinitionError(f"{definition.name} is declared twice; keep one Resource for it")
            kind.converter.require_complete()

    def find(self, group: str, kind: str) -> Kind | None:
        return self._by_kind.get((group, kind))

    def named(self, name: str) -> Kind:
        """The kind that a user means by a kind, a plural or a CRD's name, in any case."""
        found = [
            kind
            for kind in self.kinds
            if name.lower() in (kind.definition.kind.lower(), kind.definition.plural, kind.definition.name)
        ]
        if len(found) != 1:
            names = ", ".join(kind.definition.name for kind in found or self.kinds)
            raise CrdhookError(f"{name!r} is {'ambiguous' if found else 'not in this app'}; name one of: {names}")
        return found[0]

    def summary(self) -> str:
        """The kinds and versions served, for messages about one that is not."""
        definitions = (kind.definition for kind in self.kinds)
        return "; ".join(f"{d.kind}.{d.group} ({', '.join(d.versions)})" for d in definitions)


def load_app(location: str | Path) -> App:
    try:
        modules = list(_modules(str(location)))
    except Exception as error:
        raise DefinitionError(f"cannot load the app {location}: {_explain(error)}") from error
    resources = [value for module in modules for value in vars(module).values() if isinstance(value, Resource)]
    if not resources:
        raise DefinitionError(f"the app {location} has no Resource at the top level of a module; declare one there")
    return App(resources)


def _explain(error: Exception) -> str:
    """The error with the last line of the user's own code that led to it."""
    libraries = (str(Path(__file__).parent), sys.prefix, sys.base_prefix, "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    where = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    return where + (str(error) if isinstance(error, CrdhookError) else f"{type(error).__name__}: {error}")


def _modules(location: str) -> Iterator[ModuleType]:
    path = Path(location).resolve()
    if path.is_dir():
        yield from _with_submodules(_package(path))
    elif path.is_file():
        if path.suffix != ".py":
            raise DefinitionError("an app is Python; load a CRD file from there with Resource.from_crd(path)")
        _search(path.parent)
        yield importlib.import_module(f"{_package(path.parent).__name__}.{path.stem}")
    else:
        _search(Path.cwd())
        parts = location.split(".")
        if not all(part.isidentifier() for part in parts) or importlib.util.find_spec(parts[0]) is None:
            raise DefinitionError("no such file, folder or module; pass --app, or start one with `crdhook init`")
        yield from _with_submodules(importlib.import_module(location))


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _package(folder: Path) -> ModuleType:
    """Import a folder under its own name, so that its modules can import each other, unless that name is taken."""
    _search(folder.parent)
    importlib.invalidate_caches()
    name = folder.name
    found = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    if found and [Path(place).resolve() for place in found.submodule_search_locations or ()] == [folder]:
        return importlib.import_module(name)
    name = f"_crdhook_app_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    if name not in sys.modules:
        init = folder / "__init__.py"
        spec = importlib.util.spec_from_file_location(name, init) if init.exists() else None
        spec = spec or importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        if spec.loader and init.exists():
            spec.loader.exec_module(module)
    return sys.modules[name]


def _with_submodules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not found.name.startswith(("_", "test_")) and found.name not in ("conftest", "tests", "setup"):
            yield from _with_submodules(importlib.import_module(f"{module.__name__}.{found.name}"))

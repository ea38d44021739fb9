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

from crdhook.app import Kind
from crdhook.app.resource import Declaration, kind_of
from crdhook.errors import CrdhookError, DefinitionError


class App:
    """The kinds that one server answers for. Refuses a kind that is declared twice or lacks a step."""

    def __init__(self, resources: Iterable[Declaration]) -> None:
        self.resources = list(dict.fromkeys(resources))
        self.kinds = sorted(map(kind_of, self.resources), key=lambda kind: kind.crd.name)
        self.converted = [kind for kind in self.kinds if kind.converter]
        """The kinds whose CRDs and conversion are the app's own. The others have only checks and mutators."""
        self.by_name = {kind.crd.name: kind for kind in self.kinds}
        self._by_kind: dict[tuple[str, str], Kind] = {}
        for kind in self.kinds:
            crd = kind.crd
            if self._by_kind.setdefault((crd.group, crd.kind), kind) is not kind:
                raise DefinitionError(f"{crd.name} is declared twice; keep one Resource or Builtin for it")
        by_configuration: dict[str, Kind] = {}
        for kind in self.kinds:
            if by_configuration.setdefault(kind.configuration_name, kind) is not kind:
                raise DefinitionError(f"two kinds have configurations named {kind.configuration_name}; change a name=")
            kind.require_complete()

    def find(self, group: str, kind: str) -> Kind | None:
        """The kind that an object with this API group and `kind` belongs to, or None if it is not the app's."""
        return self._by_kind.get((group, kind))

    def named(self, name: str) -> Kind:
        """The kind that a user means by a kind, a plural or a CRD's name, in any case."""
        wanted = name.lower()
        found = [kind for kind in self.kinds if wanted in (kind.crd.kind.lower(), kind.crd.plural, kind.crd.name)]
        if not found:
            raise CrdhookError(f"{name!r} is not in this app; name one of: {_crd_names(self.kinds)}")
        if len(found) > 1:
            raise CrdhookError(f"{name!r} is ambiguous; name one of: {_crd_names(found)}")
        return found[0]

    def summary(self) -> str:
        """The kinds and versions served, for messages about one that is not."""
        parts = []
        for kind in self.kinds:
            crd = kind.crd
            name = f"{crd.kind}.{crd.group}".rstrip(".")
            parts.append(f"{name} ({', '.join(crd.versions)})")
        return "; ".join(parts)


def _crd_names(kinds: list[Kind]) -> str:
    return ", ".join(kind.crd.name for kind in kinds)


def load_app(location: str | Path) -> App:
    """Import a file, a folder or a dotted module name, and collect its kinds. This is what `--app` takes."""
    try:
        modules = list(_modules(str(location)))
    except Exception as error:
        raise DefinitionError(f"cannot load the app {location}: {_explain(error)}") from error
    resources: list[Declaration] = []
    for module in modules:
        resources += [value for value in vars(module).values() if isinstance(value, Declaration)]
    if not resources:
        raise DefinitionError(
            f"the app {location} has no Resource at the top level of a module, nor a Builtin; add one"
        )
    return App(resources)


def _explain(error: Exception) -> str:
    """The error with the last line of the user's own code that led to it."""
    libraries = (str(Path(__file__).parent), sys.prefix, sys.base_prefix, "<")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    message = str(error)
    if not isinstance(error, CrdhookError):
        message = f"{type(error).__name__}: {message}"
    if not frames:
        return message
    return f"{frames[-1].filename}:{frames[-1].lineno}: {message}"


def _modules(location: str) -> Iterator[ModuleType]:
    """Import the app's modules. A file is imported as part of its folder, so that relative imports work in it."""
    path = Path(location).resolve()
    if path.is_dir():
        yield from _with_submodules(_package(path))
    elif path.is_file():
        if path.suffix != ".py":
            raise DefinitionError("an app is Python; load a CRD file from there with Resource.from_crd(path)")
        _add_to_import_path(path.parent)
        yield importlib.import_module(f"{_package(path.parent).__name__}.{path.stem}")
    else:
        _add_to_import_path(Path.cwd())
        parts = location.split(".")
        if not all(part.isidentifier() for part in parts) or importlib.util.find_spec(parts[0]) is None:
            raise DefinitionError("no such file, folder or module; pass --app, or start one with `crdhook init`")
        yield from _with_submodules(importlib.import_module(location))


def _add_to_import_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that the app's files hide no installed module


def _package(folder: Path) -> ModuleType:
    """Import a folder under its own name, so that its modules can import each other, unless that name is taken."""
    _add_to_import_path(folder.parent)
    importlib.invalidate_caches()
    if _importable_by_name(folder):
        return importlib.import_module(folder.name)
    alias = f"_crdhook_app_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    if alias not in sys.modules:
        _import_as(alias, folder)
    return sys.modules[alias]


def _importable_by_name(folder: Path) -> bool:
    """Whether `import <the folder's name>` would give this folder, and not some other module."""
    if not folder.name.isidentifier() or folder.name == "__main__":
        return False
    spec = importlib.util.find_spec(folder.name)
    if spec is None:
        return False
    return [Path(place).resolve() for place in spec.submodule_search_locations or ()] == [folder]


def _import_as(name: str, folder: Path) -> None:
    """Put the folder in `sys.modules` as a package of this name, and run its `__init__.py` if it has one."""
    init = folder / "__init__.py"
    spec = importlib.util.spec_from_file_location(name, init) if init.exists() else None
    if spec is None:
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    if spec.loader and init.exists():
        spec.loader.exec_module(module)


def _with_submodules(module: ModuleType) -> Iterator[ModuleType]:
    """The module and all below it, except for private modules, tests and `setup.py`."""
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not found.name.startswith(("_", "test_")) and found.name not in ("conftest", "tests", "setup"):
            yield from _with_submodules(importlib.import_module(f"{module.__name__}.{found.name}"))

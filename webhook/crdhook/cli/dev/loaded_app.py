"""The app as its files were at one moment, held in a process of its own.

The files change, but a version can only be cleared out of the cluster by the app that still had it.
"""

import importlib.util
import multiprocessing
import os
import signal
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from click.testing import CliRunner

import crdhook
from crdhook.app.loading import load_app
from crdhook.cli.main import main
from crdhook.cli.reports import table
from crdhook.cluster.client import ApiClient
from crdhook.errors import CrdhookError
from crdhook.jsontree.nesting import allow_deep_nesting
from crdhook.jsontree.values import Object
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.retire import vacate

_T = TypeVar("_T")
_MODULE = "_crdhook_loaded_app"
"""In the app's process, a module that holds its resources, so that `--app` finds them and not today's files."""
_LOAD_SECONDS = 60
_COMMAND_SECONDS = 600


class _Loaded(NamedTuple):
    files: dict[Path, object]
    error: str = ""
    summary: str = ""
    crds: tuple[Object, ...] = ()


class LoadedApp:
    """Loads the app at once. If that fails, `require_loaded` says why, and its files are known all the same."""

    def __init__(self, location: str, earlier_files: Iterable[Path] = ()) -> None:
        self.location = location
        earlier = {path: _stamp(path) for path in earlier_files}
        # Ctrl-C reaches every process of the terminal, and is for this one to act on.
        self._pool = multiprocessing.get_context("spawn").Pool(1, signal.signal, (signal.SIGINT, signal.SIG_IGN))
        try:
            loaded = self._call(_LOAD_SECONDS, _load, location)
        except CrdhookError as error:
            loaded = _Loaded({}, f"cannot load the app {location}: {error}")
        self._error = loaded.error
        self.files = earlier | loaded.files if loaded.error else loaded.files
        """What was read, each with its `_stamp` at the time. A load that failed may not have got to all of them."""
        self.summary = loaded.summary
        self.crds = {crd["metadata"]["name"]: crd for crd in loaded.crds}

    def require_loaded(self) -> None:
        if self._error:
            raise CrdhookError(self._error)

    def changed_files(self) -> list[Path]:
        return [path for path, stamp in self.files.items() if _stamp(path) != stamp]

    def run(self, *arguments: str) -> None:
        """Run a crdhook command on this app. If it fails, its output is raised."""
        self._call(_COMMAND_SECONDS, _run, arguments)

    def vacate(self, kubeconfig: Path, crd: str, versions: set[str]) -> None:
        """Take these versions out of etcd and managedFields. What only they can express stays in the stash."""
        self._call(_COMMAND_SECONDS, _vacate, str(kubeconfig), crd, versions)

    def close(self) -> None:
        self._pool.terminate()

    def _call(self, seconds: int, function: Callable[..., _T], *arguments: object) -> _T:
        try:
            return self._pool.apply_async(function, arguments).get(seconds)
        except multiprocessing.TimeoutError:
            raise CrdhookError(f"the app gave no answer in {seconds} s") from None


def _stamp(path: Path) -> object:
    """What changes when a file is saved, or when a package gains or loses a module."""
    try:
        if path.is_dir():
            return {*path.glob("[!.]*.py"), *path.glob("*/__init__.py")}
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _load(location: str) -> _Loaded:
    """In the app's process."""
    allow_deep_nesting()
    files = _record_reads(Path(location).resolve())
    try:
        app = load_app(location)
    except CrdhookError as error:
        return _Loaded(files, str(error))
    except SystemExit as error:
        return _Loaded(files, f"cannot load the app {location}: it calls exit({error.code!r})")
    module = sys.modules[_MODULE] = importlib.util.module_from_spec(ModuleSpec(_MODULE, None))
    vars(module).update({f"resource_{index}": resource for index, resource in enumerate(app.resources)})
    return _Loaded(files, "", app.summary(), tuple(kind.crd.manifest for kind in app.converted))


def _record_reads(app: Path) -> dict[Path, object]:
    """A dict that fills with what this process reads from now on, wherever it is: modules, CRD files and packages."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    skipped = tuple(f"{folder}{os.sep}" for folder in (*libraries, *crdhook.__path__, "/dev", "/proc", "/sys"))
    files = {app: _stamp(app)}

    def record(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir") or not isinstance(arguments[0], str | Path):
            return
        name = os.path.abspath(arguments[0])
        if name.endswith(".pyc") and "__pycache__" in name:
            name = os.path.abspath(importlib.util.source_from_cache(name))
        path = Path(name)
        if path in files or name.startswith(skipped):
            return
        is_read = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_read or os.path.exists(path / "__init__.py"):
            files[path] = _stamp(path)

    sys.addaudithook(record)
    return files


def _run(arguments: tuple[str, ...]) -> None:
    """In the app's process."""
    result = CliRunner().invoke(main, [*arguments, f"--app={_MODULE}"], catch_exceptions=False)
    if result.exit_code:
        raise CrdhookError(f"`crdhook {arguments[0]}` failed:\n{result.output.rstrip()}")


def _vacate(kubeconfig: str, crd: str, versions: set[str]) -> None:
    """In the app's process."""
    api = ApiClient(kubeconfig).paced()
    migration = Migration(api, api.crd(crd), lambda *_: None, dry_run=False, settle=0)
    report = vacate(migration, versions, partial(moved_entries, load_app(_MODULE).named(crd).require_converter()))
    if not report.ok:
        raise CrdhookError(f"cannot remove {', '.join(sorted(versions))}:\n{table(report)}")

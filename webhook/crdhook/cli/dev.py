"""`crdhook dev`: an API server and the webhook, kept in step with the app's files.

This process never imports the app. Each state of it lives in a process of its own.
"""

import importlib.util
import json
import multiprocessing
import os
import shlex
import shutil
import signal
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click
from click.testing import CliRunner

import crdhook
from crdhook.app.loading import load_app
from crdhook.cli.main import main
from crdhook.cli.options import app_option
from crdhook.cli.reports import table
from crdhook.cluster.client import ApiClient
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object, allow_deep_nesting
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.ownership import moved_entries
from crdhook.lifecycle.retire import vacate
from crdhook.problems import printable
from crdhook.schema.crd import Crd
from crdhook.testing.cluster import Cluster
from crdhook.testing.control_plane import Server

# The app as its files were at one moment, held in a process of its own.
#
# The files change, but a version can only be cleared out of the cluster by the app that still had it.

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
            loaded = self._call(_LOAD_SECONDS, _load_and_serve, location)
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


def _load_and_serve(location: str) -> _Loaded:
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


# Taking the cluster from one state of the app to the next, with its objects.


class DevCluster:
    """A cluster, with the app that it was last switched to and that app's server."""

    app: LoadedApp

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._kubeconfig = f"--kubeconfig={cluster.kubeconfig}"
        self._server: Server | None = None
        self._names: set[str] = set()
        """Of the CRDs and webhook configurations that apps have registered."""

    def switch_to(self, app: LoadedApp) -> None:
        """Serve this app, with its CRDs. If it is refused, the earlier app goes on serving."""
        app.require_loaded()
        for crd in app.crds.values():
            self._require_valid(crd)
        lives = self._live_crds()
        replaced = [live.name for live in lives if self._must_go(live, app.crds.get(live.name))]
        server = self._cluster.serve(app.location, "--log-level=debug")  # which gives the messages of exceptions
        earlier = self._server
        try:
            if earlier and app.changed_files():
                raise CrdhookError("the server may have loaded other files")
            for live in lives:
                if live.name not in replaced:
                    self._remove_versions(live, Crd(app.crds[live.name]))
            self._cluster.remove(*replaced, *self._names.difference(server.configurations))
            self._names = set(server.configurations)
            self._register(app, server)
        except CrdhookError:
            if earlier:
                self._names.update(earlier.configurations)
                self._register(self.app, earlier)
                self._update_crds(self.app)
            server.stop()
            raise
        if earlier:
            self.show_log()
            self.app.close()
        self.app, self._server = app, server
        server.new_output()  # its greeting, and what loading the app has printed once already
        try:
            self._update_crds(app)
        finally:
            if earlier:
                earlier.stop()  # only now has the API server stopped calling it

    def show_log(self) -> None:
        """Print what the server has warned of since the last call, and what the app has printed."""
        for line in self._server.new_output() if self._server else ():
            if isinstance(line, str):
                click.echo(line, err=True)
            elif line["level"] not in ("debug", "info"):
                click.echo(_readable(line), err=True)

    def _live_crds(self) -> list[Crd]:
        """Those that an app has put there."""
        crds = self._cluster.request("GET", CRDS).body["items"]
        return [Crd(crd) for crd in crds if crd["metadata"]["name"] in self._names]

    def _require_valid(self, crd: Object) -> None:
        """The API server validates a CRD before it sees that the name is taken."""
        reply = self._cluster.request("POST", CRDS, crd, query={"dryRun": "All"}, check=False)
        if reply.status not in (201, 409):
            raise CrdhookError(f"the API server refuses the CRD: {reply.body.get('message')}")

    def _must_go(self, live: Crd, crd: Object | None) -> bool:
        """Whether the live CRD cannot become this one. That is an error while it has objects."""
        wanted = crd and Crd(crd)
        if not wanted:
            reason = "has left the app"
        elif (wanted.kind, wanted.namespaced) != (live.kind, live.namespaced):
            reason = "has another kind or scope"
        elif wanted.versions.keys().isdisjoint(live.versions):
            reason = f"has none of its versions any more (keep {live.storage} and its step for one reload)"
        else:
            return False
        for version in live.served[:1]:
            if self._cluster.request("GET", f"/apis/{live.group}/{version}/{live.plural}?limit=1").body["items"]:
                raise CrdhookError(
                    f"{live.name} {reason}, so its objects would be lost. "
                    f"To go on without them: kubectl delete {live.name} --all -A"
                )
        return True

    def _remove_versions(self, live: Crd, wanted: Crd) -> None:
        """Have the earlier app move the objects out of the versions that the next one lacks."""
        removed = live.versions.keys() - wanted.versions.keys()
        if not removed:
            return
        kept = [name for name in live.versions if name not in removed]
        storage = next(name for name in (wanted.storage, live.storage, *kept) if name in kept)
        versions = []
        for version in live.manifest["spec"]["versions"]:
            versions.append(version | {"storage": version["name"] == storage, "served": version["name"] in kept})
        self._cluster.request("PATCH", f"{CRDS}/{live.name}", {"spec": {"versions": versions}})
        self._cluster.settle(live.name)
        self.app.vacate(self._cluster.kubeconfig, live.name, removed)
        versions = [version for version in versions if version["name"] in kept]
        self._cluster.request("PATCH", f"{CRDS}/{live.name}", {"spec": {"versions": versions}})

    def _register(self, app: LoadedApp, server: Server) -> None:
        app.run("register", f"--url={server.url}", f"--ca-file={server.ca_file}", self._kubeconfig)

    def _update_crds(self, app: LoadedApp) -> None:
        """Give the cluster what `register` leaves alone in a CRD that exists, and migrate as a release would."""
        stale = []
        for name, crd in app.crds.items():
            spec = {key: crd["spec"][key] for key in ("names", "versions")}
            if len(spec["versions"]) == 1:
                spec["conversion"] = {"strategy": "None"}
            patch = [{"op": "add", "path": f"/spec/{key}", "value": value} for key, value in spec.items()]
            live = self._cluster.request("PATCH", f"{CRDS}/{name}", patch, patch="json").body
            if len(live["status"]["storedVersions"]) > 1:
                stale.append(name)
        self._cluster.settle(*app.crds)
        self._forget_discovery()
        for name in stale:
            app.run("migrate", name, "--settle=0", "--qps=0", self._kubeconfig)

    def _forget_discovery(self) -> None:
        """kubectl would go on for hours with the versions that it has seen on this port."""
        cache = Path(os.environ.get("KUBECACHEDIR") or Path.home() / ".kube" / "cache")
        url = json.loads(self._cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        shutil.rmtree(cache / "discovery" / url.removeprefix("https://").replace(":", "_"), ignore_errors=True)


def _readable(record: Object) -> str:
    known = ("time", "level", "logger", "message", "traceback")
    fields = [f"{key}={value}" for key, value in record.items() if key not in known]
    line = printable(" ".join([f"{record['level']}: {record['message']}", *fields]))
    return f"{line}\n{record.get('traceback', '')}".rstrip()


# The command.

_POLL_SECONDS = 0.2


@click.command("dev")
@app_option
def dev_command(app_location: str) -> None:
    """Run an API server and the webhook, and reload the app and its CRDs when a file changes.

    Prints the KUBECONFIG to use. Objects are kept through reloads, and deleted with the API server at Ctrl-C. Needs
    etcd, kube-apiserver and kubectl on PATH or in KUBEBUILDER_ASSETS, and never touches another cluster.
    """
    # For the child processes. Python would take a .pyc for current after two edits of one size within a second.
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="1")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    try:
        app = LoadedApp(app_location)
        app.require_loaded()
        click.echo("Starting an API server", err=True)
        with Cluster() as cluster:
            dev = DevCluster(cluster)
            _load(dev, app)
            click.echo(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
            click.echo("Paste that line in another terminal. Ctrl-C deletes the API server and its objects.", err=True)
            _follow_edits(dev, app)
    except KeyboardInterrupt:
        click.echo("Stopped", err=True)


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second one would cut the clean-up short
    raise KeyboardInterrupt


def _follow_edits(dev: DevCluster, app: LoadedApp) -> None:
    while True:
        while not app.changed_files():
            dev.show_log()
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # an editor may save in several writes, or several files
        click.echo(f"\nChanged: {', '.join(map(os.path.relpath, app.changed_files()))}", err=True)
        app = LoadedApp(app.location, app.files)
        try:
            _load(dev, app)
        except (CrdhookError, TimeoutError) as error:
            if not app.changed_files():
                click.echo(f"Error: {error}\nStill serving {dev.app.summary}. Save a file to try again.", err=True)
        if app is not dev.app:
            app.close()


def _load(dev: DevCluster, app: LoadedApp) -> None:
    dev.switch_to(app)
    click.echo(f"Serving {app.summary}", err=True)

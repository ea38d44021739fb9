"""Taking the cluster from one state of the app to the next, with its objects."""

import json
import os
import shutil
from pathlib import Path

import click

from crdhook.cli.dev.loaded_app import LoadedApp
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object
from crdhook.schema.crd import Crd
from crdhook.testing.apiserver.cluster import Cluster
from crdhook.testing.apiserver.server import Server
from crdhook.text import printable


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

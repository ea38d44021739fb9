"""A real etcd and kube-apiserver on loopback, with apps served and registered behind it. No pod runs there."""

import base64
import http.client
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from crdhook.cluster.client import PATCH_TYPES, ApiClient, ApiError, PatchType
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS, MUTATING, VALIDATING
from crdhook.jsontree.values import Object, member
from crdhook.testing.control_plane import CRDHOOK, ControlPlane, Server, wait_for, write_kubeconfig

# The API server acts on CRDs and webhook configurations a moment after it stores them. These wait for that.

_DISCOVERY_TYPE = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_DISCOVERY = {"Accept": ",".join(map(_DISCOVERY_TYPE.format, ("v2", "v2beta1")))}  # 1.29 has only the beta


def await_served(client: ApiClient, name: str) -> None:
    """Wait until discovery lists just the CRD's served versions, and each of them can be read."""
    crd = wait_for(partial(_established, client, name), f"the CRD {name} to be Established")
    group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
    served = {version["name"] for version in crd["spec"]["versions"] if version["served"]}
    wait_for(lambda: _discovered_versions(client, group, plural) == served, f"{name} to appear in discovery")
    for version in served:
        collection = f"/apis/{group}/{version}/{plural}"
        wait_for(partial(_is_cached, client, collection), f"{name} to be served as {version}")


def _discovered_versions(client: ApiClient, group: str, plural: str) -> set[str]:
    found = set()
    for listed in client.request("GET", "/apis", headers=_DISCOVERY)["items"]:
        if listed["metadata"]["name"] != group:
            continue
        for version in listed["versions"]:
            if any(resource["resource"] == plural for resource in version.get("resources", ())):
                found.add(version["version"])
    return found


def _is_cached(client: ApiClient, collection: str) -> bool:
    with suppress(ApiError):  # 429 until the version's watch cache has started
        return bool(client.get(collection, {"resourceVersion": "0"}))
    return False


def _established(client: ApiClient, name: str) -> Object | None:
    """The CRD once it is Established, with that condition backdated. None until then."""
    crd = client.get(f"{CRDS}/{name}")
    for index, condition in enumerate(member(crd, "status", "conditions") or ()):
        if (condition["type"], condition["status"]) == ("Established", "True"):
            # The API server holds every create for 2 s while a CRD has been Established for less than 5 s.
            path = f"/status/conditions/{index}"
            backdate = [
                {"op": "test", "path": f"{path}/type", "value": "Established"},
                {"op": "replace", "path": f"{path}/lastTransitionTime", "value": "2020-01-01T00:00:00Z"},
            ]
            return client.patch(f"{CRDS}/{name}/status", backdate, "json", {"fieldManager": "test"})
    return None


def await_admission(client: ApiClient, collection: str) -> None:
    """Wait until the configurations in MUTATING or VALIDATING are in effect as they are now.

    They take effect in order. So this adds one that refuses a dry run of a marked ConfigMap: once it does, all earlier
    changes are in. It refuses by a match condition that cannot be evaluated, so no webhook is called.
    """
    token = secrets.token_hex(8)
    marked = {"metadata": {"name": "crdhook-marker", "labels": {"crdhook-marker": token}}}
    webhook = {
        "name": f"{token}.marker.invalid",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "crdhook-marker"}},
        "objectSelector": {"matchLabels": {"crdhook-marker": token}},
        "matchConditions": [{"name": "refuse-without-a-call", "expression": "object.missing == 1"}],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    }

    def refused() -> bool:
        try:
            client.create("/api/v1/namespaces/default/configmaps", marked, {"dryRun": "All"})
        except ApiError as error:
            if "object.missing" not in str(error):
                raise
            return True
        return False

    client.create(collection, {"metadata": {"name": f"marker-{token}"}, "webhooks": [webhook]})
    try:
        wait_for(refused, "webhook configurations to take effect")
    finally:
        client.delete(f"{collection}/marker-{token}")


# The cluster.


class Response(NamedTuple):
    """The API server's answer to `Cluster.request`. The body of a refusal is a Status."""

    status: int
    body: Object


class Cluster:
    """An API server of the test's own. Starts in `with Cluster() as cluster`, and leaves no process or file behind."""

    kubeconfig: Path
    """An administrator's kubeconfig."""
    etcd: str
    """etcd's client URL."""

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="crdhook-cluster-"))
        self._servers: list[Server] = []
        try:
            control = ControlPlane(self._folder)
            self._control = control
            self.etcd = control.etcd
            user = {"token": control.token}
            self.kubeconfig = write_kubeconfig(self._folder / "kubeconfig", control.url, control.ca_file, user)
            self._client = ApiClient(str(self.kubeconfig))
            control.start_etcd()
            self._start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers:
            server.stop()
        if hasattr(self, "_control"):
            self._control.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def kubectl(self, *args: str, stdin: Any = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run kubectl. `stdin` is text, or an object to send as JSON. With `check`, a failure raises its stderr."""
        if stdin is not None and not isinstance(stdin, str):
            stdin = json.dumps(stdin)
        return self._run([self._control.programs["kubectl"], *args], stdin, check)

    def crdhook(self, *args: str, stdin: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Run a crdhook command against this cluster."""
        return self._run([*CRDHOOK, *args], stdin, check)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        patch: PatchType = "merge",
        query: Mapping[str, str | int | None] | None = None,
        check: bool = True,
    ) -> Response:
        """One JSON request, much faster than kubectl. With `check`, a refusal raises `ApiError`.

        Writes belong to the field manager `test`, unless `query` names another.
        """
        manager = None if method in ("GET", "DELETE") else "test"
        query = {"fieldManager": manager, **(query or {})}
        headers = {}
        if method == "PATCH":
            headers["Content-Type"] = PATCH_TYPES[patch]
        try:
            return Response(*self._client.exchange(method, path, body, query, headers))
        except ApiError as error:
            if check:
                raise
            return Response(error.status, error.body)

    def serve(self, app: str | os.PathLike[str] = "conversions", *args: str) -> Server:
        """Start `crdhook serve`, with more flags if given, and register nothing."""
        folder = Path(tempfile.mkdtemp(prefix="serve-", dir=self._folder))
        server = Server(app, folder, [f"--kubeconfig={self.kubeconfig}", *args])
        self._servers.append(server)
        return server

    def install(self, app: str | os.PathLike[str] = "conversions", *args: str, upgrade: bool = False) -> Server:
        """Serve and register an app, and return once conversion and admission are in effect.

        CRDs of the same names are removed first, objects and all. With `upgrade` they stay, and get the app's versions.
        """
        server = self.serve(app, *args)
        if not upgrade:
            self.remove(*server.configurations)
        self.crdhook("register", f"--app={server.app}", f"--url={server.url}", f"--ca-file={server.ca_file}")
        if upgrade:
            self._update_versions(server.app)
        self.settle(*server.crds)
        return server

    @contextmanager
    def installed(self, app: str | os.PathLike[str] = "conversions", *args: str) -> Iterator[Server]:
        """`install` for the length of a `with` block."""
        with self.install(app, *args) as server:
            try:
                yield server
            finally:
                self.remove(*server.configurations)

    def settle(self, *crds: str) -> None:
        """Wait until the API server acts on these CRDs, and on all webhook configurations, as they are now."""
        for name in crds:
            await_served(self._client, name)
        for collection in (MUTATING, VALIDATING):
            await_admission(self._client, collection)
        shutil.rmtree(self._folder / "cache", ignore_errors=True)  # kubectl's copy of discovery

    def clear(self, *crds: str) -> None:
        """Delete these CRDs' objects straight from etcd, so that no finalizer or webhook can object."""
        for name in crds:
            plural, _, group = name.partition(".")
            prefix = f"/registry/{group}/{plural}".encode()
            keys = {"key": prefix + b"/", "range_end": prefix + b"0"}  # "0" follows "/"
            body = json.dumps({field: base64.b64encode(key).decode() for field, key in keys.items()})
            with closing(http.client.HTTPConnection(self.etcd.removeprefix("http://"), timeout=30)) as etcd:
                etcd.request("POST", "/v3/kv/deleterange", body)
                response = etcd.getresponse()
                if response.status != 200:
                    raise CrdhookError(f"etcd did not delete the objects of {name}: {response.read()!r}")

    def remove(self, *crds: str) -> None:
        """Delete these CRDs with their objects and webhook configurations, whatever state they are in."""
        deleted_any = False
        for name in crds:
            for collection in (MUTATING, VALIDATING):
                deleted_any |= self._delete(f"{collection}/{name}")
            self.clear(name)
            path = f"{CRDS}/{name}"
            if self._delete(path):
                deleted_any = True
                wait_for(partial(self._drop_finalizers, path), f"the CRD {name} to go")
        if deleted_any:
            self.settle()

    def reset(self) -> None:
        """Stop every server, and remove every CRD and webhook configuration."""
        while self._servers:
            self._servers.pop().stop()
        names: set[str] = set()
        for collection in (CRDS, MUTATING, VALIDATING):
            names.update(item["metadata"]["name"] for item in self._client.get(collection)["items"])
        self.remove(*names)

    def _update_versions(self, app: str) -> None:
        """Give the live CRDs the app's versions, which `crdhook register` leaves alone."""
        printed = json.loads(self.crdhook("manifests", f"--app={app}", "--only=crds", "-ojson").stdout)
        for crd in printed.get("items", [printed]):  # one CRD is printed without a List
            self._client.patch(f"{CRDS}/{crd['metadata']['name']}", {"spec": {"versions": crd["spec"]["versions"]}})

    def _delete(self, path: str) -> bool:
        """Returns whether there was something to delete."""
        return self.request("DELETE", path, check=False).status == 200

    def _drop_finalizers(self, path: str) -> bool:
        """Let a deleted CRD go, and return whether it has gone.

        Its objects are gone, so it need not wait for a clean-up that a dead webhook could block.
        """
        return self.request("PATCH", path, {"metadata": {"finalizers": None}}, check=False).status == 404

    def _start_api_server(self) -> None:
        self._control.start_api_server()
        wait_for(self._control.is_ready, "kube-apiserver", 180)
        wait_for(lambda: self._client.find("/api/v1/namespaces/default"), "the default namespace")

    def _run(self, command: list[str], stdin: str | None, check: bool) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self._folder / "cache")}
        done = subprocess.run(command, input=stdin or "", env=environment, capture_output=True, text=True, timeout=300)
        if check and done.returncode:
            raise CrdhookError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
        return done

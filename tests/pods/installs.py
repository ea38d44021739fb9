"""apps/torches.py in a cluster with real pods, applied with each tool."""

import json
import os
from contextlib import contextmanager

import pytest

from crdhook.cluster.client import ApiError
from support import wait_for
from support.kube import CRDS
from support.pods import KUBECONFIG, PATIENCE, Namespace, client
from support.tools import tool
from support.torches import APP, GROUP, Install, run_for

CRD_NAMES = [f"{plural}.{GROUP}" for plural in ("torches", "fuses")]


class Kubectl(Install):
    """`crdhook manifests | kubectl apply -f -`. A rollback applies the earlier manifests."""

    def __init__(self, namespace, folder, name="crdhook"):
        super().__init__(client, KUBECONFIG, namespace, name)
        self.here, self.folder, self.history = Namespace(namespace), folder, []
        self.image, self.source = os.environ["CRDHOOK_POD_IMAGE"], ""
        # Requests take no time here, so a release need not wait the 60 s that the API server would allow them.
        self.environment = {"CRDHOOK_REQUEST_TIMEOUT": os.environ.get("CRDHOOK_REQUEST_TIMEOUT", "2s")}

    def render(self, release, *command):
        """The app comes from a ConfigMap, so that one image serves every release."""
        variables = self.environment | {"TORCHES": release}
        values = {
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "volumes": [{"name": "app", "configMap": {"name": "torches"}}],
            "volumeMounts": [{"name": "app", "mountPath": f"/app/{APP.name}", "subPath": APP.name}],
        }
        (path := self.folder / "values.json").write_text(json.dumps(values))
        flags = f"--app={APP.name}", f"--image={self.image}", f"--values={path}", f"--name={self.name}"
        return run_for(release, *command, *flags, source=self.source)

    def apply(self, release):
        (path := self.folder / f"{len(self.history)}.yaml").write_text(self.render(release, "manifests", *self.where))
        self.history.append(path)
        self.send(path)

    @property
    def where(self):
        return "-n", self.namespace

    def send(self, path):
        self.here.kubectl("apply", "-f", str(path))

    def undo(self):
        self.history.append(self.history[-2])
        self.send(self.history[-1])

    def roll_back(self, release):
        """To the release before the last, which must be this one."""
        return self.release(release, self.undo)

    def remove(self):
        for path in self.history[-1:]:
            self.here.kubectl("delete", "-f", str(path), "--ignore-not-found", "--wait=false")


class Kustomize(Kubectl):
    """Moved to another namespace, relabelled, and applied on the server's side."""

    where = ()

    def send(self, path, verb=("apply", "--server-side")):
        labels = [{"pairs": {"team": "lights"}, "includeSelectors": True}]
        kustomization = {"resources": [path.name], "namespace": self.namespace, "labels": labels}
        (self.folder / "kustomization.yaml").write_text(json.dumps(kustomization))
        self.here.kubectl(*verb, "-k", str(self.folder))

    def remove(self):
        for path in self.history[-1:]:
            self.send(path, ("delete", "--ignore-not-found", "--wait=false"))


class Helm(Kubectl):
    """With whichever Helm is on PATH."""

    def helm(self, *args, **options):
        return tool("helm", f"--kubeconfig={KUBECONFIG}", "-n", self.namespace, *args, **options)

    def apply(self, release):
        self.history.append(chart := self.folder / f"chart-{len(self.history)}")
        self.render(release, "chart", chart)
        self.helm("upgrade", "--install", self.name, chart)

    def undo(self):
        self.helm("rollback", self.name)

    def remove(self):
        self.helm("uninstall", self.name, "--no-hooks", "--ignore-not-found", check=False)


TOOLS = {"kubectl": Kubectl, "kustomize": Kustomize, "helm": Helm}


@contextmanager
def prepared(install):
    """A namespace for the install. Afterwards it is gone, and so are the CRDs."""
    here = install.here
    if any(client.find(f"{CRDS}/{name}") for name in CRD_NAMES) or client.find(f"/api/v1/namespaces/{here.name}"):
        pytest.exit(f"this cluster has CRDs of {GROUP} or the namespace {here.name}; these tests would delete them", 1)
    here.kubectl("create", "namespace", here.name)
    try:
        here.kubectl("create", "configmap", "torches", f"--from-file={APP}")
        yield install
        print(f"{install.torches.calls + install.fuses.calls} calls, 0 failed; {len(install.torches.values)} objects")
    except BaseException:
        print(here.kubectl("get", "pods,replicasets"), *install.events(), sep="\n")
        print(here.kubectl("logs", "--ignore-errors", "--prefix", "--tail=40", "-l", "app.kubernetes.io/name"))
        raise
    finally:
        here.kubectl("delete", "crd", *CRD_NAMES, "--ignore-not-found", "--timeout=60s")  # while the webhook runs
        install.remove()
        here.kubectl("delete", "namespace", here.name, "--ignore-not-found", "--wait=false")


def with_a_crd_and_objects(install, release):
    """As before crdhook: a CRD that someone applied, and that has objects."""
    (path := install.folder / "crd.json").write_text(run_for(release, "manifests", f"--app={APP.name}", "--only=crds"))
    install.here.kubectl("create", "-f", str(path))

    def is_served():
        try:
            return client.get(install.torches.path("v1"))
        except ApiError:
            return None

    wait_for(is_served, "the CRD to be served", PATIENCE)
    install.verify(release)

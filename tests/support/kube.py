"""Paths on the test cluster, and one kind in one version there, with the verbs that the tests need."""

import json

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CLUSTER_ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
MUTATING = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
ROUTES = {VALIDATING: "validate", MUTATING: "mutate"}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
DETACHED = "crdhook/detached"
FIELD_MANAGER = "crdhook"


class Api:
    def __init__(self, cluster, api_version, kind):
        self.cluster, self.api_version, self.kind = cluster, api_version, kind
        group, version = api_version.split("/")
        self.plural = f"{kind.lower()}s"
        self.resource = f"{self.plural}.{version}.{group}"
        self.stash_key = f"{self.plural}.{group}/stash"
        self.path = f"/apis/{api_version}/namespaces/default/{self.plural}"

    def manifest(self, spec=None, name="demo", metadata=None, **more):
        obj = {"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": name, **(metadata or {})}}
        return obj | ({} if spec is None else {"spec": spec}) | more

    def create(self, spec, name="demo", check=True, **more):
        return self.cluster.request("POST", self.path, self.manifest(spec, name, **more), check=check)

    def get(self, name="demo"):
        return self.cluster.request("GET", f"{self.path}/{name}").body

    def spec(self, name="demo"):
        return self.get(name)["spec"]

    def stash(self, name="demo"):
        return self.get(name)["metadata"].get("annotations", {}).get(self.stash_key)

    def put(self, obj, sub="", check=True):
        return self.cluster.request("PUT", f"{self.path}/{obj['metadata']['name']}{sub}", obj, check=check)

    def patch(self, body, sub="", check=True, name="demo"):
        how = "json" if isinstance(body, list) else "merge"
        return self.cluster.request("PATCH", f"{self.path}/{name}{sub}", body, patch=how, check=check)

    def apply(self, manager, spec=None, *flags, check=True, **more):
        flags = ("--server-side", f"--field-manager={manager}", *flags)
        return self.cluster.kubectl("apply", *flags, "-f-", stdin=self.manifest(spec, **more), check=check)

    def kubectl_patch(self, body, *flags, check=True):
        return self.cluster.kubectl(
            "patch", self.resource, "demo", "--type=merge", "-p", json.dumps(body), *flags, check=check
        )

    def owners(self):
        return {entry["manager"]: entry for entry in self.get()["metadata"]["managedFields"]}


def warnings_of(done):
    """The warnings that kubectl printed."""
    return [line.removeprefix("Warning: ") for line in done.stderr.splitlines() if line.startswith("Warning: ")]

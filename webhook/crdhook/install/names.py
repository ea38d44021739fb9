"""Names and paths that every command must agree on."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import Crd

FIELD_MANAGER = "crdhook"
OWN_NAMESPACE = "crdhook-system"
NAME_KEY = "app.kubernetes.io/name"
"""The label by which an install selects its pods."""
PORT, PROBE_PORT = 9443, 8081
DETACHED = "crdhook/detached"
"""A CRD with this annotation set to "true" is left alone by replicas, and so are its webhook configurations.

For a kind whose CRD is not the app's, the mark is on the emptied configurations themselves.
"""

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CLUSTER_ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
MUTATING = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def is_detached(obj: Object | None) -> bool:
    """Whether `crdhook unregister` has marked the object, so that no replica wires it up again."""
    return bool(member(obj, "metadata", "annotations", DETACHED) == "true")


def resource_name(collection: str, name: str) -> str:
    """An object of CRDS, MUTATING or VALIDATING as kubectl names it: `customresourcedefinition/lamps.example.com`."""
    plural = collection.rpartition("/")[2]
    return f"{plural.removesuffix('s')}/{name}"


def group_path(group: str, version: str) -> str:
    """`/apis/example.com/v1`, or `/api/v1` for the core group."""
    parts = ["apis", group, version] if group else ["api", version]
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def object_path(crd: Crd, version: str, namespace: str | None = None, name: str | None = None) -> str:
    """The path of one object or, without a name, of the collection: `/apis/example.com/v1/namespaces/a/lamps/b`."""
    parts = []
    if namespace and crd.namespaced:
        parts += ["namespaces", namespace]
    parts.append(crd.plural)
    if name:
        parts.append(name)
    return group_path(crd.group, version) + "".join(f"/{quote(part, safe='')}" for part in parts)


def path_of(crd: Crd, version: str, obj: Object) -> str:
    """The URL path of an object, in `version`."""
    return object_path(crd, version, obj["metadata"].get("namespace"), obj["metadata"]["name"])


def storage_key(obj: Object) -> str:
    """What the API server sorts a list by. It is one string, so `team-a/x` comes before `team/x`."""
    return f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"


@dataclass(frozen=True)
class Service:
    """The Service in front of the server. The other objects of an install take their names from it."""

    namespace: str
    name: str
    port: int = 443

    def __post_init__(self) -> None:
        for label in (self.namespace, self.name):
            if not _LABEL.fullmatch(label):
                raise CrdhookError(f"{label!r} is not a valid name: use up to 63 lower-case letters, digits and '-'")
        if not 0 < self.port < 65536:
            raise CrdhookError(f"{self.port} is not a port: use 1 to 65535")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the value of `--service`, such as `crdhook-system/crdhook:443`."""
        match = re.fullmatch(r"([^/]+)/([^:]+)(?::([0-9]{1,9}))?", text)
        if not match:
            raise CrdhookError(f"{text!r} is not NAMESPACE/NAME or NAMESPACE/NAME:PORT")
        return cls(match[1], match[2], int(match[3] or 443))

    @classmethod
    def from_reference(cls, reference: Object) -> Self:
        """Read the `service` of a webhook's clientConfig."""
        return cls(reference["namespace"], reference["name"], reference.get("port", 443))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        """The API path of the Service itself."""
        return f"{self.collection('services')}/{self.name}"

    @property
    def host(self) -> str:
        """The name that the API server looks for in the certificate."""
        return f"{self.name}.{self.namespace}.svc"

    @property
    def secret(self) -> str:
        """The name of the Secret in which the replicas share their certificates."""
        return f"{self.name}-tls"

    @property
    def cluster_role(self) -> str:
        """The name of the replicas' ClusterRole, and of its binding."""
        return f"{self.name}.{self.namespace}"

    @property
    def uninstall_job(self) -> str:
        """The name of the Job that Helm runs before it uninstalls."""
        return f"{self.name}-uninstall"

    def object(self, api_version: str, kind: str, name: str, **fields: Object) -> Object:
        """A new object in the Service's namespace."""
        return {
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "namespace": self.namespace},
        } | fields

    @property
    def endpoint_slices(self) -> str:
        """The API path of the EndpointSlices in the Service's namespace."""
        return f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices"

    def collection(self, plural: str) -> str:
        """The API path of a core resource in the Service's namespace, such as "secrets"."""
        return f"/api/v1/namespaces/{self.namespace}/{plural}"

    def is_target_of(self, client_config: Object | None) -> bool:
        """Whether a webhook's `clientConfig` names this Service, whatever its port and path."""
        reference = member(client_config, "service")
        return (member(reference, "namespace"), member(reference, "name")) == (self.namespace, self.name)

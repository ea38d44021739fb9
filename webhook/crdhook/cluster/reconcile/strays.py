"""Webhook configurations that call this Service on behalf of another release of the app.

A release that adds a kind brings configurations with no caBundle, and until one of its pods has started, every write of
that kind would fail. So the replicas that run already fill the caBundle in. They learn the configurations' names from
their own ClusterRole, which the same release has just changed, and so need no permission to list any.
"""

from collections.abc import Collection
from dataclasses import dataclass

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.install.names import CLUSTER_ROLES, Service, resource_name
from crdhook.install.webhooks import ROUTES, Address, Policy
from crdhook.jsontree.values import Object, member

_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"


@dataclass
class Stray:
    """One such configuration. It is repaired as a `Link` is, but only in its caBundle."""

    collection: str
    live: Object
    service: Service

    @property
    def label(self) -> str:
        return resource_name(self.collection, self.live["metadata"]["name"])

    @property
    def webhooks(self) -> list[Object]:
        return [hook for hook in self.live.get("webhooks", ()) if self.service.is_target_of(hook["clientConfig"])]

    def matches(self, address: Address) -> bool:
        bundle = address.encoded_bundle
        return not bundle or all(hook["clientConfig"].get("caBundle") == bundle for hook in self.webhooks)

    def repair(self, client: ApiClient, address: Address, policy: Policy) -> None:
        metadata = self.live["metadata"]
        hooks = [{"name": hook["name"], "clientConfig": {"caBundle": address.encoded_bundle}} for hook in self.webhooks]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "webhooks": hooks}
        self.live = client.patch(f"{self.collection}/{metadata['name']}", patch, "strategic")


def own_role(client: ApiClient, service: Service) -> Object | None:
    """The replicas' ClusterRole. None if they may not read it."""
    if role := client.find_if_allowed(f"{CLUSTER_ROLES}/{service.cluster_role}"):
        return role
    # kustomize can move an install to another namespace, or prefix its names. The role's rules still name it.
    try:
        review = client.create(_RULES_REVIEWS, {"spec": {"namespace": service.namespace}})
    except ApiError:
        return None
    for name in _named_in(review["status"].get("resourceRules"), "clusterroles"):
        if role := client.find_if_allowed(f"{CLUSTER_ROLES}/{name}"):
            return role
    return None


def stray_names(role: Object | None, own: Collection[str]) -> list[str]:
    """The configurations that the role lets replicas write, other than the app's `own`."""
    names = _named_in(member(role, "rules"), "validatingwebhookconfigurations")
    return [name for name in names if name not in own]


def _named_in(rules: list[Object] | None, resource: str) -> list[str]:
    """The objects of this resource that RBAC rules name."""
    names: set[str] = set()
    for rule in rules or ():
        if resource in (rule.get("resources") or ()):
            names.update(rule.get("resourceNames") or ())
    return sorted(names)


def read_strays(client: ApiClient, service: Service, names: list[str]) -> list[Stray]:
    """Those of these configurations that exist, and call the Service."""
    strays = []
    for name in names:
        for collection in ROUTES:
            if live := client.find_if_allowed(f"{collection}/{name}"):
                strays.append(Stray(collection, live, service))
    return [stray for stray in strays if stray.webhooks]

"""The permissions of the pods that are running, as opposed to those of the release that was applied last.

An apply that removes a kind or a look-up takes its rules away at once, while the old pods still serve it and its
webhook configurations have yet to be deleted. So each replica copies its app's rules into a second role, and the last
release standing trims that. The API server lets nobody put a rule in a role who does not hold it already.
"""

from contextlib import suppress

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.install.names import CLUSTER_ROLES, Service
from crdhook.install.rbac import EVERYWHERE, RBAC, role_and_binding, running_role
from crdhook.jsontree.values import Object, member

_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
_NAMESPACES = "crdhook/namespaces"
"""On the running ClusterRole: where there is a running Role too."""


class Roles:
    """Does nothing in an install with RBAC of its own making, which lacks these roles."""

    def __init__(self, client: ApiClient, service: Service, rules: dict[str, list[Object]]) -> None:
        """`rules` are the app's, by namespace."""
        self._client = client
        self._service = service
        self._rules = rules
        self._namespaces = rules.keys() - {EVERYWHERE}
        self._running: Object | None = None
        self._copied: set[str] = set()
        self.owner: Object | None = None
        """An owner reference to the install's ClusterRole, as it was last seen."""

    def refresh(self) -> None:
        role = self._own_role()
        if role:
            names = {key: role["metadata"][key] for key in ("name", "uid")}
            self.owner = {"apiVersion": role["apiVersion"], "kind": role["kind"], **names}
        self._running = role and self._client.find_if_allowed(f"{CLUSTER_ROLES}/{self._name}")

    @property
    def configurations(self) -> list[str]:
        """The names of the webhook configurations of every release that has run since the last trim."""
        return _named_in(member(self._running, "rules"), "validatingwebhookconfigurations")

    @property
    def has_surplus(self) -> bool:
        """Whether they hold rules of another release."""
        if any(rule not in self._rules[EVERYWHERE] for rule in member(self._running, "rules") or ()):
            return True
        return any(self._other_rules(namespace) for namespace in self._noted)

    def add(self) -> None:
        """Put this app's rules in."""
        if not self._running:
            return
        self._write(_union(self._running.get("rules"), self._rules[EVERYWHERE]), self._noted | self._namespaces)
        for namespace in self._namespaces - self._copied:
            self._write_role(namespace, _union(self._other_rules(namespace), self._rules[namespace]))
            self._copied.add(namespace)

    def trim(self) -> None:
        """Take all other rules out."""
        for namespace in self._noted:
            if namespace in self._namespaces:
                self._write_role(namespace, self._rules[namespace])
            elif self._other_rules(namespace):
                self._client.delete(self._path(namespace, "roles"))  # its binding is its dependent
        self._write(self._rules[EVERYWHERE], self._namespaces)

    @property
    def _name(self) -> str:
        return running_role(member(self.owner, "name"))

    @property
    def _noted(self) -> set[str]:
        return set((member(self._running, "metadata", "annotations", _NAMESPACES) or "").split())

    def _path(self, namespace: str, plural: str) -> str:
        return f"/apis/{RBAC}/v1/namespaces/{namespace}/{plural}/{self._name}"

    def _other_rules(self, namespace: str) -> list[Object]:
        rules = member(self._client.find_if_allowed(self._path(namespace, "roles")), "rules") or ()
        return [rule for rule in rules if rule not in self._rules.get(namespace, ())]

    def _write(self, rules: list[Object], namespaces: set[str]) -> None:
        if (rules, namespaces) == (member(self._running, "rules"), self._noted):
            return
        metadata = {
            "resourceVersion": member(self._running, "metadata", "resourceVersion"),
            "annotations": {_NAMESPACES: " ".join(sorted(namespaces)) or None},
        }
        self._running = self._client.patch(f"{CLUSTER_ROLES}/{self._name}", {"metadata": metadata, "rules": rules})

    def _write_role(self, namespace: str, rules: list[Object]) -> None:
        """The manifests cannot bring these: whatever prunes a release's Role would prune them too."""
        owner = self.owner
        objects = role_and_binding(self._service, self._name, namespace, rules)
        for plural, obj in zip(("roles", "rolebindings"), objects, strict=True):
            obj["metadata"] = obj["metadata"] | {"ownerReferences": [owner]}
            live = self._client.patch(self._path(namespace, plural), obj, "apply", {"force": "true"})
            owner = {
                "apiVersion": obj["apiVersion"],
                "kind": "Role",
                "name": self._name,
                "uid": live["metadata"]["uid"],
            }

    def _own_role(self) -> Object | None:
        if role := self._client.find_if_allowed(f"{CLUSTER_ROLES}/{self._service.cluster_role}"):
            return role
        # kustomize can move an install to another namespace. The role's rules still name it.
        with suppress(ApiError):
            review = self._client.create(_RULES_REVIEWS, {"spec": {"namespace": self._service.namespace}})
            for name in _named_in(review["status"].get("resourceRules"), "clusterroles")[:1]:
                return self._client.find_if_allowed(f"{CLUSTER_ROLES}/{name}")
        return None


def _union(first: list[Object] | None, second: list[Object]) -> list[Object]:
    rules = list(first or ())
    return rules + [rule for rule in second if rule not in rules]


def _named_in(rules: list[Object] | None, resource: str) -> list[str]:
    """The objects of this resource that RBAC rules name, sorted."""
    names: set[str] = set()
    for rule in rules or ():
        if resource in (rule.get("resources") or ()):
            names.update(rule.get("resourceNames") or ())
    return sorted(names)

"""What the server may do in the cluster, and what the roles view and edit may do with the app's kinds."""

from typing import Any, NamedTuple

from crdhook.admission.lookups import LookupKind
from crdhook.app import Kind
from crdhook.install.names import VALIDATING, Service
from crdhook.install.slots import When, fill, is_off, value
from crdhook.install.webhooks import ROUTES, reads_cluster, reads_objects
from crdhook.install.workload import ENABLED
from crdhook.jsontree.values import Object
from crdhook.schema.crd import default_plural

RBAC = "rbac.authorization.k8s.io"
MANAGES_CRDS = value("crds.create")
EVERYWHERE = ""
"""Stands for a namespace where rules hold in all."""
_CRDS = "apiextensions.k8s.io", ["customresourcedefinitions"]
_CONFIGURATIONS = "admissionregistration.k8s.io", [collection.rpartition("/")[2] for collection in ROUTES]
# `create` can be limited by name because replicas create by server-side apply.
_KEEP_UP = ("get", "watch", "create", "patch")


def rbac(kinds: list[Kind], service: Service) -> list[Object]:
    """The ServiceAccount, and its roles with their bindings."""
    by_namespace = _app_rules(kinds, service)
    cluster_rules = [
        *by_namespace.pop(EVERYWHERE),
        _rule(RBAC, ["clusterroles"], [service.cluster_role], "get", "watch"),
        _rule(RBAC, ["clusterroles"], [running_role(service.cluster_role)], "get", "watch", "patch"),
    ]
    namespace_rules = [
        When(is_off(ENABLED), _rule("", ["secrets"], [service.secret], *_KEEP_UP)),
        _rule("", ["configmaps"], [f"{service.name}-release"], *_KEEP_UP),
        _rule("", ["services"], [service.name], "get", "watch"),
        # The names of these are generated.
        _rule("discovery.k8s.io", ["endpointslices"], [], "list", "watch"),
        _rule("", ["pods"], [], "list", "watch"),
        _rule("apps", ["replicasets"], [], "list", "watch"),
        When(MANAGES_CRDS, _rule("coordination.k8s.io", ["leases"], [service.name], "get", "create", "patch")),
        When(MANAGES_CRDS, _rule("", ["events"], [], "create")),
    ]
    objects = [
        service.object("v1", "ServiceAccount", service.name),
        *role_and_binding(service, service.cluster_role, EVERYWHERE, cluster_rules),
        # With no `rules`, so that an apply leaves those that the replicas put there.
        *role_and_binding(service, running_role(service.cluster_role), EVERYWHERE, []),
        *role_and_binding(service, service.name, service.namespace, namespace_rules),
    ]
    for namespace, rules in by_namespace.items():
        objects += role_and_binding(service, service.cluster_role, namespace, rules)
    return objects


def running_role(name: str) -> str:
    """The name of the role in which running pods keep what the role `name` gave them, until they have gone."""
    return f"{name}.running"


def app_rules(kinds: list[Kind], service: Service, *, manages_crds: bool) -> dict[str, list[Object]]:
    """The rules that follow from the app, and so change with its releases, by namespace."""
    rules: dict[str, list[Object]] = fill(_app_rules(kinds, service), {"crds": {"create": manages_crds}})
    return rules


def _app_rules(kinds: list[Kind], service: Service) -> dict[str, list[Any]]:
    own = [kind.crd for kind in kinds if kind.converter]
    external = [kind.crd.name for kind in kinds if not kind.converter and kind.crd.is_custom]
    rules: list[Any] = [_rule(*_CONFIGURATIONS, [kind.configuration_name for kind in kinds], *_KEEP_UP, "delete")]
    if names := [crd.name for crd in own]:
        rules += [
            When(MANAGES_CRDS, _rule(*_CRDS, names, *_KEEP_UP), _rule(*_CRDS, names, "get", "watch", "patch")),
            When(MANAGES_CRDS, _rule(_CRDS[0], ["customresourcedefinitions/status"], names, "patch")),
        ]
    if external:
        rules.append(_rule(*_CRDS, external, "get", "watch"))
    # A watch that is limited by name sees one object. These let one watch serve any number of kinds.
    if len(names + external) > 1:
        rules.append(_rule(*_CRDS, [], "watch"))
    if len(kinds) > 1:
        rules.append(_rule(*_CONFIGURATIONS, [], "watch"))
    for crd in own:  # to migrate its objects
        rules.append(When(MANAGES_CRDS, _rule(crd.group, [crd.plural], [], "get", "list", "patch")))
        rules.append(When(MANAGES_CRDS, _rule(crd.group, [f"{crd.plural}/status"], [], "patch")))
    for kind in filter(reads_objects, kinds):
        rules.append(_rule(kind.crd.group, [kind.crd.plural], [], "get"))
    by_namespace = {EVERYWHERE: rules}
    for namespace, rule in _lookup_rules(kinds):
        own_copy = _rule(RBAC, ["roles", "rolebindings"], [running_role(service.cluster_role)], *_KEEP_UP, "delete")
        by_namespace.setdefault(namespace, [own_copy]).append(rule)
    return by_namespace


def _lookup_rules(kinds: list[Kind]) -> list[tuple[str, Object]]:
    """A rule for each thing that the app looks up, with its namespace."""
    grants = set()
    for kind in kinds:
        for each in kind.admission.looks_up():
            grants.add((each.namespace, each.group, plural_of(each, kinds), each.name, verbs_for(each)))
    return [
        (namespace, _rule(group, [plural], [name] if name else [], *verbs))
        for namespace, group, plural, name, verbs in sorted(grants)
    ]


def flow_control(kinds: list[Kind], service: Service) -> list[Object]:
    """A priority level of their own for the requests that reviews wait on, if the app has any.

    A write holds its seat in the API server while it is reviewed. Were a look-up to queue for the same seats, a crowd
    of writers would leave it none. The replicas' own writes of objects are reviewed too, so they stay where they are.
    """
    if not any(reads_cluster(kind, VALIDATING) for kind in kinds):
        return []
    name, everywhere = service.cluster_role, {"clusterScope": True, "namespaces": ["*"]}
    rule = {
        "subjects": [
            {"kind": "ServiceAccount", "serviceAccount": {"name": service.name, "namespace": service.namespace}}
        ],
        "resourceRules": [
            _rule("*", ["*"], [], "get", "list") | everywhere,
            _rule(*_CONFIGURATIONS, [], "patch") | everywhere,  # which replaces the callers' token
        ],
        "nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["*"]}],
    }
    # Kubernetes' own schema for service accounts has the precedence 9000, and its smallest level 10 shares.
    schema = {"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 1000, "rules": [rule]}
    waiting = {"type": "Queue", "queuing": {"queues": 1, "handSize": 1, "queueLengthLimit": 500}}
    level = {"type": "Limited", "limited": {"nominalConcurrencyShares": 10, "limitResponse": waiting}}
    return [
        {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, spec in (("PriorityLevelConfiguration", level), ("FlowSchema", schema))
    ]


def user_roles(kinds: list[Kind], service: Service) -> list[Object]:
    """ClusterRoles that add the app's own kinds to Kubernetes' view, edit and admin.

    Those are meant for namespaces, so a cluster-scoped kind can only be viewed. Status stays the controller's.
    """
    view, edit = [], []
    for crd in (kind.crd for kind in kinds if kind.converter):
        group, plural = crd.group, crd.plural
        view.append(_rule(group, [plural, f"{plural}/status", f"{plural}/scale"], [], "get", "list", "watch"))
        if crd.namespaced:
            verbs = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")
            edit.append(_rule(group, [plural, f"{plural}/scale"], [], *verbs))
    roles = []
    for name, rules, into in ("view", view, ["view", "edit", "admin"]), ("edit", edit, ["edit", "admin"]):
        labels = {f"{RBAC}/aggregate-to-{role}": "true" for role in into}
        metadata = {"name": f"{service.cluster_role}.{name}", "labels": labels}
        if rules:
            roles.append({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": metadata, "rules": rules})
    return roles


def _rule(group: str, resources: list[str], names: list[str], *verbs: str) -> Object:
    """With no `names`, the rule covers every object of these resources."""
    rule: Object = {"apiGroups": [group], "resources": resources}
    if names:
        rule["resourceNames"] = names
    rule["verbs"] = list(verbs)
    return rule


def role_and_binding(service: Service, name: str, namespace: str, rules: list[Any]) -> list[Object]:
    """A Role or, for EVERYWHERE, a ClusterRole; and its binding to the replicas' account."""
    kind = "Role" if namespace else "ClusterRole"
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    role: Object = {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata}
    binding = role | {
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": service.name, "namespace": service.namespace}],
    }
    return [role | {"rules": rules} if rules else role, binding]


# What is known without a cluster of the kinds that an app looks up.


class ApiResource(NamedTuple):
    """What discovery says of a kind."""

    plural: str
    namespaced: bool


def known_resource(looked_up: LookupKind, kinds: list[Kind]) -> ApiResource | None:
    """None for someone else's CRD."""
    for kind in kinds:
        crd = kind.crd
        if (crd.group, crd.kind) == (looked_up.group, looked_up.kind):
            return ApiResource(crd.plural, crd.namespaced)
    if str(looked_up) == "v1/Endpoints":  # the one built-in kind whose plural breaks the rule
        return ApiResource("endpoints", namespaced=True)
    return None


def plural_of(looked_up: LookupKind, kinds: list[Kind]) -> str:
    """The name that RBAC knows the kind by. For someone else's CRD it is a guess, unless `looks_up` gives it."""
    if known := known_resource(looked_up, kinds):
        return known.plural
    for kind in kinds:  # any one entry may give it for all
        for entry in kind.admission.looks_up():
            if entry.plural and (entry.group, entry.kind) == (looked_up.group, looked_up.kind):
                return entry.plural
    return default_plural(looked_up.kind.lower())


def verbs_for(looked_up: LookupKind) -> tuple[str, ...]:
    """What the server must be allowed to do with it."""
    return ("get",) if looked_up.name else ("get", "list")

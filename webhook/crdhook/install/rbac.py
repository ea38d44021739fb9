"""What the server may do in the cluster. Every write is limited by name to the objects of its own install."""

from typing import Any

from crdhook.install import cert_manager
from crdhook.install.lookups import plural_of, verbs_for
from crdhook.install.names import Service
from crdhook.install.slots import When, is_off
from crdhook.install.webhooks import ROUTES, reads_objects
from crdhook.jsontree.values import Object
from crdhook.resource import Kind

_RBAC = "rbac.authorization.k8s.io"
_CRDS = "apiextensions.k8s.io", ["customresourcedefinitions"]


def rbac(kinds: list[Kind], service: Service) -> list[Object]:
    """The ServiceAccount, and a ClusterRole and a Role with their bindings to it."""
    converted = [kind.definition.name for kind in kinds if not kind.not_converted]
    external = [kind.definition.name for kind in kinds if kind.not_converted and kind.definition.is_custom]
    names = [kind.configuration_name for kind in kinds]
    configurations = [collection.rpartition("/")[2] for collection in ROUTES]
    cluster_rules = []
    if converted:
        cluster_rules.append(_rule(*_CRDS, converted, "get", "watch", "patch"))
    if external:
        cluster_rules.append(_rule(*_CRDS, external, "get", "watch"))
    cluster_rules += [
        # `create` can be limited by name because replicas create by server-side apply.
        _rule("admissionregistration.k8s.io", configurations, names, "get", "watch", "create", "patch"),
        # The role tells running replicas which configurations a new release adds.
        _rule(_RBAC, ["clusterroles"], [service.cluster_role], "get", "watch"),
    ]
    # A watch that is limited by name sees one object. These let one watch serve any number of kinds.
    if len(converted + external) > 1:
        cluster_rules.append(_rule(*_CRDS, [], "watch"))
    if len(kinds) > 1:
        cluster_rules.append(_rule("admissionregistration.k8s.io", configurations, [], "watch"))
    for kind in kinds:
        if reads_objects(kind):
            cluster_rules.append(_rule(kind.definition.group, [kind.definition.plural], [], "get"))
    lookups = lookup_rules(kinds)
    cluster_rules += lookups.pop("", [])
    namespace_rules = [
        When(is_off(cert_manager.ENABLED), _rule("", ["secrets"], [service.secret], "get", "watch", "create", "patch")),
        # Replicas of crdhook 0.1.0 read Endpoints, and run under this Role during an upgrade.
        _rule("", ["services", "endpoints"], [service.name], "get", "watch"),
        _rule("discovery.k8s.io", ["endpointslices"], [], "list", "watch"),  # their names are generated
    ]
    account = {"name": service.name, "namespace": service.namespace}
    objects = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        *_role_and_binding("ClusterRole", {"name": service.cluster_role}, cluster_rules, account),
        *_role_and_binding("Role", account, namespace_rules, account),
    ]
    for namespace, rules in lookups.items():
        objects += _role_and_binding("Role", {"name": service.cluster_role, "namespace": namespace}, rules, account)
    return objects


def lookup_rules(kinds: list[Kind]) -> dict[str, list[Object]]:
    """The rules for all that the app looks up, by namespace. Those under "" hold in all."""
    grants = set()
    for kind in kinds:
        for each in kind.admission.looks_up():
            grants.add((each.namespace, each.group, plural_of(each, kinds), each.name, verbs_for(each)))
    rules: dict[str, list[Object]] = {}
    for namespace, group, plural, name, verbs in sorted(grants):
        rules.setdefault(namespace, []).append(_rule(group, [plural], [name] if name else [], *verbs))
    return rules


def _rule(group: str, resources: list[str], names: list[str], *verbs: str) -> Object:
    """With no `names`, the rule covers every object of these resources."""
    rule: Object = {"apiGroups": [group], "resources": resources}
    if names:
        rule["resourceNames"] = names
    rule["verbs"] = list(verbs)
    return rule


def _role_and_binding(kind: str, metadata: Object, rules: list[Any], account: Object) -> list[Object]:
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    return [
        {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules},
        {"apiVersion": f"{_RBAC}/v1", "kind": f"{kind}Binding", "metadata": metadata, **binding},
    ]

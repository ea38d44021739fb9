"""What a built-in kind's webhooks leave out, so that whatever brings the server back works while it is down."""

import json
import re
from urllib.parse import urlsplit

from crdhook.app.kind import Kind
from crdhook.install.names import OWN_NAMESPACE, Service
from crdhook.jsontree.values import Object

NAME_LABEL = "kubernetes.io/metadata.name"

_SERVICE_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc(\..*)?")
_USER = "request.userInfo.username"
_HOW_PODS_FIND_THE_API_SERVER = ("services", "endpoints", "endpointslices.discovery.k8s.io")
_CLUSTER_RBAC = ("clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io")


def own_namespace(target: Service | str) -> str:
    """Where the server runs. A URL tells that only if it names a Service, as https://hooks.team.svc does."""
    if isinstance(target, Service):
        return target.namespace
    match = _SERVICE_HOST.fullmatch(urlsplit(target).hostname or "")
    return match[2] if match else OWN_NAMESPACE


def own_namespace_label(service: Service) -> str:
    """The key of a label on the server's Namespace. Unlike a name, it still holds after kustomize has renamed that."""
    return f"{service.name}.crdhook/own-namespace"


def namespace_expressions(kind: Kind, target: Service | str) -> list[Object]:
    """For `namespaceSelector`, which the API server applies to namespaced objects and to Namespaces themselves."""
    names = [own_namespace(target), *kind.selection.system_namespaces]
    expressions: list[Object] = [{"key": NAME_LABEL, "operator": "NotIn", "values": names}]
    # A new Namespace must not escape its own checks by a label. The server's is created before its webhooks are.
    if isinstance(target, Service) and kind.crd.namespaced:
        expressions.append({"key": own_namespace_label(target), "operator": "DoesNotExist"})
    return expressions


def match_conditions(kind: Kind, target: Service | str) -> list[Object]:
    """For `matchConditions`. A cluster-scoped object is in no namespace, so it is left out by who writes it."""
    crd = kind.crd
    conditions = {}
    if not crd.namespaced or crd.name in _HOW_PODS_FIND_THE_API_SERVER:
        conditions["not-the-api-server"] = f'{_USER} != "system:apiserver"'
    if not crd.namespaced:
        conditions["not-the-webhook"] = _not_a_service_account_of(own_namespace(target))
    if not crd.namespaced and not kind.selection.kube_system:
        conditions |= {
            "not-kube-system": _not_a_service_account_of("kube-system"),
            "not-the-control-plane": f'!({_USER} in ["system:kube-controller-manager", "system:kube-scheduler"])',
            "not-a-node": '!request.userInfo.groups.exists(g, g in ["system:nodes", "system:bootstrappers"])',
        }
    if crd.name in _CLUSTER_RBAC and isinstance(target, Service):
        conditions["not-its-permissions"] = f"!has(request.name) || request.name != {json.dumps(target.cluster_role)}"
    return [{"name": name, "expression": expression} for name, expression in conditions.items()]


def _not_a_service_account_of(namespace: str) -> str:
    return f'!{_USER}.startsWith("system:serviceaccount:{namespace}:")'

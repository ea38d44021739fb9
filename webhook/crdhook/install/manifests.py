"""Everything that an install needs, in the order to apply it."""

from crdhook.install.names import Service
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, wired_crd
from crdhook.install.workload import workload
from crdhook.jsontree.values import Object
from crdhook.resource import Kind

OWN_NAMESPACE = "crdhook-system"

# Pruning a CRD or a Namespace deletes every object in it.
_KEEP = {"argocd.argoproj.io/sync-options": "Prune=false,Delete=false", "helm.sh/resource-policy": "keep"}
_RBAC = "rbac.authorization.k8s.io"


def crds(kinds: list[Kind], service: Service) -> list[Object]:
    objects = [wired_crd(kind, Address(service)) for kind in kinds]
    for crd in objects:
        annotations = crd["metadata"].get("annotations") or {}
        options = annotations.get(key := "argocd.argoproj.io/sync-options", "").split(",")
        others = [option for option in options if option and not option.startswith(("Prune=", "Delete="))]
        crd["metadata"]["annotations"] = annotations | _KEEP | {key: ",".join([*others, _KEEP[key]])}
    return objects


def server(kinds: list[Kind], service: Service, image: str, policy: Policy, app: str | None) -> list[Object]:
    """The Namespace first. `app` is the app's path in the image, where that is not the default."""
    # Enforcing in a namespace that may be shared could keep its other pods from starting.
    mode = "enforce" if service.namespace == OWN_NAMESPACE else "warn"
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted"}
    metadata = {"name": service.namespace, "labels": labels, "annotations": _KEEP}
    flags = [*([f"--app={app}"] if app else []), *_policy_flags(policy)]
    hooks = (configuration(kind, collection, Address(service), policy) for kind in kinds for collection in ROUTES)
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
        *(_labelled(obj, service, "server") for obj in (*_access(kinds, service), *workload(service, image, flags))),
        *(_labelled(obj, service, "admission") for obj in hooks if obj),
    ]


def _policy_flags(policy: Policy) -> list[str]:
    """A replica that has to create a missing configuration makes the same one."""
    flags = {"failure-policy": "failure", "timeout": "timeout", "namespace-selector": "namespace_selector"}
    values = ((flag, getattr(policy, name), getattr(Policy, name)) for flag, name in flags.items())
    return [f"--{flag}={value}" for flag, value, default in values if value != default]


def _labelled(obj: Object, service: Service, component: str) -> Object:
    labels = {"app.kubernetes.io/name": service.name, "app.kubernetes.io/component": component}
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}


def _access(kinds: list[Kind], service: Service) -> list[Object]:
    def rule(group: str, resources: list[str], names: list[str], *verbs: str) -> Object:
        limit = {"resourceNames": names} if names else {}
        return {"apiGroups": [group], "resources": resources, **limit, "verbs": list(verbs)}

    # `create` can be limited by name because replicas create by server-side apply.
    names = [kind.definition.name for kind in kinds]
    configurations = [collection.rpartition("/")[2] for collection in ROUTES]
    cluster_rules = [
        rule("apiextensions.k8s.io", ["customresourcedefinitions"], names, "get", "watch", "patch"),
        rule("admissionregistration.k8s.io", configurations, names, "get", "watch", "create", "patch"),
    ]
    for kind in kinds:
        if "scale" in kind.admission.validates():  # a Scale holds only a number, so the checks need the object read
            cluster_rules.append(rule(kind.definition.group, [kind.definition.plural], [], "get"))
    rules = [
        rule("", ["secrets"], [service.secret], "get", "watch", "create", "patch"),
        rule("", ["services", "endpoints"], [service.name], "get", "watch"),
    ]
    local = {"name": service.name, "namespace": service.namespace}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": local},
        *_role("ClusterRole", {"name": f"{service.name}.{service.namespace}"}, cluster_rules, local),
        *_role("Role", local, rules, local),
    ]


def _role(kind: str, metadata: Object, rules: list[Object], account: Object) -> list[Object]:
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount", **account}],
    }
    return [
        {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules},
        {"apiVersion": f"{_RBAC}/v1", "kind": f"{kind}Binding", "metadata": metadata, **binding},
    ]

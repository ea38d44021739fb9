"""Everything that an install needs, in the order to apply it. The objects have slots, so `fill` them before use.

The webhook configurations are not among them, nor by default the CRDs: applied beside the Deployment, they would call
pods that are not there yet, or that lack a kind or a version. The replicas write them when the time is right.
"""

import json
from typing import Any

from crdhook.app.kind import Kind
from crdhook.install import cert_manager, derived, monitoring
from crdhook.install.exemptions import own_namespace_label
from crdhook.install.names import NAME_KEY, OWN_NAMESPACE, Service
from crdhook.install.network_policy import network_policy
from crdhook.install.rbac import MANAGES_CRDS, rbac, user_roles
from crdhook.install.slots import Each, Extended, Slot, When, differs, either, merged, prefixed, value
from crdhook.install.webhooks import KEEP, NOT_FOR_PRUNING, Address, Policy, wired_crd
from crdhook.install.workload import COMMON_LABELS, workload
from crdhook.jsontree.values import Object

_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_CREATE_NAMESPACE = value("namespace.create")
# Helm stores a release in its namespace first, and then refuses to install a Namespace that exists. `lookup` finds
# something only when Helm talks to a cluster, so `helm template` does print the Namespace.
_NOT_HELMS_OWN = '(or (ne $namespace $.Release.Namespace) (not (lookup "v1" "Namespace" "" "default")))'


def everything(kinds: list[Kind], service: Service, app: str | None) -> dict[str, list[Any]]:
    """The objects by part. `app` is the app's path in the image, where that is not the default."""
    wanted = Slot(_CREATE_NAMESPACE.compute, f"(and {_CREATE_NAMESPACE.helm} {_NOT_HELMS_OWN})")
    return {
        "namespace": [When(wanted, _namespace(kinds, service))],
        "server": _server(kinds, service, app),
        "monitoring": [
            When(either(value("monitoring.enabled"), value(f"monitoring.{switch}.enabled")), obj)
            for switch, obj in monitors(service).items()
        ],
    }


def crds(kinds: list[Kind], service: Service) -> list[Object]:
    """The app's own CRDs, pointing at the Service, for whoever applies them in place of the replicas."""
    return [_kept(wired_crd(kind, Address(service)), KEEP) for kind in kinds if kind.converter]


def owned_crd(kind: Kind, address: Address) -> Object:
    """The kind's CRD as the replicas write it."""
    return _kept(wired_crd(kind, address), NOT_FOR_PRUNING)


def _kept(crd: Object, marks: Object) -> Object:
    """Pruning a CRD deletes its objects. Argo CD has one annotation for all its options, so any others must stay."""
    annotations = crd["metadata"].get("annotations") or {}
    options = annotations.get(_ARGO_OPTIONS, "").split(",")
    others = [option for option in options if option and not option.startswith(("Prune=", "Delete="))]
    crd["metadata"]["annotations"] = annotations | marks | {_ARGO_OPTIONS: ",".join([*others, marks[_ARGO_OPTIONS]])}
    return crd


def monitors(service: Service) -> dict[str, Object]:
    """The objects for monitoring, by the name of their switch."""
    objects = {
        "podMonitor": monitoring.pod_monitor(service),
        "alerts": monitoring.alerts(service),
        "dashboard": monitoring.dashboard(service),
    }
    objects["dashboard"]["metadata"]["labels"] = {"grafana_dashboard": "1"}
    more = merged(value("monitoring.labels"), COMMON_LABELS)
    return {switch: labelled(obj, service, "monitoring", more) for switch, obj in objects.items()}


def _namespace(kinds: list[Kind], service: Service) -> Object:
    name = service.namespace
    # Enforcing in a namespace that may be shared could keep its other pods from starting.
    is_own = Slot(lambda _: name == OWN_NAMESPACE, f"(eq $namespace {json.dumps(OWN_NAMESPACE)})")
    labels = {}
    if any(not kind.crd.is_custom for kind in kinds):
        labels[own_namespace_label(service)] = "true"
    enforced, warned = (
        Extended({f"pod-security.kubernetes.io/{mode}": "restricted"} | labels, COMMON_LABELS)
        for mode in ("enforce", "warn")
    )
    metadata = {"name": name, "labels": When(is_own, enforced, warned), "annotations": KEEP}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _server(kinds: list[Kind], service: Service, app: str | None) -> list[Any]:
    flags = [*app_flags(app), When(MANAGES_CRDS, "--manage-crds"), *_policy_flags(), Each(derived.CHECK_MODE_FLAGS)]
    objects: list[Any] = [labelled(obj, service, "server") for obj in rbac(kinds, service) + workload(service, flags)]
    for certificate in cert_manager.certificates(service):
        objects.append(When(cert_manager.ENABLED, labelled(certificate, service, "server")))
    objects.append(When(value("networkPolicy.enabled"), labelled(network_policy(service), service, "server")))
    for role in user_roles(kinds, service):
        objects.append(When(value("userRoles.enabled"), labelled(role, service, "server")))
    return objects


def app_flags(app: str | None) -> list[str]:
    return [f"--app={app}"] if app else []


def _policy_flags() -> list[When]:
    """The policy as flags of `serve`, whose replicas write the configurations."""
    failure, timeout, selector = value("failurePolicy"), value("timeoutSeconds"), derived.NAMESPACE_SELECTOR
    return [
        When(differs(failure, Policy.failure), prefixed("--failure-policy=", failure)),
        When(differs(timeout, Policy.timeout), prefixed("--timeout=", timeout)),
        When(selector, prefixed("--namespace-selector=", selector)),
    ]


def labelled(obj: Object, service: Service, component: str, more: Slot = COMMON_LABELS) -> Object:
    labels = {NAME_KEY: service.name, "app.kubernetes.io/component": component, **obj["metadata"].get("labels", {})}
    return obj | {"metadata": obj["metadata"] | {"labels": Extended(labels, more)}}

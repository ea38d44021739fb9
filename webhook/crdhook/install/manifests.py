"""Everything that an install needs, in the order to apply it. The objects have slots, so `fill` them before use."""

import json
from typing import Any

from crdhook.builtin.declaration import BuiltinKind
from crdhook.install import cert_manager, derived, monitoring
from crdhook.install.exemptions import own_namespace_label
from crdhook.install.names import NAME_KEY, OWN_NAMESPACE, Service
from crdhook.install.network_policy import network_policy
from crdhook.install.rbac import rbac
from crdhook.install.slots import Each, Extended, Slot, When, differs, either, optional, prefixed, value
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, wired_crd
from crdhook.install.workload import workload
from crdhook.jsontree.values import Object
from crdhook.resource import Kind

_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
# Pruning a CRD or a Namespace deletes every object in it.
_KEEP = {
    _ARGO_OPTIONS: "Prune=false,Delete=false",
    "helm.sh/resource-policy": "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
_CREATE_NAMESPACE = value("namespace.create")
# Helm stores a release in its namespace first, and then refuses to install a Namespace that exists. `lookup` finds
# something only when Helm talks to a cluster, so `helm template` does print the Namespace.
_NOT_HELMS_OWN = '(or (ne $namespace $.Release.Namespace) (not (lookup "v1" "Namespace" "" "default")))'


def everything(kinds: list[Kind], service: Service, app: str | None) -> dict[str, list[Any]]:
    """The objects by part. `app` is the app's path in the image, where that is not the default."""
    wanted = Slot(_CREATE_NAMESPACE.compute, f"(and {_CREATE_NAMESPACE.helm} {_NOT_HELMS_OWN})")
    return {
        "namespace": [When(wanted, _namespace(kinds, service))],
        "crds": [When(value("crds.create"), crd) for crd in crds(kinds, service)],
        "server": _server(kinds, service, app),
        "admission": _admission(kinds, service),
        "monitoring": [
            When(either(value("monitoring.enabled"), value(f"monitoring.{switch}.enabled")), obj)
            for switch, obj in monitors(service).items()
        ],
    }


def crds(kinds: list[Kind], service: Service) -> list[Object]:
    """The app's own CRDs, pointing at the Service, and marked so that Argo CD, Helm and Flux never delete them."""
    objects = [wired_crd(kind, Address(service)) for kind in kinds if not kind.not_converted]
    for crd in objects:
        annotations = _with_keep(crd["metadata"].get("annotations") or {})
        if "conversion" in crd["spec"]:
            annotations |= cert_manager.injection(service)
        crd["metadata"]["annotations"] = annotations
    return objects


def monitors(service: Service) -> dict[str, Object]:
    """The objects for monitoring, by the name of their switch."""
    objects = {
        "podMonitor": _labelled(monitoring.pod_monitor(service), service, "monitoring"),
        "alerts": _labelled(monitoring.alerts(service), service, "monitoring"),
        "dashboard": _labelled(monitoring.dashboard(service), service, "monitoring"),
    }
    objects["dashboard"]["metadata"]["labels"]["grafana_dashboard"] = "1"
    for obj in objects.values():
        obj["metadata"]["labels"] = Extended(obj["metadata"]["labels"], value("monitoring.labels"))
    return objects


def _with_keep(annotations: Object) -> Object:
    """Add `_KEEP`. Argo CD has one annotation for all its options, so the CRD's other options there must stay."""
    options = annotations.get(_ARGO_OPTIONS, "").split(",")
    others = [option for option in options if option and not option.startswith(("Prune=", "Delete="))]
    return annotations | _KEEP | {_ARGO_OPTIONS: ",".join([*others, _KEEP[_ARGO_OPTIONS]])}


def _namespace(kinds: list[Kind], service: Service) -> Object:
    name = service.namespace
    # Enforcing in a namespace that may be shared could keep its other pods from starting.
    is_own = Slot(lambda _: name == OWN_NAMESPACE, f"(eq $namespace {json.dumps(OWN_NAMESPACE)})")
    labels = {}
    if any(isinstance(kind, BuiltinKind) for kind in kinds):
        labels[own_namespace_label(service)] = "true"
    enforced, warned = ({f"pod-security.kubernetes.io/{mode}": "restricted"} | labels for mode in ("enforce", "warn"))
    metadata = {"name": name, "labels": When(is_own, enforced, warned), "annotations": _KEEP}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _server(kinds: list[Kind], service: Service, app: str | None) -> list[Any]:
    flags = [*app_flags(app), *_policy_flags(), Each(derived.CHECK_MODE_FLAGS)]
    objects: list[Any] = [_labelled(obj, service, "server") for obj in rbac(kinds, service) + workload(service, flags)]
    for certificate in cert_manager.certificates(service):
        objects.append(When(cert_manager.ENABLED, _labelled(certificate, service, "server")))
    objects.append(When(value("networkPolicy.enabled"), _labelled(network_policy(service), service, "server")))
    return objects


def app_flags(app: str | None) -> list[str]:
    return [f"--app={app}"] if app else []


def _policy_flags() -> list[When]:
    """The policy as flags of `serve`, so that a replica that has to create a configuration makes the same one."""
    failure, timeout, selector = value("failurePolicy"), value("timeoutSeconds"), derived.NAMESPACE_SELECTOR
    return [
        When(differs(failure, Policy.failure), prefixed("--failure-policy=", failure)),
        When(differs(timeout, Policy.timeout), prefixed("--timeout=", timeout)),
        When(selector, prefixed("--namespace-selector=", selector)),
    ]


def _admission(kinds: list[Kind], service: Service) -> list[Object]:
    objects = []
    for kind in kinds:
        for collection in ROUTES:
            if needed := configuration(kind, collection, Address(service), Policy()):
                needed["metadata"]["annotations"] |= cert_manager.injection(service)
                needed["webhooks"] = [webhook | _policy_fields(webhook) for webhook in needed["webhooks"]]
                objects.append(_labelled(needed, service, "admission"))
    return objects


def _policy_fields(webhook: Object) -> Object:
    """What the values change in an entry that was made under the default `Policy`."""
    selector: When | Object = optional("namespaceSelector")
    if exemptions := webhook.get("namespaceSelector"):
        selector = {
            "matchLabels": optional("namespaceSelector.matchLabels"),
            "matchExpressions": [Each(value("namespaceSelector.matchExpressions")), *exemptions["matchExpressions"]],
        }
    return {
        "failurePolicy": value("failurePolicy"),
        "timeoutSeconds": value("timeoutSeconds"),
        "namespaceSelector": selector,
    }


def _labelled(obj: Object, service: Service, component: str) -> Object:
    labels = {NAME_KEY: service.name, "app.kubernetes.io/component": component}
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}

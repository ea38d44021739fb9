"""Everything that an install needs, in the order to apply it. The objects have slots, so `fill` them before use.

The webhook configurations are not among them, nor by default the CRDs: applied beside the Deployment, they would call
pods that are not there yet, or that lack a kind or a version. The replicas write them when the time is right.
"""

import json
from importlib.resources import files
from typing import Any

import yaml

from crdhook.app import Kind
from crdhook.install.names import NAME_KEY, OWN_NAMESPACE, Service
from crdhook.install.rbac import MANAGES_CRDS, flow_control, rbac, user_roles
from crdhook.install.slots import (
    CHECK_MODE_FLAGS,
    NAMESPACE_SELECTOR,
    Each,
    Extended,
    Slot,
    When,
    differs,
    either,
    merged,
    prefixed,
    value,
)
from crdhook.install.webhooks import KEEP, NOT_FOR_PRUNING, Address, Policy, own_namespace_label, wired_crd
from crdhook.install.workload import COMMON_LABELS, ENABLED, certificates, network_policy, workload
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
        "podMonitor": pod_monitor(service),
        "alerts": alerts(service),
        "dashboard": dashboard(service),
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
    flags = [*app_flags(app), When(MANAGES_CRDS, "--manage-crds"), *_policy_flags(), Each(CHECK_MODE_FLAGS)]
    objects: list[Any] = [labelled(obj, service, "server") for obj in rbac(kinds, service) + workload(service, flags)]
    for certificate in certificates(service):
        objects.append(When(ENABLED, labelled(certificate, service, "server")))
    objects.append(When(value("networkPolicy.enabled"), labelled(network_policy(service), service, "server")))
    for obj in flow_control(kinds, service):
        objects.append(When(value("flowControl.enabled"), labelled(obj, service, "server")))
    for role in user_roles(kinds, service):
        objects.append(When(value("userRoles.enabled"), labelled(role, service, "server")))
    return objects


def app_flags(app: str | None) -> list[str]:
    return [f"--app={app}"] if app else []


def _policy_flags() -> list[When]:
    """The policy as flags of `serve`, whose replicas write the configurations."""
    failure, timeout, selector = value("failurePolicy"), value("timeoutSeconds"), NAMESPACE_SELECTOR
    return [
        When(differs(failure, Policy.failure), prefixed("--failure-policy=", failure)),
        When(differs(timeout, Policy.timeout), prefixed("--timeout=", timeout)),
        When(selector, prefixed("--namespace-selector=", selector)),
    ]


def labelled(obj: Object, service: Service, component: str, more: Slot = COMMON_LABELS) -> Object:
    labels = {NAME_KEY: service.name, "app.kubernetes.io/component": component, **obj["metadata"].get("labels", {})}
    return obj | {"metadata": obj["metadata"] | {"labels": Extended(labels, more)}}


# A PodMonitor and alerts for the Prometheus Operator, and a dashboard for Grafana's sidecar.

_OPERATOR = "monitoring.coreos.com/v1"
_SELECTOR = '{job="JOB",namespace=~"$namespace"}'


def _rate(counter: str, by: str) -> tuple[str, str]:
    return f"sum by ({by}) (rate({counter}{_SELECTOR}[$__rate_interval]))", "ops"


def _p99(histogram: str, by: str) -> tuple[str, str]:
    buckets, _ = _rate(f"{histogram}_bucket", f"{by}, le")
    return f"histogram_quantile(0.99, {buckets})", "s"


_PANELS = {
    "Ready replicas": (f"sum by (namespace) (crdhook_ready{_SELECTOR})", "none"),
    "Memory": (f"max by (pod) (crdhook_memory_bytes{_SELECTOR})", "bytes"),
    "Conversions": _rate("crdhook_conversions_total", "resource, result"),
    "Conversion latency, p99": _p99("crdhook_conversion_latency_seconds", "namespace"),
    "Writes by version": _rate("crdhook_writes_total", "resource, version"),
    "Admission latency, p99": _p99("crd_operations_latency_seconds", "resource"),
    "Denials": _rate("crdhook_denials_total", "resource, check"),
    "Warnings": _rate("crdhook_warnings_total", "resource, check"),
    "Stash events": _rate("crdhook_stash_events_total", "resource, event"),
    "Rejected requests": _rate("crdhook_rejected_requests_total", "code"),
    "Workers": (f"sum by (resource, state) (crdhook_workers{_SELECTOR})", "none"),
    "Certificates' time left": (
        f"min by (certificate) (crdhook_certificate_expiry_timestamp_seconds{_SELECTOR}) - time()",
        "s",
    ),
}
"""The query and the unit of each graph."""


def pod_monitor(service: Service) -> Object:
    spec = {
        "jobLabel": NAME_KEY,
        "selector": {"matchLabels": {NAME_KEY: service.name}},
        "podMetricsEndpoints": [{"port": "probes"}],
    }
    return service.object(_OPERATOR, "PodMonitor", service.name, spec=spec)


def alerts(service: Service) -> Object:
    text = (files(__package__) / "templates" / "alerts.yaml").read_text(encoding="utf-8")
    group = {"name": service.name, "rules": yaml.safe_load(text.replace("JOB", service.name))}
    return service.object(_OPERATOR, "PrometheusRule", service.name, spec={"groups": [group]})


def dashboard(service: Service) -> Object:
    source = {"type": "prometheus", "uid": "${datasource}"}
    panels = [
        {
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": source,
            "gridPos": {"x": index % 2 * 12, "y": index // 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}},
            "targets": [{"refId": "A", "expr": query}],
        }
        for index, (title, (query, unit)) in enumerate(_PANELS.items())
    ]
    namespaces = {
        "name": "namespace",
        "type": "query",
        "datasource": source,
        "query": 'label_values(up{job="JOB"}, namespace)',
        "refresh": 2,  # whenever the time range changes
        "includeAll": True,
    }
    board = {
        "title": "crdhook / JOB",
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, namespaces]},
        "panels": panels,
    }
    data = {f"{service.name}.json": json.dumps(board).replace("JOB", service.name)}
    return service.object("v1", "ConfigMap", f"{service.name}-dashboard", data=data)

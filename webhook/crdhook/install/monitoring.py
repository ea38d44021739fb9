"""A PodMonitor and alerts for the Prometheus Operator, and a dashboard for Grafana's sidecar."""

import json
from importlib.resources import files

import yaml

from crdhook.install.names import NAME_KEY, Service
from crdhook.jsontree.values import Object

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

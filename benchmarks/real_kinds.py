"""Public kinds that need a `function`, and objects of theirs as an API server sends them. Needs CRDHOOK_CORPUS.

This file is an app: the benchmark serves it.
"""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import of_size
from crdhook import Resource, Unconvertible, function
from tests.corpus.apps.cluster_api import deployment

Object = dict[str, Any]
_PARTS = ("minute", "hour", "dayOfMonth", "month", "dayOfWeek")
_GROUP = "batch.tutorial.kubebuilder.io"
_NOW = "2026-01-01T00:00:00Z"


def split_schedule(job: Object) -> None:
    spec = job.get("spec", {})
    if "schedule" in spec:
        parts = spec["schedule"].split()
        if len(parts) != len(_PARTS):
            raise Unconvertible("must have five fields")
        spec["schedule"] = {name: part for name, part in zip(_PARTS, parts, strict=True) if part != "*"}


def join_schedule(job: Object) -> None:
    spec = job.get("spec", {})
    if "schedule" in spec:
        spec["schedule"] = " ".join(spec["schedule"].get(name, "*") for name in _PARTS)


def cron_job_kind(group: str, reads: list[str] | None) -> Resource:
    """The kubebuilder book's CronJob, which embeds a pod template."""
    [source] = Path(os.environ["CRDHOOK_CORPUS"], "kubebuilder-cronjob/crd").iterdir()
    with tempfile.NamedTemporaryFile("w", suffix=source.suffix) as crd:
        crd.write(source.read_text().replace(_GROUP, group))
        crd.flush()
        kind = Resource.from_crd(crd.name)
    kind.step("v1", "v2", function(split_schedule, join_schedule, covers=["spec.schedule"], reads=reads))
    return kind


cron_jobs = cron_job_kind(_GROUP, reads=[])
unscoped = cron_job_kind("unscoped.example.com", reads=None)
machine_deployments = deployment


def cron_job(containers: int, group: str, schedule: str = "*/5 2 * * *") -> Object:
    def container(number: int) -> Object:
        secret = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"key": "token", "name": "reports"}}}
        return {
            "args": ["--format=csv", f"--shard={number}"],
            "env": [*({"name": f"SETTING_{n}", "value": f"value-{n}-of-the-report"} for n in range(4)), secret],
            "image": "registry.example.com/report:1.0",
            "name": f"report-{number}",
            "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
            "resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": "100m", "memory": "256Mi"}},
            "volumeMounts": [{"mountPath": "/data", "name": "data"}],
        }

    pod = {"containers": [*map(container, range(containers))], "restartPolicy": "OnFailure"}
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "reports"}}]
    spec = {"concurrencyPolicy": "Allow", "jobTemplate": {"spec": {"template": {"spec": pod}}}, "schedule": schedule}
    return _stored(f"{group}/v1", "CronJob", spec, {"lastScheduleTime": _NOW})


def machine_deployment(labels: int, **more: Any) -> Object:
    def reference(group: str, kind: str) -> Object:
        api_version = f"{group}.cluster.x-k8s.io/v1beta1"
        return {"apiVersion": api_version, "kind": kind, "name": "demo-md-0", "namespace": "default"}

    selector = {"cluster.x-k8s.io/cluster-name": "demo", "cluster.x-k8s.io/deployment-name": "demo-md-0"}
    machine = {
        "bootstrap": {"configRef": reference("bootstrap", "KubeadmConfigTemplate")},
        "clusterName": "demo",
        "infrastructureRef": reference("infrastructure", "DockerMachineTemplate"),
        "nodeDrainTimeout": "5m0s",
        "version": "v1.34.0",
    }
    node_labels = {f"node.cluster.x-k8s.io/label-{number}": f"value-{number}" for number in range(labels)}
    spec = {
        "clusterName": "demo",
        "replicas": 3,
        "selector": {"matchLabels": selector},
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}, "type": "RollingUpdate"},
        "template": {"metadata": {"labels": selector | node_labels}, "spec": machine},
    }
    condition = {"lastTransitionTime": _NOW, "status": "True"}
    status = {
        "availableReplicas": 3,
        "conditions": [condition | {"type": name} for name in ("Ready", "Available")],
        "observedGeneration": 1,
        "phase": "Running",
        "readyReplicas": 3,
        "replicas": 3,
        "updatedReplicas": 3,
        "v1beta2": {
            "availableReplicas": 3,
            "conditions": [condition | {"message": "", "reason": "Available", "type": "Available"}],
            "readyReplicas": 3,
        },
    }
    return _stored("cluster.x-k8s.io/v1beta1", "MachineDeployment", spec | more, status)


def _stored(api_version: str, kind: str, spec: Object, status: Object) -> Object:
    def fields(value: Any) -> Object:
        return {f"f:{key}": fields(child) for key, child in value.items()} if isinstance(value, dict) else {}

    entry = {"apiVersion": api_version, "fieldsType": "FieldsV1", "operation": "Update", "time": _NOW}
    metadata = {
        "creationTimestamp": _NOW,
        "generation": 1,
        "managedFields": [
            entry | {"fieldsV1": fields({"spec": spec}), "manager": "kubectl-create"},
            entry | {"fieldsV1": fields({"status": status}), "manager": "controller", "subresource": "status"},
        ],
        "name": "demo",
        "namespace": "default",
        "resourceVersion": "1",
        "uid": "00000000-0000-0000-0000-000000000000",
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def cases() -> Iterator[tuple[str, float | None, Object, str, int]]:
    """Each row's name, its target, the object, the apiVersion to convert it to, and the number of callers."""
    newer = "cluster.x-k8s.io/v1beta2"
    hiding = of_size(partial(machine_deployment, progressDeadlineSeconds=600, revisionHistoryLimit=1), 3000)
    yield "MachineDeployment, 3 KB", 1.2, of_size(machine_deployment, 3000), newer, 1
    yield "The same, saving a stash", 1.6, hiding, newer, 1
    yield "The same, restoring a stash", 1.6, machine_deployments.convert(hiding, newer), hiding["apiVersion"], 1
    yield "MachineDeployment, 10 KB", 0.7, of_size(machine_deployment, 10_000), newer, 1

    make, newer = partial(cron_job, group=_GROUP), f"{_GROUP}/v2"
    plain, saving = of_size(make, 2500), of_size(partial(make, schedule="@hourly"), 2500)
    yield "CronJob, 2.5 KB", 1.0, plain, newer, 1
    yield "The same, 10 callers", 1.1, plain, newer, 10
    yield "CronJob, 2.5 KB, saving a stash", 1.21, saving, newer, 1
    yield "The same, 10 callers", 1.4, saving, newer, 10
    yield "CronJob, 11 KB", 0.67, of_size(make, 11_000), newer, 1
    yield "The same, 10 callers", 0.71, of_size(make, 11_000), newer, 10

    make, newer = partial(cron_job, group="unscoped.example.com"), "unscoped.example.com/v2"
    yield "CronJob without `reads`, 3 KB", None, of_size(make, 3000), newer, 1
    yield "The same, saving a stash", None, of_size(partial(make, schedule="@hourly"), 3000), newer, 1
    yield "CronJob without `reads`, 10 KB", None, of_size(make, 10_000), newer, 1

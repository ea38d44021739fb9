"""The objects that run the server: a Deployment, its Service and its PodDisruptionBudget."""

from crdhook.install.names import Service
from crdhook.jsontree.values import Object

RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}
"""No CPU limit: throttling would add its pauses to every LIST."""

_USER = 65532  # the usual "nonroot"
_GRACE_SECONDS = 60  # 5 s of delay, up to 15 s for traffic to move, and a conversion call's 30 s


def workload(service: Service, image: str, flags: list[str]) -> list[Object]:
    """The Service, the Deployment and the PodDisruptionBudget. `flags` are added to `crdhook serve`."""
    selector = {"app.kubernetes.io/name": service.name}
    metadata = {"name": service.name, "namespace": service.namespace}
    deployment = {
        "replicas": 2,
        "minReadySeconds": 3,  # every node routes to a new pod before an old one is told to go
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "selector": {"matchLabels": selector},
        "template": {"metadata": {"labels": selector}, "spec": _pod(service, image, flags, selector)},
    }
    ports = [{"name": "https", "port": service.port, "targetPort": "https", "protocol": "TCP"}]
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": selector}}
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": selector, "ports": ports}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget},
    ]


def _pod(service: Service, image: str, flags: list[str], selector: dict[str, str]) -> Object:
    """A pod spec that meets the `restricted` Pod Security Standard."""
    container = {
        "name": "crdhook",
        "image": image,
        "command": ["crdhook"],
        # The namespace comes from the pod, so that kustomize can change it. An empty host is IPv4 and IPv6.
        "args": ["serve", "--host=", f"--service=$(POD_NAMESPACE)/{service.name}", *flags],
        "env": [{"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
        "ports": [
            {"name": "https", "containerPort": 9443, "protocol": "TCP"},
            {"name": "probes", "containerPort": 8081, "protocol": "TCP"},
        ],
        "readinessProbe": _probe("/readyz", period=1, failures=5),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "resources": RESOURCES,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {
        "serviceAccountName": service.name,
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [
            {
                "topologyKey": key,
                "maxSkew": 1,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": selector},
                "matchLabelKeys": ["pod-template-hash"],  # spread the new pods, whatever nodes the old ones are on
            }
            for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
        ],
        "containers": [container],
    }


def _probe(path: str, *, period: int, failures: int) -> Object:
    request = {"path": path, "port": "probes"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}

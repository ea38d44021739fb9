"""The objects that run the server: a Deployment, its Service and its PodDisruptionBudget."""

from typing import Any

from crdhook.install.names import NAME_KEY, PORT, PROBE_PORT, Service
from crdhook.install.slots import IMAGE, PULL_POLICY, Each, Extended, When, is_set, merged, optional, value
from crdhook.jsontree.values import Object

# What changes when cert-manager issues the certificates.

ENABLED = value("certManager.enabled")
FOLDER = "/certs"
MOUNT = {"name": "certs", "mountPath": FOLDER, "readOnly": True}


def volume(service: Service) -> Object:
    return {"name": "certs", "secret": {"secretName": _serving(service)}}


def certificates(service: Service) -> list[Object]:
    """A long-lived CA signs the serving certificate, so that a renewal changes no caBundle."""
    root, ca, serving = f"{service.name}-self-signed", f"{service.name}-ca", _serving(service)
    key = {"algorithm": "ECDSA", "size": 256}
    authority = {
        "isCA": True,
        "commonName": "crdhook CA",
        "duration": "87600h",
        "privateKey": key | {"rotationPolicy": "Never"},
        "secretName": ca,
        "issuerRef": {"kind": "Issuer", "name": root},
    }
    leaf = {
        "dnsNames": [service.host],
        "duration": "720h",
        "privateKey": key | {"rotationPolicy": "Always"},
        "secretName": serving,
        "issuerRef": {"kind": "Issuer", "name": ca},
    }
    parts: list[tuple[str, str, Object]] = [
        ("Issuer", root, {"selfSigned": {}}),
        ("Certificate", ca, authority),
        ("Issuer", ca, {"ca": {"secretName": ca}}),
        ("Certificate", serving, leaf),
    ]
    return [service.object("cert-manager.io/v1", kind, name, spec=spec) for kind, name, spec in parts]


def _serving(service: Service) -> str:
    return f"{service.name}-serving"


# The Deployment, its Service and its PodDisruptionBudget.

COMMON_LABELS = value("commonLabels")
_GRACE_SECONDS = 60  # 5 s of delay, up to 15 s for traffic to move, and a conversion call's 30 s


def workload(service: Service, flags: list[Any]) -> list[Object]:
    """The Service, the Deployment and the PodDisruptionBudget. `flags` are added to `crdhook serve`."""
    selector = {NAME_KEY: service.name}
    replicas = When(is_set(value("replicas")), value("replicas"))
    deployment = {
        "replicas": When(is_set(value("replicaCount")), value("replicaCount"), replicas),
        "minReadySeconds": 3,  # every node routes to a new pod before an old one is told to go
        "progressDeadlineSeconds": 3600,  # a new pod stays unready while objects leave a version that it lacks
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
        "selector": {"matchLabels": selector},
        "template": {"metadata": pod_metadata(selector), "spec": _server_pod(service, flags, selector)},
    }
    ports = [{"name": "https", "port": service.port, "targetPort": "https", "protocol": "TCP"}]
    budget = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": selector}}
    return [
        service.object("v1", "Service", service.name, spec={"selector": selector, "ports": ports}),
        service.object("apps/v1", "Deployment", service.name, spec=deployment),
        service.object("policy/v1", "PodDisruptionBudget", service.name, spec=budget),
    ]


def pod_metadata(labels: Object) -> Object:
    return {
        "labels": Extended(labels, merged(value("podLabels"), COMMON_LABELS)),
        "annotations": optional("podAnnotations"),
    }


def pod(service: Service) -> Object:
    """What every pod spec of the install has, beside its containers."""
    return {
        "serviceAccountName": service.name,
        "imagePullSecrets": optional("imagePullSecrets"),
        "priorityClassName": optional("priorityClassName"),
        "securityContext": optional("podSecurityContext"),
        "nodeSelector": optional("nodeSelector"),
        "tolerations": optional("tolerations"),
        "volumes": optional("volumes"),
    }


def container(args: list[Any]) -> Object:
    """A container that runs `crdhook` with these arguments, in which $(POD_NAMESPACE) may appear."""
    about_pod = [
        {"name": f"POD_{field.upper()}", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.{field}"}}}
        for field in ("namespace", "uid")
    ]
    return {
        "name": "crdhook",
        "image": IMAGE,
        "imagePullPolicy": When(PULL_POLICY, PULL_POLICY),
        "command": ["crdhook"],
        "args": args,
        "env": [*about_pod, Each(value("env"))],
        "volumeMounts": optional("volumeMounts"),
        "resources": optional("resources"),
        "securityContext": optional("securityContext"),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _server_pod(service: Service, flags: list[Any], selector: Object) -> Object:
    # The namespace comes from the pod, so that kustomize can change it. An empty host is IPv4 and IPv6.
    args = ["serve", "--host=", f"--service=$(POD_NAMESPACE)/{service.name}", *flags]
    server = container([*args, When(ENABLED, f"--cert-dir={FOLDER}")]) | {
        "ports": [
            {"name": "https", "containerPort": PORT, "protocol": "TCP"},
            {"name": "probes", "containerPort": PROBE_PORT, "protocol": "TCP"},
        ],
        "readinessProbe": _probe("/readyz", period=1, failures=5),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "volumeMounts": _with_certificates(MOUNT, "volumeMounts"),
    }
    return pod(service) | {
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        **_spread(selector),
        "containers": [server],
        "volumes": _with_certificates(volume(service), "volumes"),
    }


def _with_certificates(item: Object, path: str) -> When:
    """One of the values' lists, and before it the item for cert-manager's Secret if that is in use."""
    return When(ENABLED, [item, Each(value(path))], optional(path))


def _spread(selector: Object) -> Object:
    """Prefer different nodes and different zones.

    Zones are not a second spread constraint: the scheduler ignores all of a pod's constraints on a node that lacks
    the label of any one, and bare-metal nodes have no zone.
    """
    over_nodes = {
        "topologyKey": "kubernetes.io/hostname",
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector},
        "matchLabelKeys": ["pod-template-hash"],  # spread the new pods, whatever nodes the old ones are on
    }
    same_zone = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": selector}}
    over_zones = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": same_zone}]}
    constraints, anti_affinity = value("topologySpreadConstraints"), value("affinity.podAntiAffinity")
    return {
        "topologySpreadConstraints": When(constraints, constraints, [over_nodes]),
        "affinity": {
            "nodeAffinity": optional("affinity.nodeAffinity"),
            "podAffinity": optional("affinity.podAffinity"),
            "podAntiAffinity": When(anti_affinity, anti_affinity, over_zones),
        },
    }


def _probe(path: str, *, period: int, failures: int) -> Object:
    request = {"path": path, "port": "probes"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}


# A NetworkPolicy that lets the server work in a namespace that denies all by default.


def network_policy(service: Service) -> Object:
    """It names no peers by default: the API server's address differs by cluster, and is often no pod's."""
    pods = {"key": NAME_KEY, "operator": "In", "values": [service.name, service.uninstall_job]}
    spec = {
        "podSelector": {"matchExpressions": [pods]},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [
            {"ports": [{"port": PORT, "protocol": "TCP"}], "from": optional("networkPolicy.webhookFrom")},
            {"ports": [{"port": PROBE_PORT, "protocol": "TCP"}], "from": optional("networkPolicy.metricsFrom")},
        ],
        "egress": optional("networkPolicy.egress"),
    }
    return service.object("networking.k8s.io/v1", "NetworkPolicy", service.name, spec=spec)

"""A NetworkPolicy that lets the server work in a namespace that denies all by default."""

from crdhook.install.names import NAME_KEY, PORT, PROBE_PORT, Service
from crdhook.install.slots import optional
from crdhook.jsontree.values import Object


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

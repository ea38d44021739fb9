"""Whether a Service has pods to answer its calls."""

from typing import Literal

from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service
from crdhook.jsontree.values import member

State = Literal["absent", "external", "unready", "ready"]
"""Of a Service. "external" is an ExternalName, which has no pods."""


def slice_selector(service: Service) -> str:
    """The label selector of the Service's EndpointSlices."""
    return f"kubernetes.io/service-name={service.name}"


def service_state(client: ApiClient, service: Service) -> State:
    """Whether a call to the Service would be answered."""
    live = client.find(f"{service.collection('services')}/{service.name}")
    if live is None:
        return "absent"
    if member(live, "spec", "type") == "ExternalName":
        return "external"
    for each in client.get(service.endpoint_slices, {"labelSelector": slice_selector(service)})["items"]:
        for endpoint in each.get("endpoints") or ():
            if member(endpoint, "conditions", "ready") is not False:  # unset means ready
                return "ready"
    return "unready"

"""Whether a Service has pods to answer its calls, and which."""

from typing import Literal, NamedTuple

from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service
from crdhook.jsontree.values import Object, member

State = Literal["absent", "external", "unready", "ready"]
"""Of a Service. "external" is an ExternalName, which has no pods."""


class Endpoint(NamedTuple):
    pod: str | None
    ready: bool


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
    if any(endpoint.ready for endpoint in read_endpoints(client, service)):
        return "ready"
    return "unready"


def read_endpoints(client: ApiClient, service: Service) -> list[Endpoint]:
    """All but those that are terminating, which get no new connections."""
    # The Role of crdhook 0.1.0 allows only Endpoints.
    listed = client.find_if_allowed(service.endpoint_slices, {"labelSelector": slice_selector(service)})
    slices = member(listed, "items")
    if not slices:
        return _deprecated_endpoints(client, service)
    entries = [entry for each in slices for entry in each.get("endpoints") or ()]
    return [
        Endpoint(_pod(entry), ready=member(entry, "conditions", "ready") is not False)  # unset means ready
        for entry in entries
        if not member(entry, "conditions", "terminating")
    ]


def _deprecated_endpoints(client: ApiClient, service: Service) -> list[Endpoint]:
    live = client.find_if_allowed(f"{service.collection('endpoints')}/{service.name}")
    found = []
    for subset in member(live, "subsets") or ():
        found += [Endpoint(_pod(address), ready=True) for address in subset.get("addresses", ())]
        found += [Endpoint(_pod(address), ready=False) for address in subset.get("notReadyAddresses", ())]
    return found


def _pod(entry: Object) -> str | None:
    if member(entry, "targetRef", "kind") != "Pod":
        return None
    return str(entry["targetRef"]["name"])

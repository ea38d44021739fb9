"""When it is safe to point something new at the Service."""

import math
import time

from crdhook.cluster.client import ApiClient
from crdhook.cluster.endpoints import State, read_endpoints, service_state
from crdhook.cluster.reconcile.rollout import is_rolling_out
from crdhook.install.names import Service

_ROUTING_SECONDS = 2  # for kube-proxy, which writes its rules at most once a second, to route to a new endpoint


class Routing:
    """Each method reads the cluster, and gives the seconds to wait: infinity while there is no end in sight."""

    def __init__(self, client: ApiClient, service: Service) -> None:
        self._client = client
        self._service = service
        self._routed_at = math.inf
        self._rolled_out_at = 0.0
        self.state: State = "absent"

    def until_routed(self) -> float:
        """Until calls to the Service reach a pod. An ExternalName needs no kube-proxy, so it is routed at once."""
        self.state = service_state(self._client, self._service)
        if self.state in ("absent", "unready"):
            self._routed_at = math.inf
        elif self._routed_at == math.inf:
            self._routed_at = time.monotonic()
            if self.state == "ready":
                self._routed_at += _ROUTING_SECONDS
        return self._routed_at - time.monotonic()

    def until_rolled_out(self) -> float:
        """Until calls reach only pods of this release."""
        pods = [endpoint.pod for endpoint in read_endpoints(self._client, self._service) if endpoint.pod]
        if is_rolling_out(pods):
            self._rolled_out_at = math.inf
        elif self._rolled_out_at == math.inf:
            self._rolled_out_at = time.monotonic() + _ROUTING_SECONDS
        return self._rolled_out_at - time.monotonic()

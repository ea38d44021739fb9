"""When it is safe to point something new at the Service."""

import math
import time

from crdhook.cluster.client import ApiClient
from crdhook.cluster.endpoints import State, service_state
from crdhook.install.names import Service

_ROUTING_SECONDS = 2  # for kube-proxy, which writes its rules at most once a second, to route to a new endpoint


class Routing:
    def __init__(self, client: ApiClient, service: Service) -> None:
        self._client = client
        self._service = service
        self._routed_at = math.inf
        self.state: State = "absent"

    def until_routed(self) -> float:
        """The seconds until calls to the Service reach a pod: infinity while there is no end in sight.

        An ExternalName needs no kube-proxy, so it is routed at once.
        """
        self.state = service_state(self._client, self._service)
        if self.state in ("absent", "unready"):
            self._routed_at = math.inf
        elif self._routed_at == math.inf:
            self._routed_at = time.monotonic()
            if self.state == "ready":
                self._routed_at += _ROUTING_SECONDS
        return self._routed_at - time.monotonic()

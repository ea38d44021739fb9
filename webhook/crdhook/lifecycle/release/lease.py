"""Which replica leads. The Lease is held only while there is work, so an install at rest writes nothing."""

import time
import uuid
from datetime import UTC, datetime

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.rollout import Member, Rollout
from crdhook.jsontree.values import Object, member

_API_VERSION = "coordination.k8s.io/v1"
_SECONDS = 15


class Lease:
    def __init__(self, client: ApiClient, replica: Member) -> None:
        self._client = client
        self._member = replica
        self._identity = replica.uid or str(uuid.uuid4())
        self._collection = f"/apis/{_API_VERSION}/namespaces/{replica.service.namespace}/leases"
        self._path = f"{self._collection}/{replica.service.name}"
        self._held: Object | None = None
        self._seen_version = ""
        self._seen_at = 0.0

    def hold(self, rollout: Rollout) -> bool:
        """Take the Lease or renew it. False if another replica has it."""
        live = self._client.find(self._path)
        if live is None:
            live = self._member.create(_API_VERSION, "Lease", self._member.service.name, self._collection, rollout)
        self._held = None
        if self._is_taken(live, rollout):
            return False
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        self._held = self._write(live, holderIdentity=self._identity, leaseDurationSeconds=_SECONDS, renewTime=now)
        return self._held is not None

    def give_up(self) -> None:
        if self._held:
            self._write(self._held, holderIdentity=None)
            self._held = None

    def _is_taken(self, live: Object, rollout: Rollout) -> bool:
        """Goes by when this replica saw the last renewal, since the holder's clock may be off."""
        if live["metadata"]["resourceVersion"] != self._seen_version:
            self._seen_version, self._seen_at = live["metadata"]["resourceVersion"], time.monotonic()
        holder = member(live, "spec", "holderIdentity")
        if holder in (None, "", self._identity):
            return False
        if self._member.uid and holder not in {pod.uid for pod in rollout.pods if not pod.terminating}:
            return False
        return time.monotonic() - self._seen_at < _SECONDS

    def _write(self, live: Object, **spec: object) -> Object | None:
        """None if another replica was first."""
        precondition = {"resourceVersion": live["metadata"]["resourceVersion"]}
        try:
            return self._client.patch(self._path, {"metadata": precondition, "spec": spec})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return None

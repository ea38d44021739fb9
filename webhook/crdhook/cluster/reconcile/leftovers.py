"""Webhooks that call the Service for another release: for a kind, or for checks, that this app does not have."""

from dataclasses import dataclass

from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient
from crdhook.install.names import Service, resource_name
from crdhook.install.webhooks import ROUTES
from crdhook.jsontree.values import Object


@dataclass
class Leftover:
    """Some of the entries of one configuration."""

    collection: str
    live: Object
    webhooks: list[Object]

    @property
    def label(self) -> str:
        return resource_name(self.collection, self.live["metadata"]["name"])

    def unanswerable(self, kinds: list[Kind]) -> "Leftover":
        """The entries whose reviews this app would turn away."""
        route = ROUTES[self.collection]
        lacking = [hook for hook in self.webhooks if not any(_answers(kind, route, hook) for kind in kinds)]
        return Leftover(self.collection, self.live, lacking)

    def remove(self, client: ApiClient) -> None:
        """Take the entries out, and delete a configuration that has no others."""
        path = f"{self.collection}/{self.live['metadata']['name']}"
        precondition = {"resourceVersion": self.live["metadata"]["resourceVersion"]}
        if others := [hook for hook in self.live["webhooks"] if hook not in self.webhooks]:
            client.patch(path, {"metadata": precondition, "webhooks": others})
        else:
            client.request("DELETE", path, {"preconditions": precondition})


def read_leftovers(client: ApiClient, service: Service, names: list[str]) -> list[Leftover]:
    """The entries that call the Service, in each of these configurations that has any."""
    found = []
    for name in names:
        for collection in ROUTES:
            live = client.find_if_allowed(f"{collection}/{name}") or {}
            if hooks := [hook for hook in live.get("webhooks", ()) if service.is_target_of(hook["clientConfig"])]:
                found.append(Leftover(collection, live, hooks))
    return found


def _answers(kind: Kind, route: str, webhook: Object) -> bool:
    """An entry is for one kind, and for one version of a kind that the app does not convert."""
    for rule in webhook.get("rules", ())[:1]:
        plural = rule["resources"][0].partition("/")[0]
        if (rule["apiGroups"][0], plural) != (kind.crd.group, kind.crd.plural):
            return False
        if not kind.converter:
            return all(kind.is_sent(route, version) for version in rule["apiVersions"])
    return True

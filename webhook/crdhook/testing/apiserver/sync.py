"""The API server acts on CRDs and webhook configurations a moment after it stores them. These wait for that."""

import secrets
from contextlib import suppress
from functools import partial

from crdhook.cluster.client import ApiClient, ApiError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object, member
from crdhook.testing.apiserver.control_plane import wait_for

_DISCOVERY_TYPE = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_DISCOVERY = {"Accept": ",".join(map(_DISCOVERY_TYPE.format, ("v2", "v2beta1")))}  # 1.29 has only the beta


def await_served(client: ApiClient, name: str) -> None:
    """Wait until discovery lists just the CRD's served versions, and each of them can be read."""
    crd = wait_for(partial(_established, client, name), f"the CRD {name} to be Established")
    group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
    served = {version["name"] for version in crd["spec"]["versions"] if version["served"]}
    wait_for(lambda: _discovered_versions(client, group, plural) == served, f"{name} to appear in discovery")
    for version in served:
        collection = f"/apis/{group}/{version}/{plural}"
        wait_for(partial(_is_cached, client, collection), f"{name} to be served as {version}")


def _discovered_versions(client: ApiClient, group: str, plural: str) -> set[str]:
    found = set()
    for listed in client.request("GET", "/apis", headers=_DISCOVERY)["items"]:
        if listed["metadata"]["name"] != group:
            continue
        for version in listed["versions"]:
            if any(resource["resource"] == plural for resource in version.get("resources", ())):
                found.add(version["version"])
    return found


def _is_cached(client: ApiClient, collection: str) -> bool:
    with suppress(ApiError):  # 429 until the version's watch cache has started
        return bool(client.get(collection, {"resourceVersion": "0"}))
    return False


def _established(client: ApiClient, name: str) -> Object | None:
    """The CRD once it is Established, with that condition backdated. None until then."""
    crd = client.get(f"{CRDS}/{name}")
    for index, condition in enumerate(member(crd, "status", "conditions") or ()):
        if (condition["type"], condition["status"]) == ("Established", "True"):
            # The API server holds every create for 2 s while a CRD has been Established for less than 5 s.
            path = f"/status/conditions/{index}"
            backdate = [
                {"op": "test", "path": f"{path}/type", "value": "Established"},
                {"op": "replace", "path": f"{path}/lastTransitionTime", "value": "2020-01-01T00:00:00Z"},
            ]
            return client.patch(f"{CRDS}/{name}/status", backdate, "json", {"fieldManager": "test"})
    return None


def await_admission(client: ApiClient, collection: str) -> None:
    """Wait until the configurations in MUTATING or VALIDATING are in effect as they are now.

    They take effect in order. So this adds one that refuses a dry run of a marked ConfigMap: once it does, all earlier
    changes are in. It refuses by a match condition that cannot be evaluated, so no webhook is called.
    """
    token = secrets.token_hex(8)
    marked = {"metadata": {"name": "crdhook-marker", "labels": {"crdhook-marker": token}}}
    webhook = {
        "name": f"{token}.marker.invalid",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "default", "name": "crdhook-marker"}},
        "objectSelector": {"matchLabels": {"crdhook-marker": token}},
        "matchConditions": [{"name": "refuse-without-a-call", "expression": "object.missing == 1"}],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    }

    def refused() -> bool:
        try:
            client.create("/api/v1/namespaces/default/configmaps", marked, {"dryRun": "All"})
        except ApiError as error:
            if "object.missing" not in str(error):
                raise
            return True
        return False

    client.create(collection, {"metadata": {"name": f"marker-{token}"}, "webhooks": [webhook]})
    try:
        wait_for(refused, "webhook configurations to take effect")
    finally:
        client.delete(f"{collection}/marker-{token}")

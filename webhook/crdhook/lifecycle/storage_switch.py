"""Waiting until no write can land in the old storage version any more."""

import base64
import hashlib
import time
from datetime import datetime
from functools import partial

from crdhook.cluster.client import ApiClient, retry_on_conflict
from crdhook.cluster.paths import readable_version
from crdhook.errors import CrdhookError
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object
from crdhook.schema import managed_fields
from crdhook.schema.crd import Crd

REQUEST_SECONDS = 60
"""The API server's limit on a request. One that began before the switch is stored in the old version until then."""
_DISCOVERY_SECONDS = 30
_CLOCK = "crdhook-clock"


def await_discovery(api: ApiClient, live: Crd) -> None:
    """Wait until discovery shows the new storage version. Until then a write would store the old one again."""
    deadline = time.monotonic() + _DISCOVERY_SECONDS
    digest = hashlib.sha256(f"{live.group}/{live.storage}/{live.kind}".encode()).digest()
    wanted = base64.b64encode(digest[:8]).decode()
    while True:
        listed = api.find(f"/apis/{live.group}/{readable_version(live)}") or {}
        found = (each for each in listed.get("resources", ()) if each["name"] == live.plural)
        if any(each.get("storageVersionHash", wanted) == wanted for each in found):
            return
        if time.monotonic() > deadline:
            raise CrdhookError(f"the API server does not store {live.name} as {live.storage} yet; try again")
        time.sleep(0.2)


def seconds_since_switch(api: ApiClient, live: Crd) -> float:
    """A lower bound on how long the CRD's versions have been as they are: 0 if its managedFields do not tell."""
    owners = [entry for entry in managed_fields.entries(live.manifest) if _owns_versions(entry)]
    if not owners or not all(entry.get("time") for entry in owners):
        return 0
    now = _api_server_time(api, live)
    if now is None:
        return 0
    switched = max(map(_time, owners))
    return max(0, now - switched - 1)  # both times are cut to whole seconds


def _owns_versions(entry: Object) -> bool:
    return managed_fields.below(entry["fieldsV1"], "spec", "versions") is not None


def _api_server_time(api: ApiClient, live: Crd) -> float | None:
    """This machine's clock may be off, so a dry run has the API server stamp a managedFields entry with its own."""
    body = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": live.name},
        "status": {"conditions": [{"type": "Clock", "status": "True"}]},  # an apply that changes nothing has no time
    }
    query = {"dryRun": "All", "fieldManager": _CLOCK, "force": "true"}
    tried = retry_on_conflict(partial(api.patch, f"{CRDS}/{live.name}/status", body, "apply", query))
    for entry in managed_fields.entries(tried):
        if entry.get("manager") == _CLOCK and entry.get("time"):
            return _time(entry)
    return None


def _time(entry: Object) -> float:
    return datetime.fromisoformat(entry["time"]).timestamp()

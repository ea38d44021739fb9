"""What can go wrong only with a built-in kind, or with a CRD that something else converts."""

from collections.abc import Iterator

from crdhook.app.kind import Kind
from crdhook.cluster.client import METADATA_LIST, ApiClient
from crdhook.cluster.paths import group_path, object_path
from crdhook.install.exemptions import match_conditions, own_namespace, own_namespace_label
from crdhook.install.names import Service
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.doctor.reach import REWIRE
from crdhook.lifecycle.doctor.selectors import namespace_labels, selects_namespace
from crdhook.problems import Finding
from crdhook.schema.selector import selects


def check_served(client: ApiClient, kind: Kind) -> Iterator[Finding]:
    """A rule for a version that the cluster does not serve matches nothing, and every write goes by unchecked."""
    crd = kind.crd
    for version in kind.admitted_versions():
        discovery = client.find(group_path(crd.group, version))
        listed = {resource["name"]: resource for resource in member(discovery, "resources") or ()}.get(crd.plural)
        if listed is None:
            message = f"of {crd.name} is not served, so the checks and mutators in that version never run"
            fix = "check --context, and that whatever owns the kind is installed; or move them to a version that is"
            yield Finding("error", "served", version, message, fix)
        elif (listed["kind"], listed["namespaced"]) != (crd.kind, crd.namespaced):
            scope = "Namespaced" if listed["namespaced"] else "Cluster"
            message = f"of {crd.name} has the kind {listed['kind']} and the scope {scope}, unlike the app's"
            yield Finding("error", "served", version, message, "correct the app")
        else:
            yield Finding("ok", "served", version, "is served")
            yield from _check_scale(kind, version)


def _check_scale(kind: Kind, version: str) -> Iterator[Finding]:
    """The API server sends a write to /scale only to the webhooks of versions that have that subresource."""
    versions = kind.crd.versions
    scalable = [name for name in kind.crd.served if versions[name].replicas]
    if scalable and version not in scalable and kind.admission.in_version(version).checks_updates():
        message = f"has no /scale, so scaling through {', '.join(scalable)} gets past its checks"
        yield Finding("warning", "rules", version, message, f"declare any check of the replicas on {scalable[0]}")


def check_entry(client: ApiClient, kind: Kind, wanted: Object, live: Object, subject: str) -> Iterator[Finding]:
    """Whether a webhook entry is sent all the objects that the app selects, and none that it must leave out."""
    if live["matchPolicy"] != "Equivalent":
        message = "has matchPolicy Exact, so writes in other versions are not checked"
        yield Finding("error", "rules", subject, message, REWIRE)
    if live["objectSelector"] not in ({}, wanted.get("objectSelector")):
        yield Finding("error", "selector", subject, "has another objectSelector than the app's", REWIRE)
    if not kind.crd.is_custom:
        yield from _check_exemptions(client, kind, live, subject)


def _check_exemptions(client: ApiClient, kind: Kind, live: Object, subject: str) -> Iterator[Finding]:
    config = live["clientConfig"]
    target = config.get("url") or Service(config["service"]["namespace"], config["service"]["name"])
    fix = f"{REWIRE}; give `manifests` the server's --namespace"
    lacking = [each["name"] for each in match_conditions(kind, target) if each not in live.get("matchConditions", ())]
    if lacking:
        message = f"lacks the matchConditions {', '.join(lacking)}, so the cluster may not recover while it is down"
        yield Finding("error", "lockout", subject, message, fix)
    if not kind.crd.namespaced:
        return
    labels = namespace_labels(client)
    for name in (own_namespace(target), *kind.selection.system_namespaces):
        if selects_namespace(live["namespaceSelector"], name, labels):
            message = f"does not leave out the namespace {name}, so pods there may not come back while it is down"
            yield Finding("error", "lockout", subject, message, fix)
    if isinstance(target, Service):
        key = own_namespace_label(target)
        for name in labels.keys() - {target.namespace}:
            if key in labels[name]:
                message = f"skips the namespace {name}, which is labelled as the server's own"
                yield Finding("warning", "selector", subject, message, f"kubectl label namespace {name} {key}-")


def find_sample(client: ApiClient, kind: Kind, version: str, webhook: Object) -> Object | None:
    """An object that this webhook entry selects, from among the first that the cluster lists."""
    path = object_path(kind.crd, version)
    objects = client.request("GET", path, query={"limit": 500}, headers={"Accept": METADATA_LIST})["items"] or ()
    namespaces = namespace_labels(client)
    for obj in objects:
        labels, namespace = obj["metadata"].get("labels", {}), obj["metadata"].get("namespace")
        if not selects(webhook["objectSelector"], labels):
            continue
        if kind.crd.name == "namespaces":
            namespace = obj["metadata"]["name"]
        if not namespace or selects_namespace(webhook["namespaceSelector"], namespace, namespaces):
            sample: Object = obj
            return sample
    return None

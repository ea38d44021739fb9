"""What calls the app's server about kinds that the app lacks, as a rollback or a removed kind leaves behind."""

from collections.abc import Iterator

from crdhook.app.loading import App
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.wiring import Link
from crdhook.errors import PermissionDenied
from crdhook.install.names import CRDS, Service, resource_name
from crdhook.install.webhooks import ROUTES, split_token
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.report import Report
from crdhook.problems import Finding
from crdhook.text import counted

_OTHER_APP = "or, if --app is not what is deployed, pass that"


def find_stale(client: ApiClient, app: App, service: Service | None) -> Report:
    """A finding for each webhook and CRD that calls the server but is not the app's.

    The server is `service`, and whatever the app's own CRDs and configurations call.
    """
    report = Report("leftovers")
    try:
        listed = {collection: client.get(collection)["items"] for collection in (CRDS, *ROUTES)}
    except ApiError as error:
        if not isinstance(error, PermissionDenied):
            raise
        report.add("warning", "stale", "configurations", f"were not searched for kinds that the app lacks: {error}")
        report.summary = "Not checked."
        return report
    own = _own_webhooks(app, listed)
    servers = {_server(webhook) for webhook in own}
    if service:
        servers.add(f"the Service {service}")
    for collection, objects in listed.items():
        for obj in objects:
            for webhook in _webhooks(collection, obj):
                if _server(webhook) in servers and not any(webhook is each for each in own):
                    report.findings += _judge(app, collection, obj, webhook)
    report.summary = f"{counted(report.count('error'), 'fault')}, {counted(report.count('warning'), 'warning')}."
    return report


def _own_webhooks(app: App, listed: dict[str, list[Object]]) -> list[Object]:
    own = []
    for collection, objects in listed.items():
        by_name = {obj["metadata"]["name"]: obj for obj in objects}
        for kind in app.converted if collection == CRDS else app.kinds:
            link = Link(kind, collection, None)
            link.live = by_name.get(link.name)
            own += link.webhooks
    return own


def _webhooks(collection: str, obj: Object) -> list[Object]:
    if collection != CRDS:
        return list(obj.get("webhooks", ()))
    stanza = member(obj, "spec", "conversion", "webhook")
    return [stanza] if stanza else []


def _server(webhook: Object) -> str:
    """What a webhook calls, without the route."""
    if service := member(webhook, "clientConfig", "service"):
        return f"the Service {service['namespace']}/{service['name']}"
    return split_token(webhook["clientConfig"]["url"])[0].rpartition("/")[0]


def _judge(app: App, collection: str, obj: Object, webhook: Object) -> Iterator[Finding]:
    label = resource_name(collection, obj["metadata"]["name"])
    server = _server(webhook)
    if collection == CRDS:
        message = f"has {server} convert it, which this app cannot, so reads and writes across versions fail"
        fix = f"deploy a release that converts it, or put back the spec.conversion that it had; {_OTHER_APP}"
        yield Finding("error", "stale", label, message, fix)
        return
    fix = f"kubectl delete {label}"
    if len(obj["webhooks"]) > 1:
        fix = f"remove the webhook {webhook['name']} from it, or all of it with `{fix}`"
    lacking = [name for name in _resources(webhook) if name not in app.by_name]
    if lacking:
        message = f"calls {server} for {', '.join(lacking)}, which this app lacks, so nothing checks those writes"
        yield Finding("error", "stale", label, message, f"{fix}; {_OTHER_APP}")
    else:
        yield Finding("warning", "stale", label, f"calls {server} too, but is not one of this app's", fix)


def _resources(webhook: Object) -> list[str]:
    """What its rules name, as `pods` or `lamps.example.com`."""
    names: set[str] = set()
    for rule in webhook.get("rules") or ():
        for group in rule["apiGroups"]:
            names.update(f"{resource.partition('/')[0]}.{group}".rstrip(".") for resource in rule["resources"])
    return sorted(names)

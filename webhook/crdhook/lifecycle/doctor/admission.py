"""The faults of admission that no call shows: what is not sent, cannot be read, or is left over."""

from collections.abc import Iterator

from crdhook.admission.lookups import LookupKind
from crdhook.app import Kind
from crdhook.app.loading import App
from crdhook.cluster.client import METADATA_LIST, ApiClient, ApiError
from crdhook.cluster.lookups import LiveReader, NotServed
from crdhook.cluster.wiring import WebhookReference
from crdhook.errors import PermissionDenied
from crdhook.install.names import CRDS, Service, group_path, object_path, resource_name
from crdhook.install.rbac import plural_of, verbs_for
from crdhook.install.webhooks import (
    NAME_LABEL,
    ROUTES,
    match_conditions,
    own_namespace,
    own_namespace_label,
    split_token,
)
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.doctor.reach import REWIRE
from crdhook.lifecycle.report import Report
from crdhook.problems import Finding, Level, counted
from crdhook.schema.crd import Crd
from crdhook.schema.objectmeta import selects, show_selector

# Whether a webhook's namespaceSelector lets any of the kind's objects reach it.

_SHOWN = 5


def namespace_labels(client: ApiClient) -> dict[str, Object]:
    """By the namespace's name. Empty without the permission to list them."""
    try:
        listed = client.request("GET", "/api/v1/namespaces", headers={"Accept": METADATA_LIST})["items"] or ()
    except ApiError as error:
        if not isinstance(error, PermissionDenied):
            raise
        return {}
    return {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in listed}


def selects_namespace(selector: Object, name: str, labels: dict[str, Object]) -> bool:
    """`labels` is from `namespace_labels`. A namespace that it lacks still has the label with its own name."""
    return selects(selector, labels.get(name) or {NAME_LABEL: name})


def check_selector(api: ApiClient, kind: Kind, live: Crd, webhook: Object, subject: str) -> Iterator[Finding]:
    """Nothing fails when a selector matches no namespace that is in use: checks and the guard are just never called."""
    selector = webhook["namespaceSelector"]
    if not (selector and live.namespaced and live.served) or _only_exempts(kind, selector):
        return
    labels = namespace_labels(api)
    if not labels:
        yield Finding("warning", "selector", subject, "has a namespaceSelector, and namespaces cannot be listed")
        return
    skipped = set()
    try:
        for page in api.pages(live, live.readable_version, metadata_only=True):
            skipped |= {obj["metadata"]["namespace"] for obj in page.items}
            if any(selects_namespace(selector, name, labels) for name in skipped):
                return
    except ApiError:
        return  # the checks of reads and writes report it
    if not skipped:
        return
    # Every cluster has pods and the like, and the namespace that a team means to check may simply be empty.
    level: Level = "warning" if not kind.crd.is_custom else "error"
    names = ", ".join(sorted(skipped)[:_SHOWN]) + (", ..." if len(skipped) > _SHOWN else "")
    what = "checks, mutators and the guard are" if kind.converter else "checks and mutators are"
    message = (
        f"has the namespaceSelector {show_selector(selector)}, which matches none of the namespaces that hold "
        f"objects ({names}), so {what} off for all of them"
    )
    yield Finding(level, "selector", subject, message, "label those namespaces, or correct --namespace-selector")


def _only_exempts(kind: Kind, selector: Object) -> bool:
    """Whether it is a built-in kind's, and does no more than leave some namespaces out, as all of those do."""
    operators = {expression["operator"] for expression in selector.get("matchExpressions", ())}
    return not kind.crd.is_custom and "matchLabels" not in selector and operators <= {"NotIn", "DoesNotExist"}


# What can go wrong only with a built-in kind, or with a CRD that something else converts.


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


# Whether the cluster serves what a kind's checks and mutators look up, and lets the server's pods read it.

_CHECK = "look-ups"
_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def check_lookups(client: ApiClient, kind: Kind) -> Iterator[Finding]:
    """A finding for each kind that is looked up."""
    for looked_up in {each.entry: each for each in kind.admission.looks_up()}.values():
        try:
            yield _check(client, kind, looked_up)
        except NotServed as error:
            yield Finding("error", _CHECK, str(looked_up), error.fault, error.fix)
        except ApiError as error:
            # A 503 is the answer for an aggregated API whose own server is down.
            level: Level = "warning" if isinstance(error, PermissionDenied) else "error"
            yield Finding(level, _CHECK, str(looked_up), f"could not be checked: {error}")


def _check(client: ApiClient, kind: Kind, looked_up: LookupKind) -> Finding:
    subject = looked_up.entry
    plural = LiveReader(client).discover(looked_up).plural
    service = service_of(client, kind)
    if service is None:
        return Finding("ok", _CHECK, subject, "is served; no webhook calls a Service, so there is no account to check")
    accounts = _accounts_behind(client, service)
    for account in accounts:
        missing = [
            verb
            for verb in verbs_for(looked_up)
            if not _may(client, service.namespace, account, verb, looked_up, plural)
        ]
        if not missing:
            continue
        fix = "apply the output of `crdhook manifests` again"
        if plural != plural_of(looked_up, [kind]):
            fix = f"give its plural, as in looks_up=['{looked_up}={plural}'], and {fix}"
        message = f"the ServiceAccount {service.namespace}/{account} may not {' or '.join(missing)} {plural}"
        return Finding("error", _CHECK, subject, f"{message} in {looked_up.namespace or 'all namespaces'}", fix)
    return Finding(
        "ok", _CHECK, subject, f"may be read by the ServiceAccount {service.namespace}/{', '.join(accounts)}"
    )


def service_of(client: ApiClient, kind: Kind) -> Service | None:
    """The Service that the kind's admission webhooks call."""
    for collection in ROUTES:
        for webhook in member(client.find(f"{collection}/{kind.configuration_name}"), "webhooks") or ():
            if reference := member(webhook, "clientConfig", "service"):
                return Service(reference["namespace"], reference["name"])
    return None


def _accounts_behind(client: ApiClient, service: Service) -> list[str]:
    """The ServiceAccounts of the Deployments that the Service selects, or else the one that `manifests` makes."""
    selector = member(client.find(service.path), "spec", "selector")
    accounts: set[str] = set()
    if selector:
        for deployment in client.get(f"/apis/apps/v1/namespaces/{service.namespace}/deployments")["items"]:
            template = deployment["spec"]["template"]
            if selects({"matchLabels": selector}, member(template, "metadata", "labels") or {}):
                accounts.add(template["spec"].get("serviceAccountName") or "default")
    return sorted(accounts) or [service.name]


def _may(client: ApiClient, namespace: str, account: str, verb: str, what: LookupKind, plural: str) -> bool:
    """Asks the API server's authorizer. A SubjectAccessReview is not stored."""
    spec = {
        "user": f"system:serviceaccount:{namespace}:{account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
        "resourceAttributes": {
            "verb": verb,
            "group": what.group,
            "resource": plural,
            "namespace": what.namespace,
            "name": what.name,
        },
    }
    return bool(client.create(_REVIEWS, {"spec": spec})["status"]["allowed"])


# What calls the app's server about kinds that the app lacks, as a rollback or a removed kind leaves behind.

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
            link = WebhookReference(kind, collection, None)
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

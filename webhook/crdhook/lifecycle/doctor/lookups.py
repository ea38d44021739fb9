"""Whether the cluster serves what a kind's checks and mutators look up, and lets the server's pods read it."""

from collections.abc import Iterator

from crdhook.admission.lookups import LookupKind
from crdhook.app.kind import Kind
from crdhook.cluster.client import ApiClient, ApiError
from crdhook.cluster.lookups.live import LiveReader, NotServed
from crdhook.errors import PermissionDenied
from crdhook.install.lookups import plural_of, verbs_for
from crdhook.install.names import Service
from crdhook.install.webhooks import ROUTES
from crdhook.jsontree.values import member
from crdhook.problems import Finding, Level
from crdhook.schema.selector import selects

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
    selector = member(client.find(f"{service.collection('services')}/{service.name}"), "spec", "selector")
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

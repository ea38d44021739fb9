"""The conversion stanza and the webhook configurations, the same for `register` and the replicas."""

import base64
import json
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from crdhook.admission.pipeline import Admission
from crdhook.admission.request import PARTIAL_SUBRESOURCES
from crdhook.app import Kind
from crdhook.install.names import MUTATING, OWN_NAMESPACE, VALIDATING, Service
from crdhook.jsontree.values import Object, clone
from crdhook.schema.crd import Crd
from crdhook.schema.objectmeta import parse_selector

ROUTES = {MUTATING: "mutate", VALIDATING: "validate"}
"""The server's route for each collection of configurations."""
# Without this, AKS adds to each namespaceSelector, and the replicas would take that out again.
_LEAVE_ALONE = {"admissions.enforcer/disabled": "true"}
KEEP = {
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
    "helm.sh/resource-policy": "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
"""Annotations by which Argo CD, Helm and Flux leave an object alone when it has left the manifests."""
NOT_FOR_PRUNING = KEEP | {"argocd.argoproj.io/compare-options": "IgnoreExtraneous"}
"""For what the replicas own. It may once have been in the manifests, and Argo CD would stay OutOfSync over it."""
_TOKEN = re.compile(r"(.*?)(?:/([0-9a-f]{32}))?", re.DOTALL)


@dataclass(frozen=True)
class Policy:
    """How the API server calls the admission webhooks."""

    failure: str = "Fail"
    timeout: int = 10
    namespace_selector: str = ""
    """In kubectl's syntax."""


@dataclass(frozen=True)
class Address:
    """Where the API server finds the server: a Service or a base URL, and the CAs to trust there."""

    target: Service | str
    ca_bundle: bytes | None = None
    token: str = ""
    """The secret end of the path, by which the server knows the API server. See `cluster.tokens`."""

    @property
    def encoded_bundle(self) -> str:
        """As a `caBundle` has it. Empty if there is none."""
        return base64.b64encode(self.ca_bundle or b"").decode()

    def client_config(self, route: str) -> Object:
        """The `clientConfig` for one of the server's routes: "convert", "mutate" or "validate"."""
        config: Object
        to = self.target
        path = f"/{route}/{self.token}".removesuffix("/")
        if isinstance(to, Service):
            config = {"service": {"namespace": to.namespace, "name": to.name, "path": path, "port": to.port}}
        else:
            config = {"url": to.rstrip("/") + path}
        if self.ca_bundle:
            config["caBundle"] = self.encoded_bundle
        return config

    def client_config_patch(self, route: str) -> Object:
        """`client_config` as a merge patch. It may hold a url or a service but not both, so this clears the other."""
        unused = "url" if isinstance(self.target, Service) else "service"
        return {**self.client_config(route), unused: None}


def split_token(path: str) -> tuple[str, str]:
    """A webhook's path or URL without its token, and the token, which is empty if there is none."""
    match = _TOKEN.fullmatch(path)
    assert match
    return match[1], match[2] or ""


def reads_cluster(kind: Kind, collection: str) -> bool:
    """Whether a review for this configuration can make the server read the cluster."""
    return bool(kind.admission.looks_up()) or (collection == VALIDATING and reads_objects(kind))


def reads_objects(kind: Kind) -> bool:
    """Whether the server reads objects of this kind, as a review of /scale, say, does not hold the object."""
    return any(reads_behind(kind, subresource) for subresource in kind.admission.validates())


def reads_behind(kind: Kind, subresource: str) -> bool:
    """Whether the server reads the object in order to validate a write to this subresource."""
    if subresource == "scale":
        return kind.admission.checks_updates()
    return subresource in PARTIAL_SUBRESOURCES


def needs_conversion(kind: Kind) -> bool:
    """Whether the CRD needs our conversion webhook. A version that is not served counts, since it may be stored."""
    return kind.converter is not None and len(kind.crd.versions) > 1


def needs_configuration(kind: Kind, collection: str) -> bool:
    return bool(_operations(kind.admission, collection))


def conversion(client_config: Object) -> Object:
    """A CRD's `spec.conversion`."""
    return {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}}


def conversion_patch(address: Address) -> Object:
    """The merge patch that points an existing CRD at the address."""
    return {"spec": {"conversion": conversion(address.client_config_patch("convert"))}}


def wired_crd(kind: Kind, address: Address) -> Object:
    """A copy of the kind's CRD, ready to create, that sends conversions to the address if it has any."""
    crd: Object = clone(kind.crd.manifest)
    crd.pop("status", None)
    crd["spec"].pop("conversion", None)
    if needs_conversion(kind):
        crd["spec"]["conversion"] = conversion(address.client_config("convert"))
    return crd


def configuration(kind: Kind, collection: str, address: Address, policy: Policy) -> Object | None:
    """The kind's configuration in MUTATING or VALIDATING, or None where it needs none."""
    mutating = collection == MUTATING
    webhooks = []
    for name, rules in _entries(kind, collection).items():
        webhook: Object = {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "clientConfig": address.client_config(ROUTES[collection]),
            "failurePolicy": policy.failure,
            "matchPolicy": "Equivalent",
        }
        if policy.namespace_selector:
            webhook["namespaceSelector"] = parse_selector(policy.namespace_selector)
        if not kind.crd.is_custom:
            _narrow(webhook, kind, address, rules[0])
        if mutating:
            webhook["reinvocationPolicy"] = "IfNeeded"
        webhooks.append(webhook | {"rules": rules, "sideEffects": "None", "timeoutSeconds": policy.timeout})
    if not webhooks:
        return None
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration" if mutating else "ValidatingWebhookConfiguration",
        "metadata": {"name": kind.configuration_name, "annotations": dict(_LEAVE_ALONE)},
        "webhooks": webhooks,
    }


def is_own_webhook(kind: Kind, collection: str, webhook: Object) -> bool:
    """Whether an entry of the kind's live configuration is crdhook's, from this release of the app or another."""
    name: str = webhook["name"]
    if not kind.converter:
        return name.endswith(f".{_webhook_name(kind, collection)}")
    return name == _webhook_name(kind, collection)


def _webhook_name(kind: Kind, collection: str) -> str:
    return f"{ROUTES[collection]}.{kind.configuration_name}"


def _entries(kind: Kind, collection: str) -> dict[str, list[Object]]:
    """The rules of each entry in a configuration's `webhooks`, by its name.

    A kind that the app converts has one, `validate.lamps.example.com`, which takes objects in any version. Any other
    has one for each version, such as `v1.validate.pods.crdhook`, so that the API server converts to that version.
    """
    name, crd = _webhook_name(kind, collection), kind.crd
    entries = {}
    if kind.converter:
        rules = _rules(crd, crd.served, _operations(kind.admission, collection))
        # During a release the CRD may serve other versions than the app does. No write may pass for that.
        entries[name] = [rule | {"apiVersions": ["*"]} for rule in rules]
    else:
        for version in crd.versions:
            admission = kind.admission.in_version(version)
            operations = _operations(admission, collection)
            separate = {}
            if collection == VALIDATING:
                separate = {part: operations.pop(part) for part in admission.separate_subresources()}
            entries[f"{version}.{name}"] = _rules(crd, [version], operations)
            for part, verbs in separate.items():
                entries[f"{part}.{version}.{name}"] = _rules(crd, [version], {part: verbs})
    return {name: rules for name, rules in entries.items() if rules}


def _operations(admission: Admission, collection: str) -> dict[str, list[str]]:
    return admission.mutates() if collection == MUTATING else admission.validates()


def _narrow(webhook: Object, kind: Kind, address: Address, rule: Object) -> None:
    """Add a built-in kind's selector and exemptions. `rule` is the entry's first."""
    if kind.crd.namespaced or kind.crd.name == "namespaces":
        selector = webhook.setdefault("namespaceSelector", {})
        selector.setdefault("matchExpressions", []).extend(namespace_expressions(kind, address.target))
    subresource = rule["resources"][0].partition("/")[2]
    conditions = match_conditions(kind, address.target)
    if expression := kind.admission.in_version(rule["apiVersions"][0]).separate_subresources().get(subresource):
        conditions.append({"name": "changes-metadata", "expression": expression})
    if conditions:
        webhook["matchConditions"] = conditions
    # A Scale lacks the object's labels, so a selector would let all of them by. The server reads it, and selects.
    if kind.selection.object_selector and subresource not in PARTIAL_SUBRESOURCES:
        webhook["objectSelector"] = kind.selection.object_selector


def _rules(crd: Crd, names: list[str], operations: dict[str, list[str]]) -> list[Object]:
    """A webhook's `rules` for these versions, from the operations for each subresource. "" is the object itself."""
    rules = []
    for subresource, verbs in sorted(operations.items()):
        versions = [crd.versions[name] for name in names]
        if subresource == "scale":
            versions = [version for version in versions if version.replicas]
        if not versions or not verbs:
            continue
        resources = [f"{crd.plural}/{subresource}".rstrip("/")]
        if subresource == "binding":
            resources.append("bindings")  # an older way to the same thing
        rules.append(
            {
                "apiGroups": [crd.group],
                "apiVersions": [version.name for version in versions],
                "operations": list(verbs),
                "resources": resources,
                "scope": "*",
            }
        )
    return rules


# What a built-in kind's webhooks leave out, so that whatever brings the server back works while it is down.

NAME_LABEL = "kubernetes.io/metadata.name"

_SERVICE_HOST = re.compile(r"([^.]+)\.([^.]+)\.svc(\..*)?")
_USER = "request.userInfo.username"
_HOW_PODS_FIND_THE_API_SERVER = ("services", "endpoints", "endpointslices.discovery.k8s.io")
_CLUSTER_RBAC = ("clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io")


def own_namespace(target: Service | str) -> str:
    """Where the server runs. A URL tells that only if it names a Service, as https://hooks.team.svc does."""
    if isinstance(target, Service):
        return target.namespace
    match = _SERVICE_HOST.fullmatch(urlsplit(target).hostname or "")
    return match[2] if match else OWN_NAMESPACE


def own_namespace_label(service: Service) -> str:
    """The key of a label on the server's Namespace. Unlike a name, it still holds after kustomize has renamed that."""
    return f"{service.name}.crdhook/own-namespace"


def namespace_expressions(kind: Kind, target: Service | str) -> list[Object]:
    """For `namespaceSelector`, which the API server applies to namespaced objects and to Namespaces themselves."""
    names = [own_namespace(target), *kind.selection.system_namespaces]
    expressions: list[Object] = [{"key": NAME_LABEL, "operator": "NotIn", "values": names}]
    # A new Namespace must not escape its own checks by a label. The server's is created before its webhooks are.
    if isinstance(target, Service) and kind.crd.namespaced:
        expressions.append({"key": own_namespace_label(target), "operator": "DoesNotExist"})
    return expressions


def match_conditions(kind: Kind, target: Service | str) -> list[Object]:
    """For `matchConditions`. A cluster-scoped object is in no namespace, so it is left out by who writes it."""
    crd = kind.crd
    conditions = {}
    if not crd.namespaced or crd.name in _HOW_PODS_FIND_THE_API_SERVER:
        conditions["not-the-api-server"] = f'{_USER} != "system:apiserver"'
    if not crd.namespaced:
        conditions["not-the-webhook"] = _not_a_service_account_of(own_namespace(target))
    if not crd.namespaced and not kind.selection.kube_system:
        conditions |= {
            "not-kube-system": _not_a_service_account_of("kube-system"),
            "not-the-control-plane": f'!({_USER} in ["system:kube-controller-manager", "system:kube-scheduler"])',
            "not-a-node": '!request.userInfo.groups.exists(g, g in ["system:nodes", "system:bootstrappers"])',
        }
    if crd.name in _CLUSTER_RBAC and isinstance(target, Service):
        conditions["not-its-permissions"] = f"!has(request.name) || request.name != {json.dumps(target.cluster_role)}"
    return [{"name": name, "expression": expression} for name, expression in conditions.items()]


def _not_a_service_account_of(namespace: str) -> str:
    return f'!{_USER}.startsWith("system:serviceaccount:{namespace}:")'

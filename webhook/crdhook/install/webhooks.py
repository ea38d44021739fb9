"""The conversion stanza and the webhook configurations, the same for `register`, `manifests` and `serve`."""

import base64
from dataclasses import dataclass

from crdhook.install.names import MUTATING, VALIDATING, Service
from crdhook.jsontree.values import Object, clone
from crdhook.resource import Kind
from crdhook.schema.selector import parse_selector

ROUTES = {MUTATING: "mutate", VALIDATING: "validate"}
"""The server's route for each collection of configurations."""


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

    def client_config(self, route: str) -> Object:
        """The `clientConfig` for one of the server's routes: "convert", "mutate" or "validate"."""
        config: Object
        to = self.target
        if isinstance(to, Service):
            config = {"service": {"namespace": to.namespace, "name": to.name, "path": f"/{route}", "port": to.port}}
        else:
            config = {"url": f"{to.rstrip('/')}/{route}"}
        if self.ca_bundle:
            config["caBundle"] = base64.b64encode(self.ca_bundle).decode()
        return config

    def client_config_patch(self, route: str) -> Object:
        """`client_config` as a merge patch. It may hold a url or a service but not both, so this clears the other."""
        unused = "url" if isinstance(self.target, Service) else "service"
        return {**self.client_config(route), unused: None}


def needs_conversion(kind: Kind) -> bool:
    """Whether the CRD needs a conversion webhook. A version counts even if it is not served, since it may be stored."""
    return len(kind.definition.versions) > 1


def conversion(client_config: Object) -> Object:
    """A CRD's `spec.conversion`."""
    return {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client_config}}


def conversion_patch(address: Address) -> Object:
    """The merge patch that points an existing CRD at the address."""
    return {"spec": {"conversion": conversion(address.client_config_patch("convert"))}}


def wired_crd(kind: Kind, address: Address) -> Object:
    """A copy of the kind's CRD, ready to create, that sends conversions to the address if it has any."""
    crd: Object = clone(kind.definition.crd)
    crd.pop("status", None)
    crd["spec"].pop("conversion", None)
    if needs_conversion(kind):
        crd["spec"]["conversion"] = conversion(address.client_config("convert"))
    return crd


def configuration(kind: Kind, collection: str, address: Address, policy: Policy) -> Object | None:
    """The kind's configuration in MUTATING or VALIDATING, or None where it needs none."""
    mutating = collection == MUTATING
    if mutating:
        configuration_kind, operations = "MutatingWebhookConfiguration", kind.admission.mutates()
    else:
        configuration_kind, operations = "ValidatingWebhookConfiguration", kind.admission.validates()
    rules = _rules(kind, operations)
    if not rules:
        return None
    # Defaults are spelled out, or kubectl and GitOps tools would see a difference on every apply.
    webhook: Object = {
        "name": webhook_name(kind, collection),
        "admissionReviewVersions": ["v1"],
        "clientConfig": address.client_config(ROUTES[collection]),
        "failurePolicy": policy.failure,
        "matchPolicy": "Equivalent",
    }
    if policy.namespace_selector:
        webhook["namespaceSelector"] = parse_selector(policy.namespace_selector)
    if mutating:
        webhook["reinvocationPolicy"] = "IfNeeded"
    webhook |= {"rules": rules, "sideEffects": "None", "timeoutSeconds": policy.timeout}
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": configuration_kind,
        "metadata": {"name": kind.definition.name},
        "webhooks": [webhook],
    }


def webhook_name(kind: Kind, collection: str) -> str:
    """The name of our entry in a configuration's `webhooks`, such as `validate.lamps.example.com`."""
    return f"{ROUTES[collection]}.{kind.definition.name}"


def _rules(kind: Kind, operations: dict[str, list[str]]) -> list[Object]:
    """A webhook's `rules`, from the operations wanted for each subresource. "" stands for the object itself."""
    definition = kind.definition
    rules = []
    for subresource, verbs in sorted(operations.items()):
        versions = [definition.versions[name] for name in definition.served]
        if subresource == "scale":
            versions = [version for version in versions if version.replicas]
        if not versions or not verbs:
            continue
        rules.append(
            {
                "apiGroups": [definition.group],
                "apiVersions": [version.name for version in versions],
                "operations": list(verbs),
                "resources": [f"{definition.plural}/{subresource}".rstrip("/")],
                "scope": "*",
            }
        )
    return rules

"""Everything that an install needs, in the order to apply it."""

from crdhook.admission.modes import Modes
from crdhook.builtin.declaration import BuiltinKind
from crdhook.install.exemptions import own_namespace_label
from crdhook.install.names import OWN_NAMESPACE as OWN_NAMESPACE
from crdhook.install.names import Service
from crdhook.install.rbac import rbac
from crdhook.install.webhooks import ROUTES, Address, Policy, configuration, wired_crd
from crdhook.install.workload import workload
from crdhook.jsontree.values import Object
from crdhook.resource import Kind

_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
# Pruning a CRD or a Namespace deletes every object in it.
_KEEP = {_ARGO_OPTIONS: "Prune=false,Delete=false", "helm.sh/resource-policy": "keep"}


def crds(kinds: list[Kind], service: Service) -> list[Object]:
    """The app's own CRDs, pointing at the Service, and marked so that Argo CD and Helm never delete them."""
    objects = [wired_crd(kind, Address(service)) for kind in kinds if not kind.not_converted]
    for crd in objects:
        crd["metadata"]["annotations"] = _with_keep(crd["metadata"].get("annotations") or {})
    return objects


def _with_keep(annotations: dict[str, str]) -> dict[str, str]:
    """Add `_KEEP`. Argo CD has one annotation for all its options, so the CRD's other options there must stay."""
    options = annotations.get(_ARGO_OPTIONS, "").split(",")
    others = [option for option in options if option and not option.startswith(("Prune=", "Delete="))]
    return annotations | _KEEP | {_ARGO_OPTIONS: ",".join([*others, _KEEP[_ARGO_OPTIONS]])}


def server(
    kinds: list[Kind], service: Service, image: str, policy: Policy, app: str | None, check_modes: Modes | None = None
) -> list[Object]:
    """All but the CRDs, the Namespace first. `app` is the app's path in the image, where that is not the default."""
    flags = _policy_flags(policy)
    flags += [f"--check-mode={name}={mode}" for name, mode in sorted((check_modes or {}).items())]
    if app:
        flags.insert(0, f"--app={app}")
    objects = [_namespace(kinds, service)]
    for obj in rbac(kinds, service) + workload(service, image, flags):
        objects.append(_labelled(obj, service, "server"))
    for kind in kinds:
        for collection in ROUTES:
            if needed := configuration(kind, collection, Address(service), policy):
                objects.append(_labelled(needed, service, "admission"))
    return objects


def _namespace(kinds: list[Kind], service: Service) -> Object:
    name = service.namespace
    # Enforcing in a namespace that may be shared could keep its other pods from starting.
    mode = "enforce" if name == OWN_NAMESPACE else "warn"
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted"}
    if any(isinstance(kind, BuiltinKind) for kind in kinds):
        labels[own_namespace_label(service)] = "true"
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels, "annotations": _KEEP}}


def _policy_flags(policy: Policy) -> list[str]:
    """The policy as flags of `serve`, so that a replica that has to create a configuration makes the same one."""
    default = Policy()
    flags = []
    if policy.failure != default.failure:
        flags.append(f"--failure-policy={policy.failure}")
    if policy.timeout != default.timeout:
        flags.append(f"--timeout={policy.timeout}")
    if policy.namespace_selector != default.namespace_selector:
        flags.append(f"--namespace-selector={policy.namespace_selector}")
    return flags


def _labelled(obj: Object, service: Service, component: str) -> Object:
    labels = {"app.kubernetes.io/name": service.name, "app.kubernetes.io/component": component}
    return obj | {"metadata": obj["metadata"] | {"labels": labels}}

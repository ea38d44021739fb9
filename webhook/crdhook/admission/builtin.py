"""What the admission of a built-in kind has that a CRD's has not: selectors, subresources and fixed fields."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from crdhook.admission.pipeline import Admission
from crdhook.admission.request import PARTIAL_SUBRESOURCES, AdmissionRequest, AdmissionResponse, Views
from crdhook.admission.updates import Update
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, get, parse, under
from crdhook.jsontree.values import Object, member, same
from crdhook.problems import Cause
from crdhook.schema.crd import Crd
from crdhook.schema.objectmeta import selects

_CHANGE_THE_SPEC = ("ephemeralcontainers", "resize")
"""These send the whole Pod. Without them, `kubectl debug` would get past a check of images."""
_CHANGE_METADATA = {"status": "UPDATE", "finalize": "UPDATE", "approval": "UPDATE", "binding": "CREATE"}
"""These are meant for something else, but store labels and annotations too. Each has its operation."""
_METADATA_DIFFERS = " || ".join(
    f"object.metadata.?{field} != oldObject.metadata.?{field}"
    for field in ("labels", "annotations", "finalizers", "ownerReferences")
)
# From 1.35, the API server adds the node's topology labels to each of the scheduler's Bindings.
_BINDS_METADATA = (
    "has(object.metadata.annotations) || "
    '(has(object.metadata.labels) && request.userInfo.username != "system:kube-scheduler")'
)


class Selection(NamedTuple):
    """Which objects of a built-in kind the app admits."""

    object_selector: Object
    kube_system: bool
    system_namespaces: list[str]
    """Those that are left out, besides the server's own."""

    def covers(self, request: AdmissionRequest) -> bool:
        """As for the API server, it is enough that the object matches before the write or after it."""
        field = "name" if request.object.get("kind") == "Namespace" else "namespace"
        if member(request.object, "metadata", field) in self.system_namespaces:
            return False
        return any(selects(self.object_selector, _labels(obj)) for obj in (request.object, request.old) if obj)


EVERYTHING = Selection({}, True, [])


class BuiltinAdmission(Admission):
    """Judges only the objects that are selected.

    The API server sends no others, except where a review holds only a part of the object, and so has no labels to go
    by. Offline, all of them arrive.
    """

    def __init__(self, crd: Crd, subresources: Collection[str], selection: Selection) -> None:
        super().__init__(crd, None)
        self._subresources, self._selection = subresources, selection

    def validates(self) -> dict[str, list[str]]:
        operations = super().validates()
        wanted = {}
        if self.checks_updates():
            wanted = dict.fromkeys(_CHANGE_THE_SPEC, "UPDATE") | _CHANGE_METADATA
        if "DELETE" in operations.get("", ()):
            wanted["eviction"] = "CREATE"
        return operations | {name: [operation] for name, operation in wanted.items() if name in self._subresources}

    def separate_subresources(self) -> dict[str, str]:
        """The conditions keep the kubelet's and the scheduler's ordinary writes from waiting for the server."""
        wanted_whole = super().validates()
        separate = {}
        for name in self.validates():
            if name in _CHANGE_METADATA and name not in wanted_whole:
                separate[name] = _BINDS_METADATA if name == "binding" else _METADATA_DIFFERS
            elif name in PARTIAL_SUBRESOURCES:
                separate[name] = ""
        return separate

    def _events(self, request: AdmissionRequest, update: Update | None) -> set[str]:
        if request.subresource == "status" and update and update.changes_metadata:
            return {"STATUS", "UPDATE"}
        return super()._events(request, update)

    def _objections(self, request: AdmissionRequest, sent: Update, edited: Object) -> Iterator[tuple[Views, Cause]]:
        """A sidecar injector must not make the Pods that predate it refuse every update, such as a new label."""
        views = self.views(edited)
        for path, reason in _refused_changes(edited, sent.old.json(views.version)):
            yield views, Cause(path, reason, version=views.version)
        yield from super()._objections(request, sent, edited)

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        return super().validate(request) if self._selection.covers(request) else AdmissionResponse()

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        return super().mutate(request) if self._selection.covers(request) else AdmissionResponse()


def _labels(obj: Object) -> Object:
    labels = member(obj, "metadata", "labels")
    return labels if type(labels) is dict else {}


# What follows goes by ValidatePodUpdate, ValidateJobSpecUpdate and their like in Kubernetes' source.
_JOB = ("template", "selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "successPolicy")
_FIXED_IN_SPEC = {
    ("apps/v1", "DaemonSet"): ("selector",),
    ("apps/v1", "Deployment"): ("selector",),
    ("apps/v1", "ReplicaSet"): ("selector",),
    ("apps/v1", "StatefulSet"): ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"),
    ("batch/v1", "Job"): (*_JOB, "managedBy"),
}
_OPEN_WHILE_SUSPENDED = [
    parse(f"spec.template.{text}")
    for text in (
        "metadata.labels",
        "metadata.annotations",
        "spec.affinity.nodeAffinity",
        "spec.nodeSelector",
        "spec.schedulingGates",
        "spec.tolerations",
    )
]
_NODE_AFFINITY = parse("spec.affinity.nodeAffinity")
_NODE_TERMS = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def _refused_changes(new: Object, stored: Object) -> Iterator[tuple[Path, str]]:
    """Each path at which the API server would refuse to update `stored` to `new`, with the reason."""
    identity = stored["apiVersion"], stored["kind"]
    for path in differing_paths(get(new, ("spec",)), get(stored, ("spec",)), ("spec",)):
        if len(path) < 2:
            continue
        if identity == ("v1", "Pod") and not _pod_takes(path, new.get("spec"), stored.get("spec")):
            yield path, "a Pod's spec is fixed once it exists"
        elif path[1] in _FIXED_IN_SPEC.get(identity, ()) and not _suspended_job_takes(path, stored):
            yield path, f"a {stored['kind']}'s {path[1]} is fixed once it exists"


def _suspended_job_takes(path: Path, job: Object) -> bool:
    has_never_run = member(job, "spec", "suspend") and not member(job, "status", "startTime")
    return bool(has_never_run) and any(under(path, field) for field in _OPEN_WHILE_SUSPENDED)


def _pod_takes(path: Path, spec: Any, stored: Any) -> bool:
    """Whether the API server allows the difference at `path` between these two specs."""
    field = str(path[1])
    new, old = member(spec, field), member(stored, field)
    is_gated = bool(member(stored, "schedulingGates"))
    if field in ("containers", "initContainers"):
        return path[3:] == ("image",)
    if field == "activeDeadlineSeconds":
        return type(new) is int and (old is None or new <= old)
    if field == "tolerations":
        return _has_all(_without_seconds(new), _without_seconds(old))
    if field == "schedulingGates":
        return _has_all(old, new)
    if field == "nodeSelector":
        return is_gated and type(new) is dict and new.items() >= (old or {}).items()
    if under(path, _NODE_AFFINITY):
        return is_gated and _narrows(member(spec, *_NODE_TERMS), member(stored, *_NODE_TERMS))
    return False


def _has_all(items: Any, others: Any) -> bool:
    return all(other in (items or ()) for other in others or ())


def _without_seconds(tolerations: Any) -> list[Object]:
    return [toleration | {"tolerationSeconds": None} for toleration in tolerations or ()]


def _narrows(terms: Any, stored: Any) -> bool:
    """Whether each stored term is still there, with requirements only appended."""
    if not stored:
        return True
    if len(terms or ()) != len(stored):
        return False
    for term, old in zip(terms, stored, strict=True):
        for field, requirements in old.items():
            if not same(term.get(field, [])[: len(requirements)], requirements):
                return False
    return True

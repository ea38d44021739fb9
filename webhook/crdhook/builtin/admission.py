"""What the admission of a built-in kind has that a CRD's has not."""

from collections.abc import Collection, Iterator, Mapping

from crdhook.admission.per_version import PerVersionAdmission
from crdhook.admission.pipeline import PARTIAL_SUBRESOURCES
from crdhook.admission.refused_edits import Objection
from crdhook.admission.request import AdmissionResponse, AdmissionRequest
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.builtin.fixed_fields import refused_changes
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import VersionInfo
from crdhook.schema.selector import selects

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


class BuiltinAdmission(PerVersionAdmission):
    """Judges only the objects that are selected.

    The API server sends no others, except where a review holds only a part of the object, and so has no labels to go
    by. Offline, all of them arrive.
    """

    def __init__(
        self,
        versions: Mapping[str, VersionInfo],
        subresources: Collection[str],
        object_selector: Object,
        system_namespaces: Collection[str],
    ) -> None:
        super().__init__(versions)
        self._subresources = subresources
        self._object_selector = object_selector
        self._system_namespaces = system_namespaces

    def validates(self) -> dict[str, list[str]]:
        operations = super().validates()
        wanted = {}
        if self.checks_updates():
            wanted = dict.fromkeys(_CHANGE_THE_SPEC, "UPDATE") | _CHANGE_METADATA
        if "DELETE" in operations.get("", ()):
            wanted["eviction"] = "CREATE"
        return operations | {name: [operation] for name, operation in wanted.items() if name in self._subresources}

    def separate_subresources(self) -> dict[str, str]:
        """Those that need a webhook entry of their own, each with a matchCondition or an empty string.

        The conditions keep the kubelet's and the scheduler's ordinary writes from waiting for the server.
        """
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

    def _objections(self, request: AdmissionRequest, sent: Update, edited: Object) -> Iterator[tuple[Views, Objection]]:
        """A sidecar injector must not make the Pods that predate it refuse every update, such as a new label."""
        version, views = self._target.version_of(edited), Views(self._target, edited)
        for path, reason in refused_changes(edited, sent.old.json(version.name)):
            yield views, Objection(version, path, reason)
        yield from super()._objections(request, sent, edited)

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        return super().validate(request) if self._is_selected(request) else AdmissionResponse()

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        return super().mutate(request) if self._is_selected(request) else AdmissionResponse()

    def _is_selected(self, request: AdmissionRequest) -> bool:
        """As for the API server, it is enough that the object matches before the write or after it."""
        field = "name" if request.object.get("kind") == "Namespace" else "namespace"
        if member(request.object, "metadata", field) in self._system_namespaces:
            return False
        return any(selects(self._object_selector, _labels(obj)) for obj in (request.object, request.old) if obj)


def _labels(obj: Object) -> Object:
    labels = member(obj, "metadata", "labels")
    return labels if type(labels) is dict else {}

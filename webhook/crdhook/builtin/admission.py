"""What the admission of a built-in kind has that a CRD's has not."""

from collections.abc import Collection, Mapping
from typing import Any

from crdhook.admission.per_version import PerVersionAdmission, PlainTarget
from crdhook.admission.request import Verdict, Write
from crdhook.jsontree.values import Object, member, same
from crdhook.schema.definition import VersionInfo
from crdhook.schema.selector import selects

UPDATING_SUBRESOURCES = ("ephemeralcontainers", "resize")
"""These change a Pod's spec, and send the whole Pod. Without them, `kubectl debug` would get past a check of images."""


class BuiltinTarget(PlainTarget):
    def unacceptable_edit(self, write: Write, before: Object, after: Object) -> str | None:
        """A sidecar injector must not make the Pods that predate it refuse every update, such as a new label."""
        if write.operation != "UPDATE":
            return None
        identity = before.get("apiVersion"), before.get("kind")
        if identity == ("v1", "Pod") and not same(_without_images(before), _without_images(after)):
            return "a Pod's spec is fixed once it exists"
        if identity == ("batch/v1", "Job"):
            templates = [member(job, "spec", "template") for job in (before, after)]
            if not same(*templates):
                return "a Job's template is fixed once it exists"
        return None


def _without_images(pod: Object) -> Any:
    """The Pod's spec, but for the containers' images, which an update may change."""
    spec = pod.get("spec")
    if type(spec) is not dict:
        return spec
    rest = spec.copy()
    for field in ("containers", "initContainers"):
        containers = spec.get(field)
        if type(containers) is list and all(type(container) is dict for container in containers):
            rest[field] = [container | {"image": None} for container in containers]
    return rest


class BuiltinAdmission(PerVersionAdmission):
    """Judges only the objects that are selected.

    The API server sends no others, except for /scale, where it has no labels to go by. Offline, all of them arrive.
    """

    target_class = BuiltinTarget

    def __init__(
        self,
        versions: Mapping[str, VersionInfo],
        subresources: Collection[str],
        object_selector: Object,
        system_namespaces: Collection[str],
    ) -> None:
        super().__init__(versions)
        self._updating = [name for name in UPDATING_SUBRESOURCES if name in subresources]
        self._object_selector = object_selector
        self._system_namespaces = system_namespaces

    def validates(self) -> dict[str, list[str]]:
        operations = super().validates()
        if self.checks_updates():
            operations |= {name: ["UPDATE"] for name in self._updating}
        return operations

    def validate(self, write: Write) -> Verdict:
        return super().validate(write) if self._is_selected(write) else Verdict()

    def mutate(self, write: Write) -> Verdict:
        return super().mutate(write) if self._is_selected(write) else Verdict()

    def _is_selected(self, write: Write) -> bool:
        """As for the API server, it is enough that the object matches before the write or after it."""
        field = "name" if write.object.get("kind") == "Namespace" else "namespace"
        if member(write.object, "metadata", field) in self._system_namespaces:
            return False
        return any(selects(self._object_selector, _labels(obj)) for obj in (write.object, write.old) if obj)


def _labels(obj: Object) -> Object:
    labels = member(obj, "metadata", "labels")
    return labels if type(labels) is dict else {}

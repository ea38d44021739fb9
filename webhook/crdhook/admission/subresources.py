"""Reviews that hold a Scale, a Binding or an Eviction, as the write to the object that each amounts to."""

from crdhook.admission.request import AdmissionRequest
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import put
from crdhook.jsontree.values import Object, member
from crdhook.schema.crd import VersionInfo


def replicas(scale: Object | None) -> int:
    """The API server leaves out a zero."""
    return member(scale, "spec", "replicas") or 0


def make_whole(request: AdmissionRequest, stored: Object, version: VersionInfo) -> None:
    """Swap the part that the write holds for the object that it would give."""
    part, request.old = request.object, stored
    if request.subresource == "eviction":
        request.operation, request.object = "DELETE", stored
        request.options = member(part, "deleteOptions") or {}
        request.dry_run |= bool(request.options.get("dryRun"))
    elif request.subresource == "binding":
        request.operation, request.object = "UPDATE", _with_metadata_of(part, stored)
    elif version.replicas:
        request.object = put(stored, version.replicas, replicas(part))
    else:
        raise CrdhookError(f"the app's {version.name} has no scale subresource")


def _with_metadata_of(binding: Object, pod: Object) -> Object:
    """The API server copies a Binding's annotations to the Pod, and from 1.35 its labels too."""
    for field in ("annotations", "labels"):
        for key, value in (member(binding, "metadata", field) or {}).items():
            pod = put(pod, ("metadata", field, key), value)
    return pod

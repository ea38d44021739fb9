"""Reviews that hold a Scale, a Binding or an Eviction, as the write to the object that each amounts to."""

from crdhook.admission.request import Write
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import put
from crdhook.jsontree.values import Object, member
from crdhook.schema.definition import VersionInfo


def replicas(scale: Object | None) -> int:
    """The API server leaves out a zero."""
    return member(scale, "spec", "replicas") or 0


def make_whole(write: Write, stored: Object, version: VersionInfo) -> None:
    """Swap the part that the write holds for the object that it would give."""
    part, write.old = write.object, stored
    if write.subresource == "eviction":
        write.operation, write.object = "DELETE", stored
        write.options = member(part, "deleteOptions") or {}
        write.dry_run |= bool(write.options.get("dryRun"))
    elif write.subresource == "binding":
        write.operation, write.object = "UPDATE", _with_metadata_of(part, stored)
    elif version.replicas:
        write.object = put(stored, version.replicas, replicas(part))
    else:
        raise CrdhookError(f"the app's {version.name} has no scale subresource")


def _with_metadata_of(binding: Object, pod: Object) -> Object:
    """The API server copies a Binding's annotations to the Pod, and from 1.35 its labels too."""
    for field in ("annotations", "labels"):
        for key, value in (member(binding, "metadata", field) or {}).items():
            pod = put(pod, ("metadata", field, key), value)
    return pod

"""What goes into admission and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crdhook.admission.lookups import Snapshot
from crdhook.conversion.events import Event
from crdhook.errors import CrdhookError
from crdhook.jsontree.edit import put
from crdhook.jsontree.values import Object, member
from crdhook.problems import Cause
from crdhook.schema.crd import VersionInfo


@dataclass(frozen=True, kw_only=True)
class Request:
    """Who is writing, and how. Checks and mutators get it by having a parameter named `request`."""

    operation: str = "CREATE"
    """CREATE, UPDATE or DELETE."""
    subresource: str = ""
    """Empty, `status` or `scale`. A built-in kind has more, such as `eviction`, whose operation is DELETE."""
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    version: str = ""
    """The version that the caller used, such as `v1`, whichever the function sees the object in."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The caller's CreateOptions, UpdateOptions or DeleteOptions, such as `{"propagationPolicy": "Orphan"}`."""


@dataclass(slots=True)
class AdmissionRequest:
    """One write to an object. For /scale it holds the object before and after, not the Scale."""

    object: Object
    """On DELETE, the object being deleted."""
    old: Object | None = None
    operation: str = "CREATE"
    subresource: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    dry_run: bool = False
    manager: str = ""
    caller: str = ""
    """The version that the client used, if the API server converted the object for us."""
    deadline: float | None = None
    """On the monotonic clock."""
    snapshot: Snapshot | None = None
    """What look-ups read. None for a kind that has none, and where there is no cluster."""
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def version(self) -> str:
        """The version that the client used."""
        return self.caller or str(self.object.get("apiVersion")).rpartition("/")[2]

    @property
    def for_hooks(self) -> Request:
        return Request(
            operation=self.operation,
            subresource=self.subresource,
            user=self.user,
            groups=self.groups,
            dry_run=self.dry_run,
            version=self.version,
            options=self.options,
        )


@dataclass(slots=True)
class AdmissionResponse:
    """The answer to one admission review."""

    causes: list[Cause] = field(default_factory=list)
    ratcheted: list[str] = field(default_factory=list)
    """The names of the checks that their `ratchet=` skipped."""
    object: Object | None = None
    """From mutation, the edited object; None if nothing changed."""
    events: list[Event] = field(default_factory=list)
    """From mutation, what the guard met while refreshing the stash."""

    @property
    def denials(self) -> list[Cause]:
        return [cause for cause in self.causes if not cause.warning]

    @property
    def warnings(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.warning]

    @property
    def allowed(self) -> bool:
        return not self.causes or not self.denials


PARTIAL_SUBRESOURCES = ("scale", "binding", "eviction")
"""Their reviews hold a Scale, a Binding or an Eviction in place of the object."""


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
    for name in ("annotations", "labels"):
        for key, value in (member(binding, "metadata", name) or {}).items():
            pod = put(pod, ("metadata", name, key), value)
    return pod

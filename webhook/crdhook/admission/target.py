"""What admission needs to know about the kind that it admits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from crdhook.admission.request import Cause, AdmissionResponse, AdmissionRequest
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object
from crdhook.schema.crd import VersionInfo

if TYPE_CHECKING:
    from crdhook.admission.views import Views


class Target(Protocol):
    """A kind that checks and mutators can be declared on.

    A subclass supplies the versions and the first three methods. The rest is for a kind that has admission rules of
    its own, and by default does nothing. `lossless.target.LosslessTarget`, for a CRD that crdhook converts, uses it.
    """

    versions: Mapping[str, VersionInfo]
    """By name, such as `v1`."""
    guard: Any = staticmethod(lambda write, _: write.object)

    def version_of(self, obj: Object) -> VersionInfo:
        """The version that the object is in. Raises a CrdhookError if it is not of this kind, or of a known version."""

    def convert(self, obj: Object, version: str, events: list[Event]) -> Object:
        """The object in `version`, given as `v1` or `group/v1`. The result may share parts with `obj`, or be `obj`."""

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        """Where version `target` has the field that version `source` has at `path`. None if it has no such field."""

    def own_annotations(self) -> tuple[str, ...]:
        """The annotations that `guard` maintains. A change to them is not a change to the object's metadata."""
        return ()

    def guards_writes(self) -> bool:
        """Whether `guard` and `validate` must see every create and update, even with no checks or mutators."""
        return False

    def validates_scale(self) -> bool:
        """Whether `scale_warnings` could have anything to say."""
        return False

    def refuse_guarded(self, request: AdmissionRequest, guarded: Object) -> list[Cause]:
        """The denials for what the client had the guard do."""
        return []

    def may_be_slow(self, request: AdmissionRequest) -> bool:
        """Whether the built-in checks could take too long over this write for it to stay on the event loop."""
        return False

    def complete(self, request: AdmissionRequest, mutated: Object) -> Object:
        """The built-in mutator that runs after the users'. Returns the object to store."""
        return mutated

    def settle_old(self, request: AdmissionRequest, guarded: Object) -> None:
        """Give `request.old` the guard's own edits too, so that checks do not take them for the client's."""
        return

    def refuse_unchecked_edit(self, request: AdmissionRequest, guarded: Object) -> Cause | None:
        """The denial for an update whose edit the UPDATE checks could not judge, because of what the guard did."""
        return None

    def validate(self, request: AdmissionRequest, new: "Views", old: "Views | None", caller: str, response: AdmissionResponse) -> None:
        """The built-in checks, which run before the users'. Adds to the verdict, naming fields as `caller` does."""
        return

    def scale_warnings(self, version: str, before: int, after: int) -> list[Cause]:
        """The built-in checks for a write to /scale, which go by the number of replicas alone."""
        return []

    def loss_warnings(self, caller: str, events: list[Event]) -> list[Cause]:
        """Warnings about any data that was dropped in the conversions that had these events."""
        return []

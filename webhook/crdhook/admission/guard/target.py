"""A CRD that crdhook converts, as admission sees it. The pipeline reaches this package only through these two."""

from crdhook.admission.guard import losses
from crdhook.admission.guard.changes import judges_scale
from crdhook.admission.guard.guard import guard, with_legacy_written
from crdhook.admission.guard.inheritance import drops_unknown_data, old_for_checks
from crdhook.admission.guard.refusals import refusals
from crdhook.admission.request import Cause, AdmissionResponse, AdmissionRequest
from crdhook.admission.target import Target
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object
from crdhook.cel.rules import rule_tree
from crdhook.schema.crd import VersionInfo


class Guard:
    """The built-in mutators and checks, which keep a kind's hidden data whole and valid."""

    def __init__(self, converter: Converter) -> None:
        self._converter = converter

    def own_annotations(self) -> tuple[str, ...]:
        """The annotations that the guard maintains. A change to them is not a change to the object's metadata."""
        return *self._converter.stash.keys, self._converter.stash.forget_key

    def guards_writes(self) -> bool:
        """Whether it must see every create and update, even with no checks or mutators."""
        return self._converter.can_stash

    def validates_scale(self) -> bool:
        return judges_scale(self._converter)

    def may_be_slow(self, request: AdmissionRequest) -> bool:
        """Whether it may have to run CEL rules, which takes too long for the event loop."""
        crd, stash = self._converter.crd, self._converter.stash
        if not any(rule_tree(version.schema) for version in crd.versions.values()):
            return False
        return request.version != crd.storage or stash.is_on(request.object) or stash.is_on(request.old or {})

    def prepare(self, request: AdmissionRequest, response: AdmissionResponse) -> Object:
        """The object with the stash that it must have, for the users' mutators to go on with."""
        if not self._converter.can_stash:
            return request.object
        return guard(self._converter, request, response)

    __call__ = prepare

    def complete(self, request: AdmissionRequest, mutated: Object) -> Object:
        """The object to store, after the users' mutators."""
        if not self._converter.writes_legacy:
            return mutated
        return with_legacy_written(self._converter, request, mutated)

    def settle_old(self, request: AdmissionRequest, guarded: Object) -> None:
        """Show in `request.old` what an earlier release stashed and this one shows, as `guarded` does."""
        if request.operation == "UPDATE" and request.old and self._converter.can_stash:
            request.old = old_for_checks(self._converter, request.old, guarded, status=request.subresource == "status")

    def drops_unknown_data(self, new: Object, old: Object) -> bool:
        """Whether an update loses hidden data that no version of this app shows, as after a rollback."""
        return drops_unknown_data(self._converter, new, old)

    def validate(self, request: AdmissionRequest, new: Views, old: Views | None, caller: str, response: AdmissionResponse) -> None:
        """The built-in checks, which run before the users'. Adds to the verdict, naming fields as `caller` does."""
        for refusal in refusals(self._converter, request, new, old):
            field = new.field_name(refusal.path, refusal.version, caller)
            cause = Cause(field, refusal.message, refusal.rule, unjudged=refusal.unjudged)
            if refusal.warning:
                response.warnings.append(cause)
            else:
                response.denials.append(cause)
        # The guard has warned of all but what came after it, such as the edit of another mutating webhook.
        dropped: list[Event] = []
        for events in new.events.values():
            dropped += [event for event in events if event.kind == "dropped"]
        if dropped:
            response.warnings += self.loss_warnings(caller, dropped)

    def loss_warnings(self, caller: str, events: list[Event]) -> list[Cause]:
        """Warnings about any data that was dropped in the conversions that had these events."""
        return losses.warnings(self._converter, caller, events)


class LosslessTarget(Guard, Target):
    """Converts with the kind's `Converter`."""

    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.versions = converter.crd.versions
        self.guard = Guard(converter)

    def version_of(self, obj: Object) -> VersionInfo:
        return self._converter.version_of(obj)

    def convert(self, obj: Object, version: str, events: list[Event]) -> Object:
        # A stash that has no room is no error here: the guard refuses it, with the better message.
        return self._converter.convert(obj, version, events, storable=False)

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        return self._converter.translate(path, source, target)

"""The built-in mutator and checks, which keep hidden fields safe through every write.

A hidden field is one that the object's version cannot express. Conversion keeps it in the stash, an annotation. But any
client can drop, revert or forge an annotation, and server-side apply takes the whole stash for one field.

    guard        on /mutate, gives the object the stash that it must have
    inheritance  that of the stored object, with managedFields as they would be with one version
    apply        mends what apply gets wrong
    refusals     on /validate, denies a write that conversion could not carry in full
    changes      holds it to the other versions' schemas and CEL rules
"""

from crdhook.admission.guard.changes import judges_scale
from crdhook.admission.guard.guard import guard, with_legacy_written
from crdhook.admission.guard.inheritance import drops_unknown_data, old_for_checks
from crdhook.admission.guard.refusals import refusals, report_mutated, report_stored
from crdhook.admission.request import AdmissionRequest, AdmissionResponse, Views
from crdhook.conversion import Event
from crdhook.conversion.converter import Converter
from crdhook.jsontree.values import Object

# `Guard`, through which alone the pipeline reaches this package.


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

    def prepare(self, request: AdmissionRequest, response: AdmissionResponse) -> Object:
        """The object with the stash that it must have, for the users' mutators to go on with."""
        if not self._converter.can_stash:
            return request.object
        return guard(self._converter, request, response)

    def complete(self, request: AdmissionRequest, mutated: Object) -> Object:
        """The object to store, after the users' mutators."""
        if not self._converter.writes_legacy:
            return mutated
        return with_legacy_written(self._converter, request, mutated)

    def settle_old(self, request: AdmissionRequest, guarded: Object) -> None:
        """Show in `request.old` what an earlier release stashed and this one shows, as `guarded` does."""
        converter, old = self._converter, request.old
        if request.operation == "UPDATE" and old and converter.stash.may_be_on(old) and converter.can_stash:
            request.old = old_for_checks(converter, old, guarded, status=request.subresource == "status")

    def drops_unknown_data(self, new: Object, old: Object) -> bool:
        """Whether an update loses hidden data that no version of this app shows, as after a rollback."""
        return drops_unknown_data(self._converter, new, old)

    def validate(self, request: AdmissionRequest, new: Views, old: Views | None, response: AdmissionResponse) -> None:
        """The built-in checks, which run before the users'."""
        for cause in refusals(self._converter, request, new, old):
            response.causes.append(new.for_caller(cause, request.version))
        if any(new.events.values()) or (old and old.may_have_stash):
            report_stored(self._converter, request, new, response)

    def report_mutated(self, request: AdmissionRequest, events: list[Event], response: AdmissionResponse) -> None:
        report_mutated(self._converter, request, events, response)

"""A CRD that crdhook converts, as a target of admission. The pipeline reaches this package only through it."""

from dataclasses import replace
from functools import cached_property

from crdhook.admission.lossless import losses
from crdhook.admission.lossless.guard import guard, with_legacy_written, with_status
from crdhook.admission.lossless.hidden_rules import broken_by_forgetting, has_hidden_rules
from crdhook.admission.lossless.inheritance import old_for_checks
from crdhook.admission.lossless.refusals import brings_a_stash, refusals, unfit_for_storage
from crdhook.admission.lossless.storage_schema import has_stricter_replicas
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.admission.target import Target
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.events import Event
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object, describe, member
from crdhook.schema.definition import VersionInfo


class LosslessTarget(Target):
    """Converts with the kind's `Converter`, and adds the guard and the refusals that keep its stash whole."""

    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.versions = converter.definition.versions
        self.storage = converter.definition.storage

    def own_annotations(self) -> tuple[str, ...]:
        return *self._converter.stash.keys, self._converter.stash.forget_key

    @cached_property
    def _has_hidden_rules(self) -> bool:
        return has_hidden_rules(self._converter)

    def version_of(self, obj: Object) -> VersionInfo:
        return self._converter.version_of(obj)

    def convert(self, obj: Object, version: str, events: list[Event]) -> Object:
        # A stash that has no room is no error here: `validate` refuses it, with the better message.
        return self._converter.convert(obj, version, events, storable=False)

    def translate(self, path: Path, source: str, target: str) -> Path | None:
        return self._converter.translate(path, source, target)

    def guards_writes(self) -> bool:
        return self._converter.can_stash

    def validates_scale(self) -> bool:
        return has_stricter_replicas(self._converter)

    def guard(self, write: Write, verdict: Verdict) -> Object:
        if not self._converter.can_stash:
            return write.object
        return guard(self._converter, write, verdict)

    def refuse_guarded(self, write: Write, guarded: Object) -> list[Cause]:
        """Forgetting hidden fields is an update in the versions that have them, so their transition rules apply."""
        if not self._has_hidden_rules or write.subresource or not write.old or not self._forgets(write, guarded):
            return []
        if self.version_of(guarded).has_status:
            guarded = with_status(guarded, write.old)
        new, old = Views(self, guarded), Views(self, write.old)
        key = self._converter.stash.forget_key
        denials = []
        for version in self.versions.values():
            if not version.served and version.name != self.storage:
                continue  # its rules bind no client, and must not keep it from being retired
            for violation in broken_by_forgetting(version, new, old):
                message = f"{violation.message} (a rule of {version.name}, which the annotation {key} would break)"
                denials.append(Cause(new.field_name(violation.path, version.name, new.version), message, "forget"))
        return denials

    def may_be_slow(self, write: Write) -> bool:
        """CEL rules are compiled when they are first needed."""
        if not self._has_hidden_rules:
            return False
        forgets = member(write.object, "metadata", "annotations", self._converter.stash.forget_key) is not None
        return forgets or brings_a_stash(self._converter, write)

    def complete(self, write: Write, mutated: Object) -> Object:
        if not self._converter.writes_legacy:
            return mutated
        return with_legacy_written(self._converter, write, mutated)

    def settle_old(self, write: Write, guarded: Object) -> None:
        if write.operation == "UPDATE" and write.old and self._converter.can_stash:
            write.old = old_for_checks(self._converter, write.old, guarded, status=write.subresource == "status")

    def refuse_unchecked_edit(self, write: Write, guarded: Object) -> Cause | None:
        """Forgetting hidden fields must be an update of its own.

        Checks would judge an edit that came with it without those fields, which may be the very limit that it breaks.
        """
        if write.operation != "UPDATE" or not write.old or not self._forgets(write, guarded):
            return None
        update = Update(self, replace(write, object=guarded), write.old)
        if update.changes_nothing_in(self.version_of(guarded)):
            return None
        field = show(("metadata", "annotations", self._converter.stash.forget_key))
        reason = f"drops hidden fields of {describe(guarded)}, so it cannot come with other changes"
        return Cause(field, f"{reason}; set it in an update of its own, and then make the others", "forget")

    def _forgets(self, write: Write, guarded: Object) -> bool:
        """Whether the write has the forget annotation, and there was something to forget."""
        converter, stash = self._converter, self._converter.stash
        if not converter.can_stash or member(write.object, "metadata", "annotations", stash.forget_key) is None:
            return False
        remembering = replace(write, object=annotated(write.object, stash.forget_key, ""))
        return stash.read(guarded) != stash.read(guard(converter, remembering, Verdict()))

    def validate(self, write: Write, new: Views, old: Views | None, caller: str, verdict: Verdict) -> None:
        for refusal in refusals(self._converter, write, new, old):
            cause = Cause(new.field_name(refusal.path, refusal.version, caller), refusal.message, refusal.rule)
            if refusal.warning:
                verdict.warnings.append(cause)
            else:
                verdict.denials.append(cause)
        # The guard has warned of all but what came after it, such as the edit of another mutating webhook.
        dropped: list[Event] = []
        for events in new.events.values():
            dropped += [event for event in events if event.kind == "dropped"]
        if dropped:
            verdict.warnings += self.loss_warnings(caller, dropped)

    def scale_warnings(self, version: str, before: int, after: int) -> list[Cause]:
        definition = self._converter.definition
        own = definition.version(version)
        empty = {"apiVersion": own.api_version, "kind": definition.kind}
        replicas = own.replicas or ("spec",)
        new = Views(self, put(empty, replicas, after))
        old = Views(self, put(empty, replicas, before))
        return [
            Cause(new.field_name(refusal.path, refusal.version, version), refusal.message, refusal.rule)
            for refusal in unfit_for_storage(self._converter, new, old)
        ]

    def loss_warnings(self, caller: str, events: list[Event]) -> list[Cause]:
        return losses.warnings(self._converter, caller, events)

"""Admission for one kind: what is validated and mutated, and in which order. All of it is synchronous."""

from dataclasses import replace

from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.lossless import losses
from crdhook.admission.lossless.guard import guard
from crdhook.admission.lossless.inheritance import settled
from crdhook.admission.lossless.refusals import refusals, unfit_for_storage
from crdhook.admission.lossless.storage_schema import has_stricter_replicas
from crdhook.admission.mutators import run_mutators
from crdhook.admission.ratchet.compare import run_check
from crdhook.admission.ratchet.traces import path_of
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.conversion.stash.annotation import annotated
from crdhook.jsontree.edit import put
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, describe, member, same


class Admission:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.checks: list[Check] = []
        self.mutators: list[Mutator] = []

    def validates(self) -> dict[str, list[str]]:
        """The operations that /validate needs to see, by subresource."""
        checked = {event for check in self.checks for event in check.on}
        events = checked | ({"CREATE", "UPDATE", "STATUS"} if self._converter.can_stash else set())
        return self._rules(events, scale=self.checks_updates() or has_stricter_replicas(self._converter))

    def checks_updates(self) -> bool:
        return any("UPDATE" in check.on for check in self.checks)

    def sees(self, write: Write) -> bool:
        """Whether this write goes to /validate."""
        return write.operation in self.validates().get(write.subresource, ())

    def mutates(self) -> dict[str, list[str]]:
        """The operations that /mutate needs to see, by subresource."""
        if self._converter.can_stash:
            return self._rules({"CREATE", "UPDATE", "STATUS"})
        return self._rules({"CREATE", "UPDATE"} if self.mutators else set())

    def _rules(self, events: set[str], *, scale: bool = False) -> dict[str, list[str]]:
        served = [version for version in self._converter.definition.versions.values() if version.served]
        rules: dict[str, list[str]] = {
            "": [operation for operation in ("CREATE", "UPDATE", "DELETE") if operation in events],
            "status": ["UPDATE"] if "STATUS" in events and any(version.has_status for version in served) else [],
            "scale": ["UPDATE"] if scale and any(version.replicas for version in served) else [],
        }
        return {subresource: operations for subresource, operations in rules.items() if operations}

    def validate(self, write: Write) -> Verdict:
        self._settle_old(write, write.object)
        return self._validate(write, write)

    def validate_scale(self, version: str, before: int, after: int) -> Verdict:
        """For a kind with no UPDATE checks, where the number alone is enough and nothing is ever refused."""
        converter, own = self._converter, self._converter.definition.version(version)
        head = {"apiVersion": own.api_version, "kind": converter.definition.kind}
        new, old = (Views(converter, put(head, own.replicas or ("spec",), count)) for count in (after, before))
        unfit = unfit_for_storage(converter, new, old)
        return Verdict(warnings=[Cause(self._field(u.path, u.version, new, version), u.message, u.rule) for u in unfit])

    def _settle_old(self, write: Write, guarded: Object) -> None:
        if write.operation == "UPDATE" and write.old and self._converter.can_stash:
            write.old = settled(self._converter, write.old, guarded, status=write.subresource == "status")

    def _validate(self, write: Write, received: Write) -> Verdict:
        """`write` may be an edited copy of `received`, which is where the server looks for the running check."""
        verdict, converter = Verdict(), self._converter
        new = Views(converter, write.object)
        update = self._update(write)
        if update and update.only_removes_finalizers():
            return verdict
        old = new.earlier(write.old) if write.old else None
        caller = write.caller if write.caller in converter.definition.versions else new.version
        if write.operation != "DELETE":
            for rule, version, path, message, warning in refusals(converter, write, new, old):
                findings = verdict.warnings if warning else verdict.denials
                findings.append(Cause(self._field(path, version, new, caller), message, rule))
            # The guard has warned of all but what came after it, such as the edit of another mutating webhook.
            late = [event for events in new.events.values() for event in events if event.kind == "dropped"]
            verdict.warnings += losses.warnings(converter, caller, late) if late else ()
        event = "STATUS" if write.subresource == "status" else write.operation
        for check in self.checks:
            for outcome in run_check(check, received, new, old, update) if event in check.on else ():
                problem = outcome.problem
                field = self._field(path_of(problem), check.version.name, new, caller)
                warns = check.warn or problem.warning
                findings = verdict.excused if outcome.excused else verdict.warnings if warns else verdict.denials
                findings.append(Cause(field, str(problem.message), check.name, outcome.error))
        if verdict.denials:
            verdict.denials = _distinct(verdict.denials)
        return verdict

    def mutate(self, write: Write) -> Verdict:
        verdict, converter = Verdict(), self._converter
        converter.version_of(write.object)
        if write.operation == "DELETE":
            return verdict
        obj = guard(converter, write, verdict) if converter.can_stash else write.object
        self._settle_old(write, obj)
        if self._forgets_and_edits(write, obj):
            verdict.denials.append(_forget_alone(converter, obj))
        elif self.mutators and not write.subresource:
            obj = self._mutated(write, obj, verdict)
        verdict.object = None if same(obj, write.object) else obj
        return verdict

    def _update(self, write: Write) -> Update | None:
        if write.operation != "UPDATE" or not write.old:
            return None
        return Update(self._converter, write, write.old)

    def _forgets_and_edits(self, write: Write, guarded: Object) -> bool:
        """Checks would judge the edit without the forgotten fields, which may be the very limit that it breaks."""
        converter = self._converter
        if (
            not converter.can_stash
            or member(write.object, "metadata", "annotations", converter.stash.forget_key) is None
        ):
            return False
        update = self._update(replace(write, object=guarded))
        if update is None or not self.checks_updates():
            return False
        remembering = replace(write, object=annotated(write.object, converter.stash.forget_key, ""))
        if converter.stash.read(guarded) == converter.stash.read(guard(converter, remembering, Verdict())):
            return False  # there was nothing to forget
        return not update.changes_nothing_in(converter.version_of(guarded))

    def _mutated(self, write: Write, guarded: Object, verdict: Verdict) -> Object:
        """The object after the mutators, unless they would get an update refused that must always be allowed."""
        update = self._update(replace(write, object=guarded))
        releases = update is not None and update.only_removes_finalizers()
        if releases and member(guarded, "metadata", "deletionTimestamp"):
            return guarded
        obj = run_mutators(self._converter, self.mutators, guarded, write, verdict)
        if update is None or (verdict.allowed and same(obj, guarded)):
            return obj
        if not releases and not update.changes_only_the_stash():
            return obj
        denials = verdict.denials or self._validate(replace(write, object=obj), write).denials
        if not denials:
            return obj
        note = "the mutators' edits were left out, as they would be refused"
        verdict.warnings += [replace(finding, message=f"{note}: {finding.message}") for finding in denials]
        verdict.denials = []
        return guarded

    def _field(self, path: Path, version: str, views: Views, caller: str) -> str:
        """A path as the caller knows it."""
        definition = self._converter.definition
        if not definition.versions[version].schema.at(path):
            return str(path[0]) if len(path) == 1 else show(path)
        translated = self._converter.translate(path, version, caller)
        if translated is None:
            return f"{show(path)} (in {version})"
        # Where the caller's version has two names for the field, use the one that the caller wrote.
        obj = views.json(caller)
        respelled = get(obj, translated) is MISSING and get(obj, path) is not MISSING
        return show(path if respelled else translated)


def _forget_alone(converter: Converter, obj: Object) -> Cause:
    field = show(("metadata", "annotations", converter.stash.forget_key))
    reason = f"drops hidden fields of {describe(obj)}, so it cannot come with other changes"
    return Cause(field, f"{reason}; set it in an update of its own, and then make the others", "forget")


def _distinct(findings: list[Cause]) -> list[Cause]:
    """A check that tripped over a missing field adds nothing to a problem that already names that field."""
    named = {finding.field for finding in findings if finding.error is None}
    kept: dict[tuple[str, str], Cause] = {}
    for finding in findings:
        if not (finding.error and finding.field and finding.field in named):
            kept.setdefault((finding.field, finding.message), finding)
    return list(kept.values())

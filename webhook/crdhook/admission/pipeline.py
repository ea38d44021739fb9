"""Admission for one kind: what is validated and mutated, and in which order. All of it is synchronous.

/mutate runs the target's guard and then the users' mutators. /validate runs the target's own checks and then the
users', which `ratchet` may excuse.
"""

from copy import copy
from dataclasses import replace
from typing import Self

from crdhook.admission.deprecations import Deprecation, deprecated_uses
from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.lookup.kinds import LookupKind
from crdhook.admission.lookup.query import LookupReader
from crdhook.admission.lookup.snapshot import Snapshot
from crdhook.admission.modes import ADJUSTABLE, Modes, apply_modes
from crdhook.admission.mutators import run_mutators
from crdhook.admission.ratchet.compare import CheckResult, run_check
from crdhook.admission.ratchet.traces import path_of
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.admission.target import Target
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.jsontree.values import Object, member, same


class Admission:
    """The checks and mutators of one kind, and the answers to its admission reviews."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.checks: list[Check] = []
        self.mutators: list[Mutator] = []
        self.deprecations: list[Deprecation] = []
        self._reader: LookupReader | None = None
        self._built_in_modes: Modes = {}

    def configured(self, reader: LookupReader | None, modes: Modes) -> Self:
        """A copy to answer reviews with, whose look-ups go to `reader` and whose checks are in these modes.

        The webhook configurations are made from the original, so that a change of mode needs no change to them.
        """
        configured = copy(self)
        if modes:
            configured.checks = [check.in_mode(modes) for check in self.checks if modes.get(check.name) != "off"]
            configured._built_in_modes = {name: modes[name] for name in ADJUSTABLE if name in modes}
        if self.looks_up():
            configured._reader = reader
        return configured

    def looks_up(self) -> list[LookupKind]:
        """Every entry of the checks' and mutators' `looks_up`."""
        kinds: list[LookupKind] = []
        for hook in (*self.checks, *self.mutators):
            kinds += hook.looks_up
        return kinds

    def validates(self) -> dict[str, list[str]]:
        """The operations that /validate needs to see, by subresource: {"": ["CREATE"], "status": ["UPDATE"]}."""
        events: set[str] = set()
        for check in self.checks:
            events |= check.on
        for deprecation in self.deprecations:
            events |= {"STATUS"} if deprecation.is_in_status else {"CREATE", "UPDATE"}
        if self._target.guards_writes():
            events |= {"CREATE", "UPDATE", "STATUS"}
        return self._webhook_rules(events, scale=self.checks_updates() or self._target.validates_scale())

    def mutates(self) -> dict[str, list[str]]:
        """The operations that /mutate needs to see, by subresource."""
        if self._target.guards_writes():
            return self._webhook_rules({"CREATE", "UPDATE", "STATUS"})
        if self.mutators:
            return self._webhook_rules({"CREATE", "UPDATE"})
        return {}

    def checks_updates(self) -> bool:
        return any("UPDATE" in check.on for check in self.checks)

    def may_be_slow(self, write: Write) -> bool:
        """Whether the built-in checks need a thread for this write."""
        return self._target.may_be_slow(write)

    def labels_outside(self, version: str) -> list[str]:
        """The checks and mutators that an object in this version does not meet unless the API server converts it."""
        return []

    def sees(self, write: Write) -> bool:
        """Whether this write goes to /validate."""
        return write.operation in self.validates().get(write.subresource, ())

    def _webhook_rules(self, events: set[str], *, scale: bool = False) -> dict[str, list[str]]:
        """`events` are named as in a check's `on`. A subresource that no served version has is left out."""
        served = [version for version in self._target.versions.values() if version.served]
        rules: dict[str, list[str]] = {}
        operations: list[str] = [operation for operation in ("CREATE", "UPDATE", "DELETE") if operation in events]
        if operations:
            rules[""] = operations
        if "STATUS" in events and any(version.has_status for version in served):
            rules["status"] = ["UPDATE"]
        if scale and any(version.replicas for version in served):
            rules["scale"] = ["UPDATE"]
        return rules

    def validate(self, write: Write) -> Verdict:
        """The answer of /validate: denials and warnings, with fields named as in the client's version."""
        if self._reader:
            write.snapshot = Snapshot(self._reader, write.deadline)
        self._target.settle_old(write, write.object)
        verdict = self._validate(write, write)
        if self.deprecations and not self._runs_mutators(write):
            self._report_deprecated(write, verdict)
        return verdict

    def validate_scale(self, version: str, before: int, after: int) -> Verdict:
        """For a kind with no UPDATE checks, where the number alone is enough."""
        verdict = Verdict(warnings=self._target.scale_warnings(version, before, after))
        apply_modes(verdict, self._built_in_modes)
        return verdict

    def _validate(self, write: Write, received: Write) -> Verdict:
        """`write` may be an edited copy of `received`, which is where the server looks for the running check."""
        verdict, target = Verdict(), self._target
        new = Views(target, write.object)
        update = self._update(write)
        if update and update.only_removes_finalizers():
            return verdict  # to refuse it would keep the object from ever being deleted
        old = new.earlier(write.old) if write.old else None
        caller = write.caller if write.caller in target.versions else new.version
        if write.operation != "DELETE":
            target.validate(write, new, old, caller, verdict)
            if self._built_in_modes:
                apply_modes(verdict, self._built_in_modes)

        event = "STATUS" if write.subresource == "status" else write.operation
        for check in self.checks:
            if event not in check.on:
                continue
            for result in run_check(check, received, new, old, update):
                field = new.field_name(path_of(result.problem), check.version.name, caller)
                _record(verdict, check, result, field)
        if verdict.denials:
            verdict.denials = _distinct(verdict.denials)
        return verdict

    def mutate(self, write: Write) -> Verdict:
        """The answer of /mutate. The verdict has an object only if something changed."""
        verdict, target = Verdict(), self._target
        target.version_of(write.object)  # raises for an unknown version, even on DELETE
        if write.operation == "DELETE":
            return verdict
        obj = target.guard(write, verdict)
        if denials := target.refuse_guarded(write, obj):
            verdict.denials += denials
            return verdict
        target.settle_old(write, obj)
        denial = target.refuse_unchecked_edit(write, obj) if self.checks_updates() else None
        if denial:
            verdict.denials.append(denial)
        elif self._runs_mutators(write):
            if self._reader:
                write.snapshot = Snapshot(self._reader, write.deadline)
            if self.deprecations:
                self._report_deprecated(write, verdict)
            obj = self._run_mutators(write, obj, verdict)
        obj = target.complete(write, obj)
        if not same(obj, write.object):
            verdict.object = obj
        return verdict

    def _runs_mutators(self, write: Write) -> bool:
        return bool(self.mutators) and not write.subresource

    def _report_deprecated(self, write: Write, verdict: Verdict) -> None:
        """To be called before any mutator has run, since the caller must not be blamed for what that sets."""
        found = Verdict(warnings=list(deprecated_uses(self.deprecations, write)))
        apply_modes(found, self._built_in_modes)
        verdict.denials += found.denials
        verdict.warnings += found.warnings

    def _run_mutators(self, write: Write, guarded: Object, verdict: Verdict) -> Object:
        """The object after the mutators, unless they would get an update refused that must always be allowed.

        Those are the update that only removes finalizers, and the one that changes nothing but the stash.
        """
        update = self._update(replace(write, object=guarded))
        removes_finalizers = update is not None and update.only_removes_finalizers()
        if removes_finalizers and member(guarded, "metadata", "deletionTimestamp"):
            return guarded
        mutated = run_mutators(self._target, self.mutators, guarded, write, verdict)
        if update is None:
            return mutated
        if verdict.allowed and same(mutated, guarded):
            return mutated
        must_be_allowed = removes_finalizers or update.changes_only_the_stash()
        if not must_be_allowed:
            return mutated

        denials = verdict.denials or self._validate(replace(write, object=mutated), write).denials
        if not denials:
            return mutated
        note = "the mutators' edits were left out, as they would be refused"
        verdict.warnings += [replace(cause, message=f"{note}: {cause.message}") for cause in denials]
        verdict.denials = []
        return guarded

    def _update(self, write: Write) -> Update | None:
        if write.operation != "UPDATE" or not write.old:
            return None
        return Update(self._target, write, write.old)


def _record(verdict: Verdict, check: Check, result: CheckResult, field: str) -> None:
    cause = Cause(field, str(result.problem.message), check.name, result.error)
    if result.excused:
        verdict.excused.append(cause)
    elif check.warn or result.problem.warning:
        verdict.warnings.append(cause)
    else:
        verdict.denials.append(cause)


def _distinct(causes: list[Cause]) -> list[Cause]:
    """The causes, with each field and message once."""
    reported_fields = {cause.field for cause in causes if cause.field and cause.error is None}
    kept: dict[tuple[str, str], Cause] = {}
    for cause in causes:
        # A check that tripped over a missing field adds nothing to a problem that already names that field.
        if cause.error and cause.field in reported_fields:
            continue
        kept.setdefault((cause.field, cause.message), cause)
    return list(kept.values())

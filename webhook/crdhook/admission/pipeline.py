"""Admission for one kind: what is validated and mutated, and in which order. All of it is synchronous.

/mutate runs the target's guard and then the users' mutators. /validate runs the target's own checks and then the
users', each of them once.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Self

from crdhook.admission.checks import distinct, is_ratcheted, record, run_check
from crdhook.admission.deprecations import Deprecation, deprecated_uses
from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.lookups import LookupKind, LookupReader, Snapshot
from crdhook.admission.modes import ADJUSTABLE, Modes, apply_modes
from crdhook.admission.mutators import Mutation, run_mutators
from crdhook.admission.refused_edits import Objection, has_unasked_edits, leave_out, schema_objections
from crdhook.admission.request import AdmissionRequest, AdmissionResponse, Cause
from crdhook.admission.target import Target
from crdhook.admission.updates import Update
from crdhook.admission.views import Views
from crdhook.jsontree.values import Object, same

PARTIAL_SUBRESOURCES = ("scale", "binding", "eviction")
"""Their reviews hold a Scale, a Binding or an Eviction in place of the object."""


class Admission:
    """The checks and mutators of one kind, and the answers to its admission reviews."""

    def __init__(self, target: Target) -> None:
        self._target, self._guard = target, target.guard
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
        if self._guard and self._guard.guards_writes():
            events |= {"CREATE", "UPDATE", "STATUS"}
        guards_scale = self._guard is not None and self._guard.validates_scale()
        return self._webhook_rules(events, scale=self.checks_updates() or guards_scale)

    def mutates(self) -> dict[str, list[str]]:
        """The operations that /mutate needs to see, by subresource."""
        if self._guard and self._guard.guards_writes():
            return self._webhook_rules({"CREATE", "UPDATE", "STATUS"})
        if self.mutators:
            return self._webhook_rules({"CREATE", "UPDATE"})
        return {}

    def reads_objects(self) -> bool:
        """Whether the server must read the objects of this kind, as some reviews hold only a part of one."""
        return any(subresource in PARTIAL_SUBRESOURCES for subresource in self.validates())

    def checks_updates(self) -> bool:
        return any("UPDATE" in check.on for check in self.checks)

    def may_be_slow(self, request: AdmissionRequest) -> bool:
        """Whether the built-in checks need a thread for this write."""
        return self._guard is not None and self._guard.may_be_slow(request)

    def labels_outside(self, version: str) -> list[str]:
        """The checks and mutators that an object in this version does not meet unless the API server converts it."""
        return []

    def sees(self, request: AdmissionRequest) -> bool:
        """Whether this write goes to /validate."""
        return request.operation in self.validates().get(request.subresource, ())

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

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        """The answer of /validate: denials and warnings, with fields named as in the client's version."""
        if self._reader:
            request.snapshot = Snapshot(self._reader, request.deadline)
        if self._guard:
            self._guard.settle_old(request, request.object)
        response = self._validate(request)
        if self.deprecations and not self._runs_mutators(request):
            self._report_deprecated(request, response)
        return response

    def inspect(self, request: AdmissionRequest) -> AdmissionResponse:
        """What the checks say of a stored object, given as an update to itself. No update would get as far as this."""
        if self._reader:
            request.snapshot = Snapshot(self._reader, request.deadline)
        views, response = Views(self._target, request.object), AdmissionResponse()
        checks = [check for check in self.checks if check.on & self._events(request, None)]
        self._run_checks(checks, request, views, views, None, response)
        return response

    def _validate(self, request: AdmissionRequest) -> AdmissionResponse:
        response, target = AdmissionResponse(), self._target
        new = Views(target, request.object)
        old = new.earlier(request.old) if request.old else None
        update = None
        if request.operation == "UPDATE" and request.old and old:
            update = Update(target, request, request.old, (new, old))
            if update.only_releases:
                return response
        if self._guard and request.operation != "DELETE":
            self._guard.validate(request, new, update and update.old, self._caller(request, new), response)
            if self._built_in_modes:
                apply_modes(response, self._built_in_modes)
        self._run_checks(self._due_checks(request, update, response.ratcheted), request, new, old, update, response)
        return response

    def _caller(self, request: AdmissionRequest, new: Views) -> str:
        return request.caller if request.caller in self._target.versions else new.version

    def _events(self, request: AdmissionRequest, update: Update | None) -> set[str]:
        """What the write is, in the words of a check's `on`."""
        return {"STATUS" if request.subresource == "status" else request.operation}

    def _due_checks(self, request: AdmissionRequest, update: Update | None, ratcheted: list[str]) -> list[Check]:
        """The checks that must judge this write. Adds the names of those that `ratchet=` skips to `ratcheted`."""
        events = self._events(request, update)
        checks = [check for check in self.checks if check.on & events]
        if not checks or not update:
            return checks
        if update.is_always_allowed:
            return []
        due = []
        for check in checks:
            if is_ratcheted(check, events, update):
                ratcheted.append(check.name)
            else:
                due.append(check)
        return due

    def _run_checks(
        self,
        checks: list[Check],
        request: AdmissionRequest,
        new: Views,
        old: Views | None,
        update: Update | None,
        response: AdmissionResponse,
    ) -> None:
        for check in checks:
            for result in run_check(check, request, new, old):
                field = new.field_name(result.path, check.version.name, self._caller(request, new))
                record(response, check, result, field, update)
        if response.denials:
            response.denials = distinct(response.denials)

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        """The answer of /mutate. The verdict has an object only if something changed."""
        response, obj = AdmissionResponse(), request.object
        self._target.version_of(obj)  # raises for an unknown version, even on DELETE
        if request.operation == "DELETE":
            return response
        if self._guard:
            obj = self._guard.prepare(request, response)
            if response.denials:
                return response
            self._guard.settle_old(request, obj)
        if self._runs_mutators(request):
            if self._reader:
                request.snapshot = Snapshot(self._reader, request.deadline)
            if self.deprecations:
                self._report_deprecated(request, response)
            obj = self._run_mutators(request, obj, response)
        if self._guard:
            obj = self._guard.complete(request, obj)
        if not same(obj, request.object):
            response.object = obj
        return response

    def _runs_mutators(self, request: AdmissionRequest) -> bool:
        return bool(self.mutators) and not request.subresource

    def _report_deprecated(self, request: AdmissionRequest, response: AdmissionResponse) -> None:
        """To be called before any mutator has run, since the caller must not be blamed for what that sets."""
        found = AdmissionResponse(warnings=list(deprecated_uses(self.deprecations, request)))
        apply_modes(found, self._built_in_modes)
        response.denials += found.denials
        response.warnings += found.warnings

    def _run_mutators(self, request: AdmissionRequest, guarded: Object, response: AdmissionResponse) -> Object:
        """The object after the mutators, less the edits that would make a stored object unwritable."""
        update = self._update_to(request, guarded)
        if update and update.is_always_allowed and (update.is_deleting or not update.changes_metadata):
            return guarded  # neither a deletion nor a migration should depend on the mutators
        mutation = run_mutators(self._target, self.mutators, guarded, request)
        is_protected = update is not None and (update.is_always_allowed or update.winds_down)
        (response.warnings if is_protected else response.denials).extend(mutation.failures)
        if response.denials or not mutation.editors:
            return guarded
        if update and is_protected and self._loses_protection(request, update, mutation.result):
            reason = "this update is always allowed, and with their edits the checks could refuse it"
            response.warnings.append(
                Cause("", f"the mutators' edits were left out: {reason}", mutation.editors[0].name)
            )
            return guarded
        if self._guard:
            response.warnings += self._guard.loss_warnings(self._target.version_of(guarded).name, mutation.events)
        if update and has_unasked_edits(mutation, update.old):
            return self._without_refused_edits(request, update, mutation, response)
        return mutation.result

    def _loses_protection(self, request: AdmissionRequest, sent: Update, edited: Object) -> bool:
        """Whether the mutators have made an update that no check could refuse into one that a check can."""
        update = self._update_to(request, edited)
        if update is None or (update.winds_down and not sent.is_always_allowed):
            return False
        return any(not check.warn for check in self._due_checks(request, update, []))

    def _without_refused_edits(
        self, request: AdmissionRequest, sent: Update, mutation: Mutation, response: AdmissionResponse
    ) -> Object:
        obj = mutation.result
        for refused, objection in self._objections(request, sent, obj):
            obj, warnings = leave_out(mutation, obj, sent.old, refused, objection)
            response.warnings += warnings
        return obj

    def _objections(self, request: AdmissionRequest, sent: Update, edited: Object) -> Iterator[tuple[Views, Objection]]:
        """What would be refused of the mutators' edits to the stored object itself, each with that edited object.

        An edit that the caller's own change brought about is not among them, and so is judged with that change.
        """
        stored = sent.old.json(sent.old.version)
        update = self._update_to(request, run_mutators(self._target, self.mutators, stored, request).result)
        if update is None or update.is_always_allowed:
            return
        # Whoever changes fields has to make the object valid, but can do nothing about a field that may not change.
        only_transitions = not sent.changes_only_metadata
        for objection in schema_objections(update, only_transitions=only_transitions):
            yield update.new, objection
        for check in self._due_checks(request, update, []):
            if only_transitions and not check.wants_old:
                continue
            if update.changes_only_metadata and check.name != "immutable":
                continue  # a mutator may stamp every write, and users' checks must not run twice for each
            for result in run_check(check, request, update.new, update.old):
                if not result.warning and not result.error:
                    yield update.new, Objection(check.version, result.path, result.message)

    def _update_to(self, request: AdmissionRequest, obj: Object) -> Update | None:
        """The write as an update of the stored object to `obj`. None for a create."""
        if request.operation != "UPDATE" or not request.old:
            return None
        return Update(self._target, replace(request, object=obj), request.old)

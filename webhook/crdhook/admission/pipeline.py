"""Admission for one kind: what is validated and mutated, and in which order. All of it is synchronous.

/mutate runs the guard and then the users' mutators. /validate runs the guard's checks and then the users', each of them
once. A kind that crdhook does not convert has no guard. Each of its versions gets a webhook entry of its own, for which
the API server converts the object, so a review runs only what was declared for the version that it arrives in.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Self

from crdhook.admission.checks import (
    ADJUSTABLE,
    Deprecation,
    Modes,
    deprecated_uses,
    distinct,
    in_modes,
    is_ratcheted,
    on_update,
    run_check,
)
from crdhook.admission.guard import Guard
from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.lookups import LookupKind, LookupReader, Snapshot
from crdhook.admission.mutators import Mutation, has_unasked_edits, leave_out, run_mutators, schema_objections
from crdhook.admission.request import AdmissionRequest, AdmissionResponse, Views
from crdhook.admission.updates import Update
from crdhook.conversion.converter import Converter
from crdhook.jsontree.values import Object, same
from crdhook.problems import Cause
from crdhook.schema.crd import Crd


class Admission:
    """The checks and mutators of one kind, and the answers to its admission reviews."""

    def __init__(self, crd: Crd, converter: Converter | None) -> None:
        self.crd, self.converter = crd, converter
        self.checks: list[Check] = []
        self.mutators: list[Mutator] = []
        self.deprecations: list[Deprecation] = []
        self._guard = Guard(converter) if converter else None
        self._served = [crd.versions[name] for name in crd.served]
        self._reader: LookupReader | None = None
        self._built_in_modes: Modes = {}

    def configured(self, reader: LookupReader | None, modes: Modes) -> Self:
        """A copy to answer reviews with, whose look-ups go to `reader` and whose checks are in these modes.

        The webhook configurations are made from the original, so that a change of mode needs no change to them.
        """
        configured = copy(self)
        configured.checks = [copy(check) for check in self.checks if modes.get(check.name) != "off"]
        for check in configured.checks:
            if check.name in modes:
                check.warn = modes[check.name] == "warn"
        configured._built_in_modes = {name: modes[name] for name in ADJUSTABLE if name in modes}
        configured._reader = reader if self.looks_up() else None
        return configured

    def in_version(self, name: str) -> Self:
        """What an object meets that arrives in this version."""
        if self.converter or len(self.crd.versions) == 1:
            return self
        narrowed = copy(self)
        narrowed._served = [version for version in self._served if version.name == name]
        narrowed.checks = [check for check in self.checks if check.version.name == name]
        narrowed.mutators = [mutator for mutator in self.mutators if mutator.version.name == name]
        narrowed.deprecations = [each for each in self.deprecations if each.version.name == name]
        return narrowed

    def labels_outside(self, version: str) -> list[str]:
        """The checks and mutators that an object in this version does not meet unless the API server converts it."""
        hooks = () if self.converter else (*self.mutators, *self.checks)
        return [hook.label for hook in hooks if hook.version.name != version]

    def looks_up(self) -> list[LookupKind]:
        """Every entry of the checks' and mutators' `looks_up`."""
        return [kind for hook in (*self.checks, *self.mutators) for kind in hook.looks_up]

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

    def separate_subresources(self) -> dict[str, str]:
        """Those that need a webhook entry of their own, each with a matchCondition or an empty string."""
        return {}

    def checks_updates(self) -> bool:
        return any("UPDATE" in check.on for check in self.checks)

    def sees(self, request: AdmissionRequest) -> bool:
        """Whether this write goes to /validate."""
        return request.operation in self.validates().get(request.subresource, ())

    def _webhook_rules(self, events: set[str], *, scale: bool = False) -> dict[str, list[str]]:
        """`events` are named as in a check's `on`. A subresource that no served version has is left out."""
        rules: dict[str, list[str]] = {}
        operations: list[str] = [operation for operation in ("CREATE", "UPDATE", "DELETE") if operation in events]
        if operations:
            rules[""] = operations
        if "STATUS" in events and any(version.has_status for version in self._served):
            rules["status"] = ["UPDATE"]
        if scale and any(version.replicas for version in self._served):
            rules["scale"] = ["UPDATE"]
        return rules

    def views(self, obj: Object) -> Views:
        """Raises a CrdhookError if the object is not of this kind, or not of a known version."""
        return Views(self.crd, self.converter, obj)

    def validate(self, request: AdmissionRequest) -> AdmissionResponse:
        """The answer of /validate: denials and warnings, with fields named as in the client's version."""
        new = self._begin(request)
        return self.in_version(new.version)._validate(request, new)

    def mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        """The answer of /mutate. It has an object only if something changed."""
        new = self._begin(request)
        if request.operation == "DELETE":
            return AdmissionResponse()
        return self.in_version(new.version)._mutate(request)

    def inspect(self, request: AdmissionRequest) -> AdmissionResponse:
        """What the checks say of a stored object, given as an update to itself. No update would get as far as this."""
        stored, events = self._begin(request), self._events(request, None)
        checks = [check for check in self.in_version(stored.version).checks if check.on & events]
        causes = [cause for check in checks for cause in run_check(check, request, stored, stored)]
        return AdmissionResponse(distinct([stored.for_caller(cause, request.version) for cause in causes]))

    def _begin(self, request: AdmissionRequest) -> Views:
        if self._reader:
            request.snapshot = Snapshot(self._reader, request.deadline)
        return self.views(request.object)

    def _validate(self, request: AdmissionRequest, new: Views) -> AdmissionResponse:
        response = AdmissionResponse()
        if self._guard:
            self._guard.settle_old(request, request.object)
        old = new.earlier(request.old) if request.old else None
        update = Update(self._guard, new, old, request.subresource) if old and request.operation == "UPDATE" else None
        if update and update.only_releases:
            return response
        if self._guard and request.operation != "DELETE":
            self._guard.validate(request, new, update.old if update else None, response)
        if self.deprecations and not self._runs_mutators(request):
            response.causes += deprecated_uses(self.deprecations, request)
        if response.causes:
            response.causes = in_modes(response.causes, self._built_in_modes)
        for check in self._due_checks(request, update, response.ratcheted):
            for cause in run_check(check, request, new, old):
                named = new.for_caller(on_update(cause, check, update) if update else cause, request.version)
                response.causes.append(named)
        if response.causes:
            response.causes = distinct(response.causes)
        return response

    def _events(self, request: AdmissionRequest, update: Update | None) -> set[str]:
        """What the write is, in the words of a check's `on`."""
        return {"STATUS" if request.subresource == "status" else request.operation}

    def _due_checks(self, request: AdmissionRequest, update: Update | None, ratcheted: list[str]) -> list[Check]:
        """The checks that must judge this write. Adds the names of those that `ratchet=` skips to `ratcheted`."""
        events = self._events(request, update)
        if update and update.is_always_allowed:
            return []
        due = []
        for check in self.checks:
            if check.on.isdisjoint(events):
                continue
            if update and check.ratchet and is_ratcheted(check, events, update):
                ratcheted.append(check.name)
            else:
                due.append(check)
        return due

    def _mutate(self, request: AdmissionRequest) -> AdmissionResponse:
        response, obj = AdmissionResponse(), request.object
        if self._guard:
            obj = self._guard.prepare(request, response)
            if not response.allowed:
                return response
            self._guard.settle_old(request, obj)
        if self._runs_mutators(request):
            # Before the mutators, since the caller must not be blamed for what they set.
            response.causes += in_modes(list(deprecated_uses(self.deprecations, request)), self._built_in_modes)
            obj = self._run_mutators(request, obj, response)
        if self._guard:
            obj = self._guard.complete(request, obj)
        if not same(obj, request.object):
            response.object = obj
        return response

    def _runs_mutators(self, request: AdmissionRequest) -> bool:
        return bool(self.mutators) and not request.subresource

    def _run_mutators(self, request: AdmissionRequest, guarded: Object, response: AdmissionResponse) -> Object:
        """The object after the mutators, less the edits that would make a stored object unwritable."""
        sent = self._update_to(request, guarded)
        if sent and sent.is_always_allowed and (sent.is_deleting or not sent.changes_metadata):
            return guarded  # neither a deletion nor a migration should depend on the mutators
        mutation = run_mutators(self.mutators, self.views(guarded), request)
        is_protected = sent is not None and (sent.is_always_allowed or sent.winds_down)
        response.causes += [replace(failure, warning=is_protected) for failure in mutation.failures]
        if not response.allowed or not mutation.editors:
            return guarded
        if sent and is_protected and self._loses_protection(request, sent, mutation.result):
            reason = "this update is always allowed, and with their edits the checks could refuse it"
            message = f"the mutators' edits were left out: {reason}"
            response.causes.append(Cause((), message, source=mutation.editors[0].name, warning=True))
            return guarded
        if self._guard:
            self._guard.report_mutated(request, mutation.events, response)
        if sent and has_unasked_edits(mutation, sent.old):
            return self._without_refused_edits(request, sent, mutation, response)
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
        obj, left_out = mutation.result, set()
        for refused, objection in self._objections(request, sent, obj):
            obj, warnings = leave_out(mutation, obj, sent.old, refused, objection)
            response.causes += warnings
            left_out |= {warning.source for warning in warnings}
        if not left_out:
            return obj
        # The others may have built on an edit that is now gone, as by counting a Pod's containers.
        again = run_mutators([each for each in self.mutators if each.name not in left_out], self.views(obj), request)
        response.causes += again.failures
        return again.result

    def _objections(self, request: AdmissionRequest, sent: Update, edited: Object) -> Iterator[tuple[Views, Cause]]:
        """What would be refused of the mutators' edits to the stored object itself, each with that edited object.

        An edit that the caller's own change brought about is not among them, and so is judged with that change.
        """
        update = self._update_to(request, run_mutators(self.mutators, sent.old, request).result)
        if update is None or update.is_always_allowed:
            return
        # Whoever changes fields has to make the object valid, but can do nothing about a field that may not change.
        only_transitions = not sent.changes_only_metadata
        for objection in schema_objections(update, only_transitions=only_transitions):
            yield update.new, objection
        for check in self._due_checks(request, update, []):
            if only_transitions and not check.wants_old:
                continue
            if update.changes_only_metadata and not check.fixed_path:
                continue  # a mutator may stamp every write, and users' checks must not run twice for each
            for cause in run_check(check, request, update.new, update.old):
                if not cause.warning and not cause.error:
                    yield update.new, cause

    def _update_to(self, request: AdmissionRequest, obj: Object) -> Update | None:
        """The write as an update of the stored object to `obj`. None for a create."""
        if request.operation != "UPDATE" or not request.old:
            return None
        return Update(self._guard, self.views(obj), self.views(request.old), request.subresource)

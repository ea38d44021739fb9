"""Admission for one kind: what is validated and mutated, and in which order. All of it is synchronous."""

from crdhook.admission.builtin import refusals
from crdhook.admission.guard import guard
from crdhook.admission.hooks import Check, Mutator
from crdhook.admission.mutation import run_mutators
from crdhook.admission.ratchet import path_of, run_check
from crdhook.admission.request import Finding, Verdict, Write
from crdhook.admission.views import Views
from crdhook.conversion.converter import Converter
from crdhook.jsondata import MISSING, Object, member, same
from crdhook.schema.paths import Path, get, show


class Admission:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.checks: list[Check] = []
        self.mutators: list[Mutator] = []

    def validates(self) -> dict[str, list[str]]:
        """The operations that /validate needs to see, by subresource."""
        checked = {event for check in self.checks for event in check.on}
        events = checked | ({"CREATE", "UPDATE", "STATUS"} if self._converter.can_stash else set())
        return self._rules(events, scale="UPDATE" in checked)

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
        verdict, converter = Verdict(), self._converter
        new = Views(converter, write.object)
        if write.operation == "UPDATE" and _only_removes_finalizers(write):
            return verdict
        old = new.earlier(write.old) if write.old else None
        caller = write.caller if write.caller in converter.definition.versions else new.version
        if write.operation != "DELETE":
            for rule, version, path, message, warning in refusals(converter, write, new, old):
                findings = verdict.warnings if warning else verdict.denials
                findings.append(Finding(self._field(path, version, new, caller), message, rule))
        event = "STATUS" if write.subresource == "status" else write.operation
        for check in self.checks:
            for outcome in run_check(check, write, new, old) if event in check.on else ():
                problem = outcome.problem
                field = self._field(path_of(problem), check.version.name, new, caller)
                warns = check.warn or problem.warning
                findings = verdict.excused if outcome.excused else verdict.warnings if warns else verdict.denials
                findings.append(Finding(field, str(problem.message), check.name, outcome.error))
        if verdict.denials:
            verdict.denials = _distinct(verdict.denials)
        return verdict

    def mutate(self, write: Write) -> Verdict:
        verdict, converter = Verdict(), self._converter
        converter.version_of(write.object)
        if write.operation == "DELETE":
            return verdict
        obj = guard(converter, write, verdict) if converter.can_stash else write.object
        leaving = member(obj, "metadata", "deletionTimestamp") and _only_removes_finalizers(write)
        if self.mutators and not write.subresource and not leaving:
            obj = run_mutators(converter, self.mutators, obj, write, verdict)
        verdict.object = None if same(obj, write.object) else obj
        return verdict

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


def _distinct(findings: list[Finding]) -> list[Finding]:
    """A check that tripped over a missing field adds nothing to a problem that already names that field."""
    named = {finding.field for finding in findings if finding.error is None}
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        if not (finding.error and finding.field and finding.field in named):
            kept.setdefault((finding.field, finding.message), finding)
    return list(kept.values())


def _only_removes_finalizers(write: Write) -> bool:
    before = member(write.old, "metadata", "finalizers")
    if not before or type(before) is not list or write.old is None:
        return False
    after = member(write.object, "metadata", "finalizers") or []
    if type(after) is not list or len(after) >= len(before) or not all(name in before for name in after):
        return False
    return same(_content(write.object), _content(write.old))


def _content(obj: Object) -> Object:
    """Without the finalizers, and the metadata that the API server maintains."""
    bookkeeping = ("finalizers", "managedFields", "resourceVersion", "generation")
    metadata = obj.get("metadata") or {}
    return obj | {"metadata": {key: value for key, value in metadata.items() if key not in bookkeeping}}

"""All that `crdhook check` finds in one kind. The first line of a note's message is a heading that others share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from crdhook.app.kind import Kind
from crdhook.check.hooks import hook_findings
from crdhook.check.identities import undeclared_lists
from crdhook.check.limits import limits
from crdhook.check.lint_cel import lint_cel
from crdhook.check.observations import NOTES, where
from crdhook.check.scopes import suggested_reads
from crdhook.check.search import SearchResult, search
from crdhook.check.speed import slow_rules
from crdhook.check.versions import version_findings
from crdhook.jsontree.values import Object
from crdhook.problems import Finding
from crdhook.schema.lint.crd import lint

_OBJECTS_PER_WRITE = 5
"""A search of 1,000 objects gives each check and mutator 200 writes."""
_UNSCOPED = "Functions that are given the whole object, and would be faster with `reads`"
_UNTESTED = "Some objects could not be generated, so these fields are untested"
_EXPORTS = "a stale export that holds it can conflict in server-side apply, so leave the stash out of exports"


@dataclass
class Inspection:
    kind: Kind
    count: int
    seed: int
    samples: Sequence[Object]
    accepted: Collection[str]
    searched: SearchResult = field(default_factory=SearchResult)

    def findings(self) -> list[Finding]:
        """Accepted ones too."""
        found = self._lint() if self.kind.converter else []
        if self._has_error(found):  # objects cannot be generated from a schema that the API server would refuse
            return found
        found += self.faults()
        if self.kind.converter:
            if not self._has_error(found):
                found += self._speed()
            stashed = [(seen.version, seen.path) for seen in self.searched.notes.values() if seen.kind == "stashed"]
            found += undeclared_lists(self.kind.converter, stashed)
            found += [*self._notes(), *limits(self.kind.converter)]
        return found

    def faults(self) -> list[Finding]:
        """What the rules, checks and mutators get wrong."""
        found: list[Finding] = []
        if self.kind.converter:
            self.searched = search(self.kind.converter, self.count, self.seed, self.samples)
            for fault in self.searched.faults:
                seen = fault.finding
                subject = seen.rule or f"{where(seen, fault.case.trip)} in {seen.version}"
                message = f"{fault}\nagain with: --seed {self.seed} --count {self.count}"
                found.append(Finding("error", seen.kind, subject, message))
            found += version_findings(self.kind.converter)
        writes = -(-self.count // _OBJECTS_PER_WRITE)
        return [*found, *hook_findings(self.kind, writes, self.seed, self.samples, self.accepted)]

    def _has_error(self, found: list[Finding]) -> bool:
        return any(each.level == "error" and not each.is_accepted(self.accepted) for each in found)

    def _lint(self) -> list[Finding]:
        errors = [Finding("error", "crd", "", line) for line in lint(self.kind.crd)]
        return errors or list(lint_cel(self.kind.crd))  # the type of a rule's `self` comes from the schema

    def _speed(self) -> Iterator[Finding]:
        converter = self.kind.require_converter()
        for rule, line in slow_rules(converter, self.seed, self.samples):
            yield Finding("warning", "slow-rule", rule, line, "a LIST runs it for every object; keep it under 5 ms")
        for rule, reads in suggested_reads(converter, self.seed, self.samples).items():
            yield Finding("info", "reads", rule, f"{_UNSCOPED}\nadd reads={reads}")

    def _notes(self) -> Iterator[Finding]:
        for topic, heading in NOTES.items():
            for (noted, version, path), seen in sorted(self.searched.notes.items()):
                if noted == topic:
                    message = f"{heading}\n{seen.message}".rstrip()
                    yield Finding("info", topic, f"{path} in {version}", message, _EXPORTS * (topic == "stashed"))
        for reason in self.searched.skipped:
            yield Finding("info", "untested", "", f"{_UNTESTED}\n{reason}")

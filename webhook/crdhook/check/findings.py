"""All that `crdhook check` finds in one kind. The first line of a note's message is a heading that others share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from time import perf_counter

from crdhook.app import Kind
from crdhook.cel.rules import NOT_INSTALLED
from crdhook.cel.validator import lint_rules
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.check.hooks import hook_findings
from crdhook.check.round_trip import NOTES, where
from crdhook.check.scopes import suggested_reads
from crdhook.check.search import SearchResult, search
from crdhook.check.versions import limits, undeclared_lists, version_findings
from crdhook.conversion.converter import Converter
from crdhook.conversion.step.direction import Direction, Stage
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import Object
from crdhook.problems import Finding, counted
from crdhook.schema.crd import Crd
from crdhook.schema.lint import lint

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


# What `check` says of a kind's CEL rules.

_SKIPPED = "CEL rules that were skipped"
_TOO_NEW = "CEL rules that older clusters refuse"


def lint_cel(crd: Crd) -> Iterator[Finding]:
    compiled = not_installed = 0
    for name, version in crd.versions.items():
        report = lint_rules(version.schema)
        compiled += report.compiled
        for error in report.errors:
            yield Finding("error", "crd", "", f"{_place(name, error.path)}: {error.message}")
        for warning in report.warnings:
            yield Finding("info", "cel-release", _place(name, warning.path), f"{_TOO_NEW}\n{warning.message}")
        for skipped in report.skipped:
            if skipped.why == NOT_INSTALLED:
                not_installed += 1
            else:
                yield Finding("info", "cel-skipped", _place(name, skipped.path), f"{_SKIPPED}\n{skipped}")
    if not_installed:
        yield Finding("info", "cel-skipped", "", f"{_SKIPPED}\n{counted(not_installed, 'rule')}, as {NOT_INSTALLED}")
    if compiled:
        heading = f"{counted(compiled, 'CEL rule')} compiled, but cost is not estimated"
        advice = "`kubectl apply --dry-run=server` on the CRD tells whether a rule is too costly"
        yield Finding("info", "cel-cost", "", f"{heading}\n{advice}")


def _place(version: str, path: Path) -> str:
    return f"{version}: {show(path) or 'the object'}"


# Finding rules that are slow enough to hold up a LIST, which runs them once for each object.

_SLOW = 0.005
_OBJECTS = 10
_ATTEMPTS = 5


def slow_rules(converter: Converter, seed: int, samples: Sequence[Object]) -> list[tuple[str, str]]:
    """The rule and a message, for each direction of one that takes over 5 ms for a sample or a generated object."""
    generator = Generator(Random(seed).randrange)
    lines: list[tuple[str, str]] = []
    for direction in converter.directions:
        if not {"transform", "function"} & set(direction.rules.values()):
            continue
        slow: dict[str, str] = {}
        for obj in _objects(converter, direction, generator, samples):
            for stage in direction.stages(obj):
                op = stage.op
                if op.kind not in ("transform", "function") or op.rule in slow:
                    continue
                seconds = _best_time(stage)
                if seconds > _SLOW:
                    way = f"from {direction.source.name} to {direction.target.name}"
                    slow[op.rule] = f"{op.rule} at {op.place} takes {seconds * 1000:.0f} ms for one object {way}"
        lines += slow.items()
    return lines


def _objects(
    converter: Converter, direction: Direction, generator: Generator, samples: Sequence[Object]
) -> Iterator[Object]:
    """Objects in the direction's source version. The samples come first, as they have real sizes."""
    for sample in samples:
        yield converter.convert(sample, direction.source.name)
    # What the other direction makes is in the format that this one parses.
    for start in (direction, direction.back):
        generator.focus(start.source.schema, [field.path for field in start.fields if field.kind != "note"])
        for _ in range(_OBJECTS):
            try:
                obj = generator.object(converter.crd, start.source.name)
            except Unsatisfiable:
                continue
            yield converter.convert(obj, direction.source.name)


def _best_time(stage: Stage) -> float:
    """The least of several times, so that neither a busy machine nor a first import makes a rule look slow."""
    times = []
    for _ in range(_ATTEMPTS):
        start = perf_counter()
        stage.repeat()
        times.append(perf_counter() - start)
        if times[-1] <= _SLOW:
            break
    return min(times)

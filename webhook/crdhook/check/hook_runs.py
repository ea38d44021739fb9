"""Running one check or mutator on a write, as the server would, and holding it to what the manual demands."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from time import perf_counter

from crdhook.admission.checks import run_check
from crdhook.admission.hooks import Check, Hook, Mutator
from crdhook.admission.lookups import LookupKind, LookupReader, Query, Snapshot
from crdhook.admission.mutators import Mutation, run_mutators
from crdhook.admission.request import AdmissionRequest, Views, instantiate
from crdhook.app import Kind
from crdhook.cel.validator import evaluate_rules
from crdhook.check.cases import stored
from crdhook.check.round_trip import text
from crdhook.conversion.step.run import Place
from crdhook.errors import DefinitionError
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, find, get, parse, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.problems import Cause, Finding, Level
from crdhook.schema.validation import prune, validate

_NEVER_VALID = ("FieldValueTypeInvalid", "FieldValueNotSupported", "FieldValueRequired")
"""A mutator that causes one of these is wrong. A bound or a pattern it may only have met with an extreme value."""


class _EmptyCluster(LookupReader):
    def is_namespaced(self, kind: LookupKind, deadline: float | None) -> bool | None:
        return None

    def read(self, query: Query, deadline: float | None) -> list[Object]:
        return []


@dataclass
class HookRunner:
    """Writes are in the hook's version, and as a client sends them: the mutators before the hook have yet to run."""

    kind: Kind
    hook: Hook
    mutators: list[Mutator]
    """Those that run before it."""
    seconds: list[float] = field(default_factory=list)
    """What each call took."""

    def faults(self, request: AdmissionRequest) -> list[Finding]:
        prepared = self.prepared(request)
        if prepared is None:
            return []
        if isinstance(self.hook, Check):
            found = list(self._check_faults(self.hook, prepared))
        else:
            assert isinstance(self.hook, Mutator)
            found = list(self._mutator_faults(self.hook, prepared))
        # CEL is slow beside the rest, so it is asked only where a fault is at stake.
        return found if found and self._meets_cel_rules(prepared) else []

    def prepared(self, request: AdmissionRequest) -> AdmissionRequest | None:
        """The write as the hook meets it. None if it would be refused before that."""
        schema = self.hook.version.schema
        request = replace(request, snapshot=Snapshot(_EmptyCluster(), None))
        old = request.old and self._mutated(replace(request, object=request.old, old=None, operation="CREATE"))
        if request.old and (old is None or validate(schema, old)):
            return None
        obj = self._mutated(replace(request, old=old))
        if obj is None or validate(schema, obj):
            return None
        return replace(request, object=obj, old=old)

    def results(self, check: Check, request: AdmissionRequest) -> list[Cause]:
        return run_check(check, request, self._views(request.object), self._views(request.old) if request.old else None)

    def _meets_cel_rules(self, request: AdmissionRequest) -> bool:
        schema = self.hook.version.schema
        if request.old and evaluate_rules(schema, request.old).errors:
            return False
        return not evaluate_rules(schema, request.object, request.old).errors

    def _views(self, obj: Object) -> Views:
        return Views(self.kind.crd, None, obj)

    def _mutated(self, request: AdmissionRequest) -> Object | None:
        """The object after the earlier mutators. None if one failed, which its own trial reports."""
        obj = stored(self.hook.version.schema, request.object)
        for mutator in self.mutators:
            mutation = self._run(mutator, replace(request, object=obj))
            if mutation.failures:
                return None
            obj = self.kind.convert(mutation.result, self.hook.version.name)
        return stored(self.hook.version.schema, obj)

    def _run(self, mutator: Mutator, request: AdmissionRequest) -> Mutation:
        version = mutator.version.name
        request = replace(request, old=request.old and self.kind.convert(request.old, version))
        obj = self.kind.convert(request.object, version)
        return run_mutators([mutator], self._views(obj), request)

    def _check_faults(self, check: Check, request: AdmissionRequest) -> Iterator[Finding]:
        version = check.version
        new, old = self._views(request.object), self._views(request.old) if request.old else None
        given = [(views.subject(version), views.defaulted(version)) for views in (new, old) if views]
        start = perf_counter()
        results = run_check(check, request, new, old)
        self.seconds.append(perf_counter() - start)
        for result in results:
            if result.error:
                yield self._raised(result.error, request)
            else:
                yield from self.path_faults(result.path)
        if any(subject != instantiate(version, obj, {}) for subject, obj in given):
            message = "changes the object, which other checks share, and the change is not stored"
            yield Finding(
                "error", "check-edits", self.hook.name, message, "work on a copy, or make the change in a mutator"
            )
        if any(not result.warning and not result.error for result in results):
            yield from self._skipped_by_ratchet(check, request)

    def path_faults(self, path: Path | str) -> Iterator[Finding]:
        """For the path of a Problem. Below a map anything goes, since a key may hold dots."""
        version = self.hook.version
        try:
            path = parse(path.removeprefix(".")) if isinstance(path, str) else path
            maps = [depth for depth in range(len(path)) if self._is_map(path[:depth])]
            version.require_path(path[: min(maps, default=None)], f"reports a Problem at {show(path)}")
        except DefinitionError as error:
            fix = f"use the names on the wire, as {version.name} has them, such as spec.env[2].name"
            yield Finding("error", "problem-path", self.hook.name, str(error), fix)

    def _is_map(self, path: Path) -> bool:
        if path[:1] == ("metadata",):
            return path[1:] in (("labels",), ("annotations",))
        node = self.hook.version.schema.at(path)
        return bool(node and node.values)

    def _skipped_by_ratchet(self, check: Check, request: AdmissionRequest) -> Iterator[Finding]:
        """For an update that the check refuses: whether its `ratchet=` lets that by, though the fault is new."""
        old = request.old
        if isinstance(check.ratchet, bool) or not old or request.operation != "UPDATE":
            return
        if any(list(find(old, path)) != list(find(request.object, path)) for path in check.ratchet):
            return
        if not self.results(check, replace(request, object=old)):
            changed = dict.fromkeys(
                show(check.version.schema.pattern(at)) for at in differing_paths(old, request.object)
            )
            message = f"would refuse this change of {', '.join(changed)}, but its ratchet= skips it"
            yield Finding("warning", "ratchet", self.hook.name, message, "list in ratchet= all the paths that it reads")

    def _mutator_faults(self, mutator: Mutator, request: AdmissionRequest) -> Iterator[Finding]:
        schema = mutator.version.schema
        start = perf_counter()
        first = self._run(mutator, request)
        self.seconds.append(perf_counter() - start)
        second = self._run(mutator, replace(request, object=stored(schema, first.result))) if first.editors else first
        for failure in first.failures or second.failures:
            assert failure.error
            yield self._raised(failure.error, request)
        for path in differing_paths(stored(schema, first.result), stored(schema, second.result)):
            once, twice = (text(get(each.result, path)) for each in (first, second))
            message = f"makes {show(path)} {once}, and {twice} when the API server calls it again"
            yield Finding(
                "error", "not-idempotent", self.hook.name, message, "leave alone an object that has the edit already"
            )
        if not self.kind.crd.is_custom:
            return  # a later Kubernetes has more fields
        for path in prune(schema, first.result)[1]:
            message = f"sets {show(path)}, which {mutator.version.name} lacks, so the API server drops it"
            yield Finding("error", "mutator-invalid", self.hook.name, message, "use the names on the wire")
        for violation in validate(schema, stored(schema, first.result), MISSING):
            message = f"makes a valid object invalid: {show(violation.path)} {violation.message}"
            level: Level = "error" if violation.reason in _NEVER_VALID else "warning"
            yield Finding(level, "mutator-invalid", self.hook.name, message, "set only values that the schema allows")

    def _raised(self, error: BaseException, request: AdmissionRequest) -> Finding:
        message = self.hook.describe_failure(error).removeprefix(f"{self.hook.label} ")
        file = getattr(getattr(self.hook.function, "__code__", None), "co_filename", None)
        for frame in [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file][-1:]:
            message += f"\nat {Place(frame.filename, frame.lineno or 0)}: {frame.line}"
        fix = "the schema allows this object, and its write would fail; handle the case, or narrow the schema"
        if isinstance(error, KeyError) or "NoneType" in str(error):
            absent = ["an optional field may be absent"]
            absent += ["old is None on CREATE"] * (self.hook.wants_old and not request.old)
            absent += ["a look-up may find nothing"] * bool(self.hook.looks_up)
            fix = f"{', and '.join(absent)}; handle that, or make the field required"
        return Finding("error", "hook-raised", self.hook.name, message, fix)

"""Running one check or mutator on a write, as the server would, and holding it to what the manual demands."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple

from crdhook.admission.checks import CheckResult, run_check
from crdhook.admission.hooks import Check, Hook, Mutator
from crdhook.admission.immutable_fields import require_path
from crdhook.admission.lookup.kinds import LookupKind
from crdhook.admission.lookup.query import LookupReader, Query
from crdhook.admission.lookup.snapshot import Snapshot
from crdhook.admission.mutators import Mutation, run_mutators
from crdhook.admission.per_version import PlainTarget
from crdhook.admission.request import Write
from crdhook.admission.views import Views, instantiate
from crdhook.conversion.step.place import Place
from crdhook.errors import DefinitionError
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, find, get, parse, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.kind import Kind
from crdhook.laws.client_edits import stored
from crdhook.laws.observations import text
from crdhook.schema.cel.validator import evaluate_rules
from crdhook.schema.changes import Level
from crdhook.schema.validation import prune, validate

_NEVER_VALID = ("FieldValueTypeInvalid", "FieldValueNotSupported", "FieldValueRequired")
"""A mutator that causes one of these is wrong. A bound or a pattern it may only have met with an extreme value."""


class HookFault(NamedTuple):
    level: Level
    check: str
    message: str
    fix: str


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

    def faults(self, write: Write) -> list[HookFault]:
        prepared = self.prepared(write)
        if prepared is None:
            return []
        if isinstance(self.hook, Check):
            found = list(self._check_faults(self.hook, prepared))
        else:
            assert isinstance(self.hook, Mutator)
            found = list(self._mutator_faults(self.hook, prepared))
        # CEL is slow beside the rest, so it is asked only where a fault is at stake.
        return found if found and self._meets_cel_rules(prepared) else []

    def prepared(self, write: Write) -> Write | None:
        """The write as the hook meets it. None if it would be refused before that."""
        schema = self.hook.version.schema
        write = replace(write, snapshot=Snapshot(_EmptyCluster(), None))
        old = write.old and self._mutated(replace(write, object=write.old, old=None, operation="CREATE"))
        if write.old and (old is None or validate(schema, old)):
            return None
        obj = self._mutated(replace(write, old=old))
        if obj is None or validate(schema, obj):
            return None
        return replace(write, object=obj, old=old)

    def results(self, check: Check, write: Write) -> list[CheckResult]:
        return run_check(check, write, self._views(write.object), self._views(write.old) if write.old else None)

    def _meets_cel_rules(self, write: Write) -> bool:
        schema = self.hook.version.schema
        if write.old and evaluate_rules(schema, write.old).errors:
            return False
        return not evaluate_rules(schema, write.object, write.old).errors

    def _views(self, obj: Object) -> Views:
        return Views(PlainTarget(self.kind.definition.versions), obj)

    def _mutated(self, write: Write) -> Object | None:
        """The object after the earlier mutators. None if one failed, which its own trial reports."""
        obj = stored(self.hook.version.schema, write.object)
        for mutator in self.mutators:
            mutation = self._run(mutator, replace(write, object=obj))
            if mutation.failures:
                return None
            obj = self.kind.converter.convert(mutation.result, self.hook.version.name)
        return stored(self.hook.version.schema, obj)

    def _run(self, mutator: Mutator, write: Write) -> Mutation:
        converter, version = self.kind.converter, mutator.version.name
        write = replace(write, old=write.old and converter.convert(write.old, version))
        obj = converter.convert(write.object, version)
        return run_mutators(PlainTarget(self.kind.definition.versions), [mutator], obj, write)

    def _check_faults(self, check: Check, write: Write) -> Iterator[HookFault]:
        version = check.version
        new, old = self._views(write.object), self._views(write.old) if write.old else None
        given = [(views.subject(version), views.defaulted(version)) for views in (new, old) if views]
        start = perf_counter()
        results = run_check(check, write, new, old)
        self.seconds.append(perf_counter() - start)
        for result in results:
            if result.error:
                yield self._raised(result.error, write)
            else:
                yield from self.path_faults(result.path)
        if any(subject != instantiate(version, obj, {}) for subject, obj in given):
            message = "changes the object, which other checks share, and the change is not stored"
            yield HookFault("error", "check-edits", message, "work on a copy, or make the change in a mutator")
        if any(not result.warning and not result.error for result in results):
            yield from self._skipped_by_ratchet(check, write)

    def path_faults(self, path: Path | str) -> Iterator[HookFault]:
        """For the path of a Problem. Below a map anything goes, since a key may hold dots."""
        version = self.hook.version
        try:
            path = parse(path.removeprefix(".")) if isinstance(path, str) else path
            maps = [depth for depth in range(len(path)) if self._is_map(path[:depth])]
            require_path(version, path[: min(maps, default=None)], f"reports a Problem at {show(path)}")
        except DefinitionError as error:
            fix = f"use the names on the wire, as {version.name} has them, such as spec.env[2].name"
            yield HookFault("error", "problem-path", str(error), fix)

    def _is_map(self, path: Path) -> bool:
        if path[:1] == ("metadata",):
            return path[1:] in (("labels",), ("annotations",))
        node = self.hook.version.schema.at(path)
        return bool(node and node.values)

    def _skipped_by_ratchet(self, check: Check, write: Write) -> Iterator[HookFault]:
        """For an update that the check refuses: whether its `ratchet=` lets that by, though the fault is new."""
        old = write.old
        if isinstance(check.ratchet, bool) or not old or write.operation != "UPDATE":
            return
        if any(list(find(old, path)) != list(find(write.object, path)) for path in check.ratchet):
            return
        if not self.results(check, replace(write, object=old)):
            changed = dict.fromkeys(show(check.version.schema.pattern(at)) for at in differing_paths(old, write.object))
            message = f"would refuse this change of {', '.join(changed)}, but its ratchet= skips it"
            yield HookFault("warning", "ratchet", message, "list in ratchet= all the paths that it reads")

    def _mutator_faults(self, mutator: Mutator, write: Write) -> Iterator[HookFault]:
        schema = mutator.version.schema
        start = perf_counter()
        first = self._run(mutator, write)
        self.seconds.append(perf_counter() - start)
        second = self._run(mutator, replace(write, object=stored(schema, first.result))) if first.editors else first
        for failure in first.failures or second.failures:
            assert failure.error
            yield self._raised(failure.error, write)
        for path in differing_paths(stored(schema, first.result), stored(schema, second.result)):
            once, twice = (text(get(each.result, path)) for each in (first, second))
            message = f"makes {show(path)} {once}, and {twice} when the API server calls it again"
            yield HookFault("error", "not-idempotent", message, "leave alone an object that has the edit already")
        if not self.kind.definition.is_custom:
            return  # a later Kubernetes has more fields
        for path in prune(schema, first.result)[1]:
            message = f"sets {show(path)}, which {mutator.version.name} lacks, so the API server drops it"
            yield HookFault("error", "mutator-invalid", message, "use the names on the wire")
        for violation in validate(schema, stored(schema, first.result), MISSING):
            message = f"makes a valid object invalid: {show(violation.path)} {violation.message}"
            level: Level = "error" if violation.reason in _NEVER_VALID else "warning"
            yield HookFault(level, "mutator-invalid", message, "set only values that the schema allows")

    def _raised(self, error: BaseException, write: Write) -> HookFault:
        message = self.hook.describe_failure(error).removeprefix(f"{self.hook.label} ")
        file = getattr(getattr(self.hook.function, "__code__", None), "co_filename", None)
        for frame in [each for each in traceback.extract_tb(error.__traceback__) if each.filename == file][-1:]:
            message += f"\nat {Place(frame.filename, frame.lineno or 0)}: {frame.line}"
        fix = "the schema allows this object, and its write would fail; handle the case, or narrow the schema"
        if isinstance(error, KeyError) or "NoneType" in str(error):
            absent = ["an optional field may be absent"]
            absent += ["old is None on CREATE"] * (self.hook.wants_old and not write.old)
            absent += ["a look-up may find nothing"] * bool(self.hook.looks_up)
            fix = f"{', and '.join(absent)}; handle that, or make the field required"
        return HookFault("error", "hook-raised", message, fix)

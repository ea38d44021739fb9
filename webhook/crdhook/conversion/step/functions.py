"""`function`: a hand-written converter, which edits a copy of the object."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Op, RuleKind
from crdhook.conversion.step.run import PlacedEdit, Run, as_json, call_rule, is_failure, remove, within
from crdhook.conversion.step.scope import WHOLE, Scope, Sources, scope_of
from crdhook.jsontree.edit import shared
from crdhook.jsontree.paths import VALUES, Path, Segment, bind, find, under
from crdhook.jsontree.values import MISSING, Object, member
from crdhook.schema.objectmeta import is_qualified, is_word
from crdhook.schema.structural import ENVELOPE, Schema


@dataclass
class FunctionCall(Op):
    function: Callable[[Object], object]
    covers: tuple[Path, ...]
    reads: tuple[Path, ...] | None = None
    """What the function is given beside its covers. None for the whole object."""

    def paths(self) -> tuple[Path, ...]:
        return ((),) if self.reads is None else self.covers + self.reads

    @property
    def kind(self) -> RuleKind:
        return "function"

    def fields(self) -> tuple[Path, ...]:
        return self.covers

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        before = schema
        for path in self.covers:
            if flow.at(before, path) is None:
                context.unknown_covers.append((self.rule, path, before))
            schema = flow.replaced(schema, path, flow.opaque(self.rule)) or schema
        context.unknown_covers += [(self.rule, path, before) for path in self.reads or () if not flow.at(before, path)]
        return schema

    def compile(self, context: CompileContext) -> PlacedEdit:
        covers = [(path, within(path, remove)) for path in self.covers]
        scope = self.scope()
        schema = context.schema

        def call(obj: Object, run: Run) -> Object:
            if run.invocations is not None:
                run.invocations.append(Invocation(self, schema, obj))
            try:
                return self.edited(obj, scope)
            except BaseException as error:
                if not is_failure(error):
                    raise
                return without_covers(obj, run, error)

        def without_covers(obj: Object, run: Run, error: BaseException) -> Object:
            """What is left out here goes to the stash."""
            for path, remove_cover in covers:
                for found, value in find(obj, path):
                    run.events.append(context.failure(self.rule, found, value, error))
                obj = remove_cover(obj, run)
            return obj

        return PlacedEdit((), call)

    def scope(self) -> Scope:
        if any(path[:1] == (VALUES,) for path in self.paths()):
            return WHOLE
        return scope_of(path for path in self.paths() if path[:1] not in (("apiVersion",), ("kind",)))

    def edited(self, obj: Object, scope: Scope) -> Object:
        """The object after the function, sharing what that left alone, which makes every later comparison quick."""
        sources: Sources = {}
        api_version = obj["apiVersion"]
        copy = scope.pick(obj, sources)
        if scope is not WHOLE:
            copy = {"apiVersion": api_version, "kind": obj.get("kind"), **copy}
        returned = call_rule(self.rule, self.function, copy)
        if returned is not None and returned is not copy and member(returned, "apiVersion") == api_version:
            raise TypeError("a function must edit the object in place, but this one returned a copy")
        if scope is WHOLE:
            return _with_identity(shared(copy, obj, as_json), obj)
        copy.pop("apiVersion", None)
        copy.pop("kind", None)
        edited: Object = scope.graft(obj, copy, sources)
        return edited if edited.get("metadata") is obj.get("metadata") else _with_identity(edited, obj)

    def translate(self, path: Path) -> list[Path]:
        for cover in self.covers:
            if under(path, cover):
                bound = _bound(path, cover)
                return [path, bind(cover, bound), *(bind(other, bound) for other in self.covers)]
        return [path]

    def carries(self, hidden: Path) -> Path | None:
        return None if any(under(cover, hidden) for cover in self.covers) else hidden


@dataclass(frozen=True)
class Invocation:
    """A function and an object that it was run on, for `crdhook check` to try it again."""

    call: FunctionCall
    schema: Schema
    """Of the object, as the rules before the function leave it."""
    obj: Object

    def outcome(self, reads: tuple[Path, ...] | None) -> Object | BaseException:
        """The edited object or the function's failure, had it been declared with these reads."""
        call = replace(self.call, reads=reads)
        try:
            return call.edited(self.obj, call.scope())
        except BaseException as error:
            if not is_failure(error):
                raise
            return error


def _bound(path: Path, pattern: Path) -> list[Segment]:
    """The indexes and keys that the pattern's wildcards stand for in the path."""
    return [actual for actual, segment in zip(path, pattern, strict=False) if actual != segment]


def _with_identity(edited: Object, original: Object) -> Object:
    """Keep the only edits of the envelope that the API server accepts from a conversion: labels and annotations."""
    if all(edited.get(key, MISSING) == original.get(key, MISSING) for key in ENVELOPE):
        return edited
    metadata = original.get("metadata", MISSING)
    for name in ("labels", "annotations"):
        old, new = member(original, "metadata", name), member(edited, "metadata", name)
        if new == old:
            continue
        _require_valid(name, old, new or {})
        metadata = metadata.copy() if type(metadata) is dict else {}
        metadata[name] = new
        if not new:
            del metadata[name]
    fixed = {"apiVersion": original["apiVersion"], "kind": original.get("kind", MISSING), "metadata": metadata}
    return {key: value for key, value in (edited | fixed).items() if value is not MISSING}


def _require_valid(name: str, old: Any, new: Object) -> None:
    """`name` is `labels` or `annotations`."""
    for key, value in new.items():
        if value == member(old, key):
            continue
        is_valid = type(value) is str and (name == "annotations" or not value or is_word(value))
        if not (is_valid and is_qualified(key)):
            raise ValueError(f"the API server would refuse metadata.{name}[{key!r}] = {value!r}")

"""`function`: a hand-written converter, which edits a copy of the object."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Op, RuleKind
from crdhook.conversion.step.run import PlacedEdit, Run, as_json, call_rule, is_failure, remove, within
from crdhook.jsontree.edit import shared
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, bind, find, show, under
from crdhook.jsontree.values import MISSING, Object, member, same, sorted_clone
from crdhook.schema.objectmeta import is_qualified, is_word
from crdhook.schema.structural import Schema

# The part of an object that a `function` with `reads` is given, and putting its result back.
#
# With the paths spec.a and spec.items[*].b, {spec: {a: 1, z: 2, items: [{b: 3, z: 4}]}} is given as
# {spec: {a: 1, items: [{b: 3}]}}. What is left out is never looked at, so it may be undecoded JSON.

Scope = dict[Segment, "Scope"] | None
"""A tree of paths. None stands for the whole of a value."""

_SCALARS = frozenset({str, int, bool, type(None)})


class OutOfScope(Exception):
    """The function changed something of which it was given only a part, or nothing."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"it changed {show(path)}, which is not in its covers or reads; add it")


def scope_of(paths: Iterable[Path]) -> Scope:
    paths = list(paths)
    if () in paths:
        return None
    # Sorted, because functions get sorted keys. What `*` names holds for each named key too.
    segments = sorted({path[0] for path in paths}, key=str)
    return {segment: scope_of(path[1:] for path in paths if path[0] in (segment, VALUES)) for segment in segments}


class Excerpt:
    """One call's copy of the object."""

    __slots__ = ("_obj", "_originals", "_scope", "value")

    def __init__(self, scope: Scope, obj: Object) -> None:
        self._scope, self._obj = scope, obj
        self._originals: dict[int, tuple[Any, Any]] = {}
        """Each list item's copy and original, by the copy's id, so that a function may drop or reorder items."""
        self.value: Object = self._pick(scope, obj)
        """For the function to edit."""

    def grafted(self) -> Object:
        """The whole object with the edits. It shares all that they left alone. Raises OutOfScope."""
        result: Object = self._graft(self._scope, self._obj, self.value, ())
        return result

    def _pick(self, scope: Scope, node: Any) -> Any:
        kind = type(node)
        if kind in _SCALARS:
            return node
        if scope is not None and kind is dict:
            if VALUES in scope:
                scope = {key: scope.get(key, scope[VALUES]) for key in sorted(node)}
            return {key: self._pick(inner, node[key]) for key, inner in scope.items() if key in node}
        if scope is not None and kind is list and ITEMS in scope:
            copies = [self._pick(scope[ITEMS], item) for item in node]
            self._originals |= {id(copy): (copy, item) for copy, item in zip(copies, node, strict=True)}
            return copies
        return sorted_clone(node)

    def _graft(self, scope: Scope, original: Any, edited: Any, path: Path) -> Any:
        """`original` with the changes that `edited` shows within the scope. Either may be MISSING."""
        if scope is not None:
            if type(original) is dict and (type(edited) is dict or edited is MISSING):
                return self._graft_fields(scope, original, edited, path)
            if type(original) is list and ITEMS in scope:
                return self._graft_items(scope[ITEMS], original, edited, path)
        if same(original, edited):
            return original
        if edited is MISSING or (scope is None and type(edited) in _SCALARS):
            return edited
        if scope is None:
            return as_json(edited)
        # The function made this parent.
        if type(original) is not dict and type(edited) is dict:
            return self._graft_fields(scope, {}, edited, path)
        if type(edited) is list and ITEMS in scope:
            return self._graft_items(scope[ITEMS], [], edited, path)
        raise OutOfScope(path)

    def _graft_fields(self, scope: dict[Segment, Scope], original: Object, edited: Any, path: Path) -> Any:
        fields = {} if edited is MISSING else edited
        if VALUES in scope:
            scope = {key: scope.get(key, scope[VALUES]) for key in original | fields}
        for key in fields:
            if key not in scope or type(key) is not str:
                raise OutOfScope((*path, str(key)))
        result = original
        for key, inner in scope.items():
            before, after = original.get(key, MISSING), fields.get(key, MISSING)  # type: ignore[arg-type]
            if before is after:
                continue
            after = self._graft(inner, before, after, (*path, key))
            if before is after:
                continue
            result = result.copy()
            if after is MISSING:
                del result[key]  # type: ignore[arg-type]
            else:
                result[key] = after  # type: ignore[index]
        # A parent that looked empty to the function stays if it has other fields.
        return MISSING if edited is MISSING and not result else result

    def _graft_items(self, scope: Scope, original: list[Any], edited: Any, path: Path) -> Any:
        if scope is None or (edited is MISSING and not original):
            return self._graft(None, original, edited, path)
        if type(edited) is not list:
            raise OutOfScope(path)
        sources = [self._source_of(item) for item in edited]
        if all(source is MISSING for source in sources) and len(edited) == len(original):
            sources = original  # the function built the same items anew
        elif original and MISSING in sources and sum(source is not MISSING for source in sources) < len(original):
            raise OutOfScope(path)  # items went and others came, and nothing tells whose other fields are whose
        items = [self._graft(scope, *pair, (*path, ITEMS)) for pair in zip(sources, edited, strict=True)]
        unchanged = len(items) == len(original) and all(new is old for new, old in zip(items, original, strict=True))
        return original if unchanged else items

    def _source_of(self, item: Any) -> Any:
        """The original of a list item that the function was given, or MISSING for one that it made."""
        return self._originals.get(id(item), (None, MISSING))[1]


# `function`: a hand-written converter, which edits a copy of the object.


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
        return scope_of([("apiVersion",), ("kind",), *self.paths()])

    def edited(self, obj: Object, scope: Scope) -> Object:
        """The object after the function, sharing what that left alone, which makes every later comparison quick."""
        if scope is None:
            copy = sorted_clone(obj)
            self._call(copy)
            return _with_identity(shared(copy, obj, as_json), obj)
        excerpt = Excerpt(scope, obj)
        self._call(excerpt.value)
        return _with_identity(excerpt.grafted(), obj)

    def _call(self, obj: Object) -> None:
        api_version = obj["apiVersion"]
        returned = call_rule(self.rule, self.function, obj)
        if returned is not None and returned is not obj and member(returned, "apiVersion") == api_version:
            raise TypeError("a function must edit the object in place, but this one returned a copy")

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
    if _envelope(edited) == _envelope(original):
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


def _envelope(obj: Object) -> tuple[Any, Any, Any]:
    return obj.get("apiVersion"), obj.get("kind"), obj.get("metadata", MISSING)


def _require_valid(name: str, old: Any, new: Object) -> None:
    """`name` is `labels` or `annotations`."""
    for key, value in new.items():
        if value == member(old, key):
            continue
        is_valid = type(value) is str and (name == "annotations" or not value or is_word(value))
        if not (is_valid and is_qualified(key)):
            raise ValueError(f"the API server would refuse metadata.{name}[{key!r}] = {value!r}")

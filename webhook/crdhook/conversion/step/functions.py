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
from crdhook.schema.structural import ENVELOPE, Schema

# The part of an object that a `function` with `reads` is given, and putting its result back.
#
# With the paths spec.a and spec.items[*].b, {spec: {a: 1, z: 2, items: [{b: 3, z: 4}]}} is given as
# {spec: {a: 1, items: [{b: 3}]}}. What is left out is never looked at, so it may be undecoded JSON.

Sources = dict[int, tuple[Any, Any]]
"""Each list item's copy and original, by the copy's id, so that a function may drop or reorder items."""

_SCALARS = frozenset({str, int, bool, type(None)})


class OutOfScope(Exception):
    """The function changed something of which it was given only a part, or nothing."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"it changed {show(path)}, which is not in its covers or reads; add it")


class Scope:
    """The whole of a value."""

    def pick(self, node: Any, sources: Sources) -> Any:
        """A copy for the function to edit."""
        return sorted_clone(node)

    def graft(self, original: Any, edited: Any, sources: Sources) -> Any:
        """`original` with the edits, sharing all that they left alone. Either may be MISSING. Raises OutOfScope."""
        if original == edited and same(original, edited):
            return original
        return edited if edited is MISSING or type(edited) in _SCALARS else as_json(edited)


WHOLE = Scope()


def scope_of(paths: Iterable[Path], at: Path = ()) -> Scope:
    paths = list(paths)
    return WHOLE if () in paths else _Parts(paths, at)


class _Parts(Scope):
    """Some fields of an object, or of a list's items."""

    def __init__(self, paths: list[Path], at: Path) -> None:
        # Sorted, because functions get sorted keys. What `*` names holds for each named key too.
        below = {
            segment: scope_of((path[1:] for path in paths if path[0] in (segment, VALUES)), (*at, segment))
            for segment in sorted({path[0] for path in paths}, key=str)
        }
        self._at = at
        self._items, self._values = below.pop(ITEMS, None), below.pop(VALUES, None)
        self._fields = {str(name): scope for name, scope in below.items()}

    def pick(self, node: Any, sources: Sources) -> Any:
        if type(node) is dict:
            picked = {}
            for key, scope in (self._with_every(sorted(node)) if self._values else self._fields).items():
                if key in node:
                    value = node[key]
                    picked[key] = value if type(value) in _SCALARS else scope.pick(value, sources)
            return picked
        if type(node) is not list or self._items is None:
            return sorted_clone(node)
        copies = [item if type(item) in _SCALARS else self._items.pick(item, sources) for item in node]
        sources.update((id(copy), (copy, item)) for copy, item in zip(copies, node, strict=True))
        return copies

    def graft(self, original: Any, edited: Any, sources: Sources) -> Any:
        if type(original) is dict:
            if type(edited) is dict:
                return self._graft_fields(original, edited, sources)
            if edited is MISSING:  # a parent that looked empty to the function stays if it has other fields
                return self._graft_fields(original, {}, sources) or MISSING
        if type(original) is list and self._items:
            return self._graft_items(self._items, original, edited, sources)
        if edited is MISSING or same(original, edited):
            return edited if edited is MISSING else original
        # The function made this parent.
        if type(edited) is dict:
            return self._graft_fields({}, edited, sources)
        if type(edited) is list and self._items:
            return self._graft_items(self._items, [], edited, sources)
        raise OutOfScope(self._at)

    def _with_every(self, keys: Iterable[Any]) -> dict[str, Scope]:
        """The scope of each key of a map."""
        return {key: self._fields.get(key) or self._values or WHOLE for key in keys if type(key) is str}

    def _graft_fields(self, original: Object, edited: Object, sources: Sources) -> Object:
        scopes = self._with_every(original | edited) if self._values else self._fields
        if not edited.keys() <= scopes.keys():
            raise OutOfScope((*self._at, next(str(key) for key in edited if key not in scopes)))
        result = original
        for key in scopes:
            before, after = original.get(key, MISSING), edited.get(key, MISSING)
            if before is after or (after := scopes[key].graft(before, after, sources)) is before:
                continue
            if result is original:
                result = original.copy()
            if after is MISSING:
                del result[key]
            else:
                result[key] = after
        return result

    def _graft_items(self, scope: Scope, original: list[Any], edited: Any, sources: Sources) -> Any:
        if scope is WHOLE or (edited is MISSING and not original):
            return WHOLE.graft(original, edited, sources)
        if type(edited) is not list:
            raise OutOfScope(self._at)
        origins = [sources.get(id(item), (None, MISSING))[1] for item in edited]
        known = sum(origin is not MISSING for origin in origins)
        if not known and len(edited) == len(original):
            origins = original  # the function built the same items anew
        elif known < len(edited) and known < len(original):
            raise OutOfScope(self._at)  # items went and others came, and nothing tells whose other fields are whose
        items = [scope.graft(origin, item, sources) for origin, item in zip(origins, edited, strict=True)]
        unchanged = len(items) == len(original) and all(new is old for new, old in zip(items, original, strict=True))
        return original if unchanged else items


# The rule itself.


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
    if [edited.get(key, MISSING) for key in ENVELOPE] == [original.get(key, MISSING) for key in ENVELOPE]:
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

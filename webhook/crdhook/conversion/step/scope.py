"""The part of an object that a `function` with `reads` is given, and putting its result back.

With the paths spec.a and spec.items[*].b, {spec: {a: 1, z: 2, items: [{b: 3, z: 4}]}} is given as
{spec: {a: 1, items: [{b: 3}]}}. What is left out is never looked at, so it may be undecoded JSON.
"""

from collections.abc import Iterable
from typing import Any

from crdhook.conversion.step.calling import as_json
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment, show
from crdhook.jsontree.values import MISSING, Object, same, sorted_clone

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

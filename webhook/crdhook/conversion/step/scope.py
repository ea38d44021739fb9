"""The part of an object that a `function` with `reads` is given, and putting its result back.

With the paths spec.a and spec.items[*].b, {spec: {a: 1, z: 2, items: [{b: 3, z: 4}]}} is given as
{spec: {a: 1, items: [{b: 3}]}}. What is left out is never looked at, so it may be undecoded JSON.
"""

from collections.abc import Iterable
from typing import Any

from crdhook.conversion.step.run import as_json
from crdhook.jsontree.paths import ITEMS, VALUES, Path, show
from crdhook.jsontree.values import MISSING, Object, same, sorted_clone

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

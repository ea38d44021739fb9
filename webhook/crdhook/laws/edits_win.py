"""The second law, judged without the stash's own logic: a three-way merge of what the rules alone give.

All four objects are in the source version. `full` is the original and `before` is what the editor could see of it.
`after` is what the editor wrote, and `result` is what conversion made of that.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.conversion.stash.list_identity import list_shape
from crdhook.jsontree.diff import differing_paths
from crdhook.jsontree.paths import Path, find, get, under
from crdhook.jsontree.values import MISSING, Object, member, same
from crdhook.laws.client_edits import ClientEdit
from crdhook.laws.round_trip import RoundTrip
from crdhook.schema.structural import ANY, ENVELOPE
from crdhook.schema.validation import shown

_Keys = list[tuple[str, ...]]
_Faults = Iterator[tuple[Path, str]]


def text(value: Any) -> str:
    return "absent" if value is MISSING else shown(value)


class Merge:
    def __init__(self, trip: RoundTrip, before: Object, after: Object, result: Object) -> None:
        self._trip, self._before, self._after, self._result = trip, before, after, result

    def faults(self, full: Any, before: Any, after: Any, result: Any, path: Path = ()) -> _Faults:
        sides = full, before, after, result
        if same(full, result) and (same(before, after) or same(after, result)):
            return
        if all(type(side) is dict or side is MISSING for side in sides):
            for key in {key: None for side in sides if side is not MISSING for key in side}:
                if path or key not in ENVELOPE:
                    yield from self.faults(*self._below(sides, key), (*path, key))
        elif all(type(side) is list for side in sides):
            yield from self._lists(full, before, after, result, path)
        elif same(before, after):
            undo = ClientEdit("remove", path) if full is MISSING else ClientEdit("set", path, full)
            if self._harmless(undo) and not self._respelled(path):
                yield path, f"was {text(full)} and is now {text(result)}, though no edit touched it"
        elif same(full, before) and not same(after, result) and not self._respelled(path):
            yield path, f"was edited to {text(after)}, but is {text(result)}"
        elif same(full, result) and type(full) not in (dict, list) and not self._respelled(path):
            yield path, f"was edited to {text(after)}, but the earlier {text(full)} came back"

    @staticmethod
    def _below(sides: tuple[Any, ...], key: str) -> tuple[Any, Any, Any, Any]:
        full, before, after, result = (get(side, (key,)) for side in sides)
        return full, before, after, result

    def _harmless(self, change: ClientEdit) -> bool:
        """Whether the editor would see no difference. If it would, the data belonged to something that it changed."""
        changed = change.apply(self._result)
        plain = self._trip.plain_there
        return not same(changed, self._result) and same(plain(changed), plain(self._result))

    def _respelled(self, path: Path) -> bool:
        """A version with both names of a rename keeps the name, and an edited value is judged where it lands."""
        for usual, other in (pair for direction in self._trip.directions for pair in direction.aliases):
            if under(path, usual) or under(path, other):
                return [*find(self._before, usual)] != [*find(self._after, usual)]
        return False

    def _lists(self, full: list[Any], before: list[Any], after: list[Any], result: list[Any], path: Path) -> _Faults:
        keys = self._trip.keys(path)
        originals, finals = self._counterparts(before, full, keys, path), self._counterparts(after, result, keys, path)
        for index, item in enumerate(after):
            was, place = self._origin(before, after, index, keys, path), finals.get(index)
            if place is None:
                continue
            if was is MISSING and not same(item, result[place]):
                extra = (*path, place, *next(differing_paths(item, result[place])))
                yield extra, f"is {text(get(self._result, extra))}, which a new item took over from another"
            elif was in originals:
                yield from self.faults(full[originals[was]], before[was], item, result[place], (*path, place))
        for item in full if len(full) > len(before) else ():
            unseen = not any(_agree(item, other, key) for key in keys for other in before + after)
            unseen = unseen if keys else not self._shows(item, path)
            if unseen and item not in result and self._harmless(ClientEdit("insert", (*path, 0), item)):
                yield path, f"lost the item {text(item)}, which the editor could not see"
        reordered = same(before, after) and len(full) == len(result) and finals != originals
        if reordered and self._harmless(ClientEdit("set", path, full)):
            yield path, "changed its order, though no edit touched it"

    def _shows(self, item: Any, path: Path) -> bool:
        """Whether the editor would see this item, were it alone in its list."""
        alone = ClientEdit("set", path, [item]).apply(self._result)
        return get(self._trip.plain_back(self._trip.plain_there(alone)), (*path, 0)) is not MISSING

    def _counterparts(self, seen: list[Any], whole: list[Any], keys: _Keys, path: Path) -> dict[int, int]:
        """Where each visible item is in the list that has the hidden data too."""
        if not keys:
            shown = [n for n, item in enumerate(whole) if len(seen) == len(whole) or self._shows(item, path)]
            return dict(enumerate(shown)) if len(seen) == len(shown) else {}
        found = {}
        for index, item in enumerate(seen):
            key = tuple(name for name in keys[-1] if member(item, name) is not None)
            matches = [place for place, other in enumerate(whole) if _agree(item, other, key)]
            if len(matches) == 1:
                found[index] = matches[0]
        return found

    def _origin(self, before: list[Any], after: list[Any], index: int, keys: _Keys, path: Path) -> Any:
        """An item's index before the edit: MISSING if it is certainly new, None if the law leaves that open."""
        item, direct = after[index], len(self._trip.directions) == 1
        if direct and not keys and (natural := list_shape(self._trip.directions[0], path).keys_of(before)):
            keys = [natural]
        keyed = [place for place, other in enumerate(before) if any(_agree(item, other, key) for key in keys)]
        has_keys = bool(keys) and all(any(member(item, name) is not None for name in key) for key in keys)
        if has_keys and len(keyed) == 1 and all(_agree(item, before[keyed[0]], key) for key in keys):
            unique = _unique(item, before, keys) and _unique(item, after, keys)
            if unique and (direct or same(item, before[keyed[0]])):
                return keyed[0]
        alike = [place for place, other in enumerate(before) if same(item, other)]
        if len(alike) == 1 and sum(same(item, other) for other in after) == 1:
            return alike[0]
        if alike or keyed:
            return None
        if direct and has_keys:
            return MISSING
        # With nothing to identify it, an item is certainly new if it holds no value that any old item had.
        chosen = _values((self._trip.source.schema.at((*path, index)) or ANY).undefaulted(item))
        is_new = type(item) is dict and chosen and not _values(item) & _values(before)
        return MISSING if is_new else None


def _values(value: Any) -> set[Any]:
    if type(value) in (dict, list):
        return {found for child in (value.values() if type(value) is dict else value) for found in _values(child)}
    return {value} if value and value is not MISSING else set()


def _agree(left: Any, right: Any, key: tuple[str, ...]) -> bool:
    return all(same(member(left, name), member(right, name)) for name in key)


def _unique(item: Any, items: list[Any], keys: _Keys) -> bool:
    return all(sum(_agree(item, other, key) for other in items) == 1 for key in keys)

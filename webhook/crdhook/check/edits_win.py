"""The second law, judged without the stash's own logic: a three-way merge of what the rules alone give.

Four objects are compared, all in the source version. Here the target version has no `priority`:

    full    {size: 3, priority: 7}    the original
    before  {size: 3}                 what the editor could see of it
    after   {size: 4}                 what the editor wrote
    result  {size: 4, priority: 7}    what conversion made of that

The result must have every edit, and all hidden data that no edit touched.
"""

from collections.abc import Iterator
from typing import Any

from crdhook.check.cases import ClientEdit, set_or_remove
from crdhook.check.round_trip import RoundTrip, text
from crdhook.conversion.stash.list_identity import list_shape
from crdhook.jsontree.edit import differing_paths
from crdhook.jsontree.paths import Path, find, get, under
from crdhook.jsontree.values import MISSING, Object, children, member, same
from crdhook.schema.structural import ANY, ENVELOPE

_Keys = list[tuple[str, ...]]
"""The ways to identify a list's items, each a tuple of field names. Versions may key one list differently."""
_Faults = Iterator[tuple[Path, str]]


class Merge:
    """Judges one edited object. It holds the whole objects, since some questions need them converted again."""

    def __init__(self, trip: RoundTrip, before: Object, after: Object, result: Object) -> None:
        self._trip = trip
        self._before = before
        self._after = after
        self._result = result

    def faults(self, full: Any, before: Any, after: Any, result: Any, path: Path = ()) -> _Faults:
        """Each place at or below `path` where the result is wrong, with a message. The values are those at `path`."""
        sides = full, before, after, result
        if same(full, result) and (same(before, after) or same(after, result)):
            return
        if all(type(side) is dict or side is MISSING for side in sides):
            yield from self._object_faults(sides, path)
        elif all(type(side) is list for side in sides):
            yield from self._list_faults(full, before, after, result, path)
        elif full is MISSING and same(after, result) and any(under(path, each) for each in self._trip.filled_back):
            return  # declared to mean the same
        elif same(before, after):
            if self._is_invisible(set_or_remove(path, full)) and not self._edited_under_two_names(path):
                yield path, f"was {text(full)} and is now {text(result)}, though no edit touched it"
        elif self._edited_under_two_names(path):
            return
        elif same(full, before) and not same(after, result):
            yield path, f"was edited to {text(after)}, but is {text(result)}"
        elif same(full, result) and type(full) not in (dict, list):
            yield path, f"was edited to {text(after)}, but the earlier {text(full)} came back"

    def _object_faults(self, sides: tuple[Any, ...], path: Path) -> _Faults:
        fields: Object = {}
        for side in sides:
            if side is not MISSING:
                fields |= side
        for key in fields:
            if path or key not in ENVELOPE:
                full, before, after, result = (get(side, (key,)) for side in sides)
                yield from self.faults(full, before, after, result, (*path, key))

    def _is_invisible(self, change: ClientEdit) -> bool:
        """Whether this changes the result, but nothing that the editor sees.

        Only such data has to be restored. Any other belonged to something that the editor changed.
        """
        changed = change.apply(self._result)
        if same(changed, self._result):
            return False
        return same(self._trip.plain_there(changed), self._trip.plain_there(self._result))

    def _edited_under_two_names(self, path: Path) -> bool:
        """Whether the path is in a renamed field that a version has under both names, and the field was edited.

        The object keeps the name that it had, so the edited value is judged where it lands.
        """
        for direction in self._trip.directions:
            for usual, other in direction.aliases:
                if under(path, usual) or under(path, other):
                    return list(find(self._before, usual)) != list(find(self._after, usual))
        return False

    def _list_faults(
        self, full: list[Any], before: list[Any], after: list[Any], result: list[Any], path: Path
    ) -> _Faults:
        keys = self._trip.keys(path)
        index_in_full = self._counterparts(before, full, keys, path)
        index_in_result = self._counterparts(after, result, keys, path)

        for index, item in enumerate(after):
            was = self._index_before_edit(before, after, index, keys, path)
            now = index_in_result.get(index)
            if now is None:
                continue
            if was is MISSING and not same(item, result[now]):
                extra = (*path, now, *next(differing_paths(item, result[now])))
                yield extra, f"is {text(get(self._result, extra))}, which a new item took over from another"
            elif was in index_in_full:
                yield from self.faults(full[index_in_full[was]], before[was], item, result[now], (*path, now))

        if len(full) > len(before):
            for item in full:
                lost = self._is_hidden(item, before + after, keys, path) and item not in result
                if lost and self._is_invisible(ClientEdit("insert", (*path, 0), item)):
                    yield path, f"lost the item {text(item)}, which the editor could not see"

        reordered = same(before, after) and len(full) == len(result) and index_in_result != index_in_full
        if reordered and self._is_invisible(ClientEdit("set", path, full)):
            yield path, "changed its order, though no edit touched it"

    def _is_hidden(self, item: Any, visible: list[Any], keys: _Keys, path: Path) -> bool:
        """Whether the editor never saw this item of the original."""
        if not keys:
            return not self._is_visible_alone(item, path)
        return not any(_agree_on_any(item, other, keys) for other in visible)

    def _is_visible_alone(self, item: Any, path: Path) -> bool:
        """Whether the editor would see this item, were it alone in its list."""
        alone = ClientEdit("set", path, [item]).apply(self._result)
        seen = self._trip.plain_back(self._trip.plain_there(alone))
        return get(seen, (*path, 0)) is not MISSING

    def _counterparts(self, visible: list[Any], whole: list[Any], keys: _Keys, path: Path) -> dict[int, int]:
        """For each visible item, its index in the list that has the hidden data too. Unclear items are left out."""
        if not keys:
            return self._counterparts_by_order(visible, whole, path)
        found = {}
        for index, item in enumerate(visible):
            key = tuple(name for name in keys[-1] if member(item, name) is not None)
            matches = [place for place, other in enumerate(whole) if _agree(item, other, key)]
            if len(matches) == 1:
                found[index] = matches[0]
        return found

    def _counterparts_by_order(self, visible: list[Any], whole: list[Any], path: Path) -> dict[int, int]:
        if len(visible) == len(whole):
            return {index: index for index in range(len(whole))}
        indexes = [index for index, item in enumerate(whole) if self._is_visible_alone(item, path)]
        if len(indexes) != len(visible):
            return {}
        return dict(enumerate(indexes))

    def _index_before_edit(self, before: list[Any], after: list[Any], index: int, keys: _Keys, path: Path) -> Any:
        """Where `after[index]` was in `before`: MISSING if it is certainly new, None if the law leaves that open."""
        item = after[index]
        one_step = len(self._trip.directions) == 1
        if self._is_by_position(path):
            if not one_step:
                return None
            return index if index < len(before) else MISSING
        if one_step and not keys:
            natural_key = list_shape(self._trip.directions[0], path).keys_of(before)
            if natural_key:
                keys = [natural_key]

        same_key = [place for place, other in enumerate(before) if _agree_on_any(item, other, keys)]
        has_keys = bool(keys) and all(_has_key(item, key) for key in keys)
        if has_keys and len(same_key) == 1:
            old_item = before[same_key[0]]
            unique = _is_unique(item, before, keys) and _is_unique(item, after, keys)
            # Over several steps, a version in between may know the item only by its content.
            if unique and (one_step or same(item, old_item)):
                return same_key[0]

        same_content = [place for place, other in enumerate(before) if same(item, other)]
        if len(same_content) == 1 and sum(same(item, other) for other in after) == 1:
            return same_content[0]
        if same_content or same_key:
            return None
        if (one_step and has_keys) or self._shares_no_value(item, before, (*path, index)):
            return MISSING
        return None

    def _is_by_position(self, path: Path) -> bool:
        """Whether any step on the way knows the list's items by their index."""
        for direction in self._trip.directions:
            if path and list_shape(direction, path).by_position:
                return True
            path = direction.translate(path) or ()
        return False

    def _shares_no_value(self, item: Any, old_items: list[Any], path: Path) -> bool:
        """With nothing to identify it, an item is certainly new if it holds no value that any old item had."""
        if type(item) is not dict:
            return False
        schema = self._trip.source.schema.at(path) or ANY
        says_more_than_defaults = bool(_scalars_in(schema.undefaulted(item)))
        return says_more_than_defaults and _scalars_in(item).isdisjoint(_scalars_in(old_items))


def _scalars_in(value: Any) -> set[Any]:
    """The scalars at any depth, but for empty ones such as 0 and "", which tell no items apart."""
    if type(value) in (dict, list):
        return set().union(*(_scalars_in(child) for _, child in children(value)))
    if not value or value is MISSING:
        return set()
    return {value}


def _has_key(item: Any, key: tuple[str, ...]) -> bool:
    return any(member(item, name) is not None for name in key)


def _agree(left: Any, right: Any, key: tuple[str, ...]) -> bool:
    return all(same(member(left, name), member(right, name)) for name in key)


def _agree_on_any(left: Any, right: Any, keys: _Keys) -> bool:
    return any(_agree(left, right, key) for key in keys)


def _is_unique(item: Any, items: list[Any], keys: _Keys) -> bool:
    """Whether each of the keys matches exactly one of the items."""
    return all(sum(_agree(item, other, key) for other in items) == 1 for key in keys)

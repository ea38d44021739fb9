"""One pass through a step's rules. Each rule is compiled to an `Edit`, which copies only what it changes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from crdhook.conversion.events import Event
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment
from crdhook.jsontree.values import MISSING, Object


class Run:
    """The state of one pass through a step's rules."""

    __slots__ = ("bound", "events", "invocations", "lossy", "source")

    def __init__(self, source: Object, events: list[Event]) -> None:
        self.source = source
        self.events = events
        self.lossy = False
        # The indexes and keys that the wildcards of the current path stand for.
        self.bound: list[Segment] = []
        self.invocations: list[Any] | None = None
        """If it is a list, each `function` adds its Invocation."""


Edit = Callable[[Any, Run], Any]
"""Returns its argument if it changes nothing, and MISSING to remove it."""


class PlacedEdit(NamedTuple):
    """An edit of every value that is present at a path."""

    path: Path
    edit: Edit
    needs: Segment | None = None
    """A field without which the edit leaves the value alone."""


def remove(value: Any, run: Run) -> Any:
    return MISSING


def within(path: Path, edit: Edit) -> Edit:
    """Lift an edit to every value that is present at the path."""
    for segment in reversed(path):
        if segment is ITEMS:
            edit = _in_items(edit)
        elif segment is VALUES:
            edit = _in_values(edit)
        else:
            edit = _in_field(segment, edit)
    return edit


def in_order(edits: Sequence[PlacedEdit]) -> Edit:
    """One edit that makes all of these. Neighbours below one field share the way there, and its copy.

    Ten edits below spec thus copy the object once, and cost one lookup if it has no spec.
    """
    steps: list[tuple[Segment | None, Edit]] = []
    for field, group in groupby(edits, _first_field):
        if field is None:
            steps += [(None if each.path else each.needs, within(each.path, each.edit)) for each in group]
        else:
            below = [each._replace(path=each.path[1:]) for each in group]
            steps.append((field, _in_field(field, in_order(below))))
    if len(steps) == 1:
        return steps[0][1]

    def each_in_turn(node: Any, run: Run) -> Any:
        for needed, edit in steps:
            if needed is None or (type(node) is dict and needed in node):
                node = edit(node, run)
                if node is MISSING:
                    break
        return node

    return each_in_turn


def _first_field(placed: PlacedEdit) -> str | None:
    """Edits of list items are not joined: one that removes an item changes the indexes that the next one reports."""
    first = placed.path[0] if placed.path else None
    return first if isinstance(first, str) else None


def _in_field(key: Segment, edit: Edit) -> Edit:
    def in_field(node: Any, run: Run) -> Any:
        if type(node) is not dict or key not in node:
            return node
        old = node[key]
        new = edit(old, run)
        if new is old:
            return node
        node = node.copy()
        if new is MISSING:
            del node[key]
        else:
            node[key] = new
        return node

    return in_field


def _in_items(edit: Edit) -> Edit:
    def in_items(node: Any, run: Run) -> Any:
        if type(node) is not list:
            return node
        changes = _changes(enumerate(node), edit, run)
        if not changes:
            return node
        items = [changes.get(index, old) for index, old in enumerate(node)]
        return [item for item in items if item is not MISSING]

    return in_items


def _in_values(edit: Edit) -> Edit:
    def in_values(node: Any, run: Run) -> Any:
        if type(node) is not dict:
            return node
        changes = _changes(node.items(), edit, run)
        if not changes:
            return node
        return {key: value for key, value in (node | changes).items() if value is not MISSING}

    return in_values


def _changes(children: Iterable[tuple[Segment, Any]], edit: Edit, run: Run) -> dict[Any, Any]:
    """The new value of each child that the edit changes, by its index or key."""
    changes = {}
    run.bound.append(0)
    for key, old in children:
        run.bound[-1] = key
        new = edit(old, run)
        if new is not old:
            changes[key] = new
    run.bound.pop()
    return changes

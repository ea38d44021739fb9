"""One pass through a step's rules. Each rule is compiled to an `Edit`, which copies only what it changes."""

from collections.abc import Callable
from typing import Any

from crdhook.conversion.events import Event
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment
from crdhook.jsontree.values import MISSING, Object


class Run:
    """The state of one pass through a step's rules."""

    __slots__ = ("bound", "events", "lossy", "source")

    def __init__(self, source: Object, events: list[Event]) -> None:
        self.source = source
        self.events = events
        self.lossy = False
        # The indexes and keys that the wildcards of the current path stand for.
        self.bound: list[Segment] = []


Edit = Callable[[Any, Run], Any]
"""Returns its argument if it changes nothing, and MISSING to remove it."""


def within(path: Path, edit: Edit) -> Edit:
    """Lift an edit to every value that is present at the path."""
    for segment in reversed(path):
        edit = _in_items(edit) if segment is ITEMS else _in_values(edit) if segment is VALUES else _in(segment, edit)
    return edit


def _in(key: Segment, edit: Edit) -> Edit:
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


def _changes(children: Any, edit: Edit, run: Run) -> dict[Any, Any]:
    changes = {}
    run.bound.append(0)
    for key, old in children:
        run.bound[-1] = key
        if (new := edit(old, run)) is not old:
            changes[key] = new
    run.bound.pop()
    return changes


def _in_items(edit: Edit) -> Edit:
    def in_items(node: Any, run: Run) -> Any:
        if type(node) is not list or not (changes := _changes(enumerate(node), edit, run)):
            return node
        return [new for index, old in enumerate(node) if (new := changes.get(index, old)) is not MISSING]

    return in_items


def _in_values(edit: Edit) -> Edit:
    def in_values(node: Any, run: Run) -> Any:
        if type(node) is not dict or not (changes := _changes(node.items(), edit, run)):
            return node
        return {key: value for key, value in (node | changes).items() if value is not MISSING}

    return in_values

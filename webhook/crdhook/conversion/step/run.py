"""One pass through a step's rules. Each rule is compiled to an `Edit`, which copies only what it changes."""

import dis
import inspect
import math
import pathlib
import signal
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from typing import Any, NamedTuple

from crdhook import running
from crdhook.conversion import Event
from crdhook.jsontree.paths import ITEMS, VALUES, Path, Segment
from crdhook.jsontree.values import MISSING, Object, clone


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


# Calling the functions that users put in rules: what counts as their failure, and what they may return.

_NOT_JSON = (set, frozenset, bytes, bytearray, memoryview)


def call_rule(rule: str, function: Callable[[Any], Any], argument: Any, obj: Any = None) -> Any:
    """Run the user's function under the rule's name. `obj` is the object that is being converted."""
    outer = running.enter(f"rule {rule}", obj, argument)
    try:
        return function(argument)
    finally:
        running.leave(outer)


def is_failure(error: BaseException) -> bool:
    """Whether the user's code itself failed, as it does with `sys.exit()`, rather than being stopped from outside.

    A rule that fails has its value stashed. What gets stored must not depend on how much memory there was.
    """
    return not isinstance(error, running.Interrupted | MemoryError) and not is_ctrl_c(error)


def is_ctrl_c(error: BaseException) -> bool:
    """Ctrl-C has to stop a command. Python's own handler raises it, on the main thread and at no `raise` statement."""
    if not isinstance(error, KeyboardInterrupt) or threading.current_thread() is not threading.main_thread():
        return False
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return False
    origin = error.__traceback__
    while origin and origin.tb_next:
        origin = origin.tb_next
    return origin is not None and origin.tb_frame.f_code.co_code[origin.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def as_json(result: Any) -> Any:
    """A copy of a rule's result in JSON types. Raises TypeError where that would not say what the rule meant.

    A tuple, an enum or a date has one JSON form. A set has no order, bytes would become base64, and NaN null.
    """
    copy = clone(result)
    if copy != result:
        _require_faithful(result, copy)
    return copy


def _require_faithful(value: Any, copy: Any) -> None:
    if isinstance(value, Enum):
        _require_faithful(value.value, copy)
    elif isinstance(value, _NOT_JSON):
        raise TypeError(f"the result holds a {type(value).__name__} value, which JSON lacks; use a list or a string")
    elif isinstance(value, float) and not math.isfinite(value):
        raise TypeError(f"the result holds the number {value}, which JSON lacks")
    elif isinstance(value, dict):
        if len(value) != len(copy):
            raise TypeError("the result holds two keys that are the same string in JSON; use strings as keys")
        for (key, child), (name, copied) in zip(value.items(), copy.items(), strict=True):
            _require_faithful(key, name)
            _require_faithful(child, copied)
    elif isinstance(value, list | tuple):
        for child, copied in zip(value, copy, strict=True):
            _require_faithful(child, copied)
    elif type(copy) is dict:  # a dataclass, or the like
        for name, copied in copy.items():
            _require_faithful(getattr(value, name, None), copied)


# Where in the user's code a rule was written.


@dataclass(frozen=True)
class Place:
    file: str = ""
    line: int = 0

    def short_file(self) -> str:
        """Relative to the working directory, if it is below that."""
        path, here = pathlib.Path(self.file), pathlib.Path.cwd()
        return str(path.relative_to(here)) if path.is_relative_to(here) else self.file

    def __str__(self) -> str:
        return f"{self.short_file()}:{self.line}"


def callers_place() -> Place:
    """The innermost call from outside crdhook."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("crdhook."):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else Place()

"""Entries that one record gave up in doubt, and that a record of another version may still bring back.

After a rollback and a second release, two records can hold the same value. Dropping one copy is no loss.
"""

from crdhook.conversion.events import Event
from crdhook.conversion.step.direction import Direction
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import MISSING, Object, same

Doubts = list[tuple[Path, Event]]
"""Each `dropped` event, with its field's path in the version that the object is in now."""


def carried(doubts: Doubts, direction: Direction) -> Doubts:
    """The doubts about fields that the direction's target has too, by its names."""
    translated = ((direction.translate(path), event) for path, event in doubts)
    return [(path, event) for path, event in translated if path]


def settle(doubts: Doubts, before: Object, after: Object) -> None:
    """Take back the event of each value that restoring, which turned `before` into `after`, has put in its place."""
    for path, event in doubts:
        if get(before, path) is MISSING and same(get(after, path), event.value):
            event.kind = "replaced"

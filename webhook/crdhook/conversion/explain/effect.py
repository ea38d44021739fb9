"""What became of one field."""

from dataclasses import dataclass
from typing import Any, Literal

from crdhook.conversion.step.ops import Op
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import MISSING

Action = Literal[
    "renamed",  # a rule moved the value as it is
    "changed",  # a rule made, changed or removed the value
    "declined",  # a rule would not convert the value, or raised
    "pruned",  # a rule made what the target has no place for
    "restored",  # from the stash
    "hidden",  # into the stash
    "dropped",  # from the stash, for good
]


@dataclass(frozen=True)
class Effect:
    """`before` is the value at `path`, and `after` the one at `new_path`. Either may be MISSING."""

    action: Action
    version: str
    """The version that `path` belongs to."""
    path: Path
    before: Any = MISSING
    after: Any = MISSING
    new_path: Path | None = None
    """None if the field stays where it is."""
    op: Op | None = None
    """Of the rule that is behind it."""
    reason: str = ""

"""What happened during a conversion, for metrics, admission and `crdhook check`."""

from dataclasses import dataclass
from typing import Any, Literal

from crdhook.jsontree.paths import Path

EventKind = Literal[
    "declined",  # a rule raised Unconvertible
    "raised",  # a rule raised anything else
    "unfit",  # a ready-made transform gave an amount that is outside the target's bounds
    "pruned",  # a rule made a field that the target lacks, or a value of the wrong type
    "saved",  # an entry went into the stash
    "restored",
    "moved",  # an entry that an earlier release saved is now expressed by the version that carried it
    "replaced",  # an edit replaced or removed what an entry belonged to, which is no fault
    "dropped",  # an entry was given up in doubt, so data may be lost
    "corrupt",  # the stash or an entry was unreadable or wrongly typed
]


@dataclass(slots=True)
class Event:
    kind: EventKind
    version: str
    """The version that `path` is in."""
    path: Path = ()
    value: Any = None
    reason: str = ""
    rule: str = ""
    up: bool = False
    """Whether the rule was converting from the older version to the newer."""
    error: BaseException | None = None

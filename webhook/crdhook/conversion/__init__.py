"""Converting objects between the versions of a kind, with nothing lost. Start at converter.py.

rules         what users write: `rename`, `added`, `function` and so on
step          compiles a step's rules at load, and runs them. It knows nothing of the stash
stash         keeps what a version cannot express in an annotation, and brings it back
routes        one object crossing steps: the place where rules and the stash meet
legacy        reads a Go webhook's annotation as part of the stash, and keeps it current
last_applied  converts kubectl's annotation along with its object
explain       shows what a stash holds, and what a conversion did

This file has `Event`: what happened during a conversion, for metrics, admission and `crdhook check`.
"""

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
    """Only of `raised`. Its traceback keeps the whole call in memory until the next garbage collection."""

"""Expanding a compressed stash, within bounds: a few bytes of annotation can stand for megabytes of work."""

import base64
import zlib
from contextvars import ContextVar

from crdhook.running import Interrupted

EXPANDED_LIMIT = 4 << 20
"""Bounds what a forged stash can expand to. etcd takes objects of up to 1.5 MiB."""


class OverBudget(Interrupted):
    """The work has to be done again, somewhere that has time for it. The stash itself may be sound."""


class InflateBudget:
    """Within `with InflateBudget(n):`, all stashes together may expand to n bytes, or it raises OverBudget."""

    __slots__ = ("_token", "left")

    def __init__(self, size: int) -> None:
        self.left = size

    def __enter__(self) -> None:
        self._token = _budget.set(self)

    def __exit__(self, *_: object) -> None:
        _budget.reset(self._token)
        if self.left < 0:
            raise OverBudget  # even if a check has caught it, and given a verdict


_budget: ContextVar[InflateBudget | None] = ContextVar("inflate_budget", default=None)


def inflate(packed: str) -> bytes:
    """The bytes behind base64 and zlib. Raises ValueError or zlib.error for junk."""
    budget = _budget.get()
    most = EXPANDED_LIMIT
    if budget:
        most = max(budget.left, 0) + 1  # one more tells a stash that is too large from one that just fits
    inflater = zlib.decompressobj()
    expanded = inflater.decompress(base64.b64decode(packed, validate=True), min(most, EXPANDED_LIMIT))
    if budget:
        budget.left -= len(expanded)
        if budget.left < 0:
            raise OverBudget
    if not inflater.eof:
        raise ValueError(f"is cut short or expands past {EXPANDED_LIMIT} bytes")
    return expanded

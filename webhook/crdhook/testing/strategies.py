"""Hypothesis strategies. Hypothesis is imported on first use, so the rest of the package works without it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from crdhook.app.resource import Resource, kind_of
from crdhook.check.client_edits import damaged
from crdhook.check.generate import Generator, Unsatisfiable
from crdhook.errors import CrdhookError
from crdhook.jsontree.values import MISSING, Object

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def objects(resource: Resource, version: str, *, partial: bool = False, nulls: bool = False) -> SearchStrategy[Object]:
    """Objects that the version's schema accepts, and its CEL rules too where a short search can meet them.

    Checks are not consulted. With `partial` some subtrees are removed, required or not, and with `nulls` some are null.
    """
    try:
        from hypothesis import event, reject, strategies
    except ImportError:
        raise CrdhookError("objects() needs Hypothesis; install crdhook[test]") from None
    crd = kind_of(resource).crd
    crd.version(version)  # refuses an unknown version now, and not at the first draw
    replacements: list[Any] = []
    if partial:
        replacements.append(MISSING)
    if nulls:
        replacements.append(None)

    @strategies.composite
    def generated(draw: strategies.DrawFn) -> Object:
        def choose(count: int) -> int:
            """Hypothesis makes every choice, so it can shrink the object."""
            if count <= 1:
                return 0
            return draw(strategies.integers(0, count - 1))

        generator = Generator(choose)
        try:
            obj = generator.object(crd, version)
        except Unsatisfiable as error:
            event(str(error))
            reject()
        if replacements:
            return damaged(generator, obj, replacements)
        return obj

    return generated()

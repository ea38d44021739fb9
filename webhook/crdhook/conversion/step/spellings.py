"""Telling a spelling from data. `90s` is another spelling of `1m30s`, but `90.5s` says more."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from crdhook import transforms
from crdhook.conversion.step.calling import as_json, call_rule, is_failure
from crdhook.errors import Unconvertible
from crdhook.jsontree.paths import Path, under
from crdhook.jsontree.values import MISSING, same, sorted_clone
from crdhook.schema.structural import Schema

_READY_MADE = (transforms.duration_to_seconds, transforms.quantity_to_integer, transforms.yaml_to_object)


@dataclass(frozen=True)
class SpelledField:
    """A field whose `transform` is known to give one result for all spellings of a value."""

    rule: str
    path: Path
    """By the source's names."""
    function: Callable[[Any], Any]
    is_kept: bool
    """Whether the stash keeps the spelling."""
    is_reshaped: bool
    """Whether an earlier rule reshapes what is at `path`, so that the function is given values somewhere below it."""

    def is_at(self, path: Path) -> bool:
        return under(path, self.path) and (self.is_reshaped or len(path) == len(self.path))

    def is_respelling(self, left: Any, right: Any) -> bool:
        """Whether the values differ in nothing but spelling. Equal results are not enough: a function may round."""
        if self.function is transforms.yaml_to_object:  # its results are all that the texts say
            return self._converts_alike(left, right)
        return _may_be_respelling(left, right) and self._converts_alike(left, right)

    def _converts_alike(self, left: Any, right: Any) -> bool:
        if left is MISSING or right is MISSING or left is None or right is None:
            return False
        try:
            first, second = (as_json(call_rule(self.rule, self.function, sorted_clone(each))) for each in (left, right))
        except BaseException as error:
            if not is_failure(error):
                raise
            return False
        return same(first, second)


def spelled_field(
    rule: str, path: Path, function: Callable[[Any], Any], schema: Schema, *, is_kept: bool
) -> SpelledField | None:
    """None if nothing is known of the function: it is the user's own, and was given no `keep_spelling=False`."""
    if is_kept and function not in _READY_MADE:
        return None
    known = path
    while schema.at(known) is None:
        known = known[:-1]
    items = schema.at(path[:-2]) if len(path) > 2 else None
    if items and path[-1] in items.keys:
        is_kept = True  # managedFields name an item by its keys, as they were spelled
    return SpelledField(rule, known, function, is_kept, is_reshaped=known != path)


def _may_be_respelling(left: Any, right: Any) -> bool:
    """False where the two surely differ in more: in a field, an item, a number, or what a known notation says."""
    if same(left, right):
        return True
    if type(left) is type(right) is dict:
        return left.keys() == right.keys() and all(_may_be_respelling(left[key], right[key]) for key in left)
    if type(left) is type(right) is list:
        is_reordered = any(not same(item, other) and item in right for item, other in zip(left, right, strict=False))
        return len(left) == len(right) and not is_reordered and all(map(_may_be_respelling, left, right))
    types = {type(left), type(right)}
    if str not in types or not types <= {str, int, float}:
        return False
    return say_the_same(left, right) is not False


def say_the_same(left: Any, right: Any) -> bool | None:
    """Whether two durations, two quantities or two YAML texts are equal. None for any other pair."""
    notations: tuple[Callable[[Any], Any], ...] = transforms.nanoseconds, transforms.quantity, transforms.yaml_to_object
    for read in notations:
        with suppress(Unconvertible):
            first = read(left)
            if first is not None:  # "#fff" is YAML only in that it is a comment
                return same(first, read(right))
    return None

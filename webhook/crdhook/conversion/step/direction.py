"""`Direction`: all that the rest of crdhook may know of a compiled step."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from crdhook import transforms
from crdhook.conversion import Event
from crdhook.conversion.step.functions import Invocation
from crdhook.conversion.step.ops import Op, RuleKind, translations
from crdhook.conversion.step.reshapes import Todo
from crdhook.conversion.step.run import Edit, PlacedEdit, Run, as_json, call_rule, is_failure, within
from crdhook.errors import Unconvertible
from crdhook.jsontree.paths import Path, under
from crdhook.jsontree.values import MISSING, Object, same, sorted_clone
from crdhook.schema.amounts import nanoseconds
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import Schema

# Telling a spelling from data. `90s` is another spelling of `1m30s`, but `90.5s` says more.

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
    notations: tuple[Callable[[Any], Any], ...] = nanoseconds, transforms.quantity, transforms.yaml_to_object
    for read in notations:
        with suppress(Unconvertible):
            first = read(left)
            if first is not None:  # "#fff" is YAML only in that it is a comment
                return same(first, read(right))
    return None


# The compiled step.


class RuleField(NamedTuple):
    """A field that a rule names."""

    rule: str
    """The rule as the user wrote it, for messages."""
    kind: RuleKind
    path: Path


@dataclass(frozen=True)
class Stage:
    """One op run by itself, for commands that look inside a step."""

    op: Op
    edit: PlacedEdit
    source: Object
    """The object that the step was given."""
    before: Object
    """The object as the ops before this one leave it."""
    after: Object
    events: list[Event]

    def repeat(self) -> None:
        within(self.edit.path, self.edit.edit)(self.before, Run(self.source, []))


@dataclass(frozen=True, eq=False)
class Program:
    """What compiling one direction's rules leaves. Paths go by the source's names, except in `touched_paths`."""

    ops: tuple[Op, ...]
    edits: tuple[tuple[Op, PlacedEdit], ...]
    """In the order in which they run, with those that crdhook adds."""
    edit: Edit
    """All of them as one."""
    spelled: tuple[SpelledField, ...]
    fields: tuple[RuleField, ...]
    touched_paths: frozenset[Path]
    given_to_functions: tuple[Path, ...]
    hidden: tuple[Path, ...]
    changed: tuple[Path, ...]
    unwrapped: tuple[Path, ...]
    aliases: tuple[tuple[Path, Path], ...]
    key_fields: tuple[tuple[Path, ...], ...]
    """For each `keyed_by` and `by_position`, the path of the list's items and then those of its keys."""
    reshaped_source: Schema
    """The source's schema, in the shape that the rules give its objects."""
    tracks_loss: bool
    """Whether the edit is exactly reversible unless it sets `Run.lossy`."""


@dataclass(frozen=True, eq=False)
class Step:
    """Two versions, and the programs between them."""

    older: VersionInfo
    newer: VersionInfo
    upward: Program
    downward: Program
    keys: dict[tuple[str, Path], tuple[str, ...]] = field(default_factory=dict)
    """The keys of lists, by version and path, from `keyed_by` in any step of the kind. Empty for `by_position`."""

    @cached_property
    def up(self) -> "Direction":
        return Direction(self.older, self.newer, True, self, self.upward)

    @cached_property
    def down(self) -> "Direction":
        return Direction(self.newer, self.older, False, self, self.downward)


@dataclass(frozen=True, eq=False)
class Direction:
    """A step's rules, from `source` to `target`. It knows nothing of the stash.

    With rename("spec.size", "spec.replicas") and added("spec.priority"), going down, `apply` turns
    {replicas: 3, priority: 7} into {size: 3}, `translate` turns spec.replicas into spec.size, and spec.priority is
    `hidden`. Paths go by the source's names unless said otherwise.
    """

    source: VersionInfo
    target: VersionInfo
    up: bool
    """Whether the source is the older version."""
    _step: Step
    _program: Program

    @cached_property
    def back(self) -> "Direction":
        return self._step.down if self.up else self._step.up

    def run(self, obj: Object, events: list[Event]) -> tuple[Object, bool]:
        """The object after the rules, and whether converting back might not give `obj` again."""
        run = Run(obj, events)
        result = self._program.edit(obj, run)
        if result is obj:
            result = obj.copy()
        result["apiVersion"] = self.target.api_version
        return result, run.lossy or not self._tracks_loss

    def apply(self, obj: Object) -> Object:
        return self.run(obj, [])[0]

    def invocations(self, obj: Object) -> list[Invocation]:
        """Each `function` of the step, with the object as the rules before it leave that."""
        run = Run(obj, [])
        run.invocations = []
        self._program.edit(obj, run)
        return run.invocations

    def stages(self, obj: Object) -> Iterator[Stage]:
        """What `apply` does, one op at a time."""
        current = obj
        for op, edit in self._program.edits:
            run = Run(obj, [])
            edited = within(edit.path, edit.edit)(current, run)
            yield Stage(op, edit, obj, current, edited, run.events)
            current = edited

    def op_of(self, rule: str) -> Op | None:
        """The first op of the rule with this text."""
        return next((op for op in self._program.ops if op.rule == rule), None)

    def is_respelling(self, path: Path, left: Any, right: Any) -> bool:
        """Whether a rule is known to take these two values of a field for spellings of one."""
        return any(each.is_at(path) and each.is_respelling(left, right) for each in self._program.spelled)

    def drops_spelling_at(self, path: Path) -> bool:
        """Whether the field's rule has `keep_spelling=False`."""
        return any(each.is_at(path) and not each.is_kept for each in self._program.spelled)

    @cached_property
    def drops_spellings(self) -> bool:
        return not all(each.is_kept for each in self._program.spelled)

    def translate(self, path: Path) -> Path | None:
        """The target's name for a field, or None if it has none."""
        candidates = translations(self._program.ops, path)
        return next((found for found in candidates if self.target.schema.at(found)), None)

    def hides(self, path: Path) -> bool:
        return any(under(path, hidden) for hidden in self.hidden)

    def shows_first_item(self, path: Path) -> bool:
        """Whether the target has, in place of the list at this path, only its first item."""
        return any(len(path) == len(each) and under(path, each) for each in self._program.unwrapped)

    def declared_keys(self, path: Path) -> tuple[str, ...] | None:
        """The keys that `keyed_by` gives the list at this pattern: empty for `by_position`, and None with neither."""
        return self._step.keys.get((self.source.name, path))

    @property
    def fields(self) -> tuple[RuleField, ...]:
        """Each rule with the fields that it accounts for."""
        return self._program.fields

    @property
    def touched_paths(self) -> frozenset[Path]:
        """All that the rules read or write, by either version's names. The empty path is the whole object."""
        return self._program.touched_paths

    @cached_property
    def touched_both_ways(self) -> frozenset[Path]:
        return self.touched_paths | self.back.touched_paths

    @property
    def given_to_functions(self) -> tuple[Path, ...]:
        """All that `function` and `split` rules are given. The empty path is the whole object."""
        return self._program.given_to_functions

    @property
    def hidden(self) -> tuple[Path, ...]:
        """What `added` or `removed` keeps from the target."""
        return self._program.hidden

    @property
    def changed(self) -> tuple[Path, ...]:
        """The fields whose values a rule changes, rather than only moves."""
        return self._program.changed

    @property
    def aliases(self) -> tuple[tuple[Path, Path], ...]:
        """Pairs of names that the source has for one value: the one that comes back, and the other."""
        return self._program.aliases

    @cached_property
    def covers(self) -> tuple[Path, ...]:
        """The fields of `function` and `split` rules, in which a value can depend on several."""
        return tuple(each.path for each in self.fields if each.kind in ("function", "split"))

    @cached_property
    def rules(self) -> dict[str, RuleKind]:
        """The kind of each rule, by its text."""
        return {op.rule: op.kind for op in self._program.ops}

    @property
    def todos(self) -> list[Todo]:
        """The drafts, with their paths as the user wrote them."""
        return [op for op in self._program.ops if isinstance(op, Todo)]

    @cached_property
    def runs_code(self) -> bool:
        """Whether any rule calls a function that the user gave it."""
        return not {"function", "transform"}.isdisjoint(self.rules.values())

    @cached_property
    def has_function(self) -> bool:
        return "function" in self.rules.values()

    @property
    def target_schema_by_source_names(self) -> Schema:
        """It knows the list keys by which the target's clients edit."""
        return self.back._program.reshaped_source

    @cached_property
    def _tracks_loss(self) -> bool:
        return self._program.tracks_loss and self.back._program.tracks_loss

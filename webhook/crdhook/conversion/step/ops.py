"""What a rule does in one direction: to the schema, to objects, and to paths."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Literal

from crdhook import transforms
from crdhook.conversion import Event
from crdhook.conversion.step import flow
from crdhook.conversion.step.run import Edit, Place, PlacedEdit, Run, as_json, call_rule, callers_place, is_failure
from crdhook.errors import Unconvertible
from crdhook.jsontree.edit import put, without
from crdhook.jsontree.paths import Path, bind, common, get, overlap, rebase, under
from crdhook.jsontree.values import MISSING, Object, sorted_clone
from crdhook.schema.structural import ANY, Schema
from crdhook.schema.validation import unmet_limits

# The ready-made transforms to a number, held to the bounds of the field that they fill.

_EXACT = (transforms.duration_to_seconds, transforms.quantity_to_integer)
"""Where the result of one of these is out of bounds, the fault is the value's and not the function's."""


def bounds_for(function: Callable[[Any], Any], destination: Schema | None) -> Object | None:
    """The schema to hold the function's results to, or None if there is nothing to hold them to."""
    if function not in _EXACT or destination is None:
        return None
    node = destination.openapi
    is_bounded = node.get("format") == "int32" or node.keys() & {"minimum", "maximum", "multipleOf"}
    return node if is_bounded else None


def misfit(bounds: Object, amount: int) -> str:
    """Why the amount is out of bounds, such as `it is -5 there, and must be at least 0`. Empty if it is not."""
    limit = next(unmet_limits(bounds, amount), None)
    return f"it is {amount} there, and must be {limit}" if limit else ""


# The ops.

RuleKind = Literal[
    "note",  # `added`, `removed` and `keyed_by`: they move no value and change none
    "rename",
    "values",
    "reshape",  # the ready-made changes of one value, such as `map_to_list`
    "split",
    "fill",  # `absent_means`
    "transform",
    "function",
]


@dataclass
class CompileContext:
    """What an op learns about its step while that is compiled."""

    source: str
    target: str
    up: bool
    origin: Callable[[Path], Path]
    """Turns a path as this op sees it into the source version's."""
    destination: Callable[[Path], Schema | None]
    """The target version's schema for a path as this op leaves it."""
    arrival: Callable[[Path], Schema | None] = lambda _: None
    """The same, but None if a later op changes the value."""
    schema: Schema = ANY
    """Of objects as this op finds them."""
    unknown: list[tuple[str, Path, Schema]] = field(default_factory=list)
    """Rules that name a path which does not exist, with the schema that they looked in."""
    unknown_covers: list[tuple[str, Path, Schema]] = field(default_factory=list)
    """The same for a function's covers, which need exist in one version only."""
    faults: list[str] = field(default_factory=list)
    lost: list[tuple[Path, Schema]] = field(default_factory=list)
    """Fields that an op would overwrite or leave behind."""
    aliases: list[tuple[Path, Path]] = field(default_factory=list)
    """Pairs of names that the source version has for one value: the one that comes back, and the other."""

    def failure(self, rule: str, path: Path, value: Any, error: BaseException) -> Event:
        """`path` is as this op sees it."""
        path = self.source_path(path)
        if isinstance(error, Unconvertible):
            return Event("declined", self.source, path, value, str(error), rule, self.up)
        return Event("raised", self.source, path, value, f"{type(error).__name__}: {error}", rule, self.up, error)

    def source_path(self, path: Path) -> Path:
        """The `origin` of one value. Where a rule has unwrapped a list, that is in its first item."""
        return bind(self.origin(path), repeat(0))


@dataclass
class Op:
    """One direction of one rule. This base does nothing; each method says what a subclass may do instead."""

    rule: str
    """The rule as the user wrote it. Empty for an op that crdhook adds."""
    place: Place = field(default=Place(), kw_only=True)

    @property
    def kind(self) -> RuleKind:
        return "note"

    def fields(self) -> tuple[Path, ...]:
        """The fields that the op accounts for, as it finds them."""
        return self.paths()[:1]

    def paths(self) -> tuple[Path, ...]:
        """All that the op reads or writes."""
        return ()

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        """The schema of objects after the op. Faults go into the context."""
        return schema

    def compile(self, context: CompileContext) -> PlacedEdit | None:
        """What the op does to each object, if anything."""
        return None

    def translate(self, path: Path) -> list[Path]:
        """Where a field may end up, likeliest first."""
        return [path]

    def untranslate(self, path: Path) -> Path:
        """Where a field was before the op."""
        return path

    def carries(self, hidden: Path) -> Path | None:
        """Where a hidden field is after this op, or None if it has to be gone before the op runs."""
        return hidden

    def tracks_loss(self, schema: Schema) -> bool:
        """Whether the op is exactly reversible unless it sets `Run.lossy`."""
        return False


def translations(ops: Sequence[Op], path: Path) -> list[Path]:
    """Where a field may be after all of these ops, likeliest first."""
    candidates = [path]
    for op in ops:
        candidates = list(dict.fromkeys(new for old in candidates for new in op.translate(old)))
    return candidates


@dataclass
class Hide(Op):
    """Leave out a field that the target lacks."""

    path: Path

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        if flow.at(schema, self.path) is None:
            context.unknown.append((self.rule, self.path, schema))
            return schema
        return flow.replaced(schema, self.path, None) or schema

    def compile(self, context: CompileContext) -> PlacedEdit:
        def hide(_: Any, run: Run) -> Any:
            run.lossy = True
            return MISSING

        return PlacedEdit(self.path, hide)

    def translate(self, path: Path) -> list[Path]:
        return [] if under(path, self.path) else [path]

    def tracks_loss(self, schema: Schema) -> bool:
        return True


@dataclass
class Expect(Op):
    """The other direction of `Hide`: nothing to do, as long as the source really lacks the field."""

    path: Path

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        if flow.declares(schema, self.path):
            context.faults.append(f"{self.rule} names a field that {context.source} has too; take it out of the rule")
        return schema

    def tracks_loss(self, schema: Schema) -> bool:
        return flow.at(schema, self.path) is None


@dataclass
class Move(Op):
    """Move a value, or change it, or both."""

    old: Path
    new: Path
    change: Callable[[Any], Any] | None = None
    reshape: Callable[[Schema, Path, CompileContext], Schema] | None = None
    """The schema of what `change` returns, where that is known."""
    keep_spelling: bool = field(default=True, kw_only=True)

    @property
    def kind(self) -> RuleKind:
        if self.reshape:
            return "reshape"
        return "transform" if self.change else "rename"

    def paths(self) -> tuple[Path, ...]:
        return self.old, self.new

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        node = flow.at(schema, self.old)
        if node is None:
            context.unknown.append((self.rule, self.old, schema))
            return schema
        if isinstance(node, flow.Opaque) or node is ANY or self.kind == "transform":
            node = replace(flow.opaque(self.rule), nullable=node.nullable)
        else:
            node = self.outcome(node, context)
        if not overlap(self.old, self.new):
            if self.kind == "rename" and flow.at(schema, self.new):
                context.aliases.append((context.origin(self.old), context.origin(self.new)))
            schema = flow.renamed_key(schema, self.old, self.new)
        schema = flow.replaced(schema, self.old, None) or schema
        if len(self.new) < len(self.old) and under(self.old, self.new) and (rest := flow.at(schema, self.new)):
            context.lost += flow.leftovers(rest, context.origin(self.new))
        return flow.replaced(schema, self.new, node) or schema

    def outcome(self, node: Schema, context: CompileContext) -> Schema:
        """The schema of what becomes of a value."""
        return self.reshape(node, self.old, context) if self.reshape else node

    def compile(self, context: CompileContext) -> PlacedEdit:
        parent = common(self.old, self.new)
        old, new = self.old[len(parent) :], self.new[len(parent) :]
        change, up = self.value_edit(context), context.up

        def move(node: Any, run: Run) -> Any:
            """The general case. `old` is empty if a value moves below itself, and `new` if it replaces a parent."""
            value = get(node, old)
            if value is MISSING:
                # A parent that is replaced by its own child has no place in the target.
                return node if new or node is None else MISSING
            rest = without(node, old) if new else MISSING
            if old and new and new[0] in node:
                # Where both names are set, the newer one wins in either direction.
                present = get(node, new)
                if present is not MISSING and (value is None or (up and present is not None)):
                    return rest
            if change and value is not None:
                value = change(value, run)
            if value is not MISSING:
                return put(rest, new, value)
            return {} if rest is MISSING and old and new else rest

        def rename(node: Any, run: Run) -> Any:
            """One key for another. Unless the node has both, that is exactly reversible."""
            if type(node) is not dict:
                return node
            if new[0] in node:
                run.lossy = True
                return move(node, run)
            if old[0] in node:
                node = node.copy()
                node[new[0]] = node.pop(old[0])
            return node

        if self._in_place():
            return PlacedEdit(parent, rename)
        return PlacedEdit(parent, move, needs=old[0] if old and new else None)

    def _in_place(self) -> bool:
        return self.kind == "rename" and self.old[:-1] == self.new[:-1] and self.old != self.new

    def value_edit(self, context: CompileContext) -> Edit | None:
        """What becomes of a value that is present and not null, unless it is only moved."""
        change = self.change
        if change is None:
            return None
        trusted = self.reshape is not None
        destination = context.destination(self.new)
        nothing = None if destination and destination.nullable else MISSING
        bounds = bounds_for(change, destination)

        def guarded(value: Any, run: Run) -> Any:
            try:
                # Users' code gets a copy, in one key order whoever calls, and what it returns must be JSON.
                changed = (
                    change(value) if trusted else as_json(call_rule(self.rule, change, sorted_clone(value), run.source))
                )
            except BaseException as error:
                if not is_failure(error):
                    raise
                run.events.append(context.failure(self.rule, bind(self.old, run.bound), value, error))
                return MISSING
            reason = misfit(bounds, changed) if bounds else ""
            if reason:
                # Not declined: an object that is stored with such a value has always shown it.
                path = context.source_path(bind(self.old, run.bound))
                run.events.append(Event("unfit", context.source, path, value, reason, self.rule, context.up))
            return nothing if changed is None else changed

        return guarded

    def translate(self, path: Path) -> list[Path]:
        if not under(path, self.old):
            return [path]
        whole = rebase(path[: len(self.old)], self.old, self.new)
        return [rebase(path, self.old, self.new), *([whole] if self.change else [])]

    def untranslate(self, path: Path) -> Path:
        return rebase(path, self.new, self.old) if under(path, self.new) else path

    def carries(self, hidden: Path) -> Path | None:
        if under(hidden, self.old) and len(hidden) > len(self.old):
            return None if self.change else rebase(hidden, self.old, self.new)
        return None if overlap(hidden, self.new) or overlap(hidden, self.old) else hidden

    def tracks_loss(self, schema: Schema) -> bool:
        return self._in_place()


@dataclass(frozen=True, repr=False)
class Rule:
    """One difference between two versions. Made by `rename`, `added` and the other rule functions."""

    _text: str
    _up: list[Op]
    _down: list[Op]

    def __post_init__(self) -> None:
        place = callers_place()
        for op in (*self._up, *self._down):
            op.place = place

    def __repr__(self) -> str:
        return self._text


def ops_of(rules: Iterable[Rule], *, up: bool) -> list[Op]:
    """Rules run in order going up, and in reverse going down."""
    if up:
        return [op for rule in rules for op in rule._up]
    return [op for rule in reversed(list(rules)) for op in rule._down]

"""One direction of a step, compiled once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeGuard

from crdhook.conversion.events import Event
from crdhook.conversion.rules import Rule, ops_of
from crdhook.conversion.stash.list_identity import NATURAL_KEYS, ListShape
from crdhook.conversion.step import flow
from crdhook.conversion.step.coverage import Gaps, explain
from crdhook.conversion.step.functions import Conform, FunctionCall
from crdhook.conversion.step.keys import KeyedBy
from crdhook.conversion.step.ops import CompileContext, Hide, Move, Op
from crdhook.conversion.step.reshapes import Values
from crdhook.conversion.step.run import Edit, Run
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, Path, under
from crdhook.jsontree.values import Object
from crdhook.schema.definition import VersionInfo
from crdhook.schema.structural import Schema


class Direction:
    back: "Direction"

    def __init__(self, source: VersionInfo, target: VersionInfo, rules: Sequence[Rule], *, up: bool) -> None:
        self.source, self.target, self.up = source, target, up
        self.rules = rules
        self._ops = ops_of(rules, up=up)
        self.context = CompileContext(source.name, target.name, up, lambda path: path, target.schema.at)
        self.tracks_loss = True
        schema = source.schema
        for position, op in enumerate(self._ops):
            self.tracks_loss &= op.tracks_loss(schema)
            schema = op.flow(schema, self._context_at(position))
        # The source's schema in the target's shape: it knows the list keys that the source's clients edit by.
        self.outcome: Schema = schema
        self.gaps = Gaps()
        self.gaps.compare(schema, target.schema)
        closing = self.gaps.closing
        if calls := [op.rule for op in self._ops if isinstance(op, FunctionCall)]:
            closing = [*closing, Conform(" or ".join(calls), (), target.schema, changes_only=True)]
        self.tracks_loss &= all(op.tracks_loss(schema) for op in closing)
        self.footprint = {path for op in self._ops + closing for path in op.paths()}
        self._edits = self._compile(closing)
        self.has_function = bool(calls)
        self.hidden = self._origins(lambda op: [op.path] if isinstance(op, Hide) else [])
        """The paths that `added` or `removed` hide. These and the next two go by the source's names."""
        self.changed = self._origins(lambda op: [op.old] if _changes_values(op) else [])
        """The paths whose values a rule changes, rather than only moves."""
        self.declared_keys: dict[Path, tuple[str, ...]] = {}
        """From `keyed_by` in any step. The converter fills it in."""
        self._shapes: dict[Path, ListShape] = {}

    def _origins(self, paths_of: Callable[[Op], list[Path]]) -> list[Path]:
        return [self._context_at(at).origin(path) for at, op in enumerate(self._ops) for path in paths_of(op)]

    def key_fields(self) -> list[list[Path]]:
        """For each `keyed_by` of this step, the paths of its keys."""
        return [
            [self._context_at(position).origin((*op.path, ITEMS, key)) for key in op.keys]
            for position, op in enumerate(self._ops)
            if isinstance(op, KeyedBy)
        ]

    def declare_keys(self, path: Path, keys: tuple[str, ...]) -> None:
        self.declared_keys[path] = keys
        self._shapes.clear()

    def hides(self, path: Path) -> bool:
        return any(under(path, hidden) for hidden in self.hidden)

    def list_shape(self, path: Path) -> ListShape:
        pattern = self.source.schema.pattern(path)
        if pattern not in self._shapes:
            # Edits happen in the target version, so its keys come first.
            lists = [schema for schema in (flow.at(self.back.outcome, path), self.source.schema.at(path)) if schema]
            keys = next((schema.keys for schema in lists if schema.keys), self.declared_keys.get(pattern, ()))
            items = [schema.items for schema in lists if schema.items]
            names = {name for item in items for name in item.properties}
            there = {name: (self.translate((*pattern, ITEMS, name)) or ())[-2:] for name in sorted(names)}
            natural = [name for key in NATURAL_KEYS for name in (key, *(n for n in there if there[n] == (ITEMS, key)))]
            self._shapes[pattern] = ListShape(keys, tuple(dict.fromkeys(natural)), items)
        return self._shapes[pattern]

    def _context_at(self, position: int) -> CompileContext:
        def origin(path: Path) -> Path:
            for op in reversed(self._ops[:position]):
                path = op.untranslate(path)
            return path

        def destination(path: Path) -> Schema | None:
            translated = self.translate(path, position + 1)
            return None if translated is None else self.target.schema.at(translated)

        return replace(self.context, origin=origin, destination=destination)

    def _compile(self, closing: list[Op]) -> list[Edit]:
        """Fields are hidden as late as possible, so that functions see them and their parents do not look empty."""
        ordered: list[tuple[Op, int]] = []
        hidden: list[Path] = []
        for position, op in enumerate(self._ops):
            if isinstance(op, Hide):
                hidden.append(op.path)
                continue
            carried = [op.carries(path) for path in hidden]
            ordered += [(Hide("", path), position) for path, new in zip(hidden, carried, strict=True) if new is None]
            ordered.append((op, position))
            hidden = [path for path in carried if path is not None]
        ordered += [(op, len(self._ops)) for op in (*(Hide("", path) for path in hidden), *closing)]
        edits = (op.compile(self._context_at(position)) for op, position in ordered)
        return [edit for edit in edits if edit]

    def run(self, obj: Object, events: list[Event]) -> tuple[Object, bool]:
        """Apply the rules alone. Also tells whether converting back might not give `obj`."""
        run = Run(obj, events)
        result = obj
        for edit in self._edits:
            result = edit(result, run)
        if result is obj:
            result = obj.copy()
        result["apiVersion"] = self.target.api_version
        return result, run.lossy or not self.tracks_loss

    def apply(self, obj: Object) -> Object:
        return self.run(obj, [])[0]

    def as_stored(self, obj: Object, converted: Object) -> Object:
        """What `converted` would be had the API server defaulted `obj` first."""
        defaulted = self.source.schema.defaulted(obj) if self.source.schema.has_defaults else obj
        return converted if defaulted is obj else self.apply(defaulted)

    def named(self) -> list[tuple[str, Path]]:
        """Each rule with the fields that it reads, by the source's names for them."""
        return [
            (op.rule, self._context_at(position).origin(path))
            for position, op in enumerate(self._ops)
            for path in (op.covers if isinstance(op, FunctionCall) else op.paths()[:1])
        ]

    def translate(self, path: Path, start: int = 0) -> Path | None:
        """The target's name for a field, or None if it has none."""
        candidates = [path]
        for op in self._ops[start:]:
            candidates = list(dict.fromkeys(new for old in candidates for new in op.translate(old)))
        return next((found for found in candidates if self.target.schema.at(found)), None)


def _changes_values(op: Op) -> TypeGuard[Move]:
    return isinstance(op, Values) or (isinstance(op, Move) and op.change is not None)


def pair(older: VersionInfo, newer: VersionInfo, rules: Sequence[Rule]) -> tuple[Direction, Direction]:
    """Both directions of a step, not yet checked for coverage."""
    up, down = Direction(older, newer, rules, up=True), Direction(newer, older, rules, up=False)
    up.back, down.back = down, up
    up.tracks_loss = down.tracks_loss = up.tracks_loss and down.tracks_loss
    return up, down


def compile_step(
    kind: str, older: VersionInfo, newer: VersionInfo, rules: Sequence[Rule]
) -> tuple[Direction, Direction]:
    step = f"{kind}: step({older.name!r}, {newer.name!r})"
    for rule in rules:
        if not isinstance(rule, Rule):
            raise DefinitionError(f"{step} takes rules such as rename(...), not {rule!r}; unpack a list with *")
    up, down = pair(older, newer, rules)
    if faults := explain(up.context, up.gaps, down.context, down.gaps):
        raise DefinitionError("\n  - ".join([f"{step} does not account for the two schemas:", *faults]))
    return up, down

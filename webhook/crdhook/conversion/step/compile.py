"""Compiling a step at load: follow the schema through the rules, check that they cover it, and build the edits."""

from collections.abc import Sequence
from dataclasses import replace

from crdhook.conversion.step.coverage import Conform, Gaps, explain
from crdhook.conversion.step.direction import Program, RuleField, SpelledField, Step, spelled_field
from crdhook.conversion.step.functions import FunctionCall
from crdhook.conversion.step.ops import CompileContext, Hide, Move, Op, Rule, ops_of, translations
from crdhook.conversion.step.reshapes import KeyedBy, Unwrap
from crdhook.conversion.step.run import PlacedEdit, in_order
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, in_any_item
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ENVELOPE, Schema


def compile_step(kind: str, older: VersionInfo, newer: VersionInfo, rules: Sequence[Rule]) -> Step:
    """Raises DefinitionError, with a line for each fault, unless the rules account for the two schemas."""
    name = f"{kind}: step({older.name!r}, {newer.name!r})"
    for rule in rules:
        if not isinstance(rule, Rule):
            raise DefinitionError(f"{name} takes rules such as rename(...), not {rule!r}; unpack a list with *")
    up, down = Analysis(older, newer, rules, up=True), Analysis(newer, older, rules, up=False)
    if faults := explain(up.context, up.gaps, down.context, down.gaps, (older.replicas, newer.replicas)):
        raise DefinitionError("\n  - ".join([f"{name} does not account for the two schemas:", *faults]))
    return Step(older, newer, up.program(), down.program())


class Analysis:
    """What one direction's rules make of the source's schema, and how that differs from the target's."""

    def __init__(self, source: VersionInfo, target: VersionInfo, rules: Sequence[Rule], *, up: bool) -> None:
        self.source, self.target = source, target
        self._ops = tuple(ops_of(rules, up=up))
        self.context = CompileContext(source.name, target.name, up, lambda path: path, target.schema.at)
        self._tracks_loss = True
        schema = source.schema
        self._schemas = [schema]
        """Before each op, and after the last."""
        for position, op in enumerate(self._ops):
            self._tracks_loss &= op.tracks_loss(schema)
            schema = op.flow(schema, self._context_at(position))
            self._schemas.append(schema)
        self.outcome = schema
        self.gaps = Gaps()
        self.gaps.compare(schema, target.schema)

    def program(self) -> Program:
        closing = self._closing_ops()
        fields = [
            RuleField(op.rule, op.kind, self._source_name(path, position))
            for position, op in enumerate(self._ops)
            for path in op.fields()
        ]
        key_fields = [
            tuple(self._source_name(path, position) for path in op.item_and_keys())
            for position, op in enumerate(self._ops)
            if isinstance(op, KeyedBy)
        ]
        hidden = [self._source_name(op.path, at) for at, op in enumerate(self._ops) if isinstance(op, Hide)]
        unwrapped = [self._source_name(op.old, at) for at, op in enumerate(self._ops) if isinstance(op, Unwrap)]
        given = [
            self._source_name(path, position)
            for position, op in enumerate(self._ops)
            if op.kind in ("function", "split")
            for path in op.paths()
        ]
        edits = self._edits(closing)
        return Program(
            ops=self._ops,
            edits=tuple(edits),
            edit=in_order([edit for _, edit in edits]),
            spelled=tuple(self._spelled_fields()),
            fields=tuple(fields),
            touched_paths=frozenset(path for op in (*self._ops, *closing) for path in op.paths()),
            given_to_functions=tuple(given),
            hidden=tuple(hidden),
            changed=tuple(each.path for each in fields if each.kind in ("transform", "values", "reshape")),
            unwrapped=tuple(unwrapped),
            aliases=tuple(self.context.aliases),
            key_fields=tuple(key_fields),
            reshaped_source=self.outcome,
            tracks_loss=self._tracks_loss and all(op.tracks_loss(self.outcome) for op in closing),
        )

    def _spelled_fields(self) -> list[SpelledField]:
        found = []
        for position, op in enumerate(self._ops):
            if isinstance(op, Move) and op.change and op.kind == "transform":
                path = self._source_name(op.old, position)
                found.append(spelled_field(op.rule, path, op.change, self._schemas[0], is_kept=op.keep_spelling))
        return [each for each in found if each]

    def _closing_ops(self) -> list[Op]:
        """What runs after the rules, so that the result has nothing that the API server would prune."""
        closing = list(self.gaps.closing)
        calls = {position: op for position, op in enumerate(self._ops) if isinstance(op, FunctionCall)}
        names = " or ".join(call.rule for call in calls.values())
        # The gaps have seen to a function's covers, but it may have written whatever else it was given.
        if any(call.reads is None for call in calls.values()):
            return [*closing, Conform(names, (), self.target.schema, changes_only=True)]
        for position, call in calls.items():
            for read in call.reads or ():
                for path in translations(self._ops[position + 1 :], read):
                    schema = self.target.schema.at(path)
                    if schema and path[0] not in ENVELOPE:
                        closing.append(Conform(call.rule, in_any_item(path), schema, changes_only=True))
        return closing

    def _edits(self, closing: list[Op]) -> list[tuple[Op, PlacedEdit]]:
        """Fields are hidden as late as possible, so that functions see them and their parents do not look empty."""
        ordered: list[tuple[Op, int]] = []
        pending: list[Path] = []
        for position, op in enumerate(self._ops):
            if isinstance(op, Hide):
                pending.append(op.path)
                continue
            carried = {path: op.carries(path) for path in pending}
            ordered += [(Hide("", path), position) for path, after in carried.items() if after is None]
            ordered.append((op, position))
            pending = [after for after in carried.values() if after is not None]
        end = len(self._ops)
        ordered += [(Hide("", path), end) for path in pending]
        ordered += [(op, end) for op in closing]
        edits = [(op, op.compile(self._context_at(position))) for op, position in ordered]
        return [(op, edit) for op, edit in edits if edit]

    def _source_name(self, path: Path, position: int) -> Path:
        """The source's name for a path as the op at this position sees it."""
        for op in reversed(self._ops[:position]):
            path = op.untranslate(path)
        return path

    def _context_at(self, position: int) -> CompileContext:
        def destination(path: Path) -> Schema | None:
            schemas = map(self.target.schema.at, translations(self._ops[position + 1 :], path))
            return next(filter(None, schemas), None)

        def arrival(path: Path) -> Schema | None:
            for op in self._ops[position + 1 :]:
                if op.kind not in ("note", "rename") and path in op.fields():
                    return None
                path = next(iter(op.translate(path)), ())
            return self.target.schema.at(path) if path else None

        def origin(path: Path) -> Path:
            return self._source_name(path, position)

        schema = self._schemas[position]
        return replace(self.context, origin=origin, destination=destination, arrival=arrival, schema=schema)

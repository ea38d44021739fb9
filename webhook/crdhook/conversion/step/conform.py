"""Holding the output of a step to the target's schema, so that the stash sees what the API server would prune."""

from dataclasses import dataclass
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.step.ops import CompileContext, Op
from crdhook.conversion.step.run import PlacedEdit, Run
from crdhook.jsontree.paths import Path, bind, get
from crdhook.jsontree.values import MISSING
from crdhook.schema.structural import Schema


@dataclass
class Conform(Op):
    """Leave out what the API server would prune, or store with the wrong type. With a `rule`, that is its fault."""

    path: Path
    schema: Schema
    changes_only: bool = False
    """Let through what the source object had already."""

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def compile(self, context: CompileContext) -> PlacedEdit:
        def conform(value: Any, schema: Schema | None, before: Any, path: Path, run: Run) -> Any:
            """`before` is what the source object had at this path."""
            if self.changes_only and (value is before or value == before):
                return value
            if schema is None or not schema.admits(value):
                if self.rule and value != before:
                    reason = f"{context.target} has no such field" if schema is None else f"is not {schema.type}"
                    run.events.append(Event("pruned", context.target, path, value, reason, self.rule, context.up))
                return MISSING
            if value is None and not schema.nullable:
                # The API server would prune this null. One that the source could not have stored either is passed on.
                is_passed_on = self.rule and (before is None or len(path) == len(self.path))
                return None if is_passed_on else MISSING
            if type(value) not in (dict, list) or schema.is_free_form:
                return value
            kept = {}
            for key, child in value.items() if type(value) is dict else enumerate(value):
                result = conform(child, schema.child(key), get(before, (key,)), (*path, key), run)
                if result is not MISSING:
                    kept[key] = result
            return kept if type(value) is dict else list(kept.values())

        def start(value: Any, run: Run) -> Any:
            if not self.changes_only and _fits(self.schema, value):
                return value
            path = bind(self.path, run.bound)
            return conform(value, self.schema, get(run.source, path), path, run)

        return PlacedEdit(self.path, start)


def _fits(schema: Schema | None, value: Any) -> bool:
    """Whether there is surely nothing to leave out, which is the usual case and quick to tell."""
    if schema is None or value is None or not schema.admits(value):
        return False
    if type(value) is dict and not schema.is_free_form:
        return all(map(_fits, map(schema.child, value), value.values()))
    if type(value) is list and not schema.is_free_form:
        item_schema = schema.child(0)
        return all(_fits(item_schema, item) for item in value)
    return True


@dataclass
class HideNull(Op):
    """The source allows null here and the target does not, so the API server would prune it."""

    path: Path

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def compile(self, context: CompileContext) -> PlacedEdit:
        return PlacedEdit(self.path, lambda value, _: MISSING if value is None else value)

"""Holding the output of a step to the target's schema, so that the stash sees what the API server would prune."""

from dataclasses import dataclass
from typing import Any

from crdhook.conversion.events import Event
from crdhook.conversion.step.ops import CompileContext, Op
from crdhook.conversion.step.run import Edit, Run, within
from crdhook.jsontree.paths import Path, bind, get
from crdhook.jsontree.values import MISSING
from crdhook.schema.structural import Schema


@dataclass
class Conform(Op):
    """Leave out what the API server would prune, or store with the wrong type, so that the stash sees the loss."""

    path: Path
    schema: Schema
    changes_within: tuple[Path, ...] | None = None
    """If given, only changes are judged, and these are the paths that rules can have changed."""

    def paths(self) -> tuple[Path, ...]:
        return (self.path,) if self.changes_within is None else self.changes_within

    def compile(self, context: CompileContext) -> Edit:
        def conform(value: Any, schema: Schema | None, before: Any, path: Path, run: Run) -> Any:
            if self.changes_within is not None and value == before:
                return value
            if schema is None or not schema.admits(value):
                if self.rule and value != before:
                    reason = f"{context.target} has no such field" if schema is None else f"is not {schema.type}"
                    run.events.append(Event("pruned", context.target, path, value, reason, self.rule, context.up))
                return MISSING
            # The API server would prune this null. One that the source could not have stored either is passed on.
            passed_on = self.rule and (before is None or len(path) == len(self.path))
            if value is None and not schema.nullable and not passed_on:
                return MISSING
            if (type(value) is not dict and type(value) is not list) or (schema.preserve and not schema.properties):
                return value
            children = [
                (key, conform(child, schema.child(key), get(before, (key,)), (*path, key), run))
                for key, child in (value.items() if type(value) is dict else enumerate(value))
            ]
            kept = {key: child for key, child in children if child is not MISSING}
            return kept if type(value) is dict else list(kept.values())

        def start(value: Any, run: Run) -> Any:
            path = bind(self.path, run.bound)
            return conform(value, self.schema, get(run.source, path), path, run)

        return within(self.path, start)


@dataclass
class HideNull(Op):
    """The source allows null here and the target does not, so the API server would prune it."""

    path: Path

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def compile(self, context: CompileContext) -> Edit:
        return within(self.path, lambda value, _: MISSING if value is None else value)

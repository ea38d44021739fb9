"""`absent_means`: a field that one version leaves out, and the other spells out."""

from dataclasses import dataclass
from typing import Any

from crdhook.conversion.step.ops import CompileContext, Op, RuleKind
from crdhook.conversion.step.run import PlacedEdit, Run
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import clone
from crdhook.schema.structural import Schema


@dataclass
class Fill(Op):
    """Sets a field where its parent lacks it. No parent is made, so an object with no spec stays without one."""

    path: Path
    value: Any

    @property
    def kind(self) -> RuleKind:
        return "fill"

    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        field = context.arrival(self.path)
        if context.destination(self.path) is None:
            context.faults.append(f"{self.rule}: {show(self.path)} does not exist in {context.target}")
        elif field and not field.well_typed(self.value):
            context.faults.append(f"{self.rule}: {show(self.path)} is of type {field.type} in {context.target}")
        return schema

    def compile(self, context: CompileContext) -> PlacedEdit:
        name = self.path[-1]

        def fill(parent: Any, _: Run) -> Any:
            if type(parent) is not dict or name in parent:
                return parent
            return parent | {name: clone(self.value)}

        return PlacedEdit(self.path[:-1], fill)

"""`keyed_by`: the fields that identify the items of a list whose schema names none."""

from dataclasses import dataclass

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Op
from crdhook.jsontree.paths import Path, show
from crdhook.schema.structural import Schema


@dataclass
class KeyedBy(Op):
    """Changes no object. The stash reads it."""

    path: Path
    keys: tuple[str, ...]

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        node = flow.at(schema, self.path)
        if node is None:
            context.unknown.append((self.rule, self.path, schema))
        elif node.type not in ("array", "any"):
            context.faults.append(f"{self.rule}: {show(self.path)} is not a list in {context.source}; name the list")
        elif node.items:
            fields = ", ".join(node.items.properties) or "no fields"
            context.faults += [
                f"{self.rule}: the items have no field {key} in {context.source}; they have {fields}"
                for key in self.keys
                if node.items.child(key) is None
            ]
        return schema

    def tracks_loss(self, schema: Schema) -> bool:
        return True

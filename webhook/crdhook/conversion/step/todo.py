"""`todo`: a field whose conversion is still to be decided."""

from dataclasses import dataclass

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Hide
from crdhook.schema.structural import Schema


@dataclass
class Todo(Hide):
    """Hides the field in either direction. It need exist in one version only."""

    why: str

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        if flow.at(schema, self.path) is None:
            context.unknown_covers.append((self.rule, self.path, schema))
            return schema
        # The field stays in the schema, so that a guessed rule beside the todo still finds it.
        return flow.replaced(schema, self.path, flow.opaque(self.rule)) or schema
